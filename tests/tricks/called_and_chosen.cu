// A function is called directly, and deeper down through a pointer, with its address chosen by a condition.
#include "steps.cuh"

__device__ volatile long long word;
__device__ Step other = light;

FN int deep(int n) { SCRATCH(50, n); return ((Step)word)(n) + scratch[n % 50]; }

__global__ void probe(int *out, int n) {
  word = (long long)(n > 1 ? heavy : light);
  *out = heavy(n) + deep(n) + other(n);
}
