// memcpy refills an initialised table, byte by byte.
#include "steps.cuh"

__device__ Step table[2] = {light, light};
__device__ Step spare[2] = {heavy, heavy};
FN void copy(volatile char *to, const char *from, int bytes) { while (bytes--) *to++ = *from++; }

__global__ void probe(int *out, int n) { copy((char *)table, (char *)spare, min(n * 8, 16)); *out = table[n & 1](n); }
