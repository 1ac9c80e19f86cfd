// A table holds distances from itself to the functions, as position-independent code does.
#include "steps.cuh"

__device__ long long distances[2];
__device__ Step anchor[1] = {light};

__global__ void probe(int *out, int n) {
  distances[0] = (long long)light - (long long)anchor;
  distances[n > 0] = (long long)heavy - (long long)anchor;
  *out = ((Step)((long long)anchor + *opaque(&distances[1])))(n);
}
