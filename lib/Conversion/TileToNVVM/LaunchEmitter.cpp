// Elements, the order in which they are emitted, and control flow.

#include "LaunchEmitter.h"

#include "PTX/PTXOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Tile/ThreadOrder.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

LaunchEmitter::LaunchEmitter(const Launch &launch, const Target &target,
                             LLVM::LLVMFuncOp function)
    : launch(launch), space(launch.space), target(target), function(function),
      b(function, warpSize * launch.countWarps()) {}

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

void LaunchEmitter::emitEvaluate(EvaluateOp op) {
  for (Value value : op.getValues()) {
    force(value);
    if (op.getSettles())
      unflatten(value, ptx::SettleOp::create(b, flatten(value)).getResults());
  }
}

void LaunchEmitter::emitInterleave(InterleaveOp op) {
  // Where lanes share steps, an element is due with the last of them.
  for (Coord step : enumerate(walked)) {
    auto isDue = [&](Coord registers) {
      return !((walksBackwards ? step : ~step) & walked & ~registers);
    };
    for (Value value : op.getValues()) {
      if (auto sum = value.getDefiningOp<ReduceOp>();
          sum && sumsSteps(space, sum, walked)) {
        if (isDue(space.getRegisters(sum.getSource())))
          accumulateStep(sum, step);
      } else if (Coord registers = space.getRegisters(value);
                 isDue(registers)) {
        for (Coord other : enumeratePositions(registers & ~walked))
          get(value, step | other);
      }
    }
  }
}

void LaunchEmitter::emitBarrier(Operation *point) {
  for (Value value : findLiveValues(point, /*onlyReads=*/true))
    force(value);
  b.synchronize();
}

void LaunchEmitter::emitBlockId(BlockIdOp op) {
  Value number = NVVM::BlockIdXOp::create(b, b.getI32Type());
  if (!op.getCounter())
    return set(op, 0, number);
  Block *draws = b.addBlock();
  Block *done = b.addBlock(b.getI32Type());
  LLVM::CondBrOp::create(b, b.equals(get(op.getCounter()), 0), done, number,
                         draws, ValueRange());
  b.setInsertionPointToStart(draws);
  Value slot = getSharedPointer(op.getScratch(), {}, {}, 0);
  Value counter = b.toGlobalPointer(get(op.getCounter()));
  b.buildIf(b.isClearInThread(1023), [&] {
    Value ticket =
        LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter, b.i32(1),
                                  LLVM::AtomicOrdering::monotonic, "device");
    b.store(ticket, slot, b.i1(true));
  });
  emitBarrier(op);
  LLVM::BrOp::create(b, b.load(b.getI32Type(), 1, slot, b.i1(true)), done);
  b.setInsertionPointToStart(done);
  set(op, 0, done->getArgument(0));
}

void LaunchEmitter::emitExit(ExitOp op) {
  Value condition = get(op.getCondition());
  Block *end = b.addBlock();
  Block *rest = b.addBlock();
  LLVM::CondBrOp::create(b, condition, rest, end);
  b.setInsertionPointToStart(end);
  if (nextTurn)
    LLVM::BrOp::create(b, get(cast<RoleOp>(launch.root).getPassed()), nextTurn);
  else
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

LaunchEmitter::Tuple LaunchEmitter::emitIteration(LoopOp loop,
                                                  ValueRange position,
                                                  ValueRange states,
                                                  PeelOp known) {
  // Nothing emitted here is visible elsewhere.
  llvm::SaveAndRestore outerElements(elements);
  llvm::SaveAndRestore outerSums(partialSums);
  llvm::SaveAndRestore outerRuns(windowRuns);
  llvm::SaveAndRestore outerAxis(walked, space.getBits(loop.getAxisAttr()));
  walksBackwards = loop.getReverse();
  unflatten(loop.getBody()->getArguments().take_front(3), position);
  unflatten(loop.getStates(), states);
  if (known)
    for (auto [extent, size] : llvm::zip(known.getExtents(), known.getSizes()))
      set(extent, 0, b.i32(size));
  emitBlock(*loop.getBody());
  return flatten(loop.getBody()->back().getOperands());
}

void LaunchEmitter::emitLoop(LoopOp loop) {
  for (Value value : findLiveValues(loop, /*onlyReads=*/false))
    force(value);
  auto getScalar = [&](Value value) { return get(value); };
  Value trips = loop.buildTripCount(b, getScalar);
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
  auto [start, count] = loop.buildChunk(b, iteration, getScalar);
  auto chunk = static_cast<int64_t>(loop.getChunk());
  for (PeelOp full : loop.getOps<PeelOp>()) {
    Block *whole = b.addBlock();
    Block *partial = b.addBlock();
    Value isWhole = b.equals(count, chunk);
    for (auto [masked, size] : llvm::zip(full.getExtents(), full.getSizes()))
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

/// Whether another write fences for `write` before any thread can read it. A
/// fence waits for all of the thread's accesses, so each one stalls.
static bool isPublishedLater(WriteOp write) {
  for (Operation *op = write->getNextNode(); op; op = op->getNextNode()) {
    auto later = dyn_cast<WriteOp>(op);
    if (later && !isChannel(later.getBuffer()) &&
        llvm::any_of(later.getBuffer().getUsers(), llvm::IsaPred<WgmmaOp>))
      return true;
    auto scan = dyn_cast<ScanOp>(op);
    if (scan ? !scan.getScratch().empty()
             : op->getNumRegions() ||
                   isa<BarrierOp, ReleaseOp, HandOverOp, TakeOverOp, BlockIdOp,
                       InitSignalsOp, ExitOp>(op) ||
                   llvm::is_contained(op->getOperands(), write.getBuffer()))
      return false;
  }
  return false;
}

void LaunchEmitter::emitBlock(Block &block) {
  for (Operation &op : block) {
    b.setLoc(op.getLoc());
    if (isa<RoleOp>(op))
      return emitRoles();
    if (!launch.isEager(&op))
      continue;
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
          if (!isChannel(write.getBuffer()) && !isPublishedLater(write))
            publishToHardware(write.getBuffer());
        })
        .Case([&](WgmmaOp mma) { emitWgmmas(mma); })
        .Case([&](InitSignalsOp init) { emitInitSignals(init); })
        .Case([&](TensorCopyOp copy) { emitTensorCopy(copy); })
        .Case([&](TensorStoreOp store) { emitTensorStore(store); })
        .Case<AwaitOp, AcquireOp>([&](auto wait) {
          emitAwait(wait.getSignals(), wait.getIteration(), isa<AcquireOp>(op));
        })
        .Case([&](ReleaseOp release) { emitRelease(release); })
        .Case([&](HandOverOp hand) { emitHandOver(hand); })
        .Case([&](TakeOverOp take) { emitTakeOver(take); })
        .Case([&](WgmmaWaitOp wait) { emitWgmmaWait(wait); })
        .Case([&](EvaluateOp evaluate) { emitEvaluate(evaluate); })
        .Case([&](InterleaveOp steps) { emitInterleave(steps); })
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
  emitBlock(launch.getBody());
  LLVM::ReturnOp::create(b, ValueRange());
}
