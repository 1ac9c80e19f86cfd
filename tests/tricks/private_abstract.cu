// Classes in an unnamed namespace, with pure virtual slots before the one that is called.
#include "case.cuh"

namespace {
struct Base { __device__ virtual int first(int) = 0; __device__ virtual int second(int) = 0; __device__ virtual int third(int n) { return n; } };
struct Middle : Base { FN int third(int n) override { SCRATCH(100, n); return scratch[n % 100]; } FN Middle(int *out, int n) { *out = opaque<Base>(this)->third(n); } };
struct Leaf : Middle { using Middle::Middle; __device__ int first(int) override { return 1; } __device__ int second(int) override { return 2; } __device__ int third(int) override { return 3; } };
}

__global__ void probe(int *out, int n) { Leaf leaf(out, n); out[1] = opaque<Base>(&leaf)->first(n); }
