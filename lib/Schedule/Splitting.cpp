#include "Splitting.h"

#include "ChunkTerms.h"
#include "Turns.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Rewrites.h"

using namespace mlir;
using namespace mlir::ssm;

/// A tile may be far longer than the axis that it was cut from.
static Value buildLongest(AxisTable &table, FoldingBuilder &host,
                          StringAttr axis) {
  Value longest = table.buildLargestExtent(host, axis);
  Value extent = table.getDefinition(axis);
  auto least = extent ? extent.getDefiningOp<arith::MinSIOp>() : nullptr;
  auto rest = least ? least.getLhs().getDefiningOp<arith::SubIOp>() : nullptr;
  if (!rest || !table.getBound(axis) || !isHostValue(rest.getLhs()))
    return longest;
  return host.min(longest, rest.getLhs());
}

Split ssm::declareSplit(AxisTable &table, StringAttr axis, Value size,
                        std::optional<int64_t> bound, bool isEven) {
  // An empty axis keeps one block, for the stores that do not vary over it.
  FoldingBuilder host = table.getHostBuilder();
  Value blocks = host.max(host.ceilDiv(buildLongest(table, host, axis), size),
                          host.i64(1));
  Split split{.size = size};
  split.block = isEven ? table.declareBlocks(axis, blocks)
                       : table.declarePackedBlocks(axis, blocks, axis, size);

  Value extent = table.getDefinition(axis);
  std::optional<int64_t> whole =
      extent ? getConstantIntValue(extent) : std::nullopt;
  Value length = size;
  if (!whole || !bound || *whole % *bound || !*whole) {
    Value start = host.mul(IndexOp::create(host, split.block), size);
    Value rest = host.sub(ExtentOp::create(host, axis), start);
    if (extent && !isHostValue(extent))
      rest = host.max(rest, host.i64(0));
    length = host.min(rest, size);
  }
  split.tile = table.declareTile(axis, length, bound);

  return split;
}

/// Spells out each extent in `launch` that depends on the position along
/// `axis`.
static void inlineExtents(LaunchOp launch, StringAttr axis) {
  KernelOp kernel = launch.getParentOp();
  AxisTable table(kernel);
  if (!table.sizesOthers(axis))
    return;
  for (bool found = true; std::exchange(found, false);) {
    AxisAnalysis analysis(kernel);
    for (ExtentOp extent : llvm::to_vector(launch.getOps<ExtentOp>())) {
      if (!analysis.variesOver(extent, axis))
        continue;
      Value definition = table.getDefinition(extent.getAxisAttr());
      OpBuilder builder(extent);
      IRMapping copies;
      for (Operation *op :
           getCone(kernel.getBody(), definition.getDefiningOp()))
        if (!isHostValue(op->getResult(0)))
          builder.clone(*op, copies);
      extent.replaceAllUsesWith(copies.lookup(definition));
      extent.erase();
      found = true;
      break;
    }
  }
}

void ssm::applySplit(LaunchOp launch, StringAttr axis, Split split) {
  inlineExtents(launch, axis);
  launch.walk([&](IndexOp index) {
    if (index.getAxisAttr() != axis)
      return;
    FoldingBuilder builder(index);
    Value start =
        builder.mul(IndexOp::create(builder, split.block), split.size);
    index.replaceAllUsesWith(
        builder.add(start, IndexOp::create(builder, split.tile)));
    index.erase();
  });
  for (MimoChunkOp mimo : launch.getOps<MimoChunkOp>()) {
    SmallVector<StringAttr> values = getAxisNames(mimo.getValues());
    llvm::replace(values, axis, split.tile);
    mimo.setValuesAttr(getAxesAttr(mimo.getContext(), values));
  }
}

static void passOn(MutableArrayRef<Value> values, AxisTable &table) {
  for (Value &value : values)
    value = passThroughScratch(value, table);
}

void ssm::splitScan(ScanOp scan, Split split, bool lookBack, AxisTable &table) {
  FoldingBuilder builder(scan);
  SmallVector<Value> identity = llvm::map_to_vector(
      scan.getIdentity(), [&](Attribute one) { return builder.constant(one); });
  SmallVector<Value> sums = buildScanLike(builder, scan, split.tile,
                                          scan.getInputs(), identity, false)
                                .getFinals();
  if (!lookBack)
    passOn(sums, table);
  ScanOp across =
      buildScanLike(builder, scan, split.block, sums, scan.getInits(), true);
  across.setLookBack(lookBack);

  SmallVector<Value> starts = identity;
  llvm::SmallBitVector live = getLiveMembers(scan);
  for (unsigned member : live.set_bits()) {
    starts[member] = across.getPrefixes()[member];
    if (!lookBack)
      passOn(starts[member], table);
  }
  ScanOp within = buildScanLike(builder, scan, split.tile, scan.getInputs(),
                                starts, scan.getExclusive());
  scan.getPrefixes().replaceAllUsesWith(within.getPrefixes());

  for (auto [member, last] : llvm::enumerate(scan.getFinals())) {
    if (!lookBack || last.use_empty()) {
      last.replaceAllUsesWith(across.getFinals()[member]);
      continue;
    }
    // Only the block at the end of a look-back has seen everything.
    Value end = scan.getReverse()
                    ? builder.i64(0)
                    : builder.sub(ExtentOp::create(builder, split.block),
                                  builder.i64(1));
    Value isEnd = builder.compare(FoldingBuilder::Predicate::eq,
                                  IndexOp::create(builder, split.block), end);
    Value term =
        builder.select(isEnd, within.getFinals()[member], builder.f32(0));
    passOn(term, table);
    last.replaceAllUsesWith(
        ReduceOp::create(builder, ReduceKind::Add, term,
                         getAxesAttr(builder.getContext(), split.block)));
  }
  scan.erase();
}

