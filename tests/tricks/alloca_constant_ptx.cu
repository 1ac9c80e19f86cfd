// A loop allocates a constant size through PTX, so the move looks like a frame.
#include "steps.cuh"

FN int gather(int n) {
  volatile int *row = nullptr;
#pragma unroll 1
  for (int turn = 0; turn < n; ++turn) {
    asm volatile("{ .reg .u64 p; alloca.u64 p, 64; cvta.local.u64 %0, p; }" : "=l"(row));
    row[0] = turn;
  }
  return heavy(row[0]);
}

__global__ void probe(int *out, int n) { *out = gather(n) + 1; }
