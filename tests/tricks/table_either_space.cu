// One generic load reads a read-only table or a shared one.
#include "steps.cuh"

__device__ const Step fixed[] = {light, light};

__global__ void probe(int *out, int n) {
  __shared__ Step filled[2];
  filled[n & 1] = heavy;
  const Step *table = n > 1 ? filled : fixed;
  *out = table[n & 1](n);
}
