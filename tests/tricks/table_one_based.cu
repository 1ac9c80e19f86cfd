// The table is indexed from 1000, so its base address lies outside it.
#include "steps.cuh"

__constant__ Step before[] = {light, light};
__constant__ Step table[] = {light, heavy};
__constant__ Step after[] = {light, light};

__global__ void probe(int *out, int n) { *out = table[min(n + 999, 1001) - 1000](n) + table[min(n, 2) - 1](n) + before[n & 1](n) + after[n & 1](n); }
