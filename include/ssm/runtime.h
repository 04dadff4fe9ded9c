/* Loads compiled kernels and calls them on the caller's stream.
 *
 * Threads: every function may be called from any thread, and any number of
 * threads may use one kernel at once. Only its destruction must be exclusive.
 *
 * Errors: a function that can fail returns a status and leaves a message for
 * ssm_last_error. A call that is refused has launched nothing.
 */

#ifndef SSM_RUNTIME_H
#define SSM_RUNTIME_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#define SSM_VERSION_MAJOR 0
#define SSM_VERSION_MINOR 2
#define SSM_VERSION_PATCH 0
/* For comparisons: 1.2.3 is 10203. */
#define SSM_VERSION                                                            \
  (SSM_VERSION_MAJOR * 10000 + SSM_VERSION_MINOR * 100 + SSM_VERSION_PATCH)

/* DLPack's kDLBool and kDLFloat8_e4m3fn, which its older headers lack. */
#define SSM_DL_BOOL 6
#define SSM_DL_E4M3 10

#define SSM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ssm_status {
  SSM_OK = 0,
  SSM_INVALID_ARGUMENT = 1,
  /* The call is valid, but nothing was compiled for its types, static sizes,
   * options or GPU. The message has the command that compiles it. */
  SSM_MISSING_VARIANT = 2,
  /* The bytes are not a bundle, are damaged, or have another version. */
  SSM_BAD_BUNDLE = 3,
  /* The CUDA driver is missing or failed, or the emulator found a fault. */
  SSM_DEVICE_ERROR = 4,
  SSM_COMPILE_ERROR = 5,
  SSM_OUT_OF_MEMORY = 6
} ssm_status;

/* The message of this thread's latest failure, valid until its next one. */
SSM_API const char *ssm_last_error(void);

/*===-- Kernels -----------------------------------------------------------===*/

/* A signature and the variants that were compiled for it. */
typedef struct ssm_kernel ssm_kernel;

/* Reads a bundle that ssm-compile wrote. It copies the bytes and needs no
 * driver. The caller owns the result. */
SSM_API ssm_status ssm_kernel_load(const void *bundle, size_t size,
                                   ssm_kernel **kernel);

/* Frees a kernel, which no stream or graph may still need. Null is allowed. */
SSM_API void ssm_kernel_destroy(ssm_kernel *kernel);

/* A bundle inside the program, as `ssm-compile --emit object` defines it. */
typedef struct ssm_embedded ssm_embedded;

/* Loads an embedded bundle, once. The kernel lives as long as the program. */
SSM_API ssm_status ssm_kernel_embedded(ssm_embedded *bundle,
                                       const ssm_kernel **kernel);

/* Loads all of the kernel's code that runs on that CUDA device, so that no
 * later call does. It uses a context as ssm_kernel_call does. */
SSM_API ssm_status ssm_kernel_preload(const ssm_kernel *kernel, int32_t device);

/*===-- Signatures --------------------------------------------------------===*/

#define SSM_MAX_RANK 8

typedef enum ssm_role {
  SSM_ROLE_INPUT = 0,
  SSM_ROLE_OUTPUT = 1,
  SSM_ROLE_IN_PLACE = 2,
  SSM_ROLE_OPTION = 3, /* A number or flag that is part of the variant. */
  SSM_ROLE_SCALAR = 4  /* A number or flag that any variant takes. */
} ssm_role;

typedef enum ssm_element {
  SSM_ELEMENT_FLOAT = 0,
  SSM_ELEMENT_INTEGER = 1,
  SSM_ELEMENT_FLAG = 2
} ssm_element;

/* Later versions may add fields at the end. */
typedef struct ssm_parameter {
  const char *name;
  ssm_role role;
  ssm_element element;
  /* Whether a call may pass null. It is true of every output. */
  int32_t optional;
  int32_t rank;
  const char *axes[SSM_MAX_RANK];
  /* What null stands for, in an optional option or scalar. */
  double default_float;
  int64_t default_integer;
} ssm_parameter;

