// Evaluates the matrix recurrence and its derivative step by step, as they are
// defined, which shares nothing with their chunked forms.

#include "Evaluator.h"

#include "ssm/Analysis/Axes.h"

using llvm::Error;

namespace mlir::ssm::interpreter {

class Evaluator::MimoWalk {
public:
  MimoWalk(Evaluator &evaluator, MimoChunkOp op)
      : evaluator(evaluator), arrays(evaluator.arrays), op(op),
        walked(evaluator.getAxis(op.getAxisAttr())),
        keys(getAxisNames(op.getKeys())), values(getAxisNames(op.getValues())),
        ranks(getAxisNames(op.getRanks())) {}

  /// The output and the last state. `saved` receives each step's decayed state.
  SmallVector<Array> forward(SmallVectorImpl<Array> *saved = nullptr) {
    Array state = evaluator.get(op.getInit());
    SmallVector<Array> outputs;
    for (step = 0; step < walked.dimension.size && !arrays.isExhausted();
         ++step) {
      Array decayed = turn(multiply(getDecay(), state), 1);
      Array outer = evaluator.contract(now(op.getK()), now(op.getV()), ranks);
      outputs.push_back(evaluator.contract(
          now(op.getQ()), fma(now(op.getSelfWeight()), outer, decayed), keys));
      state = unlessPast(fma(now(op.getWeight()), outer, decayed), state);
      if (saved)
        saved->push_back(decayed);
    }
    return {join(outputs, op.getReverse()), state};
  }

  SmallVector<Array> backward(MimoGradientOp gradient) {
    SmallVector<Array> states;
    forward(&states);
    SmallVector<StringAttr> matrix = keys;
    matrix.append(values);
    Array ofState = evaluator.get(gradient.getDLast());
    std::array<SmallVector<Array>, 7> pieces;
    for (step = std::ssize(states) - 1; step >= 0 && !arrays.isExhausted();
         --step) {
      Array ofOutput = now(gradient.getDOutput());
      Array outer = evaluator.contract(now(op.getK()), now(op.getV()), ranks);
      Array read = fma(now(op.getSelfWeight()), outer, states[step]);
      Array ofRead = evaluator.contract(now(op.getQ()), ofOutput, ranks);
      Array ofOuter = fma(now(op.getSelfWeight()), ofRead,
                          multiply(now(op.getWeight()), ofState));
      Array ofDecayed = arrays.map("arith.addf", {ofState, ofRead});
      Array isClamped = arrays.map("arith.cmpf.olt",
                                   {now(op.getLogDecay()), getLowestDecay()});
      std::array terms{
          evaluator.contract(ofOutput, read, values),
          evaluator.contract(now(op.getV()), ofOuter, values),
          evaluator.contract(now(op.getK()), ofOuter, keys),
          arrays.map("arith.select",
                     {isClamped, Array(0.0),
                      evaluator.contract(ofDecayed, states[step], matrix)}),
          evaluator.contract(ofState, outer, matrix),
          evaluator.contract(ofRead, outer, matrix),
          getAngleGradient(ofDecayed, states[step], matrix)};
      for (auto [piece, term] : llvm::zip(pieces, terms))
        piece.push_back(term);
      ofState = unlessPast(turn(multiply(getDecay(), ofDecayed), -1), ofState);
    }
    SmallVector<Array> results;
    for (SmallVector<Array> &piece : pieces)
      results.push_back(join(piece, !op.getReverse()));
    results.insert(results.end() - 1, ofState);
    return results;
  }

private:
  static Array getLowestDecay() {
    return Array(double{MimoChunkOp::lowestLogDecay});
  }
  int64_t getPosition() {
    return op.getReverse() ? walked.dimension.size - 1 - step : step;
  }
  Array now(Value value) {
    return evaluator.get(value).at(walked.dimension.axis, getPosition());
  }
  Array multiply(const Array &a, const Array &b) {
    return arrays.map("arith.mulf", {a, b});
  }
  Array fma(const Array &a, const Array &b, const Array &c) {
    return arrays.map("math.fma", {a, b, c});
  }
  Array getDecay() {
    return arrays.map("math.exp",
                      arrays.map("arith.maximumf",
                                 {now(op.getLogDecay()), getLowestDecay()}));
  }

  Array getPositions(StringAttr axis) {
    return evaluator.getPositions(evaluator.getAxis(axis));
  }

  /// `value` at `index` along `axis`, or zero past its end.
  Array take(const Array &value, StringAttr name, const Array &index) {
    const Axis &axis = evaluator.getAxis(name);
    return arrays.take(value, axis.dimension.axis, index,
                       arrays.map("arith.cmpi.slt", {index, axis.extent}),
                       Array(0.0));
  }

  /// Makes each pair `(x, y)` into `(-y, x)`.
  Array turnByRightAngle(const Array &state) {
    StringAttr halves = op.getHalvesAttr();
    Array isFirst =
        arrays.map("arith.cmpi.slt", {getPositions(halves), Array(int64_t{1})});
    return arrays.map(
        "arith.select",
        {isFirst, multiply(take(state, halves, Array(int64_t{1})), Array(-1.0)),
         take(state, halves, Array(int64_t{0}))});
  }

  Array turn(const Array &state, double sign) {
    if (!op.getAngle())
      return state;
    Array angle = take(multiply(now(op.getAngle()), Array(sign)),
                       op.getAnglesAttr(), getPositions(op.getPairsAttr()));
    return fma(arrays.map("math.sin", angle), turnByRightAngle(state),
               multiply(arrays.map("math.cos", angle), state));
  }

  Array getAngleGradient(const Array &ofTurned, const Array &turned,
                         SmallVector<StringAttr> summed) {
    if (!op.getAngle())
      return Array(0.0);
    llvm::erase(summed, op.getPairsAttr());
    return take(evaluator.contract(ofTurned, turnByRightAngle(turned), summed),
                op.getPairsAttr(), getPositions(op.getAnglesAttr()));
  }

  /// `next`, or `kept` where the step is past the end of a ragged axis.
  Array unlessPast(const Array &next, const Array &kept) {
    if (!walked.isRagged())
      return next;
    Array isReal =
        arrays.map("arith.cmpi.slt", {Array(getPosition()), walked.extent});
    return arrays.map("arith.select", {isReal, next, kept});
  }

  Array join(SmallVectorImpl<Array> &steps, bool reversed) {
    if (reversed)
      std::reverse(steps.begin(), steps.end());
    Array whole =
        arrays.concatenate(steps, {evaluator.axisCount++, 1}, walked.dimension);
    return walked.isUnit ? whole.at(walked.dimension.axis, 0) : whole;
  }

  Evaluator &evaluator;
  ArrayFactory &arrays;
  MimoChunkOp op;
  const Axis &walked;
  SmallVector<StringAttr> keys, values, ranks;
  /// The current step, counted in the direction of `op`.
  int64_t step = 0;
};

Error Evaluator::evaluate(MimoChunkOp op) {
  if (Error error = requireAxes(op, getCrossedAxes(op)))
    return error;
  return set(op->getResults(), MimoWalk(*this, op).forward());
}

Error Evaluator::evaluate(MimoGradientOp op) {
  return set(op->getResults(), MimoWalk(*this, op.getForward()).backward(op));
}

} // namespace mlir::ssm::interpreter
