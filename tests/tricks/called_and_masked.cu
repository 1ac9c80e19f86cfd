// A function is called directly, and deeper down through a pointer, with its address masked.
#include "steps.cuh"

__device__ volatile long long word;
__device__ Step other = light;

FN int deep(int n) { SCRATCH(50, n); return ((Step)(word ^ 0x5a5a5))(n) + scratch[n % 50]; }

__global__ void probe(int *out, int n) {
  word = (long long)heavy ^ 0x5a5a5;
  *out = heavy(n) + deep(n) + other(n);
}
