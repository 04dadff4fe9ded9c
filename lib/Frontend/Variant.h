// The `name=value` words of a variant.

#ifndef SSM_FRONTEND_VARIANT_H
#define SSM_FRONTEND_VARIANT_H

#include "SSM/SSMOps.h"

#include <string>
#include <vector>

namespace mlir::ssm {

struct Variant {
  /// The signature of the specialised kernel.
  ArrayAttr signature;
  DenseMap<StringAttr, int64_t> extents;
};

/// The axes whose extents a variant binds, in the order of their declarations.
SmallVector<StringAttr> getBindableAxes(KernelOp kernel);

/// Reads `bindings`, and gives its default to whatever they leave out.
FailureOr<Variant> resolveVariant(KernelOp kernel,
                                  ArrayRef<std::string> bindings);

/// Every word of a specialised kernel. `bindableAxes` are those of its source.
std::vector<std::string> describeVariant(KernelOp kernel,
                                         ArrayRef<StringAttr> bindableAxes);

} // namespace mlir::ssm

#endif // SSM_FRONTEND_VARIANT_H
