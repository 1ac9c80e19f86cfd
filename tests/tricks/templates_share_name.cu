// Instances of one template call each other in a cycle, and one fact covers them all.
#include "case.cuh"

template <int Level> FN int phase(int n) {
  SCRATCH(8 << Level, n);
  return (Level < 2 ? phase<(Level + 1) % 3>(n) : n > 1 ? phase<0>(n - 1) : 0) + scratch[n & 7];
}

__global__ void probe(int *out, int n) { *out = phase<0>(n); }
