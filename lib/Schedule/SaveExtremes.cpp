#include "Rewriting.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SAVEEXTREMESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// Whether the bits of `value` depend on the order of a sum, or on whether a
/// product is fused into one.
static bool mayRoundDifferently(Value value) {
  SmallVector<Operation *> cone =
      getCone(value.getParentBlock(), value.getDefiningOp());
  return llvm::any_of(cone, llvm::IsaPred<ReduceOp, ContractOp, ScanOp, CarryOp,
                                          MimoChunkOp>) ||
         (llvm::any_of(cone, llvm::IsaPred<arith::MulFOp>) &&
          llvm::any_of(cone, llvm::IsaPred<arith::AddFOp, arith::SubFOp>));
}

static void saveOperand(ReduceOp extreme, AxisTable &table) {
  Value value = extreme.getValue();
  auto isComparison = [&](OpOperand &use) {
    return isa<arith::CmpFOp>(use.getOwner()) &&
           llvm::is_contained(use.getOwner()->getOperands(),
                              extreme.getResult());
  };
  if (extreme.getKind() == ReduceKind::Add ||
      llvm::none_of(value.getUses(), isComparison) ||
      !mayRoundDifferently(value))
    return;
  value.replaceUsesWithIf(
      passThroughScratch(value, table), [&](OpOperand &use) {
        return use.getOwner() == extreme || isComparison(use);
      });
}

namespace {
struct SaveExtremes : ssm::impl::SaveExtremesPassBase<SaveExtremes> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    // Such a kernel must stay one launch, and has no gradient.
    if (llvm::any_of(kernel.getBody()->getArguments(), isUpdatedInPlace))
      return;
    AxisTable table(kernel);
    for (LaunchOp launch : kernel.getOps<LaunchOp>())
      for (ReduceOp extreme : launch.getOps<ReduceOp>())
        if (extreme.getValue().getDefiningOp())
          saveOperand(extreme, table);
  }
};
} // namespace
