// What trials on random tuples tell the compiler about a scan's combiner.

#ifndef SSM_INTERPRETER_COMBINERS_H
#define SSM_INTERPRETER_COMBINERS_H

#include "SSM/SSMOps.h"

namespace mlir::ssm {

/// Where a combiner turns its identity into NaN, as `-inf - -inf` does.
struct IdentityFaults {
  /// With the identity on both sides, only first, and only second.
  bool withItself = false, asEarlier = false, asLater = false;
  /// A tuple in the combiner's domain.
  SmallVector<Attribute> ordinary;
};

/// Finds none in a combiner that the interpreter cannot run.
IdentityFaults findIdentityFaults(ScanOp scan);

} // namespace mlir::ssm

#endif // SSM_INTERPRETER_COMBINERS_H
