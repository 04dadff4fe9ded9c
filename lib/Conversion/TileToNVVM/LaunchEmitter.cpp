// Elements, the order in which they are emitted, and control flow.

#include "LaunchEmitter.h"

#include "PTX/PTXOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

LaunchEmitter::LaunchEmitter(const Launch &launch, const Target &target,
                             LLVM::LLVMFuncOp function)
    : launch(launch), space(launch.space), target(target), function(function),
      b(function, 1U << space.getThreadBits()) {}

void LaunchEmitter::set(Value tile, Coord coord, Value element) {
  elements[{tile, coord & space.getRegisters(tile)}] = element;
}

bool LaunchEmitter::has(Value tile, Coord coord) const {
  return elements.contains({tile, coord & space.getRegisters(tile)});
}

Value LaunchEmitter::get(Value tile, Coord coord) {
  Operation *op = tile.getDefiningOp();
  if (isa_and_nonnull<BroadcastOp>(op))
    return get(op->getOperand(0), coord);
  coord &= space.getRegisters(tile);
  if (auto rename = dyn_cast_or_null<RenameOp>(op))
    return get(rename.getSource(), space.exchange(rename, coord));
  if (auto slice = dyn_cast_or_null<SliceOp>(op)) {
    Coord axis = space.getBits(slice.getSource()) & ~space.getBits(tile);
    return get(slice.getSource(),
               coord | depositBits(slice.getPosition(), axis));
  }
  if (Value known = elements.lookup({tile, coord}))
    return known;
  Location outer = b.getLoc();
  b.setLoc(op->getLoc());
  if (auto scan = dyn_cast<ScanOp>(op))
    computeScan(scan, tile, coord);
  else if (isa<WgmmaOp>(op))
    finishGemms(op);
  else
    compute(op, coord);
  b.setLoc(outer);
  return elements.at({tile, coord});
}

LaunchEmitter::Tuple LaunchEmitter::get(ValueRange tiles, Coord coord) {
  return llvm::map_to_vector(tiles,
                             [&](Value tile) { return get(tile, coord); });
}

Value LaunchEmitter::getThreadPosition(const LinearLayout &threads,
                                       Coord axis) {
  return b.applyToThread(LinearLayout(llvm::map_to_vector(
      threads.getBases(), [&](Coord bit) { return extractBits(bit, axis); })));
}

Value LaunchEmitter::isOwner(const LinearLayout &threads) {
  uint64_t all = (uint64_t{1} << threads.size()) - 1;
  return b.isClearInThread(all & ~threads.getInputsReaching(~Coord{0}));
}

void LaunchEmitter::compute(Operation *op, Coord coord) {
  Value result = op->getResult(0);
  if (auto read = dyn_cast<ReadOp>(op))
    return computeRead(read, coord);
  Value element;
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    element = reduceLanes(reduce, coord, laneBits);
  } else if (isa<IotaOp>(op)) {
    Coord axis = space.getBits(result);
    element = b.bitOr(getThreadPosition(space.getLinear(result), axis),
                      b.i32(static_cast<int64_t>(extractBits(coord, axis))));
  } else {
    // Small operands are computed while a GEMM is still running.
    auto isRunning = [&](Value tile) {
      return isInFlight(tile.getDefiningOp());
    };
    if (llvm::any_of(op->getOperands(), isRunning))
      for (Value operand : op->getOperands())
        if (operand.getDefiningOp<BroadcastOp>())
          force(operand);
    element = b.buildScalar(op, get(op->getOperands(), coord));
  }
  set(result, coord, element);
}

SmallVector<Coord> LaunchEmitter::enumerate(Coord bits) const {
  SmallVector<Coord> positions;
  SmallVector<Coord> others = enumeratePositions(bits & ~walked);
  for (Coord step : enumeratePositions(bits & walked))
    for (Coord other : others)
      positions.push_back((walksBackwards ? step ^ (bits & walked) : step) |
                          other);
  return positions;
}

void LaunchEmitter::force(Value tile) {
  if (auto broadcast = tile.getDefiningOp<BroadcastOp>())
    return force(broadcast.getSource());
  if (auto view = tile.getDefiningOp<ViewOp>())
    get(view->getOperands(), 0);
  if (isTileOrScalar(tile.getType()))
    for (Coord coord : enumerate(space.getRegisters(tile)))
      get(tile, coord);
}

