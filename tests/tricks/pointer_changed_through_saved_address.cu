// The address of a constant pointer is kept in a global, and written through later.
#include "steps.cuh"

__device__ Step *volatile saved;

__global__ void probe(int *out, int n) {
  Step step = light;
  saved = &step;
  if (n > 1) *saved = heavy;
  *out = step(n);
}
