#include "LayoutSearch.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

constexpr int64_t sharedAccessCost = 2;
constexpr int64_t heldRegisterCost = 4;
constexpr int64_t specialFunctionCost = 4;
constexpr int64_t shuffleCost = 4;
/// A larger tile would not fit in a consumer card's shared memory.
constexpr uint64_t mostConverted = 16384;
constexpr int64_t oversizedTripCost = 1024;

void LayoutSearch::noteContiguous(ViewOp view) {
  uint64_t volume = countPositions(launch.space.getBits(view.getType()));
  if (view.getContiguous() && volume > contiguousVolume) {
    contiguous = launch.space.getBits(view.getContiguousAttr());
    contiguousVolume = volume;
  }
}

void LayoutSearch::addGlobalAccess(ViewOp view) {
  global.push_back(view);
  noteContiguous(view);
}

void LayoutSearch::addCrossing(Coord axes, bool isScan) {
  crossed = axes;
  scanned = isScan ? axes : 0;
}

/// For a read of what another role copies, the view that it copies.
static ViewOp findCopiedView(Operation *op) {
  if (auto read = dyn_cast_or_null<ReadOp>(op))
    for (Operation *user : read.getBuffer().getUsers())
      if (isa<CopyOp>(user))
        return getView(user);
  return nullptr;
}

void LayoutSearch::addCone(Value root) {
  SmallVector<Value> pending = {root};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Coord own = launch.space.getBits(value);
    if (!own || !seen.insert(value).second)
      continue;
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<BroadcastOp, SliceOp, IotaOp>(op)) {
      llvm::append_range(pending, op->getOperands());
    } else if (value.getParentBlock() != root.getParentBlock()) {
      addWork(own, heldRegisterCost);
    } else if (homes.contains(value)) {
      sources.push_back(value);
    } else if (ViewOp view = findCopiedView(op)) {
      staged.push_back(view);
      noteContiguous(view);
    } else if (!op || isa<RenameOp, GatherOp, ReadOp>(op)) {
      addWork(own, sharedAccessCost);
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      (launch.isStaged(load) ? staged : global).push_back(getView(load));
      noteContiguous(getView(load));
    } else if (auto window = dyn_cast<WindowOp>(op)) {
      windows[window.getView()].push_back(window);
      noteContiguous(getView(window));
    } else {
      bool isSpecial =
          isa<arith::DivFOp>(op) || (isa<math::MathDialect>(op->getDialect()) &&
                                     !isa<math::FmaOp, math::AbsFOp>(op));
      // Integer work is mostly on positions, which no iteration changes.
      if (!getElementType(value.getType()).isInteger())
        addWork(own, isSpecial ? specialFunctionCost : 1);
      llvm::append_range(pending, op->getOperands());
    }
  }
}

/// The lowest bits of `axis`, for as long as they are in `allowed`.
static Coord getLowRun(Coord axis, Coord allowed) {
  return axis & (lowestBit(axis & ~allowed) - 1);
}

int64_t LayoutSearch::getGlobalCost(ViewOp view,
                                    const LinearLayout &layout) const {
  const Space &space = launch.space;
  Coord own = space.getBits(view.getType());
  Coord registers = own & ~layout.getSupport();
  Coord lanes = layout.takeFront(laneBits).getSupport() & own;
  Coord axis = space.getBits(view.getContiguousAttr());
  Coord moved = getLowRun(space.getVectorBits(view), registers) | lanes;
  // Each sector and each line that a warp touches takes time of its own.
  auto countPieces = [&](unsigned bytes) {
    return static_cast<int64_t>(countPositions(
        moved &
        ~depositBits(bytes / getElementBytes(view.getType()) - 1, axis)));
  };
  return static_cast<int64_t>(countPositions(registers & ~moved)) *
         (2 + countPieces(128) + countPieces(32) / 2);
}

