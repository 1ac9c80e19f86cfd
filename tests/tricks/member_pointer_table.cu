// Pointers to members, virtual and not, in an initialised table.
#include "shape.cuh"

struct Square : Shape { FN int plain(int n) { return n * 3; } };
__device__ int (Square::*members[])(int) = {&Square::plain, &Square::third};

__global__ void probe(int *out, int n) { *out = (opaque(new (storage) Square)->*members[n > 0])(n); }
