#include "SplitMimo.h"

#include "ChunkTerms.h"
#include "Turns.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Rewrites.h"

using namespace mlir;
using namespace mlir::ssm;

static bool storesEachChunk(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  return store && store.getEachChunk();
}

namespace {
/// Moves values between segments and the cuts that part them. Cut `c` lies
/// between segments `c` and `c + 1`.
class Cuts {
public:
  Cuts(MimoChunkOp mimo, Split split, AxisTable &table)
      : axis(table.declareCuts(split.block)), block(split.block),
        reverse(mimo.getReverse()), table(table), b(mimo) {}

  /// At each cut, the `value` of the segment that the walk leaves there.
  Value fromSegments(Value value) {
    Scratch scratch = allocate(value, block);
    Value cut = buildCut(reverse);
    Value exists = createInBounds(b, b.getLoc(), cut, axis);
    scratch.store(b, value, cut).getConditionMutable().assign(exists);
    return scratch.load(b, IndexOp::create(b, axis));
  }

  /// In each segment, the `value` of the cut at which the walk enters it.
  Value toSegments(Value value, Value inFirst) {
    Scratch scratch = allocate(value, axis);
    scratch.store(b, value, IndexOp::create(b, axis));
    Value cut = buildCut(!reverse);
    return scratch.gather(
        b, axis,
        b.select(createInBounds(b, b.getLoc(), cut, axis), cut, b.i64(-1)),
        inFirst);
  }

  StringAttr axis;

private:
  Value buildCut(bool isBelow) {
    return b.add(IndexOp::create(b, block), b.i64(isBelow ? -1 : 0));
  }

  Scratch allocate(Value value, StringAttr along) {
    AxisSet axes =
        AxisAnalysis(value.getParentRegion()->getParentOfType<KernelOp>())
            .getAxes(value);
    axes.remove(along);
    return {table, value.getType(), axes, {}, axis};
  }

  StringAttr block;
  bool reverse;
  AxisTable &table;
  FoldingBuilder b;
};
} // namespace

/// The state at each cut, from the decay of the segment that ends there and the
/// state that it `adds`.
static Value carryStates(FoldingBuilder &builder, MimoChunkOp mimo,
                         StringAttr cuts, Value decay, Value adds, Value init) {
  return buildScan(builder, cuts, {decay, adds}, {builder.f32(1), init},
                   {1.0F, 0.0F}, mimo.getReverse(),
                   [](FoldingBuilder &b, ValueRange x, ValueRange y) {
                     return SmallVector<Value>{
                         b.mulF(x[0], y[0]), b.addF(b.mulF(x[1], y[0]), y[1])};
                   })
      .getPrefixes()[1];
}

/// The same, for a decay that is complex.
static Value carryTurningStates(FoldingBuilder &builder, MimoChunkOp mimo,
                                Cuts &cuts, Value decay, Value adds,
                                Value init) {
  // A plain sum over a whole segment would lose the angle's low digits.
  Value angle = cuts.fromSegments(
      buildScan(builder, mimo.getAxisAttr(),
                reduceAngle(builder, mimo.getAngle()), builder.f32(0), {0.0F},
                mimo.getReverse(),
                [](FoldingBuilder &b, ValueRange x, ValueRange y) {
                  return SmallVector<Value>{reduceAngle(b, b.addF(x[0], y[0]))};
                })
          .getFinals()[0]);
  Turns turns(builder, mimo);
  Pair rotation = turns.getRotation(angle);
  Pair added = turns.recompute(adds);
  Pair first = turns.recompute(init);
  ScanOp across = buildScan(
      builder, cuts.axis,
      {builder.mulF(decay, rotation.x), builder.mulF(decay, rotation.y),
       added.x, added.y},
      {builder.f32(1), builder.f32(0), first.x, first.y},
      {1.0F, 0.0F, 0.0F, 0.0F}, mimo.getReverse(),
      [](FoldingBuilder &b, ValueRange x, ValueRange y) {
        Pair both = Turns::multiply(b, {x[0], x[1]}, {y[0], y[1]});
        Pair kept = Turns::multiply(b, {x[2], x[3]}, {y[0], y[1]});
        return SmallVector<Value>{both.x, both.y, b.addF(kept.x, y[2]),
                                  b.addF(kept.y, y[3])};
      });
  return turns.join({across.getPrefixes()[2], across.getPrefixes()[3]});
}

void ssm::splitMimo(MimoChunkOp mimo, Split split, AxisTable &table) {
  FoldingBuilder builder(mimo);
  Value init = mimo.getInit() ? mimo.getInit() : builder.f32(0);
  mimo.setAxisAttr(split.tile);
  mimo.getInitMutable().clear();
  Cuts cuts(mimo, split, table);
  Value decay = cuts.fromSegments(buildExp2(
      builder,
      ReduceOp::create(builder, ReduceKind::Add,
                       buildLog2Decay(builder, mimo.getLogDecay()),
                       getAxesAttr(builder.getContext(), split.tile))));
  auto summary = cast<MimoChunkOp>(builder.clone(*mimo));
  summary.setSummary(true);
  Value adds = cuts.fromSegments(summary.getLast());
  Value states =
      mimo.getAngle()
          ? carryTurningStates(builder, mimo, cuts, decay, adds, init)
          : carryStates(builder, mimo, cuts.axis, decay, adds, init);
  mimo.getInitMutable().assign(cuts.toSegments(states, init));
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

void ssm::keepLastState(MimoChunkOp mimo, Split split, AxisTable &table) {
  Value last = mimo.getLast();
  AxisAnalysis analysis(mimo->getParentOfType<KernelOp>());
  std::optional<llvm::SetVector<Operation *>> epilogue =
      findEpilogue(last, split, table, analysis);
  FoldingBuilder b(mimo);
  b.setInsertionPointAfter(mimo);
  Value end = mimo.getReverse()
                  ? b.i64(0)
                  : b.sub(ExtentOp::create(b, split.block), b.i64(1));
  Value isEnd = b.compare(FoldingBuilder::Predicate::eq,
                          IndexOp::create(b, split.block), end);
  if (!epilogue) {
    AxisSet axes = analysis.getAxes(last);
    axes.remove(split.block);
    Scratch scratch(table, last.getType(), axes, {});
    StoreOp store = scratch.store(b, last);
    store.getConditionMutable().assign(isEnd);
    last.replaceUsesWithIf(scratch.load(b), [&](OpOperand &use) {
      return use.getOwner() != store && !storesEachChunk(use.getOwner());
    });
    return;
  }

  auto walks = [&](Operation *op) { return !table.getWalkedAxes(op).empty(); };
  DenseMap<Value, Value> passed;
  for (Operation *op : *epilogue) {
    // What another walk gives must come to the state, which is the larger.
    for (OpOperand &use : op->getOpOperands()) {
      Operation *source = use.get().getDefiningOp();
      if (!source || source == mimo || epilogue->contains(source) ||
          source->getBlock() != mimo->getBlock() ||
          llvm::none_of(getCone(mimo->getBlock(), source), walks))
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
