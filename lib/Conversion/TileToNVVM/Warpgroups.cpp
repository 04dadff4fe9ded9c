// GEMMs as `wgmma` instructions, which run until a result is first needed.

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
  WgmmaIssuer(LaunchEmitter &emitter, WgmmaOp mma)
      : emitter(emitter), b(emitter.b), space(emitter.space), mma(mma),
        m(decode(mma.getM())), n(decode(mma.getN())), k(decode(mma.getK())) {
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

  /// Takes over the accumulators of `earlier` while they are in flight, if this
  /// GEMM adds to them and nothing else reads them.
  bool chainTo(const WgmmaIssuer &earlier) {
    return isChained = mma.getInto().getDefiningOp() == earlier.mma &&
                       mma.getInto().hasOneUse() && width == earlier.width &&
                       positions == earlier.positions;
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
          for (Coord part : {Coord{0}, m[3], k[3], m[3] | k[3]})
            registers.push_back(b.pack(emitter.get(a, at | part),
                                       emitter.get(a, at | part | k[0])));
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
    SwizzledTile tile = *SwizzledTile::match(space.getLinear(layout), 2);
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
  bool isChained = false;
  Value base;
  /// Where the accumulators and each fragment of `a` are among the registers.
  std::optional<size_t> firstSum;
  DenseMap<Coord, size_t> fragments;
};

/// Issues `first` and the independent GEMMs after it behind one fence. The
/// assembler would wait for one GEMM before the next one's registers are
/// written.
void LaunchEmitter::emitWgmmas(WgmmaOp first) {
  // A GEMM that another has taken over has no result of its own.
  for (Operation *op = first; isa<WgmmaOp>(op); op = *op->user_begin()) {
    if (has(op->getResult(0), 0) || isInFlight(op))
      return;
    if (!op->hasOneUse())
      break;
  }
  SmallVector<WgmmaIssuer, 0> issuers;
  DenseSet<Operation *> dependent;
  for (Operation *op = first; op && (isa<WgmmaOp>(op) || !isEager(op));
       op = op->getNextNode()) {
    auto waits = llvm::count_if(op->getOperands(), [&](Value operand) {
      return dependent.contains(operand.getDefiningOp());
    });
    auto mma = dyn_cast<WgmmaOp>(op);
    if (mma) {
      WgmmaIssuer issuer(*this, mma);
      if (waits > 1 || (waits && !issuer.chainTo(issuers.back())))
        break;
      issuers.push_back(issuer);
    }
    if (mma || waits)
      dependent.insert(op);
  }
  finishGemms();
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

bool LaunchEmitter::isInFlight(Operation *op) const {
  return llvm::any_of(inFlight,
                      [&](const InFlight &gemm) { return gemm.op == op; });
}

void LaunchEmitter::finishGemms(Operation *last) {
  if (inFlight.empty())
    return;
  auto *end = !last ? inFlight.end()
                    : 1 + llvm::find_if(inFlight, [&](const InFlight &gemm) {
                        return gemm.op == last;
                      });
  Tuple sums;
  for (const InFlight &gemm : llvm::make_range(inFlight.begin(), end))
    sums.append(gemm.sums);
  auto next =
      ptx::WgmmaWaitOp::create(b, inFlight.end() - end, sums).result_begin();
  for (const InFlight &gemm : llvm::make_range(inFlight.begin(), end))
    for (Coord coord : gemm.positions)
      set(gemm.op->getResult(0), coord, *next++);
  inFlight.erase(inFlight.begin(), end);
}

void LaunchEmitter::publishToHardware(ValueRange buffers) {
  if (llvm::any_of(buffers, [](Value buffer) {
        return llvm::any_of(buffer.getUsers(), llvm::IsaPred<WgmmaOp>);
      }))
    b.fenceAsyncProxy();
}
