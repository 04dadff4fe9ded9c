#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PRINTAXESPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static void printAxesOfResults(Operation *op, const AxisAnalysis &analysis) {
  if (op->getNumResults() == 0 || isa<arith::ConstantOp>(op) ||
      isa<ScanOp>(op->getParentOp()))
    return;
  InFlightDiagnostic remark = emitRemark(op->getLoc(), "varies over ");
  llvm::interleaveComma(op->getResults(), remark, [&](Value result) {
    SmallVector<StringRef> names(
        llvm::map_range(analysis.getAxes(result),
                        [](StringAttr axis) { return axis.strref(); }));
    llvm::sort(names);
    remark << "[" << llvm::join(names, ", ") << "]";
  });
}

namespace {
struct PrintAxesPass : ssm::impl::PrintAxesPassBase<PrintAxesPass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(requireNoCalls(kernel, getArgument())))
        return signalPassFailure();
      AxisAnalysis analysis(kernel);
      kernel.walk<WalkOrder::PreOrder>(
          [&](Operation *op) { printAxesOfResults(op, analysis); });
    }
    markAllAnalysesPreserved();
  }
};
} // namespace
