// The pointer is a constant on one path and loaded on the other.
#include "steps.cuh"

__device__ Step chosen = heavy;

__global__ void probe(int *out, int n) {
  Step step = opaque(light);
  if (n > 1) step = chosen;
  *out = step(n);
}
