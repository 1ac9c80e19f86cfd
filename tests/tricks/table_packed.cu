// The pointer lies at an odd address.
#include "steps.cuh"

struct __attribute__((packed)) Entry { char tag; Step step; };
__device__ Entry entries[2] = {{1, light}, {2, heavy}};

__global__ void probe(int *out, int n) { *out = entries[n > 1].step(n); }
