#include <new>

#define FN __device__ __noinline__
#define INLINE __device__ __forceinline__

// Fills an array that the optimiser must keep.
#define FILL(array, words) _Pragma("unroll 1") for (int i = 0; i < (words); ++i) array[i] = n + i
#define SCRATCH(words) volatile int scratch[words]; { int n = 1; FILL(scratch, words); }

// Hides a value from the front end, though not from ptxas.
#define HIDE(pointer) ({ auto hidden = (pointer); asm volatile("" : "+l"(hidden)); hidden; })

// The path that the kernel took.
__device__ unsigned trace;
__device__ volatile int zero;

// Comes before the base that callers see, which then needs thunks.
struct First {
  long long filler;
  __device__ virtual int other0(int n) { return n + 1; }
  __device__ virtual int other1(int n) { return n + 2; }
};
