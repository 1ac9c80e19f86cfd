// A loop allocates in a function that passes arguments on the stack.
#include "steps.cuh"

FN int many(long long a0, long long a1, long long a2, long long a3, long long a4, long long a5, long long a6, long long a7, long long a8, long long a9, long long a10, long long a11, long long a12, long long a13, long long a14, long long a15, long long a16, long long a17, long long a18, long long a19, long long a20, long long a21, long long a22, long long a23, long long a24, long long a25, long long a26, long long a27, long long a28, long long a29) { return heavy(a0 ^ a1 ^ a2 ^ a3 ^ a4 ^ a5 ^ a6 ^ a7 ^ a8 ^ a9 ^ a10 ^ a11 ^ a12 ^ a13 ^ a14 ^ a15 ^ a16 ^ a17 ^ a18 ^ a19 ^ a20 ^ a21 ^ a22 ^ a23 ^ a24 ^ a25 ^ a26 ^ a27 ^ a28 ^ a29); }
__device__ decltype(&many) callee = many;
FN int gather(int n, int size) {
  int sum = 0;
#pragma unroll 1
  for (int turn = 0; turn < n; ++turn) {
    volatile char *piece = (char *)alloca(size);
    piece[0] = turn;
    sum += callee(piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0], piece[0]);
  }
  return sum;
}

__global__ void probe(int *out, int n) { *out = gather(n, min(n * 64, 64)) + 1; }
