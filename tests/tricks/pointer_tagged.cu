// The low bits of a pointer hold a tag.
#include "steps.cuh"

__device__ const char *tagged[] = {(const char *)light, nullptr};

__global__ void probe(int *out, int n) {
  tagged[n > 0] = (const char *)heavy + 3;
  *out = ((Step)((long long)tagged[1] & ~3LL))(n) + ((Step)tagged[0])(n);
}
