// Each turn of a loop allocates less than the stack is rounded to.
#include "steps.cuh"

FN int gather(int n, int size) {
  volatile char *piece = nullptr;
#pragma unroll 1
  for (int turn = 0; turn < n * 16; ++turn) { piece = (char *)alloca(size); piece[0] = turn; }
  return heavy(piece[0]);
}

__global__ void probe(int *out, int n) { *out = gather(n, min(n + 1, 4)) + 1; }
