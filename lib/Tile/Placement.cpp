#include "Placement.h"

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
    return !isBefore(last, other.first) && !isBefore(other.last, first);
  }
};
} // namespace

// The hardware's swizzles repeat every 1024 bytes.
int64_t tile::getAlignment(AllocOp alloc) {
  return std::min<int64_t>(alloc.getSlotBytes(), 1024);
}

/// Calls `take` with each tile and its offset, and returns the size of all.
static int64_t arrange(Block &block, bool sharesInLoops,
                       function_ref<void(AllocOp, int64_t)> take) {
  SmallVector<Placement> placements;
  for (AllocOp alloc : block.getOps<AllocOp>()) {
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
        user = block.findAncestorOpInBlock(*user);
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
      placement = {alloc, &block.front(), &block.back()};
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
          placement.offset = llvm::alignTo(other.offset + other.bytes,
                                           getAlignment(placement.alloc));
          moved = true;
        }
    take(placement.alloc, placement.offset);
    total = std::max(total, placement.offset + placement.bytes);
  }
  return total;
}

int64_t tile::placeTiles(Block &block, int64_t start, bool sharesInLoops) {
  return arrange(block, sharesInLoops, [&](AllocOp alloc, int64_t offset) {
    alloc.setOffset(start + offset);
  });
}

int64_t tile::measureTiles(Block &block) {
  return arrange(block, /*sharesInLoops=*/true, [](AllocOp, int64_t) {});
}
