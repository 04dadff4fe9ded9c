#include "ssm/Analysis/Rounding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ssm;

/// Whether the bits of `value` depend on the order of a sum, or on whether a
/// product is fused into one.
static bool mayRoundDifferently(Value value) {
  bool multiplies = false, adds = false;
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op)
      continue;
    // A function may yet become a polynomial, and a quotient a product.
    if (isa<SumOpInterface, WalkOpInterface, SolveOp>(op) ||
        isa<math::MathDialect>(op->getDialect()))
      return true;
    multiplies |= isa<arith::MulFOp, arith::DivFOp>(op);
    adds |= isa<arith::AddFOp, arith::SubFOp>(op);
    sources.insert_range(op->getOperands());
  }
  return multiplies && adds;
}

ReduceOp ssm::findFragileExtreme(Operation *op) {
  if (!isa<arith::CmpFOp>(op))
    return nullptr;
  for (Value operand : op->getOperands())
    if (auto extreme = operand.getDefiningOp<ReduceOp>();
        extreme && extreme.getKind() != ReduceKind::Add &&
        llvm::is_contained(op->getOperands(), extreme.getValue()) &&
        mayRoundDifferently(extreme.getValue()))
      return extreme;
  return nullptr;
}
