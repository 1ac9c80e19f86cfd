// A function ends in a call that does not return, right before the next function.
#include "steps.cuh"

[[noreturn]] FN void fail(int *out, int n) { *out = heavy(n); asm volatile("exit;"); __builtin_unreachable(); }
__device__ void (*handler)(int *, int) = fail;
FN int check(int *out, int n) { SCRATCH(20, n); if (n > 1) { handler(out, scratch[n % 20]); __builtin_unreachable(); } return scratch[3]; }

__global__ void probe(int *out, int n) { *out = check(out, n); }
