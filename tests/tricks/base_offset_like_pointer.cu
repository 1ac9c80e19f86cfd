// A large object gives its vtable offsets that look like the addresses of functions.
#include "steps.cuh"

struct Base0 { long long filler[20]; __device__ virtual int method0(int n) { return n; } };
struct Base1 { long long filler[1]; __device__ virtual int method1(int n) { return n; } };
struct Base2 { long long filler[1]; __device__ virtual int method2(int n) { return n; } };
struct Base3 { long long filler[1]; __device__ virtual int method3(int n) { return n; } };
struct Base4 { long long filler[1]; __device__ virtual int method4(int n) { return n; } };
struct Base5 { long long filler[1]; __device__ virtual int method5(int n) { return n; } };
struct Base6 { long long filler[1]; __device__ virtual int method6(int n) { return n; } };
struct Base7 { long long filler[1]; __device__ virtual int method7(int n) { return n; } };
struct Base8 { long long filler[1]; __device__ virtual int method8(int n) { return n; } };
struct Base9 { long long filler[1]; __device__ virtual int method9(int n) { return n; } };
struct Base10 { long long filler[1]; __device__ virtual int method10(int n) { return n; } };
struct Base11 { long long filler[1]; __device__ virtual int method11(int n) { return n; } };
struct Base12 { long long filler[1]; __device__ virtual int method12(int n) { return n; } };
struct Base13 { long long filler[1]; __device__ virtual int method13(int n) { return n; } };
struct Base14 { long long filler[1]; __device__ virtual int method14(int n) { return n; } };
struct Base15 { long long filler[1]; __device__ virtual int method15(int n) { return n; } };
struct Base16 { long long filler[1]; __device__ virtual int method16(int n) { return n; } };
struct Base17 { long long filler[1]; __device__ virtual int method17(int n) { return n; } };
struct Base18 { long long filler[1]; __device__ virtual int method18(int n) { return n; } };
struct Base19 { long long filler[1]; __device__ virtual int method19(int n) { return n; } };
struct Base20 { long long filler[1]; __device__ virtual int method20(int n) { return n; } };
struct Base21 { long long filler[1]; __device__ virtual int method21(int n) { return n; } };
struct Base22 { long long filler[1]; __device__ virtual int method22(int n) { return n; } };
struct Base23 { long long filler[1]; __device__ virtual int method23(int n) { return n; } };
struct Base24 { long long filler[1]; __device__ virtual int method24(int n) { return n; } };
struct Base25 { long long filler[1]; __device__ virtual int method25(int n) { return n; } };
struct Base26 { long long filler[1]; __device__ virtual int method26(int n) { return n; } };
struct Base27 { long long filler[1]; __device__ virtual int method27(int n) { return n; } };
struct Base28 { long long filler[1]; __device__ virtual int method28(int n) { return n; } };
struct Base29 { long long filler[1]; __device__ virtual int method29(int n) { return n; } };
struct Base30 { long long filler[1]; __device__ virtual int method30(int n) { return n; } };
struct Base31 { long long filler[1]; __device__ virtual int method31(int n) { return n; } };
struct Base32 { long long filler[1]; __device__ virtual int method32(int n) { return n; } };
struct Base33 { long long filler[1]; __device__ virtual int method33(int n) { return n; } };
struct Base34 { long long filler[1]; __device__ virtual int method34(int n) { return n; } };
struct Base35 { long long filler[1]; __device__ virtual int method35(int n) { return n; } };
struct Base36 { long long filler[1]; __device__ virtual int method36(int n) { return n; } };
struct Base37 { long long filler[1]; __device__ virtual int method37(int n) { return n; } };
struct Base38 { long long filler[1]; __device__ virtual int method38(int n) { return n; } };
struct Base39 { long long filler[1]; __device__ virtual int method39(int n) { return n; } };
struct Whole : virtual Base0, virtual Base1, virtual Base2, virtual Base3, virtual Base4, virtual Base5, virtual Base6, virtual Base7, virtual Base8, virtual Base9, virtual Base10, virtual Base11, virtual Base12, virtual Base13, virtual Base14, virtual Base15, virtual Base16, virtual Base17, virtual Base18, virtual Base19, virtual Base20, virtual Base21, virtual Base22, virtual Base23, virtual Base24, virtual Base25, virtual Base26, virtual Base27, virtual Base28, virtual Base29, virtual Base30, virtual Base31, virtual Base32, virtual Base33, virtual Base34, virtual Base35, virtual Base36, virtual Base37, virtual Base38, virtual Base39 {};
struct Ops { Step first, second; };
__device__ Ops ops;
__device__ Ops *volatile current = &ops;

__global__ void probe(int *out, int n) {
  ops.second = heavy;
  *out = current->second(n);
  Whole whole;
  out[1] = opaque<Base7>(&whole)->method7(n);
}
