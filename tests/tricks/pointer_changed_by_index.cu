// A store at a run-time index replaces a constant pointer in the frame.
#include "steps.cuh"

__global__ void probe(int *out, int n) {
  Step volatile steps[2] = {light, light};
  steps[n > 1] = heavy;
  *out = steps[1](n);
}
