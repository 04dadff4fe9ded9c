#include "Placement.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static void place(LaunchOp root, bool sharesInLoops) {
  int64_t total = placeTiles(*root.getBody(), 0, sharesInLoops);
  for (RoleOp role : root.getOps<RoleOp>()) {
    int64_t alignment = 16;
    for (AllocOp alloc : role.getOps<AllocOp>())
      alignment = std::max(alignment, getAlignment(alloc));
    total = llvm::alignTo(total, alignment);
    role.setShared(llvm::alignTo(
        placeTiles(*role.getBody(), total, sharesInLoops), alignment));
    total += static_cast<int64_t>(role.getShared() * role.getGroups());
  }
  root.setShared(total);
}

static LogicalResult allocateShared(const Launch &launch, int limit) {
  LaunchOp root = launch.op;
  place(root, false);
  if (static_cast<int64_t>(root.getShared()) >
      launch.schedule.getSharedBudget(limit))
    place(root, true);
  return success();
}

namespace {
struct AllocateShared : ssm::impl::AllocateSharedPassBase<AllocateShared> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Connected)))
      return signalPassFailure();
    if (failed(forEachLaunch(getOperation(), [&](const Launch &launch) {
          return allocateShared(launch, sharedLimit);
        })))
      signalPassFailure();
  }
};
} // namespace
