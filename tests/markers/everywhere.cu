// A marker in each kind of function. Every recursion is marked with a depth of 9, and every alloca with 4096 bytes.
#include "custack.h"

#define TWICE(call) (n < 2 ? n : call(n - 1) * call(n - 2) + 1)

constexpr int nine = 9;

__device__ int plain(int n) {
  CUSTACK_MAX_DEPTH(9);
  return TWICE(plain);
}

static __device__ int internal(int n) {
  CUSTACK_MAX_DEPTH(nine);
  return TWICE(internal);
}

namespace {
__device__ int anonymous(int n) {
  CUSTACK_MAX_DEPTH(3 * 3);
  return TWICE(anonymous);
}
}  // namespace

extern "C" __device__ int unmangled(int n) {
  CUSTACK_MAX_DEPTH(9u);
  return TWICE(unmangled);
}

template <class T, int N>
__host__ __device__ T generic(T n) {
  CUSTACK_MAX_DEPTH(N + 1);
  return TWICE((generic<T, N>));
}

struct Tree {
  int size;
  __device__ Tree(int n) {
    CUSTACK_MAX_DEPTH(9);
    size = n < 2 ? n : Tree(n - 1).size * Tree(n - 2).size + 1;
  }
};

#ifndef NO_ALLOCA
__device__ int scratch(int n) {
  CUSTACK_MAX_ALLOCA(1024 * sizeof(int));
  volatile char* bytes = static_cast<char*>(__builtin_alloca(static_cast<unsigned>(n)));
  bytes[n / 2] = 1;
  return bytes[1];
}

__global__ void in_scratch(int* n) { *n = scratch(*n); }
#endif

int on_the_host(int n) {
  CUSTACK_MAX_DEPTH(9);
  CUSTACK_MAX_ALLOCA(4096);
  CUSTACK_ALLOW(indirect-recursion);
  CUSTACK_ALLOW(stack_overflow);
  return generic<int, 8>(n);
}

__global__ void in_plain(int* n) { *n = plain(*n); }
__global__ void in_a_second_clone(int* n) { *n = plain(*n) + 1; }
__global__ void in_internal(int* n) { *n = internal(*n); }
__global__ void in_anonymous(int* n) { *n = anonymous(*n); }
__global__ void in_unmangled(int* n) { *n = unmangled(*n); }
__global__ void in_templates(int* n) { *n = generic<int, 8>(*n) + static_cast<int>(generic<long, 8>(*n)); }
__global__ void in_constructor(int* n) { *n = Tree(*n).size; }

__global__ void in_lambda(int* out) {
  auto walk = [](auto& self, int n) -> int {
    CUSTACK_MAX_DEPTH(9);
    return n < 2 ? n : self(self, n - 1) * self(self, n - 2) + 1;
  };
  *out = walk(walk, *out);
}
