// A call leaves its result in the registers that held a constant pointer.
#include "steps.cuh"

FN Step upgrade(Step step, int n) { return n > 1 ? heavy : step; }

__global__ void probe(int *out, int n) { *out = upgrade(opaque(light), n)(n); }
