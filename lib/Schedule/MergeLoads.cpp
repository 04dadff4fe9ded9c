#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Support/FoldingBuilder.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_MERGELOADSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// Makes a load of one member of a contiguous pair take it from a load of both.
/// Those of the two members are then the same op.
static void loadWholePair(LoadOp load, KernelOp kernel,
                          const AxisAnalysis &analysis) {
  ArgumentAttr info = getArgumentInfo(load.getBuffer());
  StringAttr axis = info ? info.getContiguous() : StringAttr();
  if (!axis || info.getKind() != ArgumentKind::In ||
      getStaticExtent(kernel, axis) != 2 || analysis.variesOver(load, axis))
    return;
  Value member = load.getIndex(axis);
  if (!member ||
      !llvm::is_contained({0, 1}, getConstantIntValue(member).value_or(-1)))
    return;

  FoldingBuilder b(load);
  size_t dimension =
      llvm::find(load.getIndexed(), axis) - load.getIndexed().begin();
  load.getIndicesMutable()[dimension].set(IndexOp::create(b, axis));
  AxisSet inBounds(llvm::from_range, getAxisNames(load.getInBoundsAttr()));
  inBounds.insert(axis);
  load.setInBoundsAttr(getAxesAttr(b.getContext(), inBounds.getArrayRef()));
  b.setInsertionPointAfter(load);
  auto take = TakeOp::create(b, load, axis, member, Value());
  load.getResult().replaceAllUsesExcept(take, take);
}

namespace {
struct MergeLoads : ssm::impl::MergeLoadsPassBase<MergeLoads> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    AxisAnalysis analysis(kernel);
    for (LoadOp load : llvm::to_vector(kernel.getOps<LoadOp>()))
      if (kernel.getExactStrides())
        loadWholePair(load, kernel, analysis);
  }
};
} // namespace
