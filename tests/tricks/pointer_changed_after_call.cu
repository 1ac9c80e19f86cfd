// The loop calls one constant, and on its next turn another.
#include "steps.cuh"

__global__ void probe(int *out, int n) {
  Step step = opaque(light);
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    *out += step(n);
    step = opaque(heavy);
  }
}
