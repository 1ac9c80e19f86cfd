// A struct of pointers is passed and returned in many registers.
#include "steps.cuh"

struct Steps { Step step[8]; };
FN Steps upgrade(Steps steps, int n) { if (n > 1) steps.step[6] = heavy; return steps; }
__device__ Steps (*upgrader)(Steps, int) = upgrade;

__global__ void probe(int *out, int n) {
  Steps steps;
  for (Step &step : steps.step) step = opaque(light);
  *out = upgrader(steps, n).step[6](n);
}
