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
  const Space &space = launch.space;
  LaunchOp(launch.op).walk([&](AllocOp alloc) {
    SmallVector<SharedUse> uses;
    SmallVector<Coord> leading;
    for (Operation *user : alloc->getUsers()) {
      if (isa<ReadOp, WriteOp, CopyOp>(user))
        uses.push_back(launch.getSharedUse(user));
      if (isa<CopyOp>(user))
        leading = splitBits(space.getVectorBits(getView(user)));
    }
    SharedType type = alloc.getType();
    Coord bits = space.getBits(type);
    LinearLayout layout =
        chooseSwizzle(uses, bits, getElementBytes(type), leading);
    alloc.getResult().setType(SharedType::get(
        type.getContext(), type.getElementType(), space.getAttr(bits, layout)));
  });
  return success();
}

namespace {
struct Swizzle : ssm::impl::SwizzlePassBase<Swizzle> {
  void runOnOperation() override {
    if (failed(forEachLaunch(getOperation(), swizzleAll)))
      signalPassFailure();
  }
};
} // namespace
