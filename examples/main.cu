// Traces one ray through a lopsided tree that is 32 levels deep: nvcc -arch=sm_90 -lineinfo examples/main.cu -o trace
#include <cstdio>

#include "bvh.cu"

constexpr int DEPTH = 32;
__managed__ bvh::Node nodes[DEPTH];
__managed__ Ray ray = {{-1, -1, -1}, {1, 1, 1}};
__managed__ int leaves;

int main() {
  for (int level = 0; level < DEPTH; ++level) nodes[level] = {{0, 0, 0}, {1, 1, 1}, nullptr, nullptr};
  for (int level = 0; level + 1 < DEPTH; ++level) {
    nodes[level].left = &nodes[level + 1];
    nodes[level].right = &nodes[DEPTH - 1];
  }
  render<<<1, 1>>>(nodes, &ray, &leaves);
  if (cudaError_t error = cudaDeviceSynchronize()) {
    puts(cudaGetErrorString(error));
    return 1;
  }
  printf("the ray hit %d leaves\n", leaves);
}
