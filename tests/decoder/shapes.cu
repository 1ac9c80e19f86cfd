// Every way to move the stack pointer or to make a call, and a jump table, which is neither.
#include "case.cuh"

#include <cstdio>

FN int leaf(int n) { SCRATCH(12, n); return scratch[n % 12]; }
FN int vast(int n) { SCRATCH(70000, n); return scratch[n]; }
FN int descend(int n) { SCRATCH(6, n); return (n > 1 ? descend(n - 1) : leaf(n)) * scratch[n % 6]; }

FN int aligned(int n) {
  alignas(64) volatile int cell[5];
  *opaque(cell) = n;
  return leaf(cell[0]) + cell[1];
}

FN int dynamic(int n) {
#if __CUDA_ARCH__ >= 520
  volatile int *row = static_cast<int *>(alloca(n));
  row[0] = n;
  return aligned(row[0]) + row[1];
#else
  return aligned(n);
#endif
}

struct Shape {
  FN virtual int area(int n) { printf("%d", n); return dynamic(n) + 1; }
};

FN int choose(int *out, int n) {
  switch (n) {
    case 0: out[1] = n; break;
    case 1: out[2] *= 3; break;
    case 2: return out[3] / (n * 0.3);
    case 3: out[4] ^= 5;
    case 4: out[5] -= out[6]; break;
    case 5: return leaf(out[7]);
    case 6: __threadfence(); break;
    case 7: return (long long)out / out[8];
    case 8: return __popc(out[9]);
  }
  return 0;
}

__device__ int (*table[2])(int) = {leaf, descend};

__global__ void pointers(int *out, int n) {
  Shape shape;
  *out = opaque(&shape)->area(n) + table[n & 1](n);
}

__global__ void direct(int *out, int n) { *out = choose(out, n) + vast(n); }
