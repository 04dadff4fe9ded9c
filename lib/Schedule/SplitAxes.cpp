#include "Cuts.h"
#include "InPlace.h"
#include "SplitCarry.h"
#include "SplitMimo.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SPLITAXESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
class LaunchSplitter {
public:
  LaunchSplitter(LaunchOp launch, Schedule &schedule)
      : launch(launch), kernel(launch.getParentOp()), schedule(schedule),
        table(kernel) {}

  LogicalResult run();

private:
  LogicalResult splitTiles();
  FailureOr<SmallVector<Operation *>> splitWalkedAxis();
  void splitAxis(StringAttr axis, Split split);
  Value buildRowCount();
  Split chooseSegments();
  void splitTakes();
  void splitSum(Operation *sum);
  void splitWalk(Operation *walk, bool looksBack);
  void passOnLastStates(Operation *user);

  LaunchOp launch;
  KernelOp kernel;
  Schedule &schedule;
  AxisTable table;
  StringAttr walked;
  DenseMap<StringAttr, Split> splits;
  /// Those of the split walks, which every segment still has one of.
  SmallVector<Value> lastStates;
};
} // namespace

void LaunchSplitter::splitAxis(StringAttr axis, Split split) {
  applySplit(launch, axis, splits[axis] = split);
  if (axis == walked && launch.getWalk())
    launch.setWalkAttr(split.tile);
}

LogicalResult LaunchSplitter::splitTiles() {
  AxisSet used;
  DenseMap<StringAttr, Operation *> needWhole;
  launch.walk([&](Operation *op) {
    if (auto index = dyn_cast<IndexOp>(op))
      used.insert(index.getAxisAttr());
    for (StringAttr axis : getCombinedAxes(op)) {
      used.insert(axis);
      if (!isa<SumOpInterface>(op))
        needWhole.try_emplace(axis, op);
    }
  });

  for (auto [name, size] : std::exchange(schedule.tiles, {})) {
    auto axis = StringAttr::get(launch.getContext(), name);
    // A tile that covers the axis only pads it.
    std::optional<int64_t> bound = table.getBound(axis);
    if (bound && size >= *bound) {
      schedule.tiles[name] = size;
      continue;
    }
    if (!used.contains(axis))
      return launch.emitError() << "the schedule tiles " << axis
                                << ", but nothing varies over such an axis";
    if (!bound && size == 1)
      continue;
    // A tile of the axis that sums walk is a segment of that walk.
    if (axis == walked && !needWhole.contains(axis) && !launch.getWalk()) {
      splitAxis(axis,
                declareSegments(table, axis, table.getHostBuilder().i64(size)));
      continue;
    }
    SmallVector<std::pair<CarryOp, Linearity>> shares;
    for (CarryOp carry : launch.getOps<CarryOp>()) {
      auto sum = llvm::find_if(*carry.getBody(), [&](Operation &op) {
        return llvm::is_contained(getCombinedAxes(&op), axis);
      });
      if (sum == carry.getBody()->end())
        continue;
      if (auto found = traceShares(carry, axis, AxisAnalysis(kernel)))
        shares.emplace_back(carry, std::move(*found));
      else
        needWhole.try_emplace(axis, &*sum);
    }
    if (axis == walked || needWhole.contains(axis))
      return needWhole.lookup_or(axis, launch)->emitError()
             << "the schedule tiles " << axis << ", which this op needs whole";
    for (StringAttr other : used)
      if (Value extent = table.getDefinition(other);
          extent && AxisAnalysis(kernel).variesOver(extent, axis))
        return launch.emitError() << "the schedule tiles " << axis
                                  << ", which gives the extent of " << other;
    splitAxis(axis, declareSplit(table, axis, table.getHostBuilder().i64(size),
                                 size));
    for (auto &[carry, found] : shares)
      splitSums(carry, found, axis, splits[axis]);
  }
  return success();
}

