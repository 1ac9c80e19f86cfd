// A store is addressed as a global plus a distance, and lands in the frame.
#include "steps.cuh"

__device__ Step cells[2];
__device__ volatile long long distance;

__global__ void probe(int *out, int n) {
  Step volatile step = light;
  distance = (long long)&step - (long long)cells;
  *(Step volatile *)((long long)cells + distance) = heavy;
  *out = step(n);
}
