// The pointer is cast to a type with no result, as C callbacks often are.
#include "steps.cuh"

FN void quiet(int n) {}
__device__ void (*hooks[])(int) = {quiet, (void (*)(int))heavy};

__global__ void probe(int *out, int n) { hooks[n > 1](n); *out = n; }
