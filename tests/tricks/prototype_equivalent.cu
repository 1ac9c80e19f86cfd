// The pointer is cast between types that are passed alike.
#include "case.cuh"

FN unsigned heavy(const float *cell, unsigned n) { SCRATCH(100, n); return scratch[n % 100] + !cell; }
__device__ void *erased = (void *)heavy;

__global__ void probe(int *out, int n) { *out = ((int (*)(long long, int))erased)((long long)out, n); }
