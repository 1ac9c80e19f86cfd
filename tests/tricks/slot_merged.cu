// Two virtual calls of different slots, which the compiler may merge into one.
#include "shape.cuh"

FN int either(Shape *shape, int n) { return (n > 1 ? shape->third(n) : shape->first(n)) + 1; }

__global__ void probe(int *out, int n) { *out = either(opaque(new (storage) Shape), n); }
