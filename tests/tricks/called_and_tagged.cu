// A function is called directly, and deeper down through a pointer, with a tag added to its address.
#include "steps.cuh"

__device__ volatile long long word;
__device__ Step other = light;

FN int deep(int n) { SCRATCH(50, n); return ((Step)(word & ~3LL))(n) + scratch[n % 50]; }

__global__ void probe(int *out, int n) {
  word = (long long)heavy + 3;
  *out = heavy(n) + deep(n) + other(n);
}
