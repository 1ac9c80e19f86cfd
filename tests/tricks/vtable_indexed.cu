// The slot is chosen at run time, and the load has a constant offset as well.
#include "shape.cuh"

__global__ void probe(int *out, int n) {
  Shape *shape = opaque(new (storage) Shape);
  *out = (*reinterpret_cast<Method **>(shape))[(n > 0) + 1](shape, n);
}
