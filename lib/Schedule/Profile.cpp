#include "Profile.h"

#include "InPlace.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// A load or a store.
struct Access {
  /// The axes of its indices, in the buffer's order.
  AxisSet axes;
  /// Those of the indices that come from memory.
  AxisSet gathered;
  StringAttr contiguous;
  int64_t elementBytes = 4;
  double bytes = 0;
  bool isInput = false;
};
} // namespace

/// The axis along which `index` goes up in steps of one.
static StringAttr getUnitAxis(Value index) {
  if (auto position = index.getDefiningOp<IndexOp>())
    return position.getAxisAttr();
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(index.getDefiningOp()))
    for (Value term : llvm::reverse(index.getDefiningOp()->getOperands()))
      if (StringAttr axis = getUnitAxis(term))
        return axis;
  return {};
}

/// A guess at the number of elements, in which every run-time axis is long.
static double guessVolume(const AxisSet &axes, const AxisTable &table) {
  double volume = 1;
  for (StringAttr axis : axes)
    volume *= std::max<double>(table.getBound(axis).value_or(1024), 1);
  return volume;
}

template <typename AccessOp>
static Access describe(AccessOp op, const AxisTable &table,
                       const AxisAnalysis &analysis) {
  Access access;
  for (Value index : op.getIndices()) {
    access.axes.set_union(analysis.getAxes(index));
    if (index.getDefiningOp<LoadOp>())
      for (StringAttr axis : analysis.getAxes(index))
        if (!table.getBound(axis))
          access.gathered.insert(axis);
  }
  ArgumentAttr info = getArgumentInfo(op.getBuffer());
  access.isInput = info && std::is_same_v<AccessOp, LoadOp>;
  if (info)
    access.elementBytes = info.getStorage().getIntOrFloatBitWidth() / 8;
  if (!info && !op.getIndices().empty())
    access.contiguous = getUnitAxis(op.getIndices().back());
  else if (info && info.getContiguous())
    access.contiguous = getUnitAxis(op.getIndex(info.getContiguous()));
  access.bytes = guessVolume(access.axes, table) * access.elementBytes;
  return access;
}

static int64_t findWidestAlong(Block *body, StringAttr row,
                               const AxisTable &table,
                               const AxisAnalysis &analysis) {
  int64_t widest = 1;
  body->walk([&](Operation *op) {
    AxisSet axes;
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      axes.set_union(analysis.getAxes(value));
    int64_t volume = 1;
    for (StringAttr axis : axes)
      volume *= table.getBound(axis).value_or(1);
    if (axes.contains(row) && !isa<YieldOp, CarryOp>(op))
      widest = std::max(widest, volume);
  });
  return widest;
}

/// Whether one operand alone varies over `row`, and the other has columns.
static bool hasRowsAndColumns(ContractOp contract, StringAttr row,
                              const AxisAnalysis &analysis) {
  Value rows = contract.getLhs();
  Value columns = contract.getRhs();
  if (!analysis.variesOver(rows, row))
    std::swap(rows, columns);
  return analysis.variesOver(rows, row) && !analysis.variesOver(columns, row) &&
         llvm::any_of(analysis.getAxes(columns), [&](StringAttr axis) {
           return !analysis.variesOver(rows, axis);
         });
}

