// The deepest function ends the thread, so no frame is ever given back.
#include "case.cuh"

[[noreturn]] FN void stop(int *out, int n) { SCRATCH(100, n); *out = scratch[n % 100]; asm volatile("exit;"); __builtin_unreachable(); }
[[noreturn]] FN void descend(int *out, int n) { SCRATCH(10, n); if (n > 1) descend(out + scratch[0] - n, n - 1); stop(out, scratch[1]); }

__global__ void probe(int *out, int n) { descend(out, n); }
