// GEMMs as `wgmma` instructions, which run until a result is first needed.

#include "LaunchEmitter.h"
#include "PTX/PTXOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Layout/SwizzledTiles.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
/// The descriptors of one operand in shared memory.
struct Descriptors {
  LinearLayout addresses;
  SwizzledTile::Descriptor form;
  /// The low word for the warpgroup's first instruction.
  Value first;

  Value build(ThreadBuilder &b, Coord coord) const {
    Value low =
        b.add(first, b.i32(static_cast<int64_t>(addresses.apply(coord) >> 4)));
    return b.bitOr(b.resize(low, 64),
                   b.i64(static_cast<int64_t>(form.bits >> 32 << 32)));
  }
};
} // namespace

void LaunchEmitter::emitWgmma(WgmmaOp mma) {
  auto decode = [](ArrayRef<int64_t> bits) {
    return SmallVector<Coord>(bits.begin(), bits.end());
  };
  SmallVector<Coord> m = decode(mma.getM());
  SmallVector<Coord> n = decode(mma.getN());
  SmallVector<Coord> k = decode(mma.getK());
  Value result = mma.getResult();

  // A warpgroup's place in an operand is the same in all of its threads.
  SmallVector<Coord> groups(space.getLinear(result).getBases());
  std::fill_n(groups.begin(), laneBits + 2, 0);
  auto describe = [&](Value buffer, Value slot, LayoutAttr layout,
                      ArrayRef<Coord> rows) {
    SwizzledTile tile = *SwizzledTile::match(space.getLinear(layout), 2);
    Descriptors found{tile.getAddresses(), *tile.describe(rows, k)};
    auto alloc = buffer.getDefiningOp<AllocOp>();
    Value address =
        b.add(LLVM::PtrToIntOp::create(b, b.getI32Type(), b.getSharedBase()),
              b.applyToWarp(LinearLayout(groups).then(found.addresses)));
    found.first = b.add(
        arith::ShRUIOp::create(b, b.bitAnd(address, b.i32(0x3ffff)), b.i32(4)),
        b.i32(static_cast<int32_t>(found.form.bits | *alloc.getOffset() >> 4)));
    if (slot)
      found.first = b.add(found.first,
                          b.mul(get(slot), b.i32(alloc.getSlotBytes() >> 4)));
    return found;
  };
  Descriptors rhs = describe(mma.getB(), mma.getBSlot(), mma.getBLayout(), n);
  std::optional<Descriptors> lhs;
  if (mma.getALayout())
    lhs = describe(mma.getA(), mma.getASlot(), *mma.getALayout(), m);

  SmallVector<Coord> numbering = {n[0], m[3]};
  llvm::append_range(numbering, llvm::drop_begin(n, 3));
  LinearLayout accumulator(numbering);
  size_t width = size_t{1} << numbering.size();
  SmallVector<Coord> corners = enumeratePositions(space.getRegisters(result) &
                                                  ~accumulator.getSupport());
  SmallVector<Coord> steps = enumeratePositions(
      space.getLinear(mma.getBLayout()).getSupport() & ~space.getBits(result) &
      ~LinearLayout(k).getSupport());

  // Every register is ready before the fence.
  InFlight gemm{mma};
  for (Coord corner : corners)
    for (size_t index = 0; index < width; ++index)
      gemm.positions.push_back(corner | accumulator.apply(index));
  Tuple inputs = llvm::map_to_vector(
      gemm.positions, [&](Coord coord) { return get(mma.getInto(), coord); });
  bool startsAtZero = llvm::all_of(
      inputs, [](Value sum) { return matchPattern(sum, m_AnyZeroFloat()); });
  if (startsAtZero)
    inputs.clear();
  DenseMap<Coord, size_t> fragments;
  Coord held = lhs ? 0 : space.getRegisters(mma.getA());
  for (Coord corner : lhs ? ArrayRef<Coord>() : corners)
    for (Coord step : steps)
      if (fragments.try_emplace((corner | step) & held, inputs.size()).second)
        for (Coord part : {Coord{0}, m[3], k[3], m[3] | k[3]})
          inputs.push_back(
              b.pack(get(mma.getA(), corner | step | part),
                     get(mma.getA(), corner | step | part | k[0])));
  ValueRange ready = ptx::WgmmaFenceOp::create(b, inputs).getResults();

  for (auto [number, corner] : llvm::enumerate(corners)) {
    ValueRange sums =
        startsAtZero ? ValueRange() : ready.slice(number * width, width);
    for (Coord step : steps) {
      Coord at = corner | step;
      Tuple a = lhs ? Tuple{lhs->build(b, at)}
                    : Tuple(ready.slice(fragments[at & held], 4));
      sums = ptx::WgmmaOp::create(b, getElementType(mma.getB().getType()),
                                  2 * width, sums, a, rhs.build(b, at),
                                  lhs && lhs->form.isTransposed,
                                  rhs.form.isTransposed)
                 .getResults();
    }
    llvm::append_range(gemm.sums, sums);
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  inFlight.push_back(gemm);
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
