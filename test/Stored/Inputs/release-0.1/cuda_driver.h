/* Opens the CUDA driver at run time, so that the examples build without a CUDA
 * toolkit. A real program would use cudaMalloc, cudaStreamCreate and the rest.
 */

#ifndef SSM_EXAMPLES_CUDA_DRIVER_H
#define SSM_EXAMPLES_CUDA_DRIVER_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static inline void *cuda_symbol(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *symbol = driver ? dlsym(driver, name) : driver;
  if (!symbol) {
    fprintf(stderr, "this example needs a CUDA driver: %s\n", dlerror());
    exit(1);
  }
  return symbol;
}

static inline void cuda_check(const char *name, int result) {
  if (result != 0) {
    fprintf(stderr, "%s failed with CUDA error %d\n", name, result);
    exit(1);
  }
}

/* Calls the driver's function `name`, whose parameters have those `types`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define CUDA(name, types, ...)                                                 \
  cuda_check(#name, ((int(*) types)cuda_symbol(#name))(__VA_ARGS__))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Makes the first GPU current, and returns a new stream on it. */
static inline void *cuda_start(void) {
  void *context, *stream;
  CUDA(cuInit, (unsigned), 0);
  CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
  CUDA(cuCtxSetCurrent, (void *), context);
  CUDA(cuStreamCreate, (void **, unsigned), &stream, 0);
  return stream;
}

/* The memory lasts until the program ends. */
static inline void *cuda_allocate(size_t bytes) {
  void *memory;
  CUDA(cuMemAlloc_v2, (void **, size_t), &memory, bytes ? bytes : 1);
  return memory;
}

/* Either side may be host or device memory. */
static inline void cuda_copy(void *to, const void *from, size_t bytes,
                             void *stream) {
  CUDA(cuMemcpyAsync, (void *, const void *, size_t, void *), to, from, bytes,
       stream);
}

static inline void cuda_wait(void *stream) {
  CUDA(cuStreamSynchronize, (void *), stream);
}

#endif /* SSM_EXAMPLES_CUDA_DRIVER_H */
