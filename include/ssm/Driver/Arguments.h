#ifndef SSM_DRIVER_ARGUMENTS_H
#define SSM_DRIVER_ARGUMENTS_H

#include "ssm/Driver/Source.h"
#include "ssm/Driver/Tensor.h"
#include "ssm/Interpreter/Interpreter.h"

#include <optional>

namespace mlir::ssm {

/// Throws the last error unless `status` is SSM_OK.
void check(ssm_status status);

/// A derivative's inputs that hold the gradients of the kernel's outputs.
std::vector<const runtime::Parameter *>
findSeeds(const runtime::Signature &signature);

/// Throws if `bindings` leave out every one of those.
void requireSeed(const runtime::Signature &signature, const Words &bindings);

/// A call as the tools know it: tensors by name, and `name=value` words.
class Arguments {
public:
  /// Words give options and scalars their values, and `name=none` leaves a
  /// buffer out. Every other output is wanted.
  Arguments(const runtime::Signature &signature, const NamedTensors &tensors,
            const Words &words);

  /// The variant that suits the tensors, then the words that say more.
  Words getBindings();

  /// Throws if a word gives an input another type or size than its tensor has.
  void checkAgreement();

  /// Allocates the outputs that `kernel` produces, and drops the others.
  void allocateOutputs(const ssm_kernel &kernel);

  /// What the C API takes. It points into this object.
  std::vector<const void *> getPointers();

  /// The outputs and the in-place buffers.
  NamedTensors getResults() const;

  struct Slot {
    std::optional<Tensor> tensor;
    bool wanted = false;
    std::optional<double> real;
    std::optional<int64_t> integer;
    DLTensor view{};
  };

  const runtime::Signature &signature;
  /// One for each parameter.
  std::vector<Slot> slots;

private:
  Words bindings;
};

/// Seeded inputs, for each required buffer, each optional one that `words`
/// give a type and a derivative's default gradient, laid out as `words` say.
/// `sizes` holds `axis=extent` words. `ranges` holds `name=low:high` words; by
/// default floats lie in [-1, 1) and integers count up from 0.
NamedTensors createRandomInputs(const runtime::Signature &signature,
                                const Words &sizes, const Words &ranges,
                                const Words &words, uint64_t seed);

/// The same call, for the interpreter.
HostArguments getHostArguments(const runtime::Call &call);

/// The relative error that the call's types allow.
double getTolerance(const Source &source, Arguments &arguments,
                    const Words &bindings);

/// The interpreter's results, in f64 unless they are integers. It leaves
/// `arguments`, whose outputs are allocated, as they are, and throws if a
/// scan's combiner is not associative.
NamedTensors computeReference(const Source &source, Arguments &arguments,
                              const Words &bindings);

} // namespace mlir::ssm

#endif // SSM_DRIVER_ARGUMENTS_H
