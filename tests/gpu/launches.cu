// Launches the kernel of cases/self_recursion.cu in the ways that programs do.
// usage: launches WAY DEPTH [LIMIT]
#include "self_recursion.cu"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorName(error));
  exit(3);
}

__global__ void shallow(int *out) { *out = leaf(1); }
__global__ void stray(int *nowhere) { *nowhere = 1; }
__global__ void await(volatile int *flag) { while (!*flag) {} }
// One thread of a grid that fills the GPU many times over goes deep.
__global__ void needle(int *out, int n) { *out = descend(blockIdx.x == 7777 && threadIdx.x == 77 ? n : 1); }

static int *out, depth;
static void *arguments[] = {&out, &depth};

static cudaStream_t new_stream() {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

static void plain() { probe<<<1, 1>>>(out, depth); }
static void wide() { needle<<<20000, 256>>>(out, depth); }
static void cooperative() { check(cudaLaunchCooperativeKernel((void *)probe, 4, 32, arguments)); }
static void fault() { stray<<<1, 1>>>(nullptr); }

static void extended() {
  cudaLaunchConfig_t config = {dim3(4), dim3(32), 0, new_stream()};
  check(cudaLaunchKernelEx(&config, probe, out, depth));
}

static void threads() {
  std::vector<std::thread> all;
  for (int t = 0; t < 8; ++t) all.emplace_back([t] {
    cudaStream_t stream = t < 4 ? new_stream() : cudaStreamPerThread;
    for (int i = 0; i < 10; ++i) {
      if (t % 2) probe<<<8, 64, 0, stream>>>(out, depth);
      else shallow<<<8, 64, 0, stream>>>(out);
    }
  });
  for (std::thread &thread : all) thread.join();
}

static void graph() {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  probe<<<1, 1, 0, stream>>>(out, depth);
  shallow<<<1, 1, 0, new_stream()>>>(out);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 3; ++i) check(cudaGraphLaunch(executable, stream));
}

// Ends only if the launch returns before the kernel does.
static void handshake() {
  int *flag;
  check(cudaMallocHost(&flag, sizeof(int)));
  *flag = 0;
  plain();
  await<<<1, 1>>>(flag);
  plain();
  *(volatile int *)flag = 1;
}

static void reset() {
  plain();
  check(cudaDeviceReset());
  check(cudaMalloc(&out, sizeof(int)));
  plain();
}

static void devices() {
  int count;
  check(cudaGetDeviceCount(&count));
  for (int device = 0; device < count; ++device) {
    check(cudaSetDevice(device));
    check(cudaMalloc(&out, sizeof(int)));
    plain();
  }
}

static void doubling() {
  size_t limit;
  shallow<<<1, 1>>>(out);
  check(cudaDeviceGetLimit(&limit, cudaLimitStackSize));
  check(cudaDeviceSetLimit(cudaLimitStackSize, 2 * limit));
  plain();
}

static void resizing() {
  std::thread resizer([] {
    for (int i = 0; i < 50; ++i) check(cudaDeviceSetLimit(cudaLimitStackSize, 2560 + i % 2 * 512));
  });
  for (int i = 0; i < 50; ++i) plain();
  resizer.join();
}

static void timed(const char *name, void (*launch)()) {
  launch();
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 200; ++i) launch();
  check(cudaDeviceSynchronize());
  std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  printf("%s: %.3f ms a launch\n", name, took.count() / 200);
}

static void cost() {
  timed("recursive", plain);
  timed("bounded", [] { shallow<<<1, 1>>>(out); });
}

int main(int argc, char **argv) {
  const std::map<std::string, void (*)()> ways = {
      {"plain", plain},     {"wide", wide},         {"cooperative", cooperative}, {"extended", extended},
      {"threads", threads}, {"graph", graph},       {"handshake", handshake},     {"reset", reset},
      {"devices", devices}, {"doubling", doubling}, {"fault", fault},             {"cost", cost},
      {"resizing", resizing}};
  depth = atoi(argv[2]);
  if (argc > 3) check(cudaDeviceSetLimit(cudaLimitStackSize, atoi(argv[3])));
  check(cudaMalloc(&out, sizeof(int)));
  ways.at(argv[1])();
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  puts("finished");
}
