// The cycle is entered after the function that the fact names, and left before it.
#include "steps.cuh"

FN int head(int n);
FN int tail(int n) { SCRATCH(40, n); return (n > 0 ? head(n - 1) : heavy(n)) + scratch[n % 40]; }
FN int head(int n) { SCRATCH(4, n); return tail(n) + scratch[n & 3]; }

__global__ void probe(int *out, int n) { *out = tail(n); }
