// A pointer is written into a packed record, one byte at a time.
#include "steps.cuh"

struct __attribute__((packed)) Entry { char tag; Step step; };
__device__ Entry entry;
FN int call(int n) { return entry.step(n) + 1; }

__global__ void setup(int *out) { entry.step = heavy; }
__device__ Step other = light;

__global__ void probe(int *out, int n) { *out = call(n) + other(n); }
