#include "FindSequence.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ORDERSEQUENCESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using Predicate = FoldingBuilder::Predicate;

namespace {
class ItemAssigner {
public:
  ItemAssigner(LaunchOp launch, AxisTable &table, const AxisAnalysis &analysis);
  void run();

private:
  std::optional<int64_t> matchStoresAtCuts(StringAttr blocks) const;
  Value declareItems(StringAttr axis, Value count);
  Value countSlots(const Packing &packing);
  Value buildExtent(StringAttr axis);
  Value findSlot(StringAttr axis, Value slot, Value isNeeded);
  Value rank(Value place);
  void assignSlots(StringAttr axis, StringAttr slots, int64_t offset);
  void assignTiles(StringAttr blocks);
  void assignCutSequences(StringAttr cuts);
  void place(Value hasWork);

  AxisTable &table;
  FoldingBuilder host, b;
  AxisSet grid;
  SmallVector<StoreOp> stores;
  CarryOp walk;
  /// How the walked axis is packed, if it is.
  std::optional<Packing> walked;
  StringAttr items;
  Positions positions;
};
} // namespace

ItemAssigner::ItemAssigner(LaunchOp launch, AxisTable &table,
                           const AxisAnalysis &analysis)
    : table(table), host(table.getHostBuilder()), b(&launch.getBody()->front()),
      walk(findWalk(launch)) {
  launch.walk([&](StoreOp store) {
    stores.push_back(store);
    for (Value operand : store->getOperands())
      grid.set_union(analysis.getAxes(operand));
  });
  grid.remove_if([&](StringAttr axis) { return table.getBound(axis); });
  if (walk)
    walked = table.getPacking(walk.getAxisAttr());
  if (walked && table.getBound(walked->sequence))
    walked.reset();
}

/// If each store is at the cut next to its tile along `blocks`, how far a
/// tile's number is ahead of that cut's.
std::optional<int64_t>
ItemAssigner::matchStoresAtCuts(StringAttr blocks) const {
  StringAttr cuts = table.getCuts(blocks);
  SmallVector<int64_t> offsets;
  for (StoreOp store : stores) {
    Value cut = cuts ? store.getIndex(cuts) : Value();
    if (!cut)
      return std::nullopt;
    auto sum = cut.getDefiningOp<arith::AddIOp>();
    bool isBelow = sum && getConstantIntValue(sum.getRhs()) == -1;
    auto index = (isBelow ? sum.getLhs() : cut).getDefiningOp<IndexOp>();
    if (!index || index.getAxisAttr() != blocks)
      return std::nullopt;
    offsets.push_back(isBelow);
  }
  return llvm::all_equal(offsets) ? std::optional(offsets.front())
                                  : std::nullopt;
}

/// Returns a block's item, as a value from outside the launch.
Value ItemAssigner::declareItems(StringAttr axis, Value count) {
  items = table.declare(axis.getValue() + ".item", count);
  return IndexOp::create(host, items);
}

/// Without sequences there is none to search for.
Value ItemAssigner::countSlots(const Packing &packing) {
  return host.mul(
      packing.total,
      host.min(ExtentOp::create(host, packing.sequence), host.i64(1)));
}

Value ItemAssigner::buildExtent(StringAttr axis) {
  return buildAt(b, table.getDefinition(axis), positions, table);
}

/// Gives the block the sequence that has `slot` of the packed `axis`, and
/// returns the position along that.
Value ItemAssigner::findSlot(StringAttr axis, Value slot, Value isNeeded) {
  Packing packing = *table.getPacking(axis);
  positions[packing.sequence] =
      searchSequence(b, packing, slot, isNeeded, table);
  return b.sub(slot, buildAt(b, packing.first, positions, table));
}

/// Order matters only if a block's time grows with its sequence.
Value ItemAssigner::rank(Value place) {
  if (!walked || table.numbersBlocks(walk.getAxisAttr()))
    return place;
  return rankSequence(b, *walked, place,
                      table.getDefinition(walk.getAxisAttr()), table);
}

/// An item for each position of `slots`, which `axis` is `offset` ahead of.
void ItemAssigner::assignSlots(StringAttr axis, StringAttr slots,
                               int64_t offset) {
  std::optional<Packing> packing = table.getPacking(slots);
  if (!packing) {
    Value item = declareItems(axis, ExtentOp::create(host, slots));
    positions[axis] = b.add(item, b.i64(offset));
    return place(b.i1(true));
  }
  Value item = declareItems(packing->sequence, countSlots(*packing));
  Value position = findSlot(slots, item, host.i1(true));
  positions[axis] = b.add(position, b.i64(offset));
  place(b.compare(Predicate::ult, position, buildExtent(slots)));
}

