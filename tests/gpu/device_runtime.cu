// A module that launches from the device, whose kernels start higher on the stack than those of other modules.
#include "self_recursion.cu"

#include <cstdio>

__global__ void child() { printf("child\n"); }
__global__ void parent() { child<<<1, 1>>>(); }

int main() {
  int *out;
  cudaMalloc(&out, sizeof(int));
  probe<<<1, 1>>>(out, 3);
  parent<<<1, 1>>>();
  return cudaDeviceSynchronize();
}
