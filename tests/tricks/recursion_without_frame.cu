// Recursion through a pointer, in which one function has no array of its own.
#include "steps.cuh"

__device__ Step next;
FN int bounce(int n) { return next(n); }
FN int count(int n) { return n > 1 ? bounce(n - 1) * 3 : heavy(n); }

__global__ void probe(int *out, int n) { next = count; *out = bounce(n); }
