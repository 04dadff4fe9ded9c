// Loads, stores and copies of views.

#include "LaunchEmitter.h"
#include "SSM/SSMOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;
using Predicate = arith::CmpIPredicate;

/// The addresses and bounds checks of one thread's elements of a view.
class LaunchEmitter::ViewCursor {
public:
  ViewCursor(LaunchEmitter &emitter, ViewOp view, const LinearLayout &threads,
             Value mask = {}, Value offsets = {}, Coord slid = 0)
      : emitter(emitter), b(emitter.b), mask(mask), offsets(offsets),
        valid(emitter.get(view.getValid())),
        elementBytes(getElementBytes(view.getType())) {
    const Space &space = emitter.space;
    registers = space.getBits(view.getType()) & ~threads.getSupport();
    Coord widest = space.getVectorBits(view);
    vector = widest & (lowestBit(widest & ~registers) - 1);

    Value offset = b.i64(0);
    for (auto [name, stride, low, high] :
         llvm::zip(view.getType().getLayout().getAxes(), view.getStrides(),
                   view.getLows(), view.getHighs())) {
      Axis axis{space.getBits(name),
                b.mul(emitter.get(stride), b.i64(elementBytes))};
      Value position = emitter.getThreadPosition(threads, axis.bits);
      offset = b.add(offset, b.mul(b.resize(position, 64), axis.stride));
      // Bounds are relative to the thread, so each check is against a constant.
      if (axis.bits == slid || !matchPattern(emitter.get(low), m_Zero()))
        axis.low = b.sub(emitter.get(low), position);
      if (axis.bits == slid ||
          getConstantIntValue(emitter.get(high)).value_or(0) <
              static_cast<int64_t>(countPositions(axis.bits)))
        axis.high = b.sub(emitter.get(high), position);
      axes.push_back(axis);
    }
    pointers[0] =
        b.advance(b.toGlobalPointer(emitter.get(view.getAddress())), offset);
  }

  /// The address and the bounds check of the run at `coord`, moved along `bits`
  /// by `own`, which differs between threads, and by `distance`.
  std::pair<Value, Value> getShifted(Coord coord, Coord bits, Value own,
                                     int64_t distance) {
    const Axis &axis = *llvm::find_if(
        axes, [&](const Axis &each) { return each.bits == bits; });
    // It is negative where taps count backwards.
    Value steps = b.createOrFold<arith::ExtSIOp>(b.getI64Type(), own);
    Value start = b.advance(getPointer(coord), b.mul(steps, axis.stride));
    return {b.advance(start, b.mul(axis.stride, b.i64(distance))),
            getPredicate(coord, bits, b.add(own, b.i32(distance)))};
  }

  /// The register bits that one instruction covers, and the others.
  Coord getVector() const { return vector; }
  Coord getRuns() const { return registers & ~vector; }

  Value getPointer(Coord coord) {
    Value pointer = getStridedPointer(coord);
    if (!offsets)
      return pointer;
    return b.advance(pointer,
                     b.mul(emitter.get(offsets, coord), b.i64(elementBytes)));
  }

  Value getPredicate(Coord coord, Coord shifted = 0, Value shift = {}) {
    Value predicate = mask ? b.bitAnd(valid, emitter.get(mask, coord)) : valid;
    for (const Axis &axis : axes) {
      Value step = b.i32(static_cast<int64_t>(extractBits(coord, axis.bits)));
      if (axis.bits == shifted)
        step = shift;
      if (axis.low)
        predicate =
            b.bitAnd(predicate, b.compare(Predicate::sge, step, axis.low));
      if (axis.high)
        predicate =
            b.bitAnd(predicate, b.compare(Predicate::slt, step, axis.high));
    }
    return predicate;
  }

private:
  struct Axis {
    Coord bits;
    Value stride, low, high;
  };

  /// Each pointer is one step from another, so few multiples of a stride are
  /// held in registers.
  Value getStridedPointer(Coord coord) {
    if (Value known = pointers.lookup(coord))
      return known;
    const Axis &axis = *llvm::min_element(axes, [&](auto &x, auto &y) {
      auto rank = [&](const Axis &a) {
        return std::pair(!(a.bits & coord), !getConstantIntValue(a.stride));
      };
      return rank(x) < rank(y);
    });
    Coord bit = lowestBit(coord & axis.bits);
    Value step = b.i64(static_cast<int64_t>(extractBits(bit, axis.bits)));
    Value pointer =
        b.advance(getStridedPointer(coord ^ bit), b.mul(axis.stride, step));
    return pointers[coord] = pointer;
  }

  LaunchEmitter &emitter;
  ThreadBuilder &b;
  Value mask, offsets, valid;
  int64_t elementBytes;
  Coord registers, vector;
  SmallVector<Axis> axes;
  DenseMap<Coord, Value> pointers;
};