/// An item for each tile that a cut follows, and then one for each sequence's
/// last.
void ItemAssigner::assignTiles(StringAttr blocks) {
  StringAttr cuts = table.getCuts(blocks);
  Packing packing = *table.getPacking(cuts);
  Value slots = countSlots(packing);
  Value item =
      declareItems(packing.sequence,
                   host.add(slots, ExtentOp::create(host, packing.sequence)));
  Value isSlot = host.compare(Predicate::slt, item, slots);
  Value cut = findSlot(cuts, item, isSlot);
  Value isCut = b.compare(Predicate::ult, cut, buildExtent(cuts));
  Value hasWork = b.select(isSlot, isCut, b.i1(true));

  Value own = rank(b.max(b.sub(item, slots), b.i64(0)));
  Value &sequence = positions[packing.sequence];
  sequence = b.select(isSlot, sequence, own);
  Value tile = b.select(isSlot, cut, buildExtent(cuts));
  positions[blocks] = tile;
  place(hasWork);
}

/// For a walk along `cuts`, which few sequences have. If those are fewer than
/// the sequences, the item of a sequence's first cut stands for it.
void ItemAssigner::assignCutSequences(StringAttr cuts) {
  Value count = ExtentOp::create(host, walked->sequence);
  Value item = declareItems(walked->sequence, host.min(walked->total, count));
  Value isSparse = host.compare(Predicate::slt, walked->total, count);
  Value isFirst = b.equals(findSlot(cuts, item, isSparse), 0);
  Value &sequence = positions[walked->sequence];
  sequence = b.select(isSparse, sequence, item);
  place(b.bitAnd(b.select(isSparse, isFirst, b.i1(true)),
                 b.compare(Predicate::sgt, buildExtent(cuts), b.i64(0))));
}

void ItemAssigner::place(Value hasWork) {
  // The tiles of a segment still span the longest one.
  for (StringAttr axis : grid)
    if (std::optional<Packing> packing = table.getPacking(axis);
        packing && table.numbersBlocks(axis) &&
        positions.contains(packing->segment))
      hasWork =
          b.bitAnd(hasWork, b.compare(Predicate::slt, IndexOp::create(b, axis),
                                      buildExtent(axis)));
  PositionOp::create(
      b, getAxesAttr(b.getContext(), llvm::to_vector(positions.keys())),
      llvm::to_vector(positions.values()), items, hasWork);
}

void ItemAssigner::run() {
  for (StringAttr axis : grid) {
    std::optional<Packing> packing = table.getPacking(axis);
    if (packing && (packing->segment || table.getBound(packing->sequence)))
      continue;
    if (std::optional<int64_t> offset = matchStoresAtCuts(axis))
      return assignSlots(axis, table.getCuts(axis), *offset);
    if (packing)
      return table.numbersBlocks(axis) ? assignTiles(axis)
                                       : assignSlots(axis, axis, 0);
  }
  if (!walked || walked->segment || table.numbersBlocks(walk.getAxisAttr()))
    return;
  if (table.numbersCuts(walk.getAxisAttr()) &&
      llvm::all_of(stores,
                   [&](StoreOp store) { return walk->isAncestor(store); }))
    return assignCutSequences(walk.getAxisAttr());
  positions[walked->sequence] = rank(
      declareItems(walked->sequence, ExtentOp::create(host, walked->sequence)));
  place(b.i1(true));
}

namespace {
struct OrderSequences : ssm::impl::OrderSequencesPassBase<OrderSequences> {
  void runOnOperation() override {
    AxisTable table(getOperation());
    AxisAnalysis analysis(getOperation());
    // A block that looks back waits for others, so none of those may be
    // missing.
    auto isFixed = [](Operation *op) {
      return isa<PositionOp>(op) || isLookBack(op) ? WalkResult::interrupt()
                                                   : WalkResult::advance();
    };
    for (LaunchOp launch : getOperation().getOps<LaunchOp>())
      if (!launch.getBody()->empty() && !launch.walk(isFixed).wasInterrupted())
        ItemAssigner(launch, table, analysis).run();
  }
};
} // namespace
