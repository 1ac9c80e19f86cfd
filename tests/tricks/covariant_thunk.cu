// A covariant result needs a thunk that calls the method and then adjusts what it returns.
#include "case.cuh"

struct Tag { long long tag; __device__ virtual int kind() { return 0; } };
struct Item { __device__ virtual Item *next(int n) { return this; } };
struct Chain : Tag, Item {
  FN Chain *next(int n) override {
    SCRATCH(10, n);
    if (n > 1) opaque<Item>(this)->next(n - 1);
    return this + (scratch[n % 10] < 0);
  }
};
__device__ long long storage[4];

__global__ void probe(int *out, int n) { *out = opaque<Item>(new (storage) Chain)->next(n) != nullptr; }
