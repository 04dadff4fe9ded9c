// TMA copies, and the mbarriers that they signal.

#include "LaunchEmitter.h"
#include "Plan/PlanOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Layout/SwizzledTiles.h"
#include "ssm/Tile/ThreadOrder.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

void LaunchEmitter::emitInitSignals(InitSignalsOp op) {
  b.buildIf(b.isClearInThread(1023), [&] {
    for (auto [ring, signals] : llvm::enumerate(op.getSignals()))
      for (int64_t slot :
           llvm::seq<int64_t>(signals.getDefiningOp<AllocOp>().getSlots()))
        NVVM::MBarrierInitOp::create(
            b, getSharedPointer(signals, b.i32(slot), {}, 0),
            b.i32(op.getArrivals() ? (*op.getArrivals())[ring] : 1), Value());
  });
  // This also orders earlier accesses to the memory that the rings now take.
  for (Value value : findLiveValues(op, /*onlyReads=*/true))
    force(value);
  b.fenceAsyncProxy();
  emitBarrier(op);
}

/// Whether threads, and not only `wgmma`, may have read the slot that `copy`
/// fills. Their loads are in another proxy, which a barrier does not order.
static bool followsOrdinaryReads(TensorCopyOp copy) {
  return isa<LoopOp>(copy->getParentOp()) &&
         llvm::any_of(copy.getBuffer().getUsers(), llvm::IsaPred<ReadOp>);
}

void LaunchEmitter::forEachBox(ViewOp view, Value buffer, Value slot,
                               Value base,
                               function_ref<void(Value, ValueRange)> move) {
  int64_t bytes = getElementBytes(view.getType());
  SmallVector<Coord> box = launch.getBox(buffer);
  Coord boxed = LinearLayout(box).getSupport();
  LinearLayout addresses =
      SwizzledTile::match(space.getLinear(buffer), bytes)->getAddresses();
  for (Coord corner : enumeratePositions(space.getBits(buffer) & ~boxed)) {
    Tuple coordinates(box.size());
    Value distance = b.sub(get(view.getAddress()), base);
    Value valid = get(view.getValid());
    for (auto [axis, stride, high] :
         llvm::zip(view.getType().getLayout().getAxes(), view.getStrides(),
                   view.getHighs())) {
      Coord bits = space.getBits(axis);
      auto start = static_cast<int64_t>(extractBits(corner, bits));
      Value size = b.i32(static_cast<int64_t>(countPositions(bits & boxed)));
      Value left = b.sub(get(high), b.i32(start));
      Value skipped = b.i32(0);
      if (bits & boxed)
        coordinates[llvm::find(box, bits & boxed) - box.begin()] = skipped =
            b.sub(size, b.max(b.min(left, size), b.i32(0)));
      else
        valid = b.bitAnd(valid,
                         b.compare(arith::CmpIPredicate::sgt, left, b.i32(0)));
      distance =
          b.add(distance, b.mul(b.sub(b.i64(start), b.resize(skipped, 64)),
                                b.mul(get(stride), b.i64(bytes))));
    }
    coordinates[0] =
        b.select(valid, coordinates[0],
                 b.i32(static_cast<int64_t>(countPositions(box[0]))));
    for (unsigned shift : TensorCopyOp::addressShifts)
      coordinates.push_back(b.bitAnd(
          b.resize(arith::ShRUIOp::create(b, distance, b.i64(shift)), 32),
          b.i32((1 << TensorCopyOp::addressBits) - 1)));
    Value shared =
        b.advance(getSharedPointer(buffer, slot, {}, 0),
                  b.i32(static_cast<int64_t>(addresses.apply(corner))));
    move(shared, coordinates);
  }
}

void LaunchEmitter::emitTensorCopy(TensorCopyOp copy) {
  Value buffer = copy.getBuffer();
  force(copy.getView());
  Value slot = get(copy.getSlot());
  Value base = get(copy.getBase());

  // The warps take turns, so that none is late at the next barrier.
  Value isIssuer = b.isFirstInWarp(issuers++ % launch.schedule.warps);
  b.buildIf(b.bitAnd(get(copy.getCondition()), isIssuer), [&] {
    // This thread has waited for every read, so it fences for all.
    if (followsOrdinaryReads(copy))
      b.fenceAsyncProxy();
    Value signal = getSharedPointer(copy.getSignals(), slot, {}, 0);
    NVVM::MBarrierArriveExpectTxOp::create(
        b, Type(), signal,
        b.i32(buffer.getDefiningOp<AllocOp>().getSlotBytes()),
        NVVM::MemScopeKind::CTA, false, Value());
    forEachBox(getView(copy), buffer, slot, base,
               [&](Value shared, ValueRange coordinates) {
                 NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
                     b, shared, elements.at({copy.getMap(), 0}), coordinates,
                     signal, ValueRange(), Value(), Value(),
                     NVVM::TMALoadMode::TILE,
                     /*isCTAOnly=*/true, NVVM::CTAGroupKindAttr(), Value());
               });
  });
}

void LaunchEmitter::emitTensorStore(TensorStoreOp store) {
  force(store.getView());
  Value slot = store.getSlot() ? get(store.getSlot()) : Value();
  Value base = get(store.getBase());
  b.buildIf(b.isFirstInWarp(0), [&] {
    // This thread has waited for every write, and has the time to fence for
    // all.
    b.fenceAsyncProxy();
    forEachBox(getView(store), store.getBuffer(), slot, base,
               [&](Value shared, ValueRange coordinates) {
                 NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
                     b, elements.at({store.getMap(), 0}), shared, coordinates,
                     Value(), NVVM::TMAStoreMode::TILE, Value());
               });
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
    NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
  });
}

std::pair<Value, Value> LaunchEmitter::getSignal(Value signals,
                                                 Value iteration) {
  Value slots =
      b.i32(static_cast<int64_t>(signals.getDefiningOp<AllocOp>().getSlots()));
  Value slot = b.createOrFold<arith::RemUIOp>(get(iteration), slots);
  Value round = b.createOrFold<arith::DivUIOp>(get(iteration), slots);
  return {getSharedPointer(signals, slot, {}, 0), b.bitAnd(round, b.i32(1))};
}

/// A new mbarrier counts the round before the first as done.
void LaunchEmitter::emitAwait(Value signals, Value iteration,
                              bool isForEarlierRound) {
  auto [signal, parity] = getSignal(signals, iteration);
  constexpr int64_t patience = 1 << 20;
  NVVM::MBarrierTryWaitParityOp::create(
      b, signal, b.bitXor(parity, b.i32(isForEarlierRound)), b.i32(patience));
}
