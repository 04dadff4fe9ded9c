#include "Rewriting.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SETCHUNKSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static void setChunk(CarryOp carry, uint64_t wanted) {
  // A chunk of 1 has no axis, which would change what the body's values mean.
  carry.setChunk(
      std::clamp<uint64_t>(llvm::bit_floor(wanted), 2, carry.getChunk()));
  carry.setFlexible(false);
  for (AxisOp twin : carry.getOps<AxisOp>())
    if (twin.getModelAttr() == carry.getInnerAttr())
      twin.setLimit(carry.getChunk());
}

/// Copies of a carry declare the same twins, and may now differ in their
/// limits.
static void nameTwinsByChunk(CarryOp carry) {
  DenseMap<StringAttr, StringAttr> names;
  for (AxisOp twin : carry.getOps<AxisOp>())
    names[twin.getNameAttr()] = StringAttr::get(
        carry.getContext(), twin.getName() + "." + Twine(carry.getChunk()));
  renameAxes(carry, names);
}

namespace {
struct SetChunks : ssm::impl::SetChunksPassBase<SetChunks> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(), {}, getArgument())))
      return signalPassFailure();
    (void)forEachScheduled(getOperation(),
                           [](LaunchOp launch, Schedule &schedule) {
                             for (CarryOp carry : launch.getOps<CarryOp>())
                               if (carry.getFlexible()) {
                                 setChunk(carry, schedule.chunk);
                                 nameTwinsByChunk(carry);
                               }
                             return success();
                           });
  }
};
} // namespace
