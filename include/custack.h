// custack.h: tell custack what you know about a device function's stack. SPDX-License-Identifier: MIT
//
// Put a marker inside the body of the function that it is about:
//
//   CUSTACK_MAX_DEPTH(32);      this function is on the stack at most 32 times at once
//   CUSTACK_MAX_NESTING(6);     this function and the virtual methods of its signature, in any class, nest at most 6 deep
//   CUSTACK_MAX_ALLOCA(4096);   the next line, to the end of its statement, allocates at most 4096 bytes in one call
//   CUSTACK_ALLOW(recursion);   accept this finding here: recursion, indirect-recursion, alloca,
//                               unresolved-call, stack-overflow or false-alarm
//
// A number may be any constant expression. A marker becomes an 8-byte device variable that no code refers to, so it
// travels in the binary and costs no instruction. Nothing checks it at run time. Needs C++11.

#ifndef CUSTACK_H
#define CUSTACK_H

#define CUSTACK_MAX_DEPTH(depth) \
  CUSTACK_MARK_(custack_depth_, __LINE__, (depth), "CUSTACK_MAX_DEPTH takes a number from 1 to 2^32 - 1")

#define CUSTACK_MAX_NESTING(total) \
  CUSTACK_MARK_(custack_nesting_, __LINE__, (total), "CUSTACK_MAX_NESTING takes a number from 1 to 2^32 - 1")

#define CUSTACK_MAX_ALLOCA(bytes) \
  CUSTACK_MARK_(custack_alloca_, __LINE__, (bytes), "CUSTACK_MAX_ALLOCA takes a number from 1 to 2^32 - 1")

#define CUSTACK_ALLOW(finding)                                               \
  CUSTACK_MARK_(custack_allow_, __LINE__, ::custack_detail::code(#finding), \
                "CUSTACK_ALLOW takes recursion, indirect-recursion, alloca, unresolved-call, stack-overflow or false-alarm")

#define CUSTACK_JOIN_(name, line) name##line
#define CUSTACK_CHECK_(value, rule) static_assert(value > 0 && static_cast<double>(value) < 4294967296.0, rule)

// Bit 62 keeps the value from looking like the address of a function.
#ifdef __CUDA_ARCH__
#define CUSTACK_MARK_(name, line, value, rule)                                                   \
  static __device__ __attribute__((used, unused)) unsigned long long CUSTACK_JOIN_(name, line) = \
      (1ULL << 62) | static_cast<unsigned long long>(value);                                     \
  CUSTACK_CHECK_(value, rule)
#else
#define CUSTACK_MARK_(name, line, value, rule) CUSTACK_CHECK_(value, rule)
#endif

// Link-time optimisation drops each variable that is not on this list of those that the host refers to.
#if defined(__NVCC__) && defined(__CUDACC_RDC__) && defined(__ELF__) && !defined(__CUDA_ARCH__)
__attribute__((section(".nvHRDI"), used)) static const unsigned char custack_keep_markers_[] = "*custack_*";
#endif

#ifdef __CUDACC__
#define CUSTACK_CONSTEXPR_ __host__ __device__ constexpr
#else
#define CUSTACK_CONSTEXPR_ constexpr
#endif

namespace custack_detail {

// Takes `a_b` for `a-b`, and `a - b` too, which is what formatters make of it.
CUSTACK_CONSTEXPR_ bool spells(const char* text, const char* name) {
  return *text == ' ' ? spells(text + 1, name)
                      : (*text == '_' ? '-' : *text) == *name && (*name == '\0' || spells(text + 1, name + 1));
}

// These numbers are stored in binaries, so they never change.
CUSTACK_CONSTEXPR_ int code(const char* text) {
  return spells(text, "recursion")            ? 1
         : spells(text, "indirect-recursion") ? 2
         : spells(text, "alloca")             ? 3
         : spells(text, "unresolved-call")    ? 4
         : spells(text, "stack-overflow")     ? 5
         : spells(text, "false-alarm")        ? 6
                                              : 0;
}

}  // namespace custack_detail

#endif
