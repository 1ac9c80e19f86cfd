#include <assert.h>
#include <new>
#include <stdarg.h>
#include <stdio.h>

#define FN __device__ __noinline__
#define INLINE __device__ __forceinline__

// Separately compiled callees do not keep to the kernel's share of the registers.
#if defined(__CUDACC_RDC__) || defined(__CUDACC_DEBUG__)
#define FEW_REGISTERS
#else
#define FEW_REGISTERS __launch_bounds__(1024, 1)
#endif

// Fills an array that the optimiser must keep.
#define FILL(array, words) _Pragma("unroll 1") for (int i = 0; i < (words); ++i) array[i] = n + i

// Hides a value from the front end, though not from ptxas.
#define HIDE(pointer) ({ auto hidden = (pointer); asm volatile("" : "+l"(hidden)); hidden; })

// The last step reached, and the function that reached it.
__device__ unsigned trace;
__device__ volatile int zero, sink[8];
// Carries n to constructors and destructors.
__device__ int cursor;
__device__ int *argument;

struct Large {
  int word[45];
  INLINE Large(int n) { for (int i = 0; i < 45; ++i) word[i] = n + i; }
  INLINE operator int() const { return word[zero + 44]; }
};

// Comes before the base that callers see, which then needs thunks.
struct First {
  long long filler;
  __device__ virtual int other0(int n) { return n + 1; }
  __device__ virtual int other1(int n) { return n + 2; }
};

struct Owned {
  long long mark;
  __device__ virtual ~Owned() {}
  INLINE static void operator delete(void *) {}
};