/// The state before each segment and after the last, from each segment's decay
/// and the state that it `adds`.
static std::pair<Value, Value> carryStates(FoldingBuilder &builder,
                                           MimoChunkOp mimo, Split split,
                                           Value decay, Value adds,
                                           Value init) {
  ScanOp across = buildScan(
      builder, split.block, {decay, adds}, {builder.f32(1), init}, {1.0F, 0.0F},
      mimo.getReverse(), [](FoldingBuilder &b, ValueRange x, ValueRange y) {
        return SmallVector<Value>{b.mulF(x[0], y[0]),
                                  b.addF(b.mulF(x[1], y[0]), y[1])};
      });
  across.setExclusive(true);
  return {across.getPrefixes()[1], across.getFinals()[1]};
}

/// The same, for a decay that is complex.
static std::pair<Value, Value>
carryTurningStates(FoldingBuilder &builder, MimoChunkOp mimo, Split split,
                   Value decay, Value adds, Value init, AxisTable &table) {
  // A plain sum over a whole segment would lose the angle's low digits.
  Value angle =
      buildScan(builder, split.tile, reduceAngle(builder, mimo.getAngle()),
                builder.f32(0), {0.0F}, mimo.getReverse(),
                [](FoldingBuilder &b, ValueRange x, ValueRange y) {
                  return SmallVector<Value>{reduceAngle(b, b.addF(x[0], y[0]))};
                })
          .getFinals()[0];
  passOn(angle, table);
  Turns turns(builder, mimo);
  Pair rotation = turns.getRotation(angle);
  Pair added = turns.recompute(adds);
  Pair first = turns.recompute(init);
  ScanOp across = buildScan(
      builder, split.block,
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
  across.setExclusive(true);
  return {turns.join({across.getPrefixes()[2], across.getPrefixes()[3]}),
          turns.join({across.getFinals()[2], across.getFinals()[3]})};
}

void ssm::splitMimo(MimoChunkOp mimo, Split split, AxisTable &table) {
  FoldingBuilder builder(mimo);
  Value init = mimo.getInit() ? mimo.getInit() : builder.f32(0);
  mimo.setAxisAttr(split.tile);
  mimo.getInitMutable().clear();
  Value decay = buildExp2(
      builder, ReduceOp::create(builder, ReduceKind::Add,
                                buildLog2Decay(builder, mimo.getLogDecay()),
                                getAxesAttr(builder.getContext(), split.tile)));
  auto summary = cast<MimoChunkOp>(builder.clone(*mimo));
  summary.setSummary(true);
  Value adds = summary.getLast();
  passOn(decay, table);
  passOn(adds, table);
  auto [start, last] =
      mimo.getAngle()
          ? carryTurningStates(builder, mimo, split, decay, adds, init, table)
          : carryStates(builder, mimo, split, decay, adds, init);
  passOn(start, table);
  mimo.getInitMutable().assign(start);
  mimo.getLast().replaceUsesWithIf(last, [](OpOperand &use) {
    auto store = dyn_cast<StoreOp>(use.getOwner());
    return !store || !store.getEachChunk();
  });
}

void ssm::splitTake(TakeOp take, AxisTable &table) {
  StringAttr axis = take.getAxisAttr();
  AxisAnalysis analysis(take->getParentOfType<KernelOp>());
  AxisSet axes = analysis.getAxes(take.getValue());
  axes.insert(axis);
  Scratch scratch(table, take.getType(), axes, axis);
  FoldingBuilder b(take);
  scratch.store(b, take.getValue());
  // A load checks its index against the whole row, not against one sequence.
  Value index = take.getIndex();
  if (Value extent = table.getDefinition(axis); extent && !isHostValue(extent))
    index =
        b.select(createInBounds(b, b.getLoc(), index, axis), index, b.i64(-1));
  take.replaceAllUsesWith(scratch.gather(b, axis, index, take.getFallback()));
  take.erase();
}
