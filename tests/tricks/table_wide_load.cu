// One 16-byte load fetches two pointers, and the second is called.
#include "steps.cuh"

struct alignas(16) Pair { Step first, second; };
__device__ const Pair pair = {light, heavy};
__device__ const Pair *current = &pair;

__global__ void probe(int *out, int n) { Pair copy = *current; *out = copy.first(n) + copy.second(n); }
