// A function is called directly, and a packed record holds its address.
#include "steps.cuh"

struct __attribute__((packed)) Entry { char tag; Step step; };
__device__ Entry entries[2] = {{1, light}, {2, heavy}};

FN int deep(int n) { SCRATCH(50, n); return entries[n > 1].step(n) + scratch[n % 50]; }

__global__ void probe(int *out, int n) { *out = heavy(n) + deep(n); }
