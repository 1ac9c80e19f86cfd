// A kernel whose frame is the whole stack. A thread slot's stack keeps its bytes between launches, so one launch paints
// a pattern and the next finds how far down it has been overwritten, and paints it again.

struct Survey {
  unsigned arrived, dirty_threads, peak_bytes, gave_up;
};

constexpr int kWords = STACK_BYTES / 4;
constexpr unsigned kPaint = 0xa5c3e1f7;

extern "C" __global__ void survey(volatile Survey *result) {
  volatile unsigned stack[kWords];
  int deepest = kWords;
#pragma unroll 8
  for (int i = 0; i < kWords; ++i) {
    if (stack[i] != kPaint) {
      stack[i] = kPaint;
      deepest = min(deepest, i);
    }
  }
  if (deepest < kWords) {
    atomicAdd(const_cast<unsigned *>(&result->dirty_threads), 1);
    atomicMax(const_cast<unsigned *>(&result->peak_bytes), (kWords - deepest) * 4);
  }

  // No block leaves until all have arrived, so each has slots of its own and together they fill the GPU.
  if (threadIdx.x == 0) {
    atomicAdd(const_cast<unsigned *>(&result->arrived), 1);
    long long start = clock64();
    while (result->arrived < gridDim.x && !result->gave_up) {
      if (clock64() - start > 2000000000) result->gave_up = 1;
    }
  }
  __syncthreads();
}
