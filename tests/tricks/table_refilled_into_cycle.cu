// The table starts with no cycle and is rewritten to hold one.
#include "steps.cuh"

__device__ Step table[2] = {light, light};
FN int again(int n) { SCRATCH(10, n); return table[n > 1](n - 1) + scratch[n % 10]; }

__global__ void probe(int *out, int n) { table[n > 0] = again; *out = again(n); }