Profile::Profile(Block *body, StringAttr walked, const AxisTable &table,
                 const AxisAnalysis &analysis)
    : walked(walked), isBetweenLaunches(walked && table.numbersBlocks(walked)) {
  SmallVector<Access> accesses;
  AxisSet largest, untiled;
  body->walk([&](Operation *op) {
    SmallVector<StringAttr> crossed = getCombinedAxes(op);
    whole.insert_range(crossed);
    bool walks = llvm::is_contained(crossed, walked);
    TypeSwitch<Operation *>(op)
        .Case<LoadOp, StoreOp>([&](auto access) {
          accesses.push_back(describe(access, table, analysis));
          onlyFills &=
              !llvm::any_of(op->getResultTypes(), llvm::IsaPred<FloatType>);
          ArrayRef<StringAttr> axes = access.getBuffer().getType().getAxes();
          if (isa<LoadOp>(op))
            loadsOnlyScratch &= !getArgumentInfo(access.getBuffer());
          else
            storesParameters &= llvm::count_if(axes, [&](StringAttr axis) {
                                  return !table.getBound(axis);
                                }) <= 1;
          carryAccesses |= isa<CarryOp>(op->getParentOp());
        })
        .Case([&](ScanOp scan) {
          if (walks)
            scans.push_back(scan);
        })
        .Case([&](MimoChunkOp found) { mimo = found; })
        .Case([&](MimoGradientOp) { hasMimoGradient = true; })
        .Case([&](CarryOp found) { carry = found; })
        .Case([&](ContractOp found) { contract = found; });
    AxisSet axes;
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      axes.set_union(analysis.getAxes(value));
    // A block has one position of an axis that another's extent depends on.
    for (StringAttr axis : llvm::concat<const StringAttr>(axes, crossed))
      if (Value extent = table.getDefinition(axis))
        untiled.set_union(analysis.getAxes(extent));
    if (auto extent = dyn_cast<ExtentOp>(op))
      untiled.set_union(analysis.getAxes(extent));
    // Only a sum can be put together from the tiles of a walk.
    for (StringAttr axis : crossed)
      if (table.needsWalk(axis) && !isa<ReduceOp, ContractOp>(op))
        untiled.insert(axis);
    if (auto loop = dyn_cast<CarryOp>(op))
      untiled.insert(loop.getInnerAttr());
    if (!isa<YieldOp, CarryOp>(op) &&
        guessVolume(axes, table) > guessVolume(largest, table))
      largest = axes;
  });
  if (accesses.empty())
    return;

  // One block would update a buffer in place while others read it.
  whole.set_union(getInPlaceAxes(body, table, analysis));
  body->walk([&](StoreOp store) {
    if (!isUpdatedInPlace(store.getBuffer()))
      return;
    AxisSet own = describe(store, table, analysis).axes;
    for (const Access &access : accesses)
      for (StringAttr axis : access.axes)
        if (!own.contains(axis))
          whole.insert(axis);
  });

  // A walk of single steps is taken to be short, so its state counts most.
  if (carry && carry.getChunk() == 1)
    for (Access &access : accesses)
      if (access.axes.contains(walked))
        access.bytes /= guessVolume(AxisSet(&walked, &walked + 1), table);
  const Access &heaviest = *llvm::max_element(
      accesses, [](auto &a, auto &b) { return a.bytes < b.bytes; });
  contiguous = heaviest.contiguous;
  elementBytes = heaviest.elementBytes;
  isMemoryBound = llvm::any_of(accesses, [&](const Access &access) {
    return guessVolume(access.axes, table) >= guessVolume(largest, table);
  });

  // Tile the contiguous axis; or else the one that most loads do not vary
  // over, as a block then shares them; or else the innermost.
  AxisSet candidates = heaviest.axes;
  candidates.set_union(largest);
  // A tile is not worth turning a view into a gather.
  for (const Access &access : accesses)
    untiled.set_union(access.gathered);
  const Access *input = nullptr;
  for (const Access &access : accesses)
    if (access.isInput && (!input || access.bytes > input->bytes))
      input = &access;
  // A fill under a condition mostly costs the start of its blocks, so it tiles
  // the condition's axis.
  AxisSet guarded;
  if (onlyFills)
    for (StoreOp store : body->getOps<StoreOp>())
      if (store.getCondition())
        guarded.set_union(analysis.getAxes(store.getCondition()));
  double bestScore = -1;
  for (StringAttr axis : candidates) {
    if (axis == walked || untiled.contains(axis) || !largest.contains(axis))
      continue;
    if (std::optional<int64_t> bound = table.getBound(axis)) {
      statics[axis] = llvm::PowerOf2Ceil(std::max<int64_t>(*bound, 1));
      if (input && !input->axes.contains(axis))
        repeating.insert(axis);
      continue;
    }
    double score = axis == contiguous ? INFINITY : 0;
    if (guarded.contains(axis))
      score += heaviest.bytes;
    for (const Access &access : accesses)
      if (!access.axes.contains(axis))
        score += access.bytes;
    if (score >= bestScore)
      std::tie(row, bestScore) = std::pair(axis, score);
  }
  for (const Access &access : accesses)
    for (StringAttr axis : access.axes)
      hasOtherStatics |=
          table.getBound(axis).value_or(1) > 1 && !statics.contains(axis);
  if (row)
    widestAlongRow = findWidestAlong(body, row, table, analysis);
  if (contract && row)
    isGemmOverRow = hasRowsAndColumns(contract, row, analysis);
}

int64_t Profile::getStaticVolume() const {
  return llvm::product_of(llvm::make_second_range(statics));
}

bool Profile::hasBothDirections() const {
  return !llvm::all_equal(
      llvm::map_range(scans, [](ScanOp scan) { return scan.getReverse(); }));
}
