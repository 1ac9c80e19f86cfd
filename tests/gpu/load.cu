// Loads cubins or PTX files, and then launches probe(out, DEPTH) of each, through the driver API.
// usage: load DEPTH FILE...
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// The pinned toolkits have no libcuda to link against. Passing through CALL expands a name to its current version.
#define NAME(function) #function
#define CALL(function, ...) \
  if (CUresult error = ((decltype(&function))dlsym(driver, NAME(function)))(__VA_ARGS__)) { \
    fprintf(stderr, "%s: %d\n", #function, error); \
    return 3; \
  }

int main(int argc, char **argv) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  int depth = atoi(argv[1]);
  CUcontext context;
  CUdeviceptr out;
  void *arguments[] = {&out, &depth};
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  CALL(cuMemAlloc, &out, sizeof(int));
  std::vector<CUmodule> modules(argc - 2);
  for (int i = 2; i < argc; ++i) CALL(cuModuleLoad, &modules[i - 2], argv[i]);
  for (CUmodule module : modules) {
    CUfunction probe;
    CALL(cuModuleGetFunction, &probe, module, "_Z5probePii");
    CALL(cuLaunchKernel, probe, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    CALL(cuStreamSynchronize, nullptr);
    CALL(cuModuleUnload, module);
  }
}