/// How many blocks share each position of the walked axis. Packed sequences lie
/// side by side, and count as one.
Value LaunchSplitter::buildRowCount() {
  AxisAnalysis analysis(kernel);
  AxisSet grid;
  for (Operation &op : *launch.getBody())
    if (llvm::is_contained(getCombinedAxes(&op), walked) &&
        (isa<WalkOpInterface>(op) || launch.getWalk()))
      for (Value result : op.getResults())
        grid.set_union(analysis.getAxes(result));

  for (StringAttr axis : llvm::to_vector(grid))
    if (std::optional<Packing> packing = table.getPacking(axis))
      grid.remove(packing->sequence);

  FoldingBuilder host = table.getHostBuilder();
  Value blocks = host.i64(1);
  for (StringAttr axis : grid) {
    if (axis == walked || table.getBound(axis))
      continue;
    std::optional<Packing> packing = table.getPacking(axis);
    blocks = host.mul(blocks, packing ? packing->total
                                      : table.buildLargestExtent(host, axis));
  }
  return blocks;
}

/// Enough segments to fill the GPU, each a whole number of chunks.
Split LaunchSplitter::chooseSegments() {
  FoldingBuilder host = table.getHostBuilder();
  if (schedule.segment)
    return declareSegments(table, walked,
                           host.i64(schedule.segment * schedule.chunk));
  Value blocks = buildRowCount();
  Value one = host.i64(1);
  Value wanted = host.mul(ProcessorsOp::create(host), host.i64(schedule.waves));
  Value segments = host.max(
      host.createOrFold<arith::DivSIOp>(wanted, host.max(blocks, one)), one);
  Value chunk = host.i64(schedule.chunk);
  Value chunks = host.ceilDiv(table.buildLargestExtent(host, walked), chunk);
  // Heads share their keys through L2 only while they keep in step. They drift
  // apart over a long segment, and start together again in the next wave.
  constexpr int64_t longest = 128;
  // But packed sequences that fill the GPU would then pay for summaries.
  bool isPacked = table.getPacking(walked).has_value();
  if (!launch.getOps<MimoChunkOp>().empty() && !isPacked)
    segments = host.mul(
        segments,
        host.max(host.ceilDiv(chunks, host.mul(segments, host.i64(longest))),
                 one));
  Value size = host.mul(host.max(host.ceilDiv(chunks, segments), one), chunk);
  if (!isPacked)
    return declareSegments(table, walked, size);
  // A segment's summary takes about half as long as its walk. Where many blocks
  // share an SM, one that goes on after the others also speeds up.
  constexpr int64_t manyWaves = 4;
  Value more = host.ceilDiv(size, host.i64(schedule.waves < manyWaves ? 2 : 1));
  return declareSegments(table, walked, size, host.add(size, more));
}

/// Returns the ops along it, which are still to be split.
FailureOr<SmallVector<Operation *>> LaunchSplitter::splitWalkedAxis() {
  bool lookBack = schedule.strategy == Strategy::LookBack;
  SmallVector<Operation *> scans;
  for (Operation &op : *launch.getBody()) {
    if (!isa<WalkOpInterface>(op) || getCombinedAxes(&op).front() != walked)
      continue;
    if (lookBack && !isa<ScanOp>(op))
      return op.emitError("the 'lookback' schedule cannot split ")
             << op.getName();
    if (auto carry = dyn_cast<CarryOp>(op)) {
      std::optional<StringRef> obstacle =
          findObstacleToSplit(carry, table, AxisAnalysis(kernel));
      if (!obstacle && schedule.chunk % carry.getChunk())
        obstacle = "the launch has chunks of another length";
      if (obstacle)
        return op.emitError("the 'chunked' schedule cannot split ssm.carry: ")
               << *obstacle;
    }
    if (lookBack &&
        !llvm::all_of(op.getResultTypes(), llvm::IsaPred<FloatType>))
      return op.emitError("the 'lookback' schedule takes scans of floats only");
    scans.push_back(&op);
  }
  // A walk that was chosen for its sums is split for them.
  if (scans.empty() && !launch.getWalk())
    return scans;

  splitAxis(walked,
            lookBack ? declareSplit(table, walked,
                                    table.getHostBuilder().i64(schedule.chunk),
                                    schedule.chunk, /*isEven=*/true)
                     : chooseSegments());
  return scans;
}

