// Several small allocas, each of which is rounded up.
#include "steps.cuh"

FN int pieces(int n) {
  volatile char *piece[11];
  piece[0] = (char *)alloca(n * 64 / 11); piece[0][0] = n;
  piece[1] = (char *)alloca(n * 64 / 11); piece[1][0] = n;
  piece[2] = (char *)alloca(n * 64 / 11); piece[2][0] = n;
  piece[3] = (char *)alloca(n * 64 / 11); piece[3][0] = n;
  piece[4] = (char *)alloca(n * 64 / 11); piece[4][0] = n;
  piece[5] = (char *)alloca(n * 64 / 11); piece[5][0] = n;
  piece[6] = (char *)alloca(n * 64 / 11); piece[6][0] = n;
  piece[7] = (char *)alloca(n * 64 / 11); piece[7][0] = n;
  piece[8] = (char *)alloca(n * 64 / 11); piece[8][0] = n;
  piece[9] = (char *)alloca(n * 64 / 11); piece[9][0] = n;
  piece[10] = (char *)alloca(n * 64 / 11); piece[10][0] = n;
  return heavy(piece[n % 11][0]);
}

__global__ void probe(int *out, int n) { *out = pieces(n) + 1; }
