// Loads, stores and copies of views.

#include "LaunchEmitter.h"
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
             Value mask = {}, Value offsets = {})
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
      if (!matchPattern(emitter.get(low), m_Zero()))
        axis.low = b.sub(emitter.get(low), position);
      if (getConstantIntValue(emitter.get(high)).value_or(0) <
          static_cast<int64_t>(countPositions(axis.bits)))
        axis.high = b.sub(emitter.get(high), position);
      axes.push_back(axis);
    }
    pointers[0] =
        b.advance(b.toGlobalPointer(emitter.get(view.getAddress())), offset);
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

  Value getPredicate(Coord coord) {
    Value predicate = mask ? b.bitAnd(valid, emitter.get(mask, coord)) : valid;
    for (const Axis &axis : axes) {
      Value step = b.i32(static_cast<int64_t>(extractBits(coord, axis.bits)));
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

void LaunchEmitter::emitCopy(CopyOp copy) {
  LinearLayout threads = space.getLinear(copy.getThreads());
  ViewCursor cursor(*this, getView(copy), threads);
  planAccess(copy, copy.getBuffer());
  auto bytes = static_cast<unsigned>(countPositions(cursor.getVector()) *
                                     getElementBytes(copy.getView().getType()));
  Value slot = get(copy.getSlot());

  // A copy has no predicate, only a size to read, so spare threads branch.
  b.buildIf(isOwner(threads), [&] {
    for (Coord coord : enumeratePositions(cursor.getRuns()))
      NVVM::CpAsyncOp::create(
          b, getSharedPointer(copy.getBuffer(), slot, threads, coord),
          cursor.getPointer(coord), bytes,
          bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                      : NVVM::LoadCacheModifierKind::CA,
          b.select(cursor.getPredicate(coord), b.i32(bytes), b.i32(0)));
  });
}