/// Whether `value` comes straight from a carry's GEMM of bf16 operands.
/// Rounding it so too adds no more error than they have.
static bool isFromNarrowGemm(Value value) {
  auto carry = value.getDefiningOp<CarryOp>();
  if (!carry || !llvm::is_contained(carry.getOutputs(), value))
    return false;
  value = carry.getYieldedOutputs()[cast<OpResult>(value).getResultNumber()];
  while (auto take = value.getDefiningOp<TakeOp>())
    value = take.getValue();
  auto gemm = value.getDefiningOp<ContractOp>();
  return gemm && gemm.getPrecision() && gemm.getPrecision()->isBF16();
}

/// Sums over what one block sees, and then over each other axis in turn.
void LaunchSplitter::splitSum(Operation *sum) {
  auto source = sum->getOperand(0).getDefiningOp<LoadOp>();
  bool isPartial = source && source.getBuffer().getDefiningOp<ScratchOp>() &&
                   llvm::count_if(getCombinedAxes(sum), [&](StringAttr axis) {
                     return table.needsWalk(axis);
                   }) == 1;
  SmallVector<StringAttr> local, distant;
  for (StringAttr axis : getCombinedAxes(sum)) {
    if (auto split = splits.find(axis); split != splits.end()) {
      local.push_back(split->second.tile);
      distant.push_back(split->second.block);
    } else {
      bool isWalked = axis == walked && (isPartial || !table.sizesOthers(axis));
      (isWalked || !table.needsWalk(axis) ? local : distant).push_back(axis);
    }
  }
  if (distant.empty())
    return;
  passOnLastStates(sum);
  // An axis goes before the one that its extent depends on.
  auto rank = [&](StringAttr axis) {
    return std::pair(table.sizesOthers(axis), !table.getPacking(axis));
  };
  llvm::stable_sort(
      distant, [&](StringAttr a, StringAttr b) { return rank(a) < rank(b); });

  FoldingBuilder builder(sum);
  Operation *first = builder.clone(*sum);
  cast<SumOpInterface>(first).setAxes(local);
  Value into;
  if (auto contract = dyn_cast<ContractOp>(first)) {
    into = contract.getInto();
    contract.getIntoMutable().clear();
  }
  auto reduce = dyn_cast<ReduceOp>(sum);
  bool isNarrow = reduce && reduce.getKind() == ReduceKind::Add &&
                  isFromNarrowGemm(reduce.getValue());
  Value result = first->getResult(0);
  for (StringAttr axis : distant) {
    result = passThroughScratch(result, table);
    if (auto load = result.getDefiningOp<LoadOp>();
        load && std::exchange(isNarrow, false))
      load.getBuffer().getDefiningOp<ScratchOp>().setStorage(
          builder.getBF16Type());
    result =
        ReduceOp::create(builder, reduce ? reduce.getKind() : ReduceKind::Add,
                         result, getAxesAttr(builder.getContext(), axis));
  }
  sum->getResult(0).replaceAllUsesWith(into ? builder.addF(into, result)
                                            : result);
  sum->erase();
}

/// Scratch for what `user` makes of a last state must not be for each segment.
void LaunchSplitter::passOnLastStates(Operation *user) {
  DenseSet<Value> used;
  for (Operation *op : getCone(launch.getBody(), user))
    for (OpOperand *use : getAllOperands(op))
      used.insert(use->get());
  llvm::erase_if(lastStates, [&](Value last) {
    if (used.contains(last))
      passOnLastState(last, splits.at(walked), table);
    return used.contains(last);
  });
}

