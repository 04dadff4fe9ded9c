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

static bool isBefore(Operation *a, Operation *b) {
  if (a->getBlock() == b->getBlock())
    return a->isBeforeInBlock(b);
  auto lift = [](Operation *op) {
    return isa<LoopOp>(op->getParentOp()) ? op->getParentOp() : op;
  };
  return lift(a)->isBeforeInBlock(lift(b));
}

namespace {
struct Placement {
  AllocOp alloc;
  /// The first and last ops that use the tile, in the launch or in its loop.
  Operation *first = nullptr, *last = nullptr;
  int64_t bytes = 0, offset = 0;

  bool livesWith(const Placement &other) const {
    // Roles run side by side.
    return alloc->getBlock() != other.alloc->getBlock() ||
           (!isBefore(last, other.first) && !isBefore(other.last, first));
  }
};
} // namespace

static void place(LaunchOp root, bool sharesInLoops) {
  SmallVector<Placement> placements;
  root.walk([&](AllocOp alloc) {
    Block *block = alloc->getBlock();
    Placement placement{alloc, nullptr, alloc};
    // A tile that one iteration writes and reads is free in the rest of it.
    bool isBrief = sharesInLoops && !isChannel(alloc) &&
                   llvm::all_of(alloc->getUsers(),
                                [](Operation *user) {
                                  return isa<LoopOp>(user->getParentOp()) &&
                                         !isa<ScanOp, TensorCopyOp>(user);
                                }) &&
                   alloc.getSlotBytes() >= 1024;
    for (Operation *user : alloc->getUsers()) {
      if (!isBrief)
        user = block->findAncestorOpInBlock(*user);
      if (!placement.first || isBefore(user, placement.first))
        placement.first = user;
      if (isBefore(placement.last, user))
        placement.last = user;
    }
    if (!placement.first)
      placement.first = alloc;
    // An mbarrier would have to be invalidated before its memory is reused.
    if (isChannel(alloc) ||
        llvm::any_of(alloc->getUsers(), llvm::IsaPred<InitSignalsOp>))
      placement = {alloc, &block->front(), &block->back()};
    placement.bytes =
        static_cast<int64_t>(alloc.getSlots()) * alloc.getSlotBytes();
    placements.push_back(placement);
  });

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
