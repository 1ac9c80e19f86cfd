// A helper with an alloca is inlined twice, and once into a loop.
#include "steps.cuh"

__device__ __forceinline__ int row_sum(int n) {
  volatile int *row = static_cast<int *>(alloca(n * 16));
  for (int i = 0; i < n * 4; ++i) row[i] = i;
  return heavy(row[n]);
}

__global__ void probe(int *out, int n) {
  *out = row_sum(n);
#pragma unroll 1
  for (int turn = 0; turn < min(n, 3); ++turn) *out += row_sum(n);
}
