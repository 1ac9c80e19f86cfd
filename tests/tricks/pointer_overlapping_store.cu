// A wide store replaces a constant pointer in the frame together with its neighbour.
#include "steps.cuh"

struct alignas(16) Pair { Step first, second; };
__device__ Pair replacement = {light, heavy};

__global__ void probe(int *out, int n) {
  Pair pair = {light, light};
  Pair *where = n > 99 ? &replacement : &pair;
  *opaque(where) = replacement;
  *out = opaque(&pair)->second(n);
}
