#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SWIZZLEPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static LogicalResult swizzleAll(const Launch &launch) {
  launch.root->walk([&](AllocOp alloc) {
    if (alloc.getType().getLayout().getBases().empty())
      launch.setSharedLayout(alloc, launch.chooseSwizzle(alloc));
  });
  return success();
}

namespace {
struct Swizzle : ssm::impl::SwizzlePassBase<Swizzle> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Staged)))
      return signalPassFailure();
    if (failed(forEachLaunch(getOperation(), swizzleAll)))
      signalPassFailure();
  }
};
} // namespace
