// A static function fills slot 0 of a C struct while a class has a light slot 0.
#include "shape.cuh"

FN int imitate(Shape *, int n) { SCRATCH(200, n); return scratch[n % 200]; }
struct Ops { Method first; };
__device__ Ops ops;
struct Handle { Ops *ops; };
FN int call(Handle *handle, int n) { return handle->ops->first(nullptr, n) + 1; }

__global__ void probe(int *out, int n) {
  Handle handle = {&ops};
  ops.first = imitate;
  *out = opaque(new (storage) Shape)->first(n) + call(opaque(&handle), n);
}