/// Emits what is defined before `point` and used from there on. With
/// `onlyReads`, just what comes from shared memory, which may change there.
void LaunchEmitter::forceLiveValues(Operation *point, bool onlyReads) {
  Block *block = point->getBlock();
  DenseSet<Operation *> fromShared;
  for (Operation &op : llvm::make_range(block->begin(), point->getIterator())) {
    if (isa<ReadOp>(op) || llvm::any_of(op.getOperands(), [&](Value operand) {
          return fromShared.contains(operand.getDefiningOp());
        }))
      fromShared.insert(&op);
    if (onlyReads && !fromShared.contains(&op))
      continue;
    for (Value result : op.getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !block->findAncestorOpInBlock(*user)->isBeforeInBlock(point);
          }))
        force(result);
  }
}

bool LaunchEmitter::isEager(Operation *op) const {
  if (auto scan = dyn_cast<ScanOp>(op))
    return space.getLinear(scan.getInputs().front()).getSupport() &
           space.getBits(scan.getAxisAttr());
  return isa<MmaOp, WgmmaOp, LoopOp>(op) ||
         !(isa<ReadOp, AllocOp>(op) || isMemoryEffectFree(op));
}

/// Emits, one step of the chunk at a time, all that the ops from `first` to the
/// next barrier consume. One consumer at a time, each step's intermediate
/// values would stay live until the last consumer had had them.
void LaunchEmitter::interleaveSteps(Operation *first) {
  SmallVector<Value> roots;
  SmallVector<ReduceOp> sums;
  DenseSet<Operation *> blocked;
  bool hasScan = false;
  for (Operation *op = first; op && !isa<BarrierOp, AwaitOp>(op);
       op = op->getNextNode()) {
    auto isReady = [&](Value v) {
      return !blocked.contains(v.getDefiningOp());
    };
    auto scan = dyn_cast<ScanOp>(op);
    if (scan && isEager(op))
      break;
    if (isEager(op) || !llvm::all_of(op->getOperands(), isReady))
      blocked.insert(op);
    if (auto reduce = dyn_cast<ReduceOp>(op); reduce && isReady(reduce)) {
      if (!(space.getRegisters(reduce.getSource()) & walked &
            ~space.getBits(reduce.getResult())))
        roots.push_back(reduce);
      else if (!partialSums.contains({reduce, 0}))
        sums.push_back(reduce);
      // What uses a sum of the steps must wait for the last of them.
      if (llvm::is_contained(sums, reduce))
        blocked.insert(op);
    }
    if (isa<StoreOp, WriteOp>(op) && isReady(op->getOperand(0)))
      roots.push_back(op->getOperand(0));
  }
  for (ScanOp scan : first->getBlock()->getOps<ScanOp>())
    hasScan |= space.getRegisters(scan.getInputs().front()) & walked;
  llvm::erase_if(roots, [&](Value v) { return !(space.getBits(v) & walked); });
  if (!hasScan || roots.size() + sums.size() < 2)
    return;

  // Where lanes share steps, an element is due with the last of them.
  for (Coord step : enumerate(walked)) {
    auto isDue = [&](Coord registers) {
      return !((walksBackwards ? step : ~step) & walked & ~registers);
    };
    for (Value root : roots)
      if (Coord registers = space.getRegisters(root); isDue(registers))
        for (Coord other : enumeratePositions(registers & ~walked))
          get(root, step | other);
    for (ReduceOp reduce : sums)
      if (isDue(space.getRegisters(reduce.getSource())))
        accumulateStep(reduce, step);
  }
}

void LaunchEmitter::emitBarrier(Operation *point) {
  forceLiveValues(point, true);
  finishGemms();
  NVVM::Barrier0Op::create(b);
}

void LaunchEmitter::emitBlockId(BlockIdOp op) {
  if (!op.getCounter())
    return set(op, 0, NVVM::BlockIdXOp::create(b, b.getI32Type()));
  Value slot = getSharedPointer(op.getScratch(), {}, {}, 0);
  Value counter = b.toGlobalPointer(get(op.getCounter()));
  b.buildIf(b.isClearInThread(1023), [&] {
    Value ticket =
        LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter, b.i32(1),
                                  LLVM::AtomicOrdering::monotonic, "device");
    b.store(ticket, slot, b.i1(true));
  });
  emitBarrier(op);
  set(op, 0, b.load(b.getI32Type(), 1, slot, b.i1(true)).front());
}

