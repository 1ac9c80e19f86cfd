// A constant table leads to other tables.
#include "steps.cuh"

__constant__ Step lights[] = {light, light};
__device__ Step heavies[] = {light, heavy};
__constant__ Step *const tables[] = {lights, heavies};

__global__ void probe(int *out, int n) { *out = tables[n > 1][n > 2](n); }
