// GEMMs as `wgmma` instructions.

#include "LaunchEmitter.h"
#include "PTX/PTXOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Layout/SwizzledTiles.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static SmallVector<Coord> decode(ArrayRef<int64_t> bits) {
  return SmallVector<Coord>(bits.begin(), bits.end());
}

/// The instructions of one GEMM.
class LaunchEmitter::WgmmaIssuer {
public:
  /// One that is chained takes over the accumulators of the one before it.
  WgmmaIssuer(LaunchEmitter &emitter, WgmmaOp mma, bool isChained)
      : emitter(emitter), b(emitter.b), space(emitter.space), mma(mma),
        m(decode(mma.getM())), n(decode(mma.getN())), k(decode(mma.getK())),
        isChained(isChained) {
    SmallVector<Coord> numbering = {n[0], m[3]};
    llvm::append_range(numbering, llvm::drop_begin(n, 3));
    LinearLayout accumulator(numbering);
    width = size_t{1} << numbering.size();
    corners = enumeratePositions(space.getRegisters(mma.getResult()) &
                                 ~accumulator.getSupport());
    steps = enumeratePositions(space.getLinear(mma.getBLayout()).getSupport() &
                               ~space.getBits(mma.getResult()) &
                               ~LinearLayout(k).getSupport());
    for (Coord corner : corners)
      for (size_t index = 0; index < width; ++index)
        positions.push_back(corner | accumulator.apply(index));
  }

  /// Computes the registers that the instructions read, and appends them.
  void gather(Tuple &registers) {
    Tuple sums;
    if (!isChained)
      for (Coord coord : positions)
        sums.push_back(emitter.get(mma.getInto(), coord));
    if (!llvm::all_of(sums, [](Value sum) {
          return matchPattern(sum, m_AnyZeroFloat());
        })) {
      firstSum = registers.size();
      registers.append(sums);
    }
    if (mma.getALayout())
      return;
    Value a = mma.getA();
    for (Coord corner : corners)
      for (Coord step : steps)
        if (Coord at = (corner | step) & space.getRegisters(a);
            fragments.try_emplace(at, registers.size()).second)
          for (Coord part : {Coord{0}, m[3], k.back(), m[3] | k.back()}) {
            Value low = emitter.get(a, at | part);
            registers.push_back(
                low.getType().isF32()
                    ? b.roundToTf32(low, emitter.target)
                    : b.pack(low, emitter.get(a, at | part | k[0])));
          }
  }

  /// The first register is the start of shared memory, as a descriptor has it.
  void issue(ValueRange registers) {
    base = registers.front();
    Tuple earlier = isChained ? emitter.inFlight.pop_back_val().sums : Tuple();
    Operand rhs = describe(mma.getB(), mma.getBSlot(), mma.getBLayout(), n);
    std::optional<Operand> lhs;
    if (mma.getALayout())
      lhs = describe(mma.getA(), mma.getASlot(), *mma.getALayout(), m);
    InFlight gemm{mma, positions};
    for (auto [number, corner] : llvm::enumerate(corners)) {
      ValueRange sums;
      if (isChained)
        sums = ValueRange(earlier).slice(number * width, width);
      else if (firstSum)
        sums = registers.slice(*firstSum + number * width, width);
      for (Coord step : steps) {
        Coord at = corner | step;
        Tuple a = lhs ? Tuple{buildDescriptor(*lhs, at)}
                      : Tuple(registers.slice(
                            fragments[at & space.getRegisters(mma.getA())], 4));
        sums = ptx::WgmmaOp::create(
                   b, getElementType(mma.getB().getType()), 2 * width, sums, a,
                   buildDescriptor(rhs, at), lhs && lhs->form.isTransposed,
                   rhs.form.isTransposed)
                   .getResults();
      }
      llvm::append_range(gemm.sums, sums);
    }
    NVVM::WgmmaGroupSyncAlignedOp::create(b);
    emitter.inFlight.push_back(gemm);
  }

private:
  /// An operand in shared memory.
  struct Operand {
    LinearLayout addresses;
    SwizzledTile::Descriptor form;
    /// The low word of the warpgroup's first descriptor.
    Value first;
  };

