// A small recursion, which the compiler may inline into itself and its caller.
#include "steps.cuh"

__device__ int fibonacci(int n) { return n < 2 ? heavy(n) : fibonacci(n - 1) * fibonacci(n % 2) + 1; }

__global__ void probe(int *out, int n) { *out = fibonacci(n); }
