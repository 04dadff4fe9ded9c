// From a kernel's text to something that the runtime can call. Like the
// runtime's internals, the driver reports errors by throwing runtime::Error.

#ifndef SSM_DRIVER_SOURCE_H
#define SSM_DRIVER_SOURCE_H

#include "ssm/CodeGen/CodeGen.h"
#include "ssm/Runtime/Error.h"
#include "ssm/Runtime/Kernel.h"

namespace mlir::ssm {

namespace runtime = ::ssm::runtime;
using Words = std::vector<std::string>;

/// Splits at white space.
Words splitWords(StringRef text);

/// The value of the last `name=value` word, or nothing.
StringRef findBinding(const Words &words, StringRef name);

/// Throws `error`, if it is one.
inline void check(llvm::Error error, ssm_status status) {
  if (error)
    runtime::fail(status, toString(std::move(error)));
}

template <typename T>
T check(llvm::Expected<T> value, ssm_status status) {
  check(value.takeError(), status);
  return std::move(*value);
}

/// A kernel file's text, without a byte-order mark or CRLF line ends. It throws
/// if brackets nest too deep for the parser.
std::string cleanText(StringRef contents, StringRef path);

/// The text of one kernel. It is either source, or what the lowering makes of
/// it: a `plan.func` and its `gpu.module`, or a nested module for each of
/// several such candidates. Any number of threads may use it.
struct Source {
  Source(StringRef text, StringRef path, bool backward);

  std::string text;
  std::string path;
  runtime::Signature signature;
  bool isLowered = false;
  /// Whether the last parameter is that of `addResiduals`.
  bool hasResiduals = false;
};

/// The same kernel with one more parameter, `residuals`: an output of a
/// forward, and an input of a backward.
Source addResiduals(Source source);

/// The code for one architecture, perhaps assembled for a later one.
struct Architecture {
  /// Reads "sm_80", or "sm_80@sm_90a".
  static Architecture parse(StringRef name);
  std::string str() const;

  Target lowered, assembled;
};

struct CompileOptions {
  Words bindings;
  Architecture architecture;
  Words schedule;
  /// Empty to look for it.
  std::string ptxas;
  /// Without it, the variant has PTX but no cubins.
  bool assemble = true;
  /// Whether to add the candidate that takes any strides.
  bool anyStrides = true;
  /// A schedule to take as if the tuner had saved it.
  std::string tuned;
};

struct CompiledVariant {
  runtime::Variant variant;
  /// For each candidate, its code and the words of its main launch.
  std::vector<std::string> ptx, schedules;
  /// What each launch uses, and the passes' remarks.
  std::string report;
};

CompiledVariant compile(const Source &source, const CompileOptions &options);

/// A kernel that runs the variant's per-thread code on CPU tensors. After each
/// call it writes the bank conflicts that it saw to `report`, if there is one.
std::unique_ptr<ssm_kernel> createEmulatedKernel(const Source &source,
                                                 const CompileOptions &options,
                                                 raw_ostream *report = nullptr);

/// A kernel that interprets the variant on CPU tensors.
std::unique_ptr<ssm_kernel> createInterpretedKernel(const Source &source,
                                                    const Words &bindings);

} // namespace mlir::ssm

#endif // SSM_DRIVER_SOURCE_H
