// An object is rebuilt as another class between two calls.
#include "shape.cuh"

struct Plain : Shape { __device__ int third(int n) override { return n; } };
FN void rebuild(Shape *shape) { new (shape) Shape; }

__global__ void probe(int *out, int n) {
  alignas(8) char bytes[16];
  Shape *shape = new (bytes) Plain;
  *out = shape->third(n);
  rebuild(shape);
  *out += opaque(shape)->third(n);
}
