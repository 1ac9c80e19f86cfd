// A function is called directly, and only another kernel takes its address.
#include "steps.cuh"

__device__ Step chosen;

__global__ void setup(int *out) { chosen = heavy; }

FN int deep(int n) { SCRATCH(50, n); return chosen(n) + scratch[n % 50]; }

__global__ void probe(int *out, int n) { *out = heavy(n) + deep(n); }
