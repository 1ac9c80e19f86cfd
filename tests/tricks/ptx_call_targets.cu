// A PTX call that lists its targets, with no prototype.
#include "steps.cuh"

extern "C" FN int small_step(int n) { return light(n) + 1; }
extern "C" FN int large_step(int n) { return heavy(n) + 1; }
__device__ int (*steps[])(int) = {small_step, large_step};

__global__ void probe(int *out, int n) {
  asm volatile("{ .param .b32 a; .param .b32 r; st.param.b32 [a], %2; list: .calltargets small_step, large_step;"
               "call (r), %1, (a), list; ld.param.b32 %0, [r]; }" : "=r"(*out) : "l"(steps[n > 1]), "r"(n));
}