/// The cost of their view, times the share by which a thread reads beyond its
/// own positions.
int64_t LayoutSearch::getWindowCost(ArrayRef<WindowOp> shared,
                                    const LinearLayout &layout) const {
  const Space &space = launch.space;
  WindowOp first = shared.front();
  Coord along = space.getBits(first.getAxisAttr());
  Coord others = space.getBits(first.getView().getType()) & ~along;
  llvm::SmallDenseSet<int64_t, 32> distances;
  for (WindowOp window : shared)
    for (Coord coord : enumeratePositions(space.getBits(window.getResult()) &
                                          ~others & ~layout.getSupport()))
      distances.insert(static_cast<int64_t>(window.getShift()) +
                       getDistance(space, window, coord));
  return getGlobalCost(getView(first), layout) * distances.size() /
         static_cast<int64_t>(countPositions(along & ~layout.getSupport()));
}

int64_t LayoutSearch::getCost(const LinearLayout &layout) const {
  const Space &space = launch.space;
  Coord threads = layout.getSupport();
  auto countHeld = [&](Coord own) {
    return static_cast<int64_t>(countPositions(own & ~threads));
  };
  int64_t cost = 0;
  for (auto [own, weight] : work)
    cost += weight * countHeld(own);
  for (ViewOp view : global)
    cost += getGlobalCost(view, layout);
  for (const auto &[view, shared] : windows)
    cost += getWindowCost(shared, layout);
  for (ViewOp view : staged) {
    Coord run = depositBits(16 / getElementBytes(view.getType()) - 1,
                            space.getBits(view.getContiguousAttr()));
    cost += sharedAccessCost * countHeld(space.getBits(view.getType()) &
                                         ~getLowRun(run, ~threads));
  }
  for (Value source : sources)
    if (Coord own = space.getBits(source);
        layout.restrictTo(own) != homes.at(source))
      cost += countHeld(own) * (countPositions(own) > mostConverted
                                    ? oversizedTripCost
                                    : sharedAccessCost);
  uint64_t crossing = layout.getInputsReaching(crossed);
  if (scanned && crossing >> laneBits)
    return std::numeric_limits<int32_t>::max();
  return cost + shuffleCost * countHeld(bits & ~crossed) *
                    (llvm::popcount(crossing) + (crossing >> laneBits ? 4 : 0));
}

/// The layout with `counts[i]` thread bits along `axes[i]`.
LinearLayout LayoutSearch::arrange(ArrayRef<Coord> axes,
                                   ArrayRef<unsigned> counts,
                                   unsigned vectorBits) const {
  SmallVector<Coord> bases;
  for (auto [axis, count] : llvm::zip(axes, counts)) {
    unsigned spare = llvm::popcount(axis) - count;
    unsigned below = axis == contiguous ? std::min(vectorBits, spare) : 0;
    if (axis & (scanned | launch.slid))
      below = spare;
    bases.append(splitBits(depositBits(((1U << count) - 1) << below, axis)));
  }
  // A scan stays in a warp, so warps take the other axes' last bits.
  auto isScanned = [&](Coord bit) { return bit & scanned; };
  auto *first = llvm::find_if(bases, isScanned);
  auto *end = std::find_if_not(first, bases.end(), isScanned);
  if (first != end && end - first <= laneBits && end - bases.begin() > laneBits)
    std::rotate(bases.begin() + laneBits - (end - first), first, end);
  bases.resize(launch.space.getThreadBits());
  return LinearLayout(bases);
}

LinearLayout LayoutSearch::findBest() const {
  SmallVector<Coord> axes = launch.space.splitAxes(bits);
  llvm::stable_sort(axes, [&](Coord a, Coord b) {
    return std::tuple(a == contiguous, a == scanned, llvm::popcount(a)) >
           std::tuple(b == contiguous, b == scanned, llvm::popcount(b));
  });
  SmallVector<unsigned> counts(axes.size());
  LinearLayout best = arrange(axes, counts, 0);
  int64_t bestCost = getCost(best);
  auto visit = [&](auto &self, size_t axis, unsigned left) -> void {
    if (axis < axes.size()) {
      for (unsigned count =
               std::min<unsigned>(left, llvm::popcount(axes[axis]));
           count != ~0U; --count) {
        counts[axis] = count;
        self(self, axis + 1, left - count);
      }
      return;
    }
    for (unsigned vectorBits : {3, 2, 1, 0}) {
      LinearLayout layout = arrange(axes, counts, vectorBits);
      if (int64_t cost = getCost(layout); cost < bestCost)
        std::tie(best, bestCost) = std::pair(layout, cost);
    }
  };
  visit(visit, 0, launch.space.getThreadBits());
  return best;
}
