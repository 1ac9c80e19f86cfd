// Each turn of a loop allocates and gives back.
#include "steps.cuh"

__global__ void probe(int *out, int n) {
#pragma unroll 1
  for (int turn = 0; turn < 3; ++turn) {
    unsigned long long saved;
    volatile int *row;
    asm volatile("stacksave.u64 %0;" : "=l"(saved));
    asm volatile("{ .reg .u64 p; alloca.u64 p, %1, 16; cvta.local.u64 %0, p; }" : "=l"(row) : "l"(n * 64LL));
    for (int i = 0; i < n * 16; ++i) row[i] = i;
    *out += heavy(row[n]);
    asm volatile("stackrestore.u64 %0;" ::"l"(saved));
  }
}
