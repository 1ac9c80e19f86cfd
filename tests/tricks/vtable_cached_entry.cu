// A method is read out of its vtable once and kept in a struct of pointers, in another slot.
#include "shape.cuh"

struct Cache { Method method; };
__device__ Cache cache;
__device__ Cache *current = &cache;
FN int call(Cache **handle, Shape *shape, int n) { return (*handle)->method(shape, n) + 1; }

__global__ void probe(int *out, int n) {
  Shape *shape = opaque(new (storage) Shape);
  cache.method = (*reinterpret_cast<Method **>(shape))[2];
  *out = call(opaque(&current), shape, n);
}
