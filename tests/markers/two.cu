// Two recursive functions. `known` is marked; `other` is too if BOTH is defined.
#include "custack.h"

#ifndef DEPTH
#define DEPTH 8
#endif

__device__ int known(int n) {
  CUSTACK_MAX_DEPTH(DEPTH);
  return n < 2 ? n : known(n - 1) * known(n - 2) + 1;
}

__device__ int other(int n) {
#ifdef BOTH
  CUSTACK_ALLOW(recursion);
#endif
  return n < 2 ? n : other(n - 1) * other(n - 2) + 2;
}

__global__ void kernel(int* n) { *n = known(*n) + other(*n); }

int main() { kernel<<<1, 1>>>(nullptr); }
