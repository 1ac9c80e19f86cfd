// A loop steps through the vtable, so each load has the offset 0.
#include "shape.cuh"

__global__ void probe(int *out, int n) {
  Shape *shape = opaque(new (storage) Shape);
  Method *method = *reinterpret_cast<Method **>(shape);
#pragma unroll 1
  for (int i = 0; i < min(n, 3); ++i) *out += (*method++)(shape, n);
}
