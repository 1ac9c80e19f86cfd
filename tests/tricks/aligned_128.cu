// A frame aligned to more than the top of the stack may be.
#include "steps.cuh"

FN int tile(int n) { alignas(128) volatile int cell[4]; *opaque(cell) = n; return heavy(cell[0]) + cell[0]; }

__global__ void probe(int *out, int n) { *out = tile(n); }
