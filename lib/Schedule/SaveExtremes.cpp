#include "Rewriting.h"
#include "ssm/Analysis/Rounding.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SAVEEXTREMESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static void saveOperand(ReduceOp extreme, AxisTable &table) {
  Value value = extreme.getValue();
  auto isComparison = [&](OpOperand &use) {
    return findFragileExtreme(use.getOwner()) == extreme;
  };
  if (llvm::none_of(value.getUses(), isComparison))
    return;
  Value saved = passThroughScratch(value, table);
  value.replaceUsesWithIf(saved, isComparison);
  extreme.getValueMutable().set(saved);
}

namespace {
struct SaveExtremes : ssm::impl::SaveExtremesPassBase<SaveExtremes> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(), {LaunchForm::GradientsExpanded},
                               getArgument())))
      return signalPassFailure();
    KernelOp kernel = getOperation();
    // Its work must stay one launch, and it has no gradient.
    if (llvm::any_of(kernel.getBody()->getArguments(), isUpdatedInPlace))
      return;
    AxisTable table(kernel);
    for (LaunchOp launch : kernel.getOps<LaunchOp>())
      for (ReduceOp extreme : launch.getOps<ReduceOp>())
        saveOperand(extreme, table);
  }
};
} // namespace
