// One kernel for each thing that takes registers or memory. A comment in capitals marks a line that a test looks for.
#include <cstdio>

__device__ int table[100];
__managed__ int counter;
__constant__ float weights[16];
__shared__ int common[7];

__global__ void __launch_bounds__(1024, 2) spills(float *p, int n) {
  float v[40];
#pragma unroll
  for (int i = 0; i < 40; i++) v[i] = p[i * n];
  for (int j = 0; j < n; j++)
#pragma unroll
    for (int i = 0; i < 40; i++) v[i] = v[i] * v[(i + 7) % 40] + p[j];  // SPILL
#pragma unroll
  for (int i = 0; i < 40; i++) p[i] = v[i];
}

__global__ void array(int *p, int n) {
  int counts[64] = {};                           // CLEAR
  for (int i = 0; i < n; i++) counts[p[i]]++;    // COUNT
  p[0] = counts[n];                              // READ
}

__device__ __noinline__ int sum(const int *p, int n) { return n < 2 ? p[n] : sum(p, n - 1) * p[n] + sum(p, n - 2); }
__global__ void saves(int *p, int n) { p[0] = sum(p, n); }

__device__ __noinline__ int look_up(int i) { return common[i]; }
__global__ void __launch_bounds__(128) memory(float *p, int n) {
  __shared__ float tile[10000];
  common[n] = n;
  tile[threadIdx.x] = p[n] * weights[n];
  __syncthreads();
  asm volatile("bar.sync 3, 64;");
  p[0] = tile[n] + look_up(n) + table[n] + counter;
}

__global__ void dynamic(float *p, int n) {
  extern __shared__ float rest[];
  rest[n] = 1;
  __syncthreads();
  printf("%f\n", rest[3]);
}

__global__ void doubles(double *p) { p[0] = sin(p[1]) / p[2] * 1.2345678912; }

template <int N> __global__ void sized(int *p, int n) {
  volatile int a[N];
  for (int i = 0; i < n; i++) a[i] = p[i];
  p[0] = a[p[1]];
}
template __global__ void sized<8>(int *, int);
template __global__ void sized<100>(int *, int);
template __global__ void sized<20>(int *, int);
