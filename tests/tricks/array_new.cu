// new[] and delete[] of objects whose constructor and destructor have frames.
#include "steps.cuh"

struct Cell {
  int value;
  FN Cell() { SCRATCH(30, 1); value = scratch[threadIdx.x]; }
  FN Cell(const Cell &other) { value = heavy(other.value); }
  FN ~Cell() { SCRATCH(60, 1); value = scratch[threadIdx.x]; }
};
struct Row { Cell cells[7]; };

__global__ void probe(int *out, int n) {
  Row *rows = new Row[n];
  Row copy = rows[1];
  *out = opaque(&copy)->cells[n % 7].value;
  delete[] rows;
}
