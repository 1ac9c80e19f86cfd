// With two kernels a pointer is a table index, and in a long vtable the indices look like code offsets.
#include "case.cuh"

FN float unrelated(float x, double y) { return x + y; }
__device__ float (*first_taken)(float, double) = unrelated;
struct Wide {
  __device__ virtual int slot0(int n) { return n + 0; }
  __device__ virtual int slot1(int n) { return n + 1; }
  __device__ virtual int slot2(int n) { return n + 2; }
  __device__ virtual int slot3(int n) { return n + 3; }
  __device__ virtual int slot4(int n) { return n + 4; }
  __device__ virtual int slot5(int n) { return n + 5; }
  __device__ virtual int slot6(int n) { return n + 6; }
  __device__ virtual int slot7(int n) { return n + 7; }
  __device__ virtual int slot8(int n) { return n + 8; }
  __device__ virtual int slot9(int n) { return n + 9; }
  __device__ virtual int slot10(int n) { return n + 10; }
  __device__ virtual int slot11(int n) { return n + 11; }
  __device__ virtual int slot12(int n) { return n + 12; }
  __device__ virtual int slot13(int n) { return n + 13; }
  __device__ virtual int slot14(int n) { return n + 14; }
  __device__ virtual int slot15(int n) { return n + 15; }
  __device__ virtual int slot16(int n) { return n + 16; }
  __device__ virtual int slot17(int n) { return n + 17; }
  __device__ virtual int slot18(int n) { return n + 18; }
  __device__ virtual int slot19(int n) { return n + 19; }
  __device__ virtual int slot20(int n) { return n + 20; }
  __device__ virtual int slot21(int n) { return n + 21; }
  __device__ virtual int slot22(int n) { return n + 22; }
  __device__ virtual int slot23(int n) { return n + 23; }
  __device__ virtual int slot24(int n) { return n + 24; }
  __device__ virtual int slot25(int n) { return n + 25; }
  __device__ virtual int slot26(int n) { return n + 26; }
  __device__ virtual int slot27(int n) { return n + 27; }
  __device__ virtual int slot28(int n) { return n + 28; }
  __device__ virtual int slot29(int n) { return n + 29; }
  __device__ virtual int slot30(int n) { return n + 30; }
  __device__ virtual int slot31(int n) { return n + 31; }
  __device__ virtual int slot32(int n) { return n + 32; }
  __device__ virtual int slot33(int n) { return n + 33; }
  __device__ virtual int slot34(int n) { return n + 34; }
  __device__ virtual int slot35(int n) { return n + 35; }
  __device__ virtual int slot36(int n) { return n + 36; }
  __device__ virtual int slot37(int n) { return n + 37; }
  __device__ virtual int slot38(int n) { return n + 38; }
  __device__ virtual int slot39(int n) { return n + 39; }
  __device__ virtual int slot40(int n) { return n + 40; }
  __device__ virtual int slot41(int n) { return n + 41; }
  __device__ virtual int slot42(int n) { return n + 42; }
  __device__ virtual int slot43(int n) { return n + 43; }
  __device__ virtual int slot44(int n) { return n + 44; }
  __device__ virtual int slot45(int n) { return n + 45; }
  __device__ virtual int slot46(int n) { return n + 46; }
  __device__ virtual int slot47(int n) { return n + 47; }
  __device__ virtual int slot48(int n) { return n + 48; }
  __device__ virtual int slot49(int n) { return n + 49; }
  __device__ virtual int slot50(int n) { return n + 50; }
  __device__ virtual int slot51(int n) { return n + 51; }
  __device__ virtual int slot52(int n) { return n + 52; }
  __device__ virtual int slot53(int n) { return n + 53; }
  __device__ virtual int slot54(int n) { return n + 54; }
  __device__ virtual int slot55(int n) { return n + 55; }
  __device__ virtual int slot56(int n) { return n + 56; }
  __device__ virtual int slot57(int n) { return n + 57; }
  __device__ virtual int slot58(int n) { return n + 58; }
  __device__ virtual int slot59(int n) { return n + 59; }
  __device__ virtual int slot60(int n) { return n + 60; }
  __device__ virtual int slot61(int n) { return n + 61; }
  __device__ virtual int slot62(int n) { return n + 62; }
  __device__ virtual int slot63(int n) { return n + 63; }
  __device__ virtual int slot64(int n) { return n + 64; }
  __device__ virtual int slot65(int n) { return n + 65; }
  __device__ virtual int slot66(int n) { return n + 66; }
  __device__ virtual int slot67(int n) { return n + 67; }
  __device__ virtual int slot68(int n) { return n + 68; }
  __device__ virtual int slot69(int n) { return n + 69; }
  FN virtual int last(int n) { SCRATCH(100, n); return scratch[n % 100]; }
};
__device__ long long storage[2];

__global__ void setup(int *out) { new (storage) Wide; *out = first_taken(1, 2); }

__global__ void probe(int *out, int n) { *out = opaque((Wide *)storage)->last(n); }