void LaunchEmitter::emitExit(ExitOp op) {
  Value condition = get(op.getCondition());
  Block *end = b.addBlock();
  Block *rest = b.addBlock();
  LLVM::CondBrOp::create(b, condition, rest, end);
  b.setInsertionPointToStart(end);
  LLVM::ReturnOp::create(b, ValueRange());
  b.setInsertionPointToStart(rest);
}

LaunchEmitter::Tuple LaunchEmitter::flatten(ValueRange tiles) {
  Tuple flat;
  for (Value tile : tiles)
    for (Coord coord : enumeratePositions(space.getRegisters(tile)))
      flat.push_back(get(tile, coord));
  return flat;
}

void LaunchEmitter::unflatten(ValueRange tiles, ValueRange flat) {
  auto next = flat.begin();
  for (Value tile : tiles)
    for (Coord coord : enumeratePositions(space.getRegisters(tile)))
      set(tile, coord, *next++);
}

/// The extents from outside `loop` that its body masks tiles by, with their
/// values where there is no padding.
static FullExtents findMaskedExtents(LoopOp loop, const Space &space) {
  auto strip = [](Value value) {
    while (auto broadcast = value.getDefiningOp<BroadcastOp>())
      value = broadcast.getSource();
    return value;
  };
  FullExtents extents;
  for (arith::CmpIOp compare : loop.getOps<arith::CmpIOp>()) {
    Value position = strip(compare.getLhs());
    Value extent = strip(compare.getRhs());
    // The last tile of an axis has the least of its size and what is left.
    auto narrowed = extent.getDefiningOp<arith::TruncIOp>();
    if (position.getDefiningOp<IotaOp>() && !space.getBits(extent) &&
        narrowed && narrowed.getIn().getDefiningOp<arith::MinSIOp>() &&
        extent.getParentBlock() != loop.getBody())
      extents[extent] =
          static_cast<int64_t>(countPositions(space.getBits(position)));
  }
  return extents;
}

LaunchEmitter::Tuple LaunchEmitter::emitIteration(LoopOp loop,
                                                  ValueRange position,
                                                  ValueRange states,
                                                  const FullExtents &known) {
  // Nothing emitted here is visible elsewhere.
  llvm::SaveAndRestore outerElements(elements);
  llvm::SaveAndRestore outerSums(partialSums);
  llvm::SaveAndRestore outerRuns(windowRuns);
  llvm::SaveAndRestore outerAxis(walked, space.getBits(loop.getAxisAttr()));
  walksBackwards = loop.getReverse();
  unflatten(loop.getBody()->getArguments().take_front(3), position);
  unflatten(loop.getStates(), states);
  for (auto [extent, size] : known)
    set(extent, 0, b.integer(size, extent.getType()));
  emitBlock(*loop.getBody());
  finishGemms();
  return flatten(loop.getBody()->back().getOperands());
}

void LaunchEmitter::emitLoop(LoopOp loop) {
  forceLiveValues(loop, false);
  finishGemms();
  Value extent = get(loop.getExtent());
  Value trips = loop.buildTripCount(b, extent);
  Tuple inits = flatten(loop.getInits());
  inits.push_back(b.i32(0));
  TypeRange types{ValueRange(inits)};
  Block *header = b.addBlock(types);
  Block *body = b.addBlock();
  Block *latch = b.addBlock(types.drop_back());
  Block *exit = b.addBlock();
  LLVM::BrOp::create(b, inits, header);

  b.setInsertionPointToStart(header);
  Value iteration = header->getArguments().back();
  ValueRange states = header->getArguments().drop_back();
  LLVM::CondBrOp::create(
      b, b.compare(FoldingBuilder::Predicate::ult, iteration, trips), body,
      exit);

  b.setInsertionPointToStart(body);
  auto [start, count] = loop.buildChunk(b, extent, iteration);
  auto chunk = static_cast<int64_t>(loop.getChunk());
  FullExtents full = findMaskedExtents(loop, space);
  if (launch.schedule.peel && (chunk > 1 || !full.empty())) {
    Block *whole = b.addBlock();
    Block *partial = b.addBlock();
    Value isWhole = b.equals(count, chunk);
    for (auto [masked, size] : full)
      isWhole = b.bitAnd(isWhole, b.equals(get(masked), size));
    LLVM::CondBrOp::create(b, isWhole, whole, partial);
    b.setInsertionPointToStart(whole);
    Tuple next =
        emitIteration(loop, {iteration, start, b.i32(chunk)}, states, full);
    LLVM::BrOp::create(b, next, latch);
    b.setInsertionPointToStart(partial);
  }
  Tuple next = emitIteration(loop, {iteration, start, count}, states, {});
  LLVM::BrOp::create(b, next, latch);

  b.setInsertionPointToStart(latch);
  next.assign(latch->args_begin(), latch->args_end());
  next.push_back(b.add(iteration, b.i32(1)));
  LLVM::BrOp::create(b, next, header);
  b.setInsertionPointToStart(exit);
  unflatten(loop.getResults(), states);
}

