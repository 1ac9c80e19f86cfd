// A small ray tracer with a recursive traversal, virtual materials, an alloca and a few plain kernels.
#include <alloca.h>

#define CALLED __device__ __noinline__

struct Ray { float origin[3], direction[3]; };

// Keeps N floats in the caller's frame.
template <int N> __device__ __forceinline__ float scratch(const float* from, int index) {
  volatile float values[N];
  for (int i = 0; i < N; ++i) values[i] = from[i] * i;
  return values[index % N];
}

namespace bvh {
struct Node { const Node *left, *right; float box[24]; int count; };

CALLED float hit_triangle(const Node* node, const Ray& ray) { return scratch<44>(node->box, node->count) * ray.origin[0]; }
CALLED float hit_box(const Node* node, const Ray& ray) { return scratch<24>(node->box, node->count) * ray.origin[1]; }

CALLED float traverse(const Node* node, const Ray& ray) {
  if (hit_box(node, ray) < 0) return 1e30f;
  if (!node->left) return hit_triangle(node, ray);
  return fminf(traverse(node->left, ray), traverse(node->right, ray));
}
}  // namespace bvh

CALLED float noise(const float* at, int octave) { return scratch<72>(at, octave); }

struct Material { __device__ virtual float scatter(const float* at, int seed) const = 0; };
struct Marble : Material {
  CALLED float scatter(const float* at, int seed) const override { return scratch<40>(at, seed) * noise(at, seed); }
};
struct Glass : Material {
  CALLED float scatter(const float* at, int seed) const override { return scratch<56>(at, seed); }
};

CALLED float shade(const bvh::Node* root, const Material* material, const Ray& ray, int seed) {
  return scratch<32>(root->box, seed) * bvh::traverse(root, ray) * material->scatter(ray.origin, seed);
}

CALLED float blur(const float* row, int width) {
  volatile float* taps = static_cast<float*>(alloca(width * sizeof(float)));
  for (int i = 0; i < width; ++i) taps[i] = row[i];
  return taps[threadIdx.x % width];
}

__global__ void make_materials(Material** out) {
  out[0] = new Marble;
  out[1] = new Glass;
}

template <int Samples> __global__ void render(float* image, const bvh::Node* root, Material** materials, const Ray* rays) {
  const int pixel = threadIdx.x;
  image[pixel] = scratch<4 * Samples>(image, pixel) + shade(root, materials[pixel % 2], rays[pixel], pixel);
}
template __global__ void render<4>(float*, const bvh::Node*, Material**, const Ray*);
template __global__ void render<8>(float*, const bvh::Node*, Material**, const Ray*);

__global__ void shadows(float* image, const bvh::Node* root, const Ray* rays) {
  image[threadIdx.x] = bvh::traverse(root, rays[threadIdx.x]);
}

__global__ void denoise(float* image, int width) { image[threadIdx.x] = blur(image, width); }

__global__ void bake_texture(float* image) { image[threadIdx.x] = noise(image, threadIdx.x); }

__global__ void tone_map(float* image) {
  __shared__ float luminance[256];
  luminance[threadIdx.x] = image[threadIdx.x];
  __syncthreads();
  image[threadIdx.x] /= luminance[255 - threadIdx.x];
}
