// A jump table leads to allocas of different alignments.
#include "steps.cuh"

FN int vary(int n) {
  volatile int *row = nullptr;
  switch (n) {
    case 1: asm volatile("{ .reg .u64 p; alloca.u64 p, 64, 16; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 1; break;
    case 2: asm volatile("{ .reg .u64 p; alloca.u64 p, 128, 32; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 2; break;
    case 3: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 64; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 3; break;
    case 4: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 128; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 4; break;
    case 5: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 8; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 5; break;
    case 6: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 16; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 6; break;
    case 7: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 32; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 7; break;
    case 8: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 64; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 8; break;
    case 9: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 128; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 9; break;
    case 10: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 8; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 10; break;
    case 11: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 16; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 11; break;
    case 12: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 32; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 12; break;
    case 13: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 64; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 13; break;
    case 14: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 128; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 14; break;
    case 15: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 8; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 15; break;
    case 16: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 16; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 16; break;
    case 17: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 32; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 17; break;
    case 18: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 64; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 18; break;
    case 19: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 128; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 19; break;
    case 20: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 8; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 20; break;
    case 21: asm volatile("{ .reg .u64 p; alloca.u64 p, 192, 16; cvta.local.u64 %0, p; }" : "=l"(row)); row[1] = 21; break;
    default: return 0;
  }
  row[0] = n;
  return heavy(row[0]) + row[1];
}

__global__ void probe(int *out, int n) { *out = vary(n); }
