#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
struct Placement {
  AllocOp alloc;
  /// The launch's first and last ops that use the tile.
  Operation *first = nullptr, *last = nullptr;
  int64_t bytes = 0, offset = 0;

  bool livesWith(const Placement &other) const {
    return !last->isBeforeInBlock(other.first) &&
           !other.last->isBeforeInBlock(first);
  }
};
} // namespace

static LogicalResult allocateShared(const Launch &launch) {
  LaunchOp root = launch.op;
  SmallVector<Placement> placements;
  for (AllocOp alloc : root.getOps<AllocOp>()) {
    Placement placement{alloc, &root.getBody()->back(), alloc};
    for (Operation *user : alloc->getUsers()) {
      user = root.getBody()->findAncestorOpInBlock(*user);
      if (user->isBeforeInBlock(placement.first))
        placement.first = user;
      if (placement.last->isBeforeInBlock(user))
        placement.last = user;
    }
    // An mbarrier would have to be invalidated before its memory is reused.
    if (llvm::any_of(alloc->getUsers(), llvm::IsaPred<InitSignalsOp>))
      placement = {alloc, &root.getBody()->front(), &root.getBody()->back()};
    placement.bytes =
        static_cast<int64_t>(alloc.getSlots()) * alloc.getSlotBytes();
    placements.push_back(placement);
  }

  // Largest first, each at the lowest offset that is free for its life.
  llvm::stable_sort(placements, [](const Placement &a, const Placement &b) {
    return a.bytes > b.bytes;
  });
  int64_t total = 0;
  for (auto [index, placement] : llvm::enumerate(placements)) {
    for (bool moved = true; std::exchange(moved, false);)
      for (const Placement &other : ArrayRef(placements).take_front(index))
        if (placement.livesWith(other) &&
            placement.offset < other.offset + other.bytes &&
            other.offset < placement.offset + placement.bytes) {
          // The hardware's swizzles repeat every 1024 bytes.
          placement.offset = llvm::alignTo(
              other.offset + other.bytes,
              std::min<int64_t>(placement.alloc.getSlotBytes(), 1024));
          moved = true;
        }
    placement.alloc.setOffset(placement.offset);
    total = std::max(total, placement.offset + placement.bytes);
  }
  root.setShared(total);
  return success();
}

namespace {
struct AllocateShared : ssm::impl::AllocateSharedPassBase<AllocateShared> {
  void runOnOperation() override {
    if (failed(forEachLaunch(getOperation(), allocateShared)))
      signalPassFailure();
  }
};
} // namespace