void LaunchSplitter::splitWalk(Operation *walk, bool looksBack) {
  passOnLastStates(walk);
  Split split = splits.at(walked);
  if (auto carry = dyn_cast<CarryOp>(walk)) {
    splitCarry(carry, split, table);
    llvm::append_range(lastStates, carry.getFinals());
  } else if (auto mimo = dyn_cast<MimoChunkOp>(walk)) {
    splitMimo(mimo, split, table);
    lastStates.push_back(mimo.getLast());
  } else if (auto scan = cast<ScanOp>(walk);
             table.getPacking(walked) &&
             schedule.strategy == Strategy::Chunked) {
    splitPackedScan(scan, split, table);
    llvm::append_range(lastStates, scan.getFinals());
  } else {
    splitScan(scan, split, looksBack, table);
  }
}

void LaunchSplitter::splitTakes() {
  for (TakeOp take : llvm::to_vector(launch.getOps<TakeOp>()))
    if (table.needsWalk(take.getAxisAttr()))
      splitTake(take, table);
}

/// Whether the steps of a walk along another axis need the whole of `axis`, or
/// it is static and a carry has chunks of its own along it.
static bool mustStayWhole(StringAttr axis, LaunchOp launch,
                          const Schedule &schedule, const AxisTable &table) {
  for (CarryOp carry : launch.getOps<CarryOp>())
    if (schedule.strategy == Strategy::Chunked && table.getBound(axis) &&
        carry.getAxisAttr() == axis && schedule.chunk % carry.getChunk())
      return true;
  auto crosses = [&](Operation *op) {
    return llvm::is_contained(getCrossedAxes(op), axis)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return llvm::any_of(launch.getOps<WalkOpInterface>(), [&](auto walk) {
    return walk.getAxisAttr() != axis && walk->walk(crosses).wasInterrupted();
  });
}

LogicalResult LaunchSplitter::run() {
  splitTakes();
  walked = table.getWalkedAxis(launch.getBody());
  if (failed(checkInPlaceOrder(launch, schedule, table)))
    return failure();
  if (schedule.strategy == Strategy::Chunked &&
      walksBetweenInPlaceAccesses(launch.getBody(), table,
                                  AxisAnalysis(kernel)))
    saveFirstStates(launch.getBody(), table);
  if (failed(splitTiles()))
    return failure();
  if (walked && mustStayWhole(walked, launch, schedule, table))
    schedule.strategy = Strategy::Serial;
  setSchedule(launch, schedule);
  // A launch that an earlier run has split walks a segment, or the segments.
  bool isSplit =
      walked && (table.isSegment(walked) || table.numbersBlocks(walked));
  FailureOr<SmallVector<Operation *>> scans = SmallVector<Operation *>();
  if (schedule.strategy >= Strategy::Chunked && walked && !isSplit)
    scans = splitWalkedAxis();
  if (failed(scans))
    return failure();
  // Blocks start in one order, so only one direction can look back.
  bool reverse =
      !scans->empty() && cast<WalkOpInterface>(scans->back()).getReverse();

  // In program order: a value's axes are only right once its sources are split.
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(*launch.getBody()))) {
    if (llvm::is_contained(*scans, op))
      splitWalk(op, schedule.strategy == Strategy::LookBack &&
                        cast<WalkOpInterface>(op).getReverse() == reverse);
    else if (isa<SumOpInterface>(op))
      splitSum(op);
  }
  for (Value last : lastStates)
    if (!last.use_empty())
      keepLastState(last, splits.at(walked), table);
  // The turns between segments have takes of their own.
  splitTakes();
  return success();
}

namespace {
struct SplitAxes : ssm::impl::SplitAxesPassBase<SplitAxes> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(),
                               {LaunchForm::ChunksSet,
                                LaunchForm::GradientsExpanded,
                                LaunchForm::ExtremesSaved},
                               getArgument())))
      return signalPassFailure();
    if (failed(forEachScheduled(getOperation(),
                                [](LaunchOp launch, Schedule &schedule) {
                                  return LaunchSplitter(launch, schedule).run();
                                })))
      signalPassFailure();
  }
};
} // namespace
