// A list is freed by virtual destructors, so the deleting and the complete one alternate.
#include "case.cuh"

struct Link {
  Link *next;
  __device__ Link(Link *next) : next(next) {}
  __device__ virtual ~Link() { SCRATCH(10, 1); delete next; next = (Link *)(long long)scratch[threadIdx.x]; }
};

__global__ void probe(int *out, int n) {
  Link *head = nullptr;
  for (int i = 0; i < n; ++i) head = new Link(head);
  delete opaque(head);
}
