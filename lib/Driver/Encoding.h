// Turns IR into the records of a bundle.

#ifndef SSM_LIB_DRIVER_ENCODING_H
#define SSM_LIB_DRIVER_ENCODING_H

#include "Session.h"

namespace mlir::ssm {

/// Each takes an `ssm.kernel` or a `plan.func`.

runtime::Signature encodeSignature(Operation *function);

/// What a specialised function fixes, with no candidates yet.
runtime::Variant encodeVariant(Operation *function,
                               const runtime::Signature &signature,
                               const Words &bindings);

/// A kernel in core form gives a plan that only checks and derives shapes.
runtime::Plan encodePlan(Operation *function,
                         const runtime::Signature &signature);

/// An integer's value, 0 or 1 for a flag, or the bits of an f32.
int64_t encodeNumber(TypedAttr value);

/// The position of the item of that name, or -1.
template <typename T>
int findByName(const std::vector<T> &items, StringRef name) {
  auto found = llvm::find_if(items, [&](const T &t) { return t.name == name; });
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

/// The axis that an `ssm.axis` or a `plan.define` gives an extent, and that
/// extent; or nulls.
std::pair<StringAttr, Value> getAxisDefinition(Operation *op);

/// Throws an error at `op`.
[[noreturn]] void refuse(Operation *op, const Twine &message);

} // namespace mlir::ssm

#endif // SSM_LIB_DRIVER_ENCODING_H
