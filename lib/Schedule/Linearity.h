// Which values of a carry's body are linear in some others.

#ifndef SSM_LIB_SCHEDULE_LINEARITY_H
#define SSM_LIB_SCHEDULE_LINEARITY_H

#include "Rewriting.h"

namespace mlir::ssm {

/// The values that depend on some seeds. Each is a linear function of them, but
/// for the terms that its *offsets* add.
class Linearity {
public:
  /// Follows `seeds` through `ops` of the body, and from each chunk's states to
  /// the next's. Gives nothing if an op is not affine in them.
  static std::optional<Linearity>
  trace(CarryOp carry, ArrayRef<Operation *> ops, ValueRange seeds);

  bool contains(Value value) const { return reached.contains(value); }
  /// The operands that must be zero for the values to be linear.
  ArrayRef<OpOperand *> getOffsets() const { return offsets.getArrayRef(); }

private:
  explicit Linearity(ValueRange seeds)
      : seeds(seeds.begin(), seeds.end()), reached(this->seeds) {}

  bool visit(Operation *op);
  bool visitProduct(Operation *op, bool isSeed);
  bool visitScan(ScanOp scan);
  void addTerms(MutableArrayRef<OpOperand> terms);

  DenseSet<Value> seeds, reached;
  llvm::SetVector<OpOperand *> offsets;
};

/// The ops of the body that the next states depend on.
SmallVector<Operation *> getStateCone(CarryOp carry);

/// The axes of the states along which a next state draws on other positions.
AxisSet findMixedAxes(CarryOp carry, const AxisAnalysis &analysis);

/// Whether the next states are an affine function of the states.
bool isAffine(CarryOp carry);

/// The values that would be a block's share of a sum, if `axis` were cut. Gives
/// nothing unless the shares can be added up after the carry.
std::optional<Linearity> traceShares(CarryOp carry, StringAttr axis,
                                     const AxisAnalysis &analysis);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_LINEARITY_H
