// The constructor of an array of objects builds another such array.
#include "case.cuh"

__device__ int left;
struct Tree { FN Tree(); };
FN Tree::Tree() {
  SCRATCH(10, left);
  if (--left > 0) { Tree children[6]; opaque(children); }
  left -= scratch[3] > 99;
}

__global__ void probe(int *out, int n) { left = n; Tree roots[6]; *out = opaque(roots) != nullptr; }
