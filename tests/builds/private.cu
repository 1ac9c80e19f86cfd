// Names that nvcc makes from the file's path, and names that hold the version of CUB.
#include <cub/util_namespace.cuh>

namespace {
__device__ __noinline__ int descend(int n) { return n < 2 ? n : descend(n - 1) * descend(n - 2); }
struct Hidden {
  __device__ int operator()(int n) const { return descend(n); }
};
__global__ void anonymous(int *out) { *out = descend(*out); }
}  // namespace

static __device__ __noinline__ int climb(int n) { return n < 2 ? n : climb(n - 1) + climb(n / 2) * n; }
static __global__ void internal(int *out) { *out = climb(*out); }

CUB_NAMESPACE_BEGIN
template <class Functor> __global__ void apply(Functor functor, int *out) { *out = functor(*out); }
CUB_NAMESPACE_END

void launch(int *out) {
  anonymous<<<1, 1>>>(out);
  internal<<<1, 1>>>(out);
  cub::apply<<<1, 1>>>(Hidden{}, out);
}
