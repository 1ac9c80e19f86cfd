// The object and its pointer to member come from memory that the kernel was given.
#include "shape.cuh"

struct Job { Shape *shape; int (Shape::*member)(int); };

__global__ void setup(int *out) { *(Job *)(out + 4) = {new (storage) Shape, &Shape::third}; }

__global__ void probe(int *out, int n) {
  const Job *__restrict__ job = (Job *)(out + 4);
  *out = (job->shape->*job->member)(n);
}
