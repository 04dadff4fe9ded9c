// Reductions within a thread, and then across the lanes of a warp.

#include "ssm/Schedule/Reductions.h"
#include "LaunchEmitter.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;
using tile::LaunchEmitter;

static Value combinePartials(ThreadBuilder &b, tile::ReduceOp reduce, Value sum,
                             Value term) {
  if (!sum)
    return term;
  ReduceKind kind = *symbolizeReduceKind(reduce.getKind());
  Value fused = kind == ReduceKind::Add ? b.fuseProduct(sum, term) : Value();
  return fused ? fused : buildCombination(b, kind, sum, term);
}

/// The bit of `registers` that most likely tells the halves of a word apart:
/// the first of the longest axis.
static Coord choosePairBit(const tile::Space &space, Value tile,
                           Coord registers) {
  Coord longest = 0;
  for (Coord axis : space.splitAxes(space.getBits(tile)))
    if (lowestBit(axis) & registers &&
        llvm::popcount(axis) > llvm::popcount(longest))
      longest = axis;
  return lowestBit(longest ? longest : registers);
}

/// Whether `reduce` takes the largest of magnitudes, which are ordered as their
/// bits are. Padding is zero or minus infinity.
static bool comparesMagnitudes(tile::ReduceOp reduce) {
  Value source = reduce.getSource();
  if (auto mask = source.getDefiningOp<arith::SelectOp>()) {
    Value padding = mask.getFalseValue();
    if (auto broadcast = padding.getDefiningOp<tile::BroadcastOp>();
        broadcast && matchPattern(broadcast.getSource(), m_NegInfFloat()))
      source = mask.getTrueValue();
  }
  return reduce.getKind() == "max" && source.getDefiningOp<math::AbsFOp>();
}

/// `sum + (mask ? x * y : 0)` as one predicated instruction, where a product, a
/// select and a sum would be three. Null if `term` is something else.
static Value addMaskedProduct(ThreadBuilder &b, Value sum, Value term) {
  SmallVector<Value> masks;
  for (auto select = term.getDefiningOp<arith::SelectOp>();
       select && matchPattern(select.getFalseValue(), m_AnyZeroFloat());
       select = term.getDefiningOp<arith::SelectOp>()) {
    masks.push_back(select.getCondition());
    term = select.getTrueValue();
  }
  auto product = term.getDefiningOp<arith::MulFOp>();
  if (masks.empty() || !product)
    return {};
  Value mask = masks.pop_back_val();
  for (Value other : masks)
    mask = b.bitAnd(mask, other);
  if (!sum)
    sum = b.f32(0);
  return b.select(
      mask, math::FmaOp::create(b, product.getLhs(), product.getRhs(), sum),
      sum);
}

/// Combines `sum` with the source's elements from `base` along `terms`. A
/// source of 16 bits, whose extreme is wanted, goes two elements at a time.
Value LaunchEmitter::addTerms(ReduceOp reduce, Value sum, Coord base,
                              Coord terms) {
  Value source = reduce.getSource();
  Type element = tile::getElementType(source.getType());
  Coord pair =
      element.isF32() ? 0 : choosePairBit(space, source, terms & ~walked);
  for (Coord coord : enumerate(terms & ~pair)) {
    Value term = get(source, base | coord);
    if (!element.isF32())
      term = b.bitcast(b.pack(term, get(source, base | coord | pair)),
                       VectorType::get(2, element));
    // Each tap of a window is masked at the ends of its row.
    Value fused = launch.slid && reduce.getKind() == "add"
                      ? addMaskedProduct(b, sum, term)
                      : Value();
    sum = fused ? fused : combinePartials(b, reduce, sum, term);
  }
  return sum;
}

/// Adds one step of the chunk to every sum in progress.
void LaunchEmitter::accumulateStep(ReduceOp reduce, Coord step) {
  Coord registers = space.getRegisters(reduce.getSource()) & ~walked;
  Coord kept = space.getBits(reduce.getResult());
  bool isWide = tile::getElementType(reduce.getSource().getType()).isF32();
  Coord together = isWide ? 0 : registers & ~kept;
  for (Coord coord : enumeratePositions(registers & ~together)) {
    Value sum = addTerms(reduce, partialSums.lookup({reduce, coord & kept}),
                         step | coord, together);
    partialSums[{reduce, coord & kept}] = sum;
  }
}

Value LaunchEmitter::reduceRegisters(ReduceOp reduce, Coord coord) {
  Value sum = partialSums.lookup({reduce, coord});
  if (!sum)
    sum = addTerms(reduce, sum, coord,
                   space.getRegisters(reduce.getSource()) &
                       ~space.getBits(reduce.getResult()));
  auto pair = dyn_cast<VectorType>(sum.getType());
  if (!pair)
    return sum;
  SmallVector<Value> halves =
      b.unpack(b.bitcast(sum, b.getI32Type()), pair.getElementType());
  return combinePartials(b, reduce, b.widenToF32(halves[0]),
                         b.widenToF32(halves[1]));
}

/// The partial result once the lowest `lanes` lane bits are done.
Value LaunchEmitter::reduceLanes(ReduceOp reduce, Coord coord, unsigned lanes) {
  if (!lanes)
    return reduceRegisters(reduce, coord);
  // One instruction takes the largest integer of a warp.
  if (lanes == laneBits &&
      !space.getLinear(reduce.getResult()).takeFront(laneBits).getSupport() &&
      comparesMagnitudes(reduce)) {
    Value bits = b.bitcast(reduceRegisters(reduce, coord), b.getI32Type());
    return b.bitcast(NVVM::ReduxOp::create(b, b.getI32Type(), bits,
                                           NVVM::ReduxKind::MAX, b.i32(-1)),
                     b.getF32Type());
  }
  unsigned lane = lanes - 1;
  Value low = reduceLanes(reduce, coord, lane);
  if (!(space.getLinear(reduce.getSource())[lane] &
        ~space.getBits(reduce.getResult())))
    return low;
  uint64_t laneMask = uint64_t{1} << lane;
  Coord taken = space.getLinear(reduce.getResult())[lane];
  // Each of these lanes keeps its own partial result.
  if (taken & ~space.getBits(reduce.getSource()))
    return low;
  if (!taken)
    return combinePartials(b, reduce, low, b.exchangeLanes(low, laneMask));
  // Of two elements, each lane keeps one and sends the other.
  Value high = reduceLanes(reduce, coord | taken, lane);
  Value isLow = b.isClearInThread(laneMask);
  return combinePartials(b, reduce, b.select(isLow, low, high),
                         b.exchangeLanes(b.select(isLow, high, low), laneMask));
}
