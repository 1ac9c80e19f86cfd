// A function gets a constant callback from its direct caller, and another through a pointer call.
#include "steps.cuh"

FN int apply(Step step, int n) { SCRATCH(6, n); return step(n) + scratch[n % 6]; }
__device__ int (*applier)(Step, int) = apply;

__global__ void probe(int *out, int n) { *out = apply(opaque(light), n) + applier(heavy, n); }
