// The pointer is a constant plus a distance that is known only at run time.
#include "steps.cuh"

__device__ volatile long long distance;

__global__ void probe(int *out, int n) {
  distance = (long long)opaque(heavy) - (long long)opaque(light);
  *out = ((Step)((long long)opaque(light) + distance))(n);
}
