// One of two read-only tables.
#include "steps.cuh"

__device__ const Step lights[] = {light, light};
__device__ const Step heavies[] = {light, heavy};

__global__ void probe(int *out, int n) { *out = (n > 1 ? heavies : lights)[n > 2](n); }
