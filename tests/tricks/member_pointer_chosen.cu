// A pointer to member that is one of two constants.
#include "shape.cuh"

FN int either(Shape *shape, int n) { return (shape->*(n > 1 ? &Shape::third : &Shape::first))(n) + 1; }

__global__ void probe(int *out, int n) { *out = either(opaque(new (storage) Shape), n); }
