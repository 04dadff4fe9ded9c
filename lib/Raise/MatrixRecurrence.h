// The recurrences that have a chunk algorithm:
//
//   S_t = decay * S + sum over writes of outer(key, value + S recall)
//
// with S the state before the step, and any number of reads of S or of S_t.

#ifndef SSM_LIB_RAISE_MATRIXRECURRENCE_H
#define SSM_LIB_RAISE_MATRIXRECURRENCE_H

#include "Terms.h"

namespace mlir::ssm::raising {

struct MatrixRecurrence {
  /// The terms of the update that share their factors over the keys.
  struct Write {
    Factors keys;
    /// Those with no state, and those with a read of it.
    Terms values, recalls;
  };
  struct Read {
    Value query;
    /// Whether it sees the state before the step.
    bool isEarly;
    /// Stands for its result until that is built.
    Value placeholder;
  };

  Step step;
  Term decay;
  /// The logarithms of the decay. The first is over the keys only if the decay
  /// has such factors, and the second is null without any over the values.
  Value logDecay, valueLogDecay;
  std::vector<Write> writes;
  SmallVector<Read> reads;

  bool isKeyed() const { return !decay.keys.empty(); }
  bool hasCorrections() const;
  /// Whether it is one `ssm.mimo_chunk`.
  bool isShorthand() const;
};

/// Recognises `step`, and rewrites each use of its states as a use of `reads`.
/// On failure the kernel is spoilt, and `obstacle` says why.
FailureOr<MatrixRecurrence> matchRecurrence(FoldingBuilder &b, const Step &step,
                                            std::string &obstacle);

/// Builds the chunk algorithm, with GEMM operands of type `precision`, and
/// replaces the placeholders. It may call the prelude. Returns its name.
StringRef buildChunks(FoldingBuilder &b, const MatrixRecurrence &recurrence,
                      Type precision);

/// The ops of the kernel's block that a store depends on, short of `cuts`.
llvm::SetVector<Operation *> findLiveOps(KernelOp kernel, ValueRange cuts = {});

} // namespace mlir::ssm::raising

#endif // SSM_LIB_RAISE_MATRIXRECURRENCE_H