  Operand describe(Value buffer, Value slot, LayoutAttr layout,
                   ArrayRef<Coord> rows) {
    SwizzledTile tile = *SwizzledTile::match(space.getLinear(layout),
                                             getElementBytes(buffer.getType()));
    Operand found{tile.getAddresses(), *tile.describe(rows, k)};
    SmallVector<Coord> groups(space.getLinear(mma.getResult()).getBases());
    std::fill_n(groups.begin(), laneBits + 2, 0);
    auto alloc = buffer.getDefiningOp<AllocOp>();
    Value offset = b.applyToWarp(LinearLayout(groups).then(found.addresses));
    found.first = b.add(
        b.add(base, b.createOrFold<arith::ShRUIOp>(offset, b.i32(4))),
        b.i32(static_cast<int32_t>(found.form.bits | *alloc.getOffset() >> 4)));
    if (slot)
      found.first = b.add(found.first, b.mul(emitter.get(slot),
                                             b.i32(alloc.getSlotBytes() >> 4)));
    found.first =
        b.add(found.first, b.createOrFold<arith::ShRUIOp>(
                               emitter.getSlotOffset(buffer, {}), b.i32(4)));
    return found;
  }

  Value buildDescriptor(const Operand &operand, Coord coord) {
    Value low =
        b.add(operand.first,
              b.i32(static_cast<int64_t>(operand.addresses.apply(coord) >> 4)));
    return b.bitOr(b.resize(low, 64),
                   b.i64(static_cast<int64_t>(operand.form.bits >> 32 << 32)));
  }

  LaunchEmitter &emitter;
  ThreadBuilder &b;
  const Space &space;
  WgmmaOp mma;
  SmallVector<Coord> m, n, k;
  /// Where each instruction starts, across the result and along k.
  SmallVector<Coord> corners, steps;
  /// The position of each accumulator, `width` to an instruction.
  SmallVector<Coord> positions;
  size_t width;
  bool isChained;
  Value base;
  /// Where the accumulators and each fragment of `a` are among the registers.
  std::optional<size_t> firstSum;
  DenseMap<Coord, size_t> fragments;
};

/// Issues `first` and those that join it behind one fence.
void LaunchEmitter::emitWgmmas(WgmmaOp first) {
  if (first.getJoins())
    return;
  SmallVector<WgmmaIssuer, 0> issuers;
  issuers.emplace_back(*this, first, false);
  WgmmaOp last = first;
  for (Operation *op = first->getNextNode(); op; op = op->getNextNode()) {
    auto mma = dyn_cast<WgmmaOp>(op);
    if (mma && !mma.getJoins())
      break;
    if (mma)
      issuers.emplace_back(*this, mma,
                           mma.getInto() == std::exchange(last, mma));
  }
  // Behind the fence, descriptors are not hoisted out of a loop into registers.
  Value start = LLVM::PtrToIntOp::create(b, b.getI32Type(), b.getSharedBase());
  Tuple registers = {
      arith::ShRUIOp::create(b, b.bitAnd(start, b.i32(0x3ffff)), b.i32(4))};
  for (WgmmaIssuer &issuer : issuers)
    issuer.gather(registers);
  ValueRange ready = ptx::WgmmaFenceOp::create(b, registers).getResults();
  for (WgmmaIssuer &issuer : issuers)
    issuer.issue(ready);
}

void LaunchEmitter::emitWgmmaWait(WgmmaWaitOp op) {
  auto *end =
      inFlight.end() - std::min<size_t>(op.getPending(), inFlight.size());
  Tuple sums;
  for (const InFlight &gemm : llvm::make_range(inFlight.begin(), end))
    sums.append(gemm.sums);
  auto next =
      ptx::WgmmaWaitOp::create(b, inFlight.end() - end, sums).result_begin();
  for (const InFlight &gemm : llvm::make_range(inFlight.begin(), end))
    for (Coord coord : gemm.positions)
      set(gemm.result, coord, *next++);
  inFlight.erase(inFlight.begin(), end);
}

void LaunchEmitter::publishToHardware(ValueRange buffers) {
  if (llvm::any_of(buffers, [](Value buffer) {
        return llvm::any_of(buffer.getUsers(), llvm::IsaPred<WgmmaOp>);
      }))
    b.fenceAsyncProxy();
}
