#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Schedule/AxisTable.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ASSUMEUNITPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
struct AssumeUnit : ssm::impl::AssumeUnitPassBase<AssumeUnit> {
  using Base::Base;

  void runOnOperation() override {
    KernelOp kernel = getOperation();
    AxisOp declaration =
        findDeclaration(kernel, StringAttr::get(&getContext(), axis));
    if (!declaration || !declaration.getExtent() ||
        !isHostValue(declaration.getExtent())) {
      kernel.emitError() << "expected an axis '" << axis
                         << "' whose extent the host derives";
      return signalPassFailure();
    }
    FoldingBuilder b(declaration);
    RequireOp::create(b, b.equals(declaration.getExtent(), 1),
                      "the extent of '" + axis + "' must be 1",
                      /*assumed=*/true);
    declaration.getExtentMutable().assign(b.i64(1));
    if (failed(simplifyKernel(kernel)))
      signalPassFailure();
  }
};
} // namespace
