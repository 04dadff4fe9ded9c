#include "Scaling.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Analysis/Rounding.h"

using namespace mlir;
using namespace mlir::ssm;

/// A GEMM's sum is divided by the powers of both operands, and must stay
/// finite. What this floor rounds away, no result in f16 could show.
constexpr float lowestOperandExponent = -36;
/// The last state is a result in f32, so it may be smaller.
constexpr float lowestStateExponent = -124;

/// Lets a value that f16 holds be measured as f16, two elements at a time.
constexpr auto mayRound = arith::FastMathFlags::afn;

Scaling::Scaling(FoldingBuilder &builder, MimoChunkOp mimo)
    : b(builder), mimo(mimo), values(getAxisNames(mimo.getValues())),
      isF16(mimo.getPrecision() && mimo.getPrecision()->isF16()) {}

Value Scaling::add(Value x, Value y) const {
  if (x && y)
    return b.addF(x, y);
  return x ? x : y;
}

Value Scaling::subtract(Value x, Value y) const {
  if (x && y)
    return b.subF(x, y);
  return y ? b.createOrFold<arith::NegFOp>(y) : x;
}

Value Scaling::apply(Value value, Value exponent) const {
  return exponent ? b.mulF(value, buildExp2(b, exponent)) : value;
}

Value Scaling::getHeadroom(Value source) const {
  bool isComputed =
      MimoChunkOp(mimo).getAngle() || !source.getDefiningOp<LoadOp>();
  return isF16 && isComputed ? b.f32(1) : Value();
}

static bool isLoadedF16(Value value) {
  auto load = value.getDefiningOp<LoadOp>();
  ArgumentAttr info = load ? getArgumentInfo(load.getBuffer()) : nullptr;
  return info && !load.getFallback() && info.getStorage().isF16();
}

/// Half of `value`. `budget` bounds the ops that are copied for it.
static Value halve(FoldingBuilder &b, Value value, int &budget) {
  Operation *op = value.getDefiningOp();
  SmallVector<unsigned> linear;
  if (isa_and_present<arith::AddFOp, arith::SubFOp>(op))
    linear = {0, 1};
  else if (isa_and_present<arith::SelectOp>(op))
    linear = {1, 2};
  else if (isa_and_present<arith::MulFOp>(op))
    // In a rotation this is the cosine or the sine, which many products share.
    linear = {1};
  if (linear.empty() || --budget < 0)
    return arith::MulFOp::create(
        b, value, b.f32(0.5),
        isLoadedF16(value) ? staysInF16 : arith::FastMathFlags::none);
  SmallVector<Value> operands(op->getOperands());
  for (unsigned number : linear)
    operands[number] = halve(b, operands[number], budget);
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  // If f16 holds a sum and one of its terms, it holds half of the other.
  if (auto sum = dyn_cast<arith::AddFOp>(copy);
      sum && sum.getFastmath() == mayRound &&
      llvm::any_of(op->getOperands(), isLoadedF16))
    sum.setFastmath(staysInF16);
  return copy->getResult(0);
}

Value Scaling::makeRoom(Value value, Value headroom) const {
  int budget = 16;
  return headroom ? halve(b, value, budget) : value;
}

Value Scaling::findLargest(Value value, ArrayRef<StringAttr> axes,
                           arith::FastMathFlags flags) const {
  Value size = math::AbsFOp::create(b, value, flags);
  if (axes.empty())
    return size;
  return ReduceOp::create(b, ReduceKind::Max, size,
                          getAxesAttr(b.getContext(), axes));
}

Value Scaling::timesCount(Value value, ArrayRef<StringAttr> axes) const {
  for (StringAttr axis : axes)
    value = b.mulF(
        value, arith::SIToFPOp::create(
                   b, b.getF32Type(), b.resize(ExtentOp::create(b, axis), 32)));
  return value;
}

/// It brings `size` below 2^15, which leaves a state room to turn.
Value Scaling::chooseExponent(Value size, float lowest) const {
  constexpr float top = 14;
  Value binade = math::FloorOp::create(
      b, math::Log2Op::create(b, size, arith::FastMathFlags::afn));
  return arith::MaximumFOp::create(b, b.subF(binade, b.f32(top)),
                                   b.f32(lowest));
}

Scaled Scaling::fit(Scaled x, float lowest) const {
  Value exponent = chooseExponent(x.size, lowest);
  return {apply(x.value, subtract(x.exponent, exponent)), exponent, x.size};
}

bool Scaling::sharesKeys(const AxisTable &table) const {
  MimoChunkOp op = mimo;
  auto kernel = op->getParentOfType<KernelOp>();
  if (!isF16 || getHeadroom(op.getQ()) || getHeadroom(op.getK()) ||
      llvm::any_of(kernel.getBody()->getArguments(), isUpdatedInPlace))
    return false;
  AxisAnalysis analysis(kernel);
  return llvm::any_of(analysis.getAxes(op.getLast()), [&](StringAttr axis) {
    return !table.getBound(axis) && !table.numbersBlocks(axis) &&
           !analysis.variesOver(op.getQ(), axis) &&
           !analysis.variesOver(op.getK(), axis);
  });
}