/// Adds to a large state now, if much of the iteration is still to come.
void LaunchEmitter::settle(Operation *update) {
  constexpr uint64_t fewestRegisters = 8;
  Value state = update->getResult(0);
  auto rest =
      llvm::make_range(update->getIterator(), update->getBlock()->end());
  if (countPositions(space.getRegisters(state)) < fewestRegisters ||
      llvm::none_of(rest, llvm::IsaPred<BarrierOp, WgmmaOp>))
    return;
  Tuple sums = flatten(state);
  if (inFlight.empty())
    unflatten(state, ptx::SettleOp::create(b, sums).getResults());
}

void LaunchEmitter::emitBlock(Block &block) {
  bool isInterleaved = false;
  bool hasGemms = !block.getOps<WgmmaOp>().empty();
  for (Operation &op : block) {
    b.setLoc(op.getLoc());
    if (walked && !isInterleaved && !isEager(&op)) {
      interleaveSteps(&op);
      isInterleaved = true;
    }
    // This ends the lives of a GEMM's results.
    if (hasGemms && isa<ReduceOp>(op))
      force(op.getResult(0));
    if (hasGemms && isa<arith::AddFOp>(op) &&
        llvm::all_of(op.getUsers(), llvm::IsaPred<YieldOp>))
      settle(&op);
    if (!isEager(&op))
      continue;
    isInterleaved &= isa<StoreOp, WriteOp>(op);
    TypeSwitch<Operation *>(&op)
        .Case([&](BlockIdOp id) { emitBlockId(id); })
        .Case([&](ExitOp exit) { emitExit(exit); })
        .Case([&](LoopOp loop) { emitLoop(loop); })
        .Case([&](LoadOp load) { emitLoad(load); })
        .Case([&](WindowOp window) { emitWindow(window); })
        .Case([&](StoreOp store) { emitStore(store); })
        .Case([&](CopyOp copy) { emitCopy(copy); })
        .Case([&](WriteOp write) {
          emitWrite(write);
          publishToHardware(write.getBuffer());
        })
        .Case([&](WgmmaOp mma) { emitWgmmas(mma); })
        .Case([&](InitSignalsOp init) { emitInitSignals(init); })
        .Case([&](TensorCopyOp copy) { emitTensorCopy(copy); })
        .Case([&](AwaitOp await) { emitAwait(await); })
        .Case([&](MmaOp mma) { emitMma(mma); })
        .Case([&](ScanOp scan) { emitScan(scan); })
        .Case([&](LookBackOp chain) { emitLookBack(chain); })
        .Case([&](BarrierOp) { emitBarrier(&op); })
        .Case([&](CommitOp) { NVVM::CpAsyncCommitGroupOp::create(b); })
        .Case([&](WaitOp wait) {
          NVVM::CpAsyncWaitGroupOp::create(b, wait.getPending());
          publishToHardware(wait.getBuffers());
        });
  }
}

void LaunchEmitter::run(ArrayRef<Value> parameters) {
  for (auto [host, argument] : llvm::zip(parameters, function.getArguments()))
    elements[{host, 0}] =
        host.getType().isInteger()
            ? b.resize(argument, host.getType().getIntOrFloatBitWidth())
            : argument;
  if (launch.schedule.overlap && target.hasDependentLaunch()) {
    NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
    NVVM::GriddepcontrolOp::create(b,
                                   NVVM::GridDepActionKind::launch_dependents);
  }
  emitBlock(*LaunchOp(launch.op).getBody());
  LLVM::ReturnOp::create(b, ValueRange());
}
