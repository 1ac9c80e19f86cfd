// A recursion swaps its two callbacks, so the one that is called first is not the only one.
#include "steps.cuh"

FN int alternate(Step now, Step later, int n) { return now(n) + (n > 1 ? alternate(later, now, n - 1) * 3 : 0) + now(n); }

__global__ void probe(int *out, int n) { *out = alternate(light, heavy, n) + alternate(heavy, light, n > 99); }