/* The kernel owns what these return. An index past the end gives null. */
SSM_API const char *ssm_kernel_name(const ssm_kernel *kernel);
SSM_API size_t ssm_kernel_parameter_count(const ssm_kernel *kernel);
SSM_API const ssm_parameter *ssm_kernel_parameter(const ssm_kernel *kernel,
                                                  size_t index);
/* The names of the schedules that some variant has. */
SSM_API const char *ssm_kernel_schedule(const ssm_kernel *kernel, size_t index);

/*===-- Calls -------------------------------------------------------------===*/

/* `arguments` has one pointer for each parameter, in the signature's order:
 *
 *   a buffer             const DLTensor *
 *   a float              const double *
 *   an integer or flag   const int64_t *
 *
 * Null stands for an absent input, an output that is not wanted, or a default.
 * Everywhere but in ssm_kernel_call, SSM_WANTED stands for an output that is
 * wanted but not yet allocated. Nothing is kept after the function returns. */
#define SSM_WANTED ((const DLTensor *)1)

/* How to run a call. Zeros, or a null pointer, mean the default stream, no
 * workspace, and the schedule that suits the shapes. */
typedef struct ssm_launch {
  void *stream; /* A CUstream or cudaStream_t. */
  /* Device memory of any content and alignment. Calls that may run at the same
   * time must not share it. */
  void *workspace;
  size_t workspace_size;
  const char *schedule;
} ssm_launch;

/* Checks the arguments and enqueues the kernel. It uses the thread's current
 * context, or makes the device's primary context current if there is none.
 * A variant's first call loads its code. No call allocates device memory or
 * synchronises, so each can be captured in a CUDA graph. */
SSM_API ssm_status ssm_kernel_call(const ssm_kernel *kernel,
                                   const void *const *arguments, size_t count,
                                   const ssm_launch *launch);

/* What that call would do: the bytes of workspace that it needs, and the name
 * of its schedule, which the kernel owns. `pinned` and both results may be
 * null. The answer depends on shapes, strides, alignment and the GPU. */
SSM_API ssm_status ssm_kernel_plan(const ssm_kernel *kernel,
                                   const void *const *arguments, size_t count,
                                   const char *pinned, size_t *workspace_size,
                                   const char **schedule);

/* Bytes of workspace that are enough for that call, and for any other on its
 * GPU with the same types, numbers and static extents whose other extents are
 * no larger, whatever its strides, addresses and schedule. */
SSM_API ssm_status ssm_kernel_workspace_bound(const ssm_kernel *kernel,
                                              const void *const *arguments,
                                              size_t count, size_t *size);

/* More about a call. `general` becomes 1 if its strides or addresses suit no
 * candidate but the slow one that takes any, and else 0. `microseconds` is the
 * cost model's estimate, or 0 if the bundle has none. Both may be null. */
SSM_API ssm_status ssm_kernel_explain(const ssm_kernel *kernel,
                                      const void *const *arguments,
                                      size_t count, const char *pinned,
                                      int32_t *general, double *microseconds);

/* How to allocate an output. The strides are dense and in elements. */
typedef struct ssm_output {
  DLDataType dtype;
  int32_t rank; /* -1 if the call does not produce this output. */
  int64_t shape[SSM_MAX_RANK];
  int64_t strides[SSM_MAX_RANK];
} ssm_output;

/* Fills `outputs[i]` for each of the `count` parameters; what is not a wanted
 * output gets rank -1. It reads no tensor's address or device, and needs no
 * driver. */
SSM_API ssm_status ssm_kernel_outputs(const ssm_kernel *kernel,
                                      const void *const *arguments,
                                      size_t count, ssm_output *outputs);

#ifdef __cplusplus
}
#endif

#endif /* SSM_RUNTIME_H */
