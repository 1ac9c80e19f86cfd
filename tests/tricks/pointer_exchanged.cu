// The pointer comes from an atomic and a shuffle.
#include "steps.cuh"

__device__ unsigned long long cell;

__global__ void probe(int *out, int n) {
  atomicExch(&cell, (unsigned long long)heavy);
  unsigned long long word = atomicExch(&cell, (unsigned long long)light);
  *out = ((Step)__shfl_sync(__activemask(), word, 0))(n);
}
