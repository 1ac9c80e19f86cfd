// Virtual calls as a renderer makes them. None is recursive, though every method has the same prototype.
#include "case.cuh"

#include <cstdio>

struct Named {
  int id;
  __device__ virtual float name(float u) { return u; }
};
struct Texture {
  __device__ virtual ~Texture() {}
  __device__ virtual float width(float u) { return u; }
  __device__ virtual float value(float u) = 0;
};
struct Solid : Named, Texture {
  FN float value(float u) override { SCRATCH(20, int(u)); return scratch[int(u) % 20]; }
};
struct Material {
  __device__ virtual float emit(float u) { return u; }
  __device__ virtual float shade(float u) = 0;
};
struct Layered : Material {
  Texture *layers[4];
  int count;
  FN float shade(float u) override {
    float sum = 0;
    for (int i = 0; i < count; ++i) {
      // The pointer is loaded before the division, which is a call of its own.
      sum += u > 3 ? layers[0]->value(u / (i + 1)) : layers[i]->value(sinf(u));
      switch (i) {
        case 0: sum *= 2; break;
        case 1: sum = sqrtf(sum); break;
        case 2: sum += layers[1]->value(sum); break;
        case 3: continue;
        default: printf("%f\n", sum);
      }
    }
    Solid local;
    return sum + opaque<Texture>(&local)->value(u);
  }
};

__global__ void make(Material **material) {
  Layered *layered = new Layered;
  layered->layers[0] = new Solid;
  *material = layered;
}

__global__ void probe(Material **material, float *out) { *out = (*material)->shade(*out); }
