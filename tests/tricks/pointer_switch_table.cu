// A switch that only picks a pointer, which the compiler may turn into a table of its own.
#include "steps.cuh"

FN int other(int n) { return n * 7; }
FN Step pick(int n) {
  switch (n % 17) { case 0: return light; case 1: return other; case 2: return light; case 3: return heavy; case 4: return other; case 5: return light; case 6: return other; default: return light; }
}

__global__ void probe(int *out, int n) { *out = pick(n)(n); }