void LaunchEmitter::emitLoad(LoadOp load) {
  ViewCursor cursor(*this, getView(load), space.getLinear(load.getResult()),
                    load.getMask(), load.getOffsets());
  SmallVector<Coord> run = enumeratePositions(cursor.getVector());
  for (Coord coord : enumerate(cursor.getRuns())) {
    Tuple loaded = b.load(getElementType(load.getType()), run.size(),
                          cursor.getPointer(coord), cursor.getPredicate(coord));
    for (auto [within, element] : llvm::zip(run, loaded))
      set(load, coord | within, element);
  }
}

void LaunchEmitter::emitWindow(WindowOp window) {
  ViewOp view = getView(window);
  LinearLayout threads = space.getLinear(window.getResult());
  Coord along = space.getBits(window.getAxisAttr());
  Coord inView = space.getBits(view.getType());
  ViewCursor cursor(*this, view, threads, {}, {}, along);
  Coord vector = cursor.getVector();

  // Threads that hold different taps start at different positions.
  Value own = b.i32(0);
  SmallVector<int64_t> placement;
  for (Coord basis : threads.getBases())
    placement.append({static_cast<int64_t>(basis & inView),
                      getDistance(space, window, basis & ~inView)});
  for (auto [tap, step] : llvm::zip(window.getTaps(), window.getSteps())) {
    Coord bits = space.getBits(cast<StringAttr>(tap));
    if (!(threads.getSupport() & bits))
      continue;
    own = b.add(own, b.mul(getThreadPosition(threads, bits), b.i32(step)));
    vector &= ~along;
  }

  auto count = static_cast<int64_t>(countPositions(vector));
  for (Coord coord : enumerate(space.getRegisters(window))) {
    int64_t distance = static_cast<int64_t>(window.getShift()) +
                       getDistance(space, window, coord);
    auto within = static_cast<int64_t>(extractBits(coord, vector));
    if (vector & along) {
      within = llvm::mod(distance, count);
      distance -= within;
    }
    Coord others = coord & inView & ~along & ~vector;
    Tuple &run = windowRuns[{view.getOperation(), placement, others, distance}];
    if (run.empty()) {
      auto [pointer, predicate] =
          cursor.getShifted(others, along, own, distance);
      run = b.load(getElementType(window.getType()), count, pointer, predicate);
    }
    set(window, coord, run[within]);
  }
}

void LaunchEmitter::emitStore(StoreOp store) {
  LinearLayout threads = space.getLinear(store.getValue());
  ViewCursor cursor(*this, getView(store), threads, store.getMask(),
                    store.getOffsets());
  Value owns = isOwner(threads);
  for (Coord coord : enumerate(cursor.getRuns())) {
    Tuple run = llvm::map_to_vector(
        enumeratePositions(cursor.getVector()),
        [&](Coord within) { return get(store.getValue(), coord | within); });
    b.store(run, cursor.getPointer(coord),
            b.bitAnd(cursor.getPredicate(coord), owns));
  }
}

/// Whether the rest of a line soon goes to the next iteration, or to a block
/// that runs beside this one. The tiles of GEMMs have whole lines.
static bool readsLinesInParts(const Launch &launch) {
  bool isShared = launch.schedule.strategy == Strategy::Parallel;
  WalkResult gemm = launch.op->walk([&](Operation *op) {
    if (auto loop = dyn_cast<LoopOp>(op))
      isShared |=
          (launch.space.getBits(loop.getAxisAttr()) & launch.contiguous) != 0;
    return isa<MmaOp, WgmmaOp>(op) ? WalkResult::interrupt()
                                   : WalkResult::advance();
  });
  return isShared && !gemm.wasInterrupted();
}

void LaunchEmitter::emitCopy(CopyOp copy) {
  LinearLayout threads = space.getLinear(copy.getThreads());
  ViewCursor cursor(*this, getView(copy), threads);
  planAccess(copy, copy.getBuffer());
  auto bytes = static_cast<unsigned>(countPositions(cursor.getVector()) *
                                     getElementBytes(copy.getView().getType()));
  Value slot = get(copy.getSlot());
  bool wantsLine = readsLinesInParts(launch);

  // A copy has no predicate, only a size to read, so spare threads branch.
  b.buildIf(isOwner(threads), [&] {
    for (Coord coord : enumeratePositions(cursor.getRuns())) {
      auto op = NVVM::CpAsyncOp::create(
          b, getSharedPointer(copy.getBuffer(), slot, threads, coord),
          cursor.getPointer(coord), bytes,
          bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                      : NVVM::LoadCacheModifierKind::CA,
          b.select(cursor.getPredicate(coord), b.i32(bytes), b.i32(0)));
      if (wantsLine)
        SSMDialect::WholeLineAttrHelper(b.getContext())
            .setAttr(op, b.getUnitAttr());
    }
  });
}
