// Warp operations in divergent code call helpers that the compiler adds.
#include "steps.cuh"

FN int vote(int n) {
  SCRATCH(10, n);
  unsigned mask = n > 99 ? 3 : 1;
  int sum = __shfl_sync(mask, n, 0) + __ballot_sync(mask, n) + __match_any_sync(mask, n);
  __syncwarp(mask);
  __syncthreads();
  return (n > 1 ? vote(n - 1) : heavy(sum)) + scratch[n % 10];
}

__global__ void probe(int *out, int n) { *out = vote(n); }
