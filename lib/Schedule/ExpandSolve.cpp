// Let T be the inverse of the diagonal blocks of I + A, each s wide. Two of
// them and the block C of A between them have the inverse
//
//   |  T1         0  |
//   | -T2 C T1   T2  |
//
// so two GEMMs double s. Each T is part of the whole inverse, so no term is
// larger than that. The powers of A in a series would be, and would cancel.

#include "Solves.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDSOLVEPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using Predicate = FoldingBuilder::Predicate;

/// The inverse of the unit triangular matrix that has the entries of the
/// solve's where `high` is past `low`.
static Value buildInverse(FoldingBuilder &b, SolveOp solve, StringAttr high,
                          StringAttr low, int64_t size) {
  StringAttr third =
      getOrCreateTwin(solve, high, (".third" + Twine(size)).str());
  // f16 has three more bits than bf16, at the same speed.
  bool isNarrow =
      solve.getPrecision().value_or(b.getF32Type()).getIntOrFloatBitWidth() ==
      16;
  auto precision = TypeAttr::get(isNarrow ? b.getF16Type() : b.getF32Type());
  auto multiply = [&](Value left, Value right, Value into) -> Value {
    left = createRename(b, left, low, third);
    return ContractOp::create(b, left, createRename(b, right, high, third),
                              into, Value(), getAxesAttr(b.getContext(), third),
                              precision);
  };
  Value row = IndexOp::create(b, high), column = IndexOp::create(b, low);
  Value zero = b.f32(0);
  Value negated = b.select(b.compare(Predicate::sgt, row, column),
                           arith::NegFOp::create(b, solve.getMatrix()), zero);
  auto keepBetween = [&](int64_t width, Value matrix) {
    Value distance = arith::ShRUIOp::create(b, b.bitXor(row, column),
                                            b.i64(llvm::Log2_64(width)));
    return b.select(b.equals(distance, 1), matrix, zero);
  };
  Value inverse = b.select(b.compare(Predicate::eq, row, column), b.f32(1),
                           keepBetween(1, negated));
  for (int64_t width = 2; width < size; width *= 2)
    inverse = multiply(keepBetween(width, multiply(inverse, negated, {})),
                       inverse, inverse);
  return inverse;
}

static int64_t getSize(SolveOp solve) {
  StringAttr rows = solve.getRowsAttr();
  CarryOp carry = findCarryOfChunk(solve, rows);
  return carry ? static_cast<int64_t>(carry.getChunk())
               : *getStaticExtent(solve->getParentOfType<KernelOp>(), rows);
}

Value ssm::buildInverse(SolveOp solve) {
  FoldingBuilder b(solve);
  StringAttr high = solve.getRowsAttr(), low = solve.getColumnsAttr();
  if (solve.getReverse())
    std::swap(high, low);
  return ::buildInverse(b, solve, high, low, getSize(solve));
}

void ssm::applyInverse(SolveOp solve, Value inverse) {
  FoldingBuilder b(solve);
  StringAttr columns = solve.getColumnsAttr();
  // The right-hand side stays in the registers of the warps that own its rows.
  Value solution = ContractOp::create(
      b, createRename(b, solve.getRhs(), solve.getRowsAttr(), columns), inverse,
      Value(), Value(), getAxesAttr(b.getContext(), columns),
      solve.getPrecisionAttr());
  solve.replaceAllUsesWith(solution);
  solve.erase();
}

static void expandSolve(SolveOp solve) {
  if (getSize(solve) > 1)
    return applyInverse(solve, buildInverse(solve));
  solve.replaceAllUsesWith(solve.getRhs());
  solve.erase();
}

namespace {
struct ExpandSolve : ssm::impl::ExpandSolvePassBase<ExpandSolve> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(), {LaunchForm::ChunksSet},
                               getArgument())))
      return signalPassFailure();
    for (LaunchOp launch : getOperation().getOps<LaunchOp>())
      if (launch.getSchedule())
        launch.walk(expandSolve);
  }
};
} // namespace
