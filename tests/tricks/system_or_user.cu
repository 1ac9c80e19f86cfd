// One call site reaches printf or a function of the same type.
#include "steps.cuh"
#include <cstdio>

FN int log_quietly(const char *text, char *rest) { return heavy(text[0]); }

__global__ void probe(int *out, int n) {
  printf("%.0s", "");
  int (*log)(const char *, char *) = opaque(log_quietly);
  *out = log("", nullptr);
  printf("%.0d", 0);
}
