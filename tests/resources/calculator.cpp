// Asks the toolkit's calculator about each line of the input, with the device limits that the toolkit lists.
// in:  sm registers static-shared dynamic-shared barriers virtual-resources block-size
// out: blocks max-warps limiting-factors
#include <cstdio>

#include <cuda/devices>
#include <cuda_occupancy.h>

int main() {
  int sm, block_size;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  while (std::scanf("%d %d %zu %zu %d %d %d", &sm, &kernel.numRegs, &kernel.sharedSizeBytes,
                    &kernel.maxDynamicSharedSizeBytes, &kernel.numBlockBarriers, &kernel.virtualResourceCount,
                    &block_size) == 7) {
    const auto traits = cuda::arch_traits_for(cuda::compute_capability{sm});
    cudaOccDeviceProp device;
    device.computeMajor = sm / 10;
    device.computeMinor = sm % 10;
    device.maxThreadsPerBlock = traits.max_threads_per_block;
    device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    device.regsPerBlock = traits.max_registers_per_block;
    device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
    device.warpSize = traits.warp_size;
    device.sharedMemPerBlock = traits.max_shared_memory_per_block;
    device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
    device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
    device.numSms = 1;

    const cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block_size,
                                                kernel.maxDynamicSharedSizeBytes) != CUDA_OCC_SUCCESS) {
      return 1;
    }
    std::printf("%d %d %u\n", result.activeBlocksPerMultiprocessor, traits.max_warps_per_multiprocessor,
                result.limitingFactors);
  }
}
