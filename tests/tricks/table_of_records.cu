// The pointers lie among other fields, in records that link to each other.
#include "steps.cuh"

struct Record { int key; Step step; const Record *next; };
__device__ const Record last = {1, heavy, nullptr};
__device__ const Record head = {0, light, &last};

__global__ void probe(int *out, int n) {
  for (const Record *record = opaque(&head); record; record = record->next) *out += record->step(n);
}
