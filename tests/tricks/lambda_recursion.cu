// A generic lambda recurses through its own argument, and the fact names the function around it.
#include "steps.cuh"

FN int level(int n);
template <class F> FN int fix(F f, int n) { SCRATCH(8, n); return f(f, n) + scratch[n & 7]; }
FN int level(int n) { return fix([](auto self, int n) -> int { return n > 1 ? fix(self, n - 1) : heavy(n); }, n); }

__global__ void probe(int *out, int n) { *out = level(n); }
