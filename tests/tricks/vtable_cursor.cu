// A pointer into the middle of a vtable is kept in memory.
#include "shape.cuh"

__device__ Method *volatile cursor;

__global__ void probe(int *out, int n) {
  Shape *shape = opaque(new (storage) Shape);
  cursor = *reinterpret_cast<Method **>(shape) + 2;
  *out = (*cursor)(shape, n);
}
