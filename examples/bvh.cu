// A ray tracer's inner loop. bvh.cubin is built from it by scripts/build-example.
struct Ray { float origin[3], inverse_direction[3]; };

namespace bvh {
struct Node { float low[3], high[3]; const Node *left, *right; };

__device__ bool hits(const Node *node, const Ray &ray) {
  float near = 0, far = 1e30f;
  for (int axis = 0; axis < 3; ++axis) {
    float a = (node->low[axis] - ray.origin[axis]) * ray.inverse_direction[axis];
    float b = (node->high[axis] - ray.origin[axis]) * ray.inverse_direction[axis];
    near = fmaxf(near, fminf(a, b));
    far = fminf(far, fmaxf(a, b));
  }
  return near <= far;
}

__device__ int traverse(const Node *node, Ray ray) {
  if (!hits(node, ray)) return 0;
  if (!node->left) return 1;
  return traverse(node->left, ray) + traverse(node->right, ray);
}
}  // namespace bvh

__global__ void render(const bvh::Node *root, const Ray *rays, int *leaves) {
  int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  leaves[pixel] = bvh::traverse(root, rays[pixel]);
}
