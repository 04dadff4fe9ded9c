#include "Splitting.h"

#include "Cuts.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Analysis/Axes.h"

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

Split ssm::declareSegments(AxisTable &table, StringAttr axis, Value size,
                           Value uncut) {
  std::optional<Packing> packing = table.getPacking(axis);
  if (!packing)
    return declareSplit(table, axis, size, std::nullopt);
  FoldingBuilder b = table.getHostBuilder();
  Value most =
      b.max(b.ceilDiv(table.buildLargestExtent(b, axis), size), b.i64(1));
  Split split{.size = size};
  split.block = table.declarePackedBlocks(axis, most, axis, size, uncut);

  Value whole = ExtentOp::create(b, axis);
  Value start = b.mul(IndexOp::create(b, split.block), size);
  Value length = b.min(b.max(b.sub(whole, start), b.i64(0)), size);
  if (uncut) {
    Value isCut = b.compare(FoldingBuilder::Predicate::sgt, whole, uncut);
    length = b.min(b.select(isCut, length, whole), uncut);
  }
  split.tile = table.declareTile(axis, length, std::nullopt);
  table.declarePacking(split.tile, b.add(packing->first, start),
                       packing->total);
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
    last.replaceUsesWithIf(within.getFinals()[member], [](OpOperand &use) {
      auto store = dyn_cast<StoreOp>(use.getOwner());
      return store && store.getEachChunk();
    });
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

void ssm::splitPackedScan(ScanOp scan, Split split, AxisTable &table) {
  FoldingBuilder builder(scan);
  Cuts cuts(scan, split, table);
  SmallVector<Value> starts = llvm::map_to_vector(
      scan.getIdentity(), [&](Attribute one) { return builder.constant(one); });
  SmallVector<Value> sums =
      buildScanLike(builder, scan, split.tile, scan.getInputs(), starts, false)
          .getFinals();
  for (Value &sum : sums)
    sum = cuts.fromSegments(sum);
  ScanOp across =
      buildScanLike(builder, scan, cuts.axis, sums, scan.getInits(), false);
  llvm::SmallBitVector live = getLiveMembers(scan);
  for (unsigned member : live.set_bits())
    starts[member] =
        cuts.toSegments(across.getPrefixes()[member], scan.getInits()[member]);
  scan.setAxisAttr(split.tile);
  scan.getInitsMutable().assign(starts);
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
