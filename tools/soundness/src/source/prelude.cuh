#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

// Separately compiled callees do not keep to the kernel's share of the registers.
#if defined(__CUDACC_RDC__) || defined(__CUDACC_DEBUG__)
#define FEW_REGISTERS
#else
#define FEW_REGISTERS __launch_bounds__(1024, 1)
#endif

__device__ volatile int sink[8];
// Carries n to constructors and destructors.
__device__ int cursor;
__device__ int *argument;

struct Large {
  int word[45];
  INLINE Large(int n) { for (int i = 0; i < 45; ++i) word[i] = n + i; }
  INLINE operator int() const { return word[zero + 44]; }
};

struct Owned {
  long long mark;
  __device__ virtual ~Owned() {}
  INLINE static void operator delete(void *) {}
};
