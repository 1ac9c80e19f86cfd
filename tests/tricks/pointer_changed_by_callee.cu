// A constant pointer is stored in the frame, and a callee replaces it there.
#include "steps.cuh"

FN void replace(Step *step, int n) { if (n > 1) *step = heavy; }

__global__ void probe(int *out, int n) {
  Step step = light;
  replace(&step, n);
  *out = step(n);
}
