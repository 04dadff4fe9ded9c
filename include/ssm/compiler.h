/* Compiles kernels inside a running program.
 *
 * libssm_compiler.so holds this API and all of runtime.h, whose rules on
 * threads and errors apply. Link it in place of libssm_runtime, not beside it.
 */

#ifndef SSM_COMPILER_H
#define SSM_COMPILER_H

#include "ssm/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The text of one kernel, known to parse. */
typedef struct ssm_source ssm_source;

/* Parses `text`; `path` only names it in messages. With `backward`, the source
 * stands for the kernel's derivative. The caller owns the result. */
SSM_API ssm_status ssm_source_parse(const char *text, size_t size,
                                    const char *path, int backward,
                                    ssm_source **source);
SSM_API void ssm_source_destroy(ssm_source *source);

/* A source for training, which the caller owns. It has one more parameter at
 * the end, `residuals`: an output of a forward, and an input of its backward,
 * which then need not find the forward's states again. Both must be compiled by
 * one build, for the same inputs, `arch` and `schedule`. Compiling a variant
 * that has nothing worth saving gives SSM_COMPILE_ERROR. */
SSM_API ssm_status ssm_source_with_residuals(const ssm_source *source,
                                             ssm_source **result);

/* A kernel with the signature and no variants, which the source owns. */
SSM_API const ssm_kernel *ssm_source_signature(const ssm_source *source);

/* Checks a call's arguments and names the variant that suits them, as
 * `name=value` words with spaces between. Equal variants get equal strings, so
 * it can key a cache. Only static sizes are in it. Free it with ssm_free. */
SSM_API ssm_status ssm_source_variant(const ssm_source *source,
                                      const void *const *arguments,
                                      size_t count, char **variant);

/* Describes a variant without compiling it, as a JSON object. Free it with
 * ssm_free.
 *   "flops": terms that add up to the floating-point operations of a call that
 *       takes one step at a time. Each is a "count" times the "powers" of the
 *       extents that it names.
 *   "independent": axes whose positions do not affect each other, each as the
 *       list of its names.
 *   "remarks": whether each matrix state runs in chunks, and if not, why. */
SSM_API ssm_status ssm_source_describe(const ssm_source *source,
                                       const char *variant, char **json);

/* In what follows, `arch` is a name such as "sm_90a", and `schedule` is null or
 * words that constrain the schedules to build. */

/* Compiles a variant to a bundle for ssm_kernel_load. Free it with ssm_free.
 * `ptxas` is the assembler's path, or null to look for it as the tools do. */
SSM_API ssm_status ssm_source_compile(const ssm_source *source,
                                      const char *variant, const char *arch,
                                      const char *schedule, const char *ptxas,
                                      void **bundle, size_t *size);

/* These make a kernel for CPU tensors, which the caller owns and which may
 * outlive the source. Its calls ignore the stream, take their workspace in CPU
 * memory, and return when they are done. They are for checking, not speed. */

/* It runs the per-thread code that `arch` would run. */
SSM_API ssm_status ssm_source_emulate(const ssm_source *source,
                                      const char *variant, const char *arch,
                                      const char *schedule,
                                      ssm_kernel **kernel);

/* It runs the source, in f64. */
SSM_API ssm_status ssm_source_interpret(const ssm_source *source,
                                        const char *variant,
                                        ssm_kernel **kernel);

/* The architecture to compile for to run on that CUDA device. The string is
 * never freed. */
SSM_API ssm_status ssm_device_arch(int device, const char **arch);

SSM_API void ssm_free(void *memory);

#ifdef __cplusplus
}
#endif

#endif /* SSM_COMPILER_H */
