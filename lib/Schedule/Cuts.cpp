#include "Cuts.h"

#include "ssm/Analysis/Axes.h"

using namespace mlir;
using namespace mlir::ssm;

Cuts::Cuts(WalkOpInterface walk, Split split, AxisTable &table)
    : axis(table.declareCuts(split.block)), block(split.block),
      reverse(walk.getReverse()), table(table), b(walk) {}

Value Cuts::fromSegments(Value value) {
  Scratch scratch = allocate(value, block);
  Value cut = buildCut(reverse);
  Value exists = createInBounds(b, b.getLoc(), cut, axis);
  scratch.store(b, value, cut).getConditionMutable().assign(exists);
  return scratch.load(b, IndexOp::create(b, axis));
}

Value Cuts::toSegments(Value value, Value inFirst) {
  Scratch scratch = allocate(value, axis);
  scratch.store(b, value, IndexOp::create(b, axis));
  Value cut = buildCut(!reverse);
  return scratch.gather(
      b, axis,
      b.select(createInBounds(b, b.getLoc(), cut, axis), cut, b.i64(-1)),
      inFirst);
}

Value Cuts::buildCut(bool isBelow) {
  return b.add(IndexOp::create(b, block), b.i64(isBelow ? -1 : 0));
}

Scratch Cuts::allocate(Value value, StringAttr along) {
  AxisSet axes =
      AxisAnalysis(value.getParentRegion()->getParentOfType<KernelOp>())
          .getAxes(value);
  axes.remove(along);
  return {table, value.getType(), axes, {}, axis};
}

static bool storesEachChunk(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  return store && store.getEachChunk();
}

/// The ops that depend on `last`, if the block that ends the walk can run them.
static std::optional<llvm::SetVector<Operation *>>
findEpilogue(Value last, Split split, const AxisTable &table,
             const AxisAnalysis &analysis) {
  llvm::SetVector<Operation *> ops;
  for (Operation *user : last.getUsers())
    if (!storesEachChunk(user))
      ops.insert(user);
  for (size_t i = 0; i < ops.size(); ++i)
    ops.insert_range(ops[i]->getUsers());
  for (Operation *op : ops) {
    if (op->getBlock() != last.getParentBlock() || op->getNumRegions() ||
        !table.getWalkedAxes(op).empty())
      return std::nullopt;
    for (Value operand : op->getOperands())
      if (operand != last && !ops.contains(operand.getDefiningOp()) &&
          analysis.variesOver(operand, split.block))
        return std::nullopt;
  }
  return ops;
}

/// Whether a block's segment is the one that ends `walk`.
static Value buildIsEnd(FoldingBuilder &b, WalkOpInterface walk, Split split) {
  b.setInsertionPointAfter(walk);
  Value end = walk.getReverse()
                  ? b.i64(0)
                  : b.sub(ExtentOp::create(b, split.block), b.i64(1));
  return b.compare(FoldingBuilder::Predicate::eq,
                   IndexOp::create(b, split.block), end);
}

void ssm::passOnLastState(Value last, Split split, AxisTable &table) {
  auto walk = last.getDefiningOp<WalkOpInterface>();
  AxisSet axes = AxisAnalysis(walk->getParentOfType<KernelOp>()).getAxes(last);
  axes.remove(split.block);
  FoldingBuilder b(walk);
  Value isEnd = buildIsEnd(b, walk, split);
  Scratch scratch(table, last.getType(), axes, {});
  StoreOp store = scratch.store(b, last);
  store.getConditionMutable().assign(isEnd);
  last.replaceUsesWithIf(scratch.load(b), [&](OpOperand &use) {
    return use.getOwner() != store && !storesEachChunk(use.getOwner());
  });
}

void ssm::keepLastState(Value last, Split split, AxisTable &table) {
  auto walk = last.getDefiningOp<WalkOpInterface>();
  AxisAnalysis analysis(walk->getParentOfType<KernelOp>());
  std::optional<llvm::SetVector<Operation *>> epilogue =
      findEpilogue(last, split, table, analysis);
  if (!epilogue)
    return passOnLastState(last, split, table);

  FoldingBuilder b(walk);
  Value isEnd = buildIsEnd(b, walk, split);
  auto walks = [&](Operation *op) { return !table.getWalkedAxes(op).empty(); };
  DenseMap<Value, Value> passed;
  for (Operation *op : *epilogue) {
    // What another walk gives must come to the state, which is the larger.
    for (OpOperand &use : op->getOpOperands()) {
      Operation *source = use.get().getDefiningOp();
      if (!source || source == walk || epilogue->contains(source) ||
          source->getBlock() != walk->getBlock() ||
          llvm::none_of(getCone(walk->getBlock(), source), walks))
        continue;
      Value &loaded = passed[use.get()];
      if (!loaded)
        loaded = passThroughScratch(use.get(), table);
      use.set(loaded);
    }
    if (auto store = dyn_cast<StoreOp>(op)) {
      b.setInsertionPoint(store);
      store.getConditionMutable().assign(
          createConjunction(b, b.getLoc(), store.getCondition(), isEnd));
    }
  }
}
