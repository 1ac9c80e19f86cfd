// One program at several points in its history. Each macro is one change to it.
#include <custack.h>

#ifndef SHADE_WORDS
#define SHADE_WORDS 8
#endif
#ifndef WALK_WORDS
#define WALK_WORDS 4
#endif
#ifndef PARAMETER
#define PARAMETER int
#endif
#ifndef MARKER
#define MARKER
#endif

// An array that is indexed at run time has to be on the stack.
template <int Words> __device__ __forceinline__ int use_stack(int n) {
  volatile int words[Words];
  for (int i = 0; i < Words; i++) words[i] = n + i;
  return words[n % Words];
}

__device__ __noinline__ int texture(int n) { return use_stack<100>(n); }

__device__ __noinline__ int shade(int n) {
#ifdef TEXTURED
  n = texture(n);
#endif
  return use_stack<SHADE_WORDS>(n);
}

namespace bvh {
__device__ __noinline__ int walk(int n) {
  MARKER;
  return n < 2 ? use_stack<WALK_WORDS>(n) : walk(n - 1) * walk(n - 2);
}
}  // namespace bvh

__global__ void render(PARAMETER *out) { out[0] = shade(out[1]); }

#ifdef TRACE
__global__ void trace(int *out) { out[0] = bvh::walk(out[1]); }
#endif

#ifdef PROBE
__global__ void probe(int *out) { out[2] = bvh::walk(out[3]); }
#endif

__global__ void tile(float *out) {
  __shared__ float cache[2048];
  cache[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = cache[2047 - threadIdx.x];
}
