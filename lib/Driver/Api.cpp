// The functions of ssm/compiler.h.

#include "Describe.h"
#include "ssm/Driver/Source.h"
#include "ssm/Runtime/Cuda.h"
#include "ssm/compiler.h"
#include "llvm/ADT/StringExtras.h"

#include <cstring>

using namespace mlir::ssm;
using runtime::guard;
using runtime::requireNonNull;

struct ssm_source {
  explicit ssm_source(Source parsed)
      : source(std::move(parsed)),
        signature(runtime::Bundle{source.signature, source.path}) {}

  Source source;
  ssm_kernel signature;
};

/// A terminated copy for `ssm_free`.
static char *copyOut(const std::string &bytes) {
  void *copy = std::malloc(bytes.size() + 1);
  if (!copy)
    throw std::bad_alloc();
  return static_cast<char *>(
      std::memcpy(copy, bytes.c_str(), bytes.size() + 1));
}

static CompileOptions readOptions(const char *variant, const char *arch,
                                  const char *schedule) {
  requireNonNull(arch, "arch");
  return {splitWords(variant), Architecture::parse(arch), splitWords(schedule)};
}

ssm_status ssm_source_parse(const char *text, size_t size, const char *path,
                            int backward, ssm_source **source) {
  return guard([&] {
    requireNonNull(text, "text");
    requireNonNull(path, "path");
    requireNonNull(source, "source");
    *source = new ssm_source(Source({text, size}, path, backward != 0));
  });
}

ssm_status ssm_source_with_residuals(const ssm_source *source,
                                     ssm_source **result) {
  return guard([&] {
    requireNonNull(source, "source");
    requireNonNull(result, "result");
    *result = new ssm_source(addResiduals(source->source));
  });
}

void ssm_source_destroy(ssm_source *source) { delete source; }

const ssm_kernel *ssm_source_signature(const ssm_source *source) {
  return source ? &source->signature : nullptr;
}

ssm_status ssm_source_variant(const ssm_source *source,
                              const void *const *arguments, size_t count,
                              char **variant) {
  return guard([&] {
    requireNonNull(source, "source");
    requireNonNull(variant, "variant");
    runtime::Call call(source->source.signature, arguments, count,
                       runtime::Call::Purpose::Describe);
    *variant = copyOut(llvm::join(runtime::nameVariant(call), " "));
  });
}

ssm_status ssm_source_describe(const ssm_source *source, const char *variant,
                               char **json) {
  return guard([&] {
    requireNonNull(source, "source");
    requireNonNull(json, "json");
    *json = copyOut(describe(source->source, splitWords(variant)));
  });
}

ssm_status ssm_source_compile(const ssm_source *source, const char *variant,
                              const char *arch, const char *schedule,
                              const char *ptxas, void **bundle, size_t *size) {
  return guard([&] {
    requireNonNull(source, "source");
    requireNonNull(bundle, "bundle");
    requireNonNull(size, "size");
    CompileOptions options = readOptions(variant, arch, schedule);
    options.ptxas = llvm::StringRef(ptxas);
    const Source &parsed = source->source;
    std::string bytes = runtime::writeBundle(
        {parsed.signature, parsed.path, {compile(parsed, options).variant}});
    *bundle = copyOut(bytes);
    *size = bytes.size();
  });
}

ssm_status ssm_source_emulate(const ssm_source *source, const char *variant,
                              const char *arch, const char *schedule,
                              ssm_kernel **kernel) {
  return guard([&] {
    requireNonNull(source, "source");
    requireNonNull(kernel, "kernel");
    *kernel = createEmulatedKernel(source->source,
                                   readOptions(variant, arch, schedule))
                  .release();
  });
}

ssm_status ssm_source_interpret(const ssm_source *source, const char *variant,
                                ssm_kernel **kernel) {
  return guard([&] {
    requireNonNull(source, "source");
    requireNonNull(kernel, "kernel");
    *kernel =
        createInterpretedKernel(source->source, splitWords(variant)).release();
  });
}

ssm_status ssm_device_arch(int device, const char **arch) {
  return guard([&] {
    requireNonNull(arch, "arch");
    *arch =
        runtime::getArchName(runtime::cuda::getProperties(device).capability);
  });
}

void ssm_free(void *memory) { std::free(memory); }