Value Scaling::saveSize(Value source, AxisTable &table) const {
  return passThroughScratch(
      findLargest(source, getAxisNames(MimoChunkOp(mimo).getKeys())), table);
}

Scaled Scaling::measureKeys(Value value, Value headroom,
                            const ChunkTerms &terms, Value savedSize) const {
  if (!isF16)
    return {value};
  // A contraction that is too small for a GEMM sees what rounds to zero too.
  constexpr float smallest = 0x1p-24;
  Value size =
      b.addF(savedSize ? findLargest(savedSize, terms.rows)
                       : findLargest(value, joinAxes(terms.rows, terms.keys),
                                     mayRound),
             b.f32(smallest));
  return {value, headroom, headroom ? b.mulF(size, b.f32(2)) : size};
}

Scaled Scaling::fitValues(Value value, Value source,
                          const ChunkTerms &terms) const {
  if (!isF16)
    return {value};
  SmallVector<StringAttr> axes = joinAxes(terms.rows, values);
  bool isInRange = isLoadedF16(source);
  // A weight that is divided by the size must stay finite.
  constexpr float smallest = 0x1p-60;
  Scaled x{
      value, Value(),
      b.addF(findLargest(value, axes,
                         isInRange ? mayRound : arith::FastMathFlags::none),
             b.f32(smallest))};
  return isInRange ? x : fit(x, lowestOperandExponent);
}

WeightSizes Scaling::measureWeights(const ChunkTerms &terms) const {
  if (!isF16)
    return {};
  // The recurrence itself, on the weights alone.
  ScanOp sums = buildScan(
      b, terms.rows.front(),
      {buildExp2(b, terms.log2Decay), math::AbsFOp::create(b, terms.weight)},
      {b.f32(1), b.f32(0)}, {1.0F, 0.0F}, MimoChunkOp(mimo).getReverse(),
      [](FoldingBuilder &in, ValueRange x, ValueRange y) {
        return SmallVector<Value>{in.mulF(x[0], y[0]),
                                  in.addF(in.mulF(x[1], y[0]), y[1])};
      });
  Value ofRow =
      b.addF(sums.getPrefixes()[1], math::AbsFOp::create(b, terms.selfWeight));
  return {findLargest(ofRow, terms.rows.front()),
          timesCount(sums.getFinals()[1], ArrayRef(terms.rows).drop_front())};
}

Scaled Scaling::multiply(Scaled x, Scaled y, ArrayRef<StringAttr> axes,
                         const ChunkTerms &terms) const {
  return {terms.contract(x.value, y.value, axes), add(x.exponent, y.exponent),
          x.size && y.size ? timesCount(b.mulF(x.size, y.size), axes)
                           : Value()};
}

Scaled Scaling::fitScores(Scaled scores, WeightSizes weights,
                          const ChunkTerms &terms) const {
  Value masked = b.mulF(scores.value, terms.mask);
  if (!isF16)
    return {masked};
  return fit({masked, scores.exponent, b.mulF(scores.size, weights.mask)},
             lowestOperandExponent);
}

Scaled Scaling::fitState(Value init) const {
  if (!isF16)
    return {init};
  if (matchPattern(init, m_AnyZeroFloat()))
    return {init, b.f32(lowestStateExponent), b.f32(0)};
  SmallVector<StringAttr> keys = getAxisNames(MimoChunkOp(mimo).getKeys());
  return fit({init, Value(), findLargest(init, joinAxes(keys, values))},
             lowestStateExponent);
}

Scaled Scaling::boundNextState(Scaled state, Scaled k, Scaled v,
                               WeightSizes weights,
                               const ChunkTerms &terms) const {
  if (!isF16)
    return {};
  // The weighted values share the exponent, so they must fit without the keys.
  Value gain = arith::MaximumFOp::create(b, k.size, b.f32(k.exponent ? 2 : 1));
  Value size = b.addF(b.mulF(state.size, terms.throughout),
                      b.mulF(b.mulF(gain, v.size), weights.kept));
  return {Value(), chooseExponent(size, lowestStateExponent), size};
}

Value Scaling::getDecay(Scaled state, Scaled next,
                        const ChunkTerms &terms) const {
  if (!isF16)
    return terms.throughout;
  // The exponent falls further only if the decay is zero.
  constexpr float steepest = 127;
  return apply(terms.throughout,
               arith::MinimumFOp::create(
                   b, b.subF(state.exponent, next.exponent), b.f32(steepest)));
}
