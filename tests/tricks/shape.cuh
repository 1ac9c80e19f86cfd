// A class whose last slot is the only one with a large frame.
#pragma once
#include "case.cuh"

struct Shape {
  __device__ virtual int first(int n) { return n; }
  __device__ virtual int second(int n) { return n + 1; }
  FN virtual int third(int n) { SCRATCH(100, n); return scratch[n % 100]; }
};
__device__ long long storage[2];
using Method = int (*)(Shape *, int);
