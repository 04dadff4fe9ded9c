#include "Sweeps.h"

#include "ChunkTerms.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Schedule/Residuals.h"

using namespace mlir;
using namespace mlir::ssm;

/// Words for tiles of the value axes that are no smaller than the schedule's.
static std::map<std::string, int64_t> coverValueTiles(MimoChunkOp mimo,
                                                      const Schedule &schedule,
                                                      const AxisTable &table) {
  // A sweep fills its warps with this many rows.
  constexpr int64_t rows = 64;
  std::map<std::string, int64_t> tiles;
  for (StringAttr axis : getAxisNames(mimo.getValues())) {
    int64_t whole = llvm::PowerOf2Ceil(
        std::max<int64_t>(table.getBound(axis).value_or(rows), 1));
    auto tile = schedule.tiles.find(axis.str());
    int64_t size = tile == schedule.tiles.end() ? whole : tile->second;
    if (mimo.getValues().size() == 1)
      size = std::max(size, std::min(whole, rows));
    tiles[axis.str()] = size;
  }
  return tiles;
}

bool ssm::skipsFirstState(Value init, StringAttr chunks,
                          const AxisTable &table) {
  return table.getPacking(chunks) &&
         (!init || matchPattern(init, m_PosZeroFloat()));
}

Swept ssm::buildSweep(Operation *op, const Schedule &schedule,
                      StringAttr chunks, AxisTable &table) {
  auto launch = cast<LaunchOp>(op->getParentOp());
  auto gradient = dyn_cast<MimoGradientOp>(op);
  MimoChunkOp forward =
      gradient ? gradient.getForward() : cast<MimoChunkOp>(op);
  Value atEnd = gradient ? gradient.getDInit() : forward.getLast();
  AxisSet axes = AxisAnalysis(launch.getParentOp()).getAxes(atEnd);
  // The longest key axis is the contiguous one.
  SmallVector<StringAttr> keys = getAxisNames(forward.getKeys());
  llvm::stable_sort(keys, [&](StringAttr x, StringAttr y) {
    return table.getBound(x) < table.getBound(y);
  });
  for (StringAttr axis : keys) {
    axes.remove(axis);
    axes.insert(axis);
  }
  FoldingBuilder b(op);
  bool skipsFirst = skipsFirstState(
      gradient ? gradient.getDLast() : forward.getInit(), chunks, table);
  auto buildIsLater = [&](Value chunk) {
    bool isReversed = forward.getReverse() != static_cast<bool>(gradient);
    Value first = b.i64(0);
    if (isReversed)
      first = b.sub(ExtentOp::create(b, chunks), b.i64(1));
    return b.compare(FoldingBuilder::Predicate::ne, chunk, first);
  };
  Value own = IndexOp::create(b, chunks);
  Value isSaved = skipsFirst ? buildIsLater(own) : Value();
  for (ScratchOp scratch : launch.getParentOp().getOps<ScratchOp>())
    if (!gradient && isResidual(scratch))
      return {{loadResidual(b, scratch, own, axes, isSaved)}, b.f32(0)};

  Scratch saved(table, b.getF32Type(), axes, {}, chunks);
  saved.setStorage(forward.getPrecision());
  Scratch last(table, b.getF32Type(), axes, {});
  Swept swept{{saved.load(b, own)}, last.load(b)};
  if (isSaved)
    swept.saved.value.getDefiningOp<LoadOp>().getConditionMutable().assign(
        isSaved);
  std::optional<Scratch> exponents;
  if (Scaling(b, forward).isNeeded()) {
    axes.set_subtract(keys);
    exponents.emplace(table, b.getF32Type(), axes, StringAttr(), chunks);
    swept.saved.exponent = exponents->load(b, IndexOp::create(b, chunks));
  }

  b.setInsertionPoint(launch);
  auto sweep = LaunchOp::create(b, ScheduleAttr());
  Schedule shared = schedule;
  shared.tiles.clear();
  // Each of this launch's tiles must lie within one of the sweep's.
  if (exponents)
    shared.tiles = coverValueTiles(forward, schedule, table);
  sweep.setSweepAttr(ScheduleAttr::get(b.getContext(), shared));
  b.setInsertionPointToStart(sweep.getBody());
  IRMapping copies;
  for (Operation *source : getCone(launch.getBody(), op))
    if (!isa<MimoGradientOp>(source))
      b.clone(*source, copies);
  Value decay = buildExp2(
      b, buildLog2Decay(b, copies.lookupOrDefault(forward.getLogDecay())));
  auto walk = cast<MimoChunkOp>(b.clone(*forward, copies));
  if (gradient) {
    walk.setReverse(!forward.getReverse());
    walk.getKMutable().set(walk.getQ());
    walk.getVMutable().set(copies.lookupOrDefault(gradient.getDOutput()));
    walk.getWeightMutable().set(decay);
    walk.getInitMutable().assign(copies.lookupOrDefault(gradient.getDLast()));
  }
  if (gradient && walk.getAngle()) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(walk);
    walk.getAngleMutable().assign(arith::NegFOp::create(b, walk.getAngle()));
    walk.setTurnsKeys(true);
  }
  walk.getQMutable().set(walk.getK());
  walk.getSelfWeightMutable().set(walk.getWeight());
  auto storeEachChunk = [&](const Scratch &scratch, bool isSparing) {
    Value chunk = arith::DivUIOp::create(
        b, IndexOp::create(b, forward.getAxisAttr()), b.i64(schedule.chunk));
    Value condition = isSparing ? buildIsLater(chunk) : Value();
    StoreOp store = scratch.store(b, walk.getLast(), chunk);
    store.setEachChunk(true);
    if (condition)
      store.getConditionMutable().assign(condition);
  };
  storeEachChunk(saved, skipsFirst);
  if (exponents)
    storeEachChunk(*exponents, false);
  if (!atEnd.use_empty())
    last.store(b, walk.getLast());
  eraseUnused(sweep.getBody());
  return swept;
}
