// A step's arithmetic as a sum of products, so that its order no longer shows.

#ifndef SSM_LIB_RAISE_TERMS_H
#define SSM_LIB_RAISE_TERMS_H

#include "mlir/Dialect/Math/IR/Math.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Support/FoldingBuilder.h"

namespace mlir::ssm::raising {

/// The factors of a product, in any order and with repeats.
using Factors = SmallVector<Value, 4>;

/// Removes one of each of `part` from `whole`, if it has them all.
bool divide(Factors &whole, const Factors &part);
/// Removes from both what they share, and returns it.
Factors takeShared(Factors &first, Factors &second);
Factors join(Factors first, const Factors &second);
Value buildProduct(FoldingBuilder &b, const Factors &factors,
                   bool isNegative = false);

/// One step of a walk, written outside it as arithmetic on whole sequences.
struct Step {
  KernelOp kernel;
  StringAttr axis;
  bool reverse = false;
  /// Placeholders for the state before each step and after it.
  Value before, after;
  /// What the step makes of `before`.
  Value next;
  /// The first state, which may be null, and a placeholder for the last.
  Value init, last;
  /// The axes that the state is read over, and its other matrix axis.
  SmallVector<StringAttr> keyAxes;
  StringAttr valueAxis;
  /// Whether it may become an `ssm.mimo_chunk`, and whether a carry.
  bool allowsShorthand = true, allowsCarry = true;
  /// Whether a sum over ranks becomes a term for each rank.
  bool unrollsRanks = false;
};

/// A product of factors that do not depend on the state, times the state, a
/// read of it, or neither.
struct Term {
  /// The factors that vary over the keys, over the values, and over neither.
  Factors keys, values, scalars;
  bool isNegative = false;
  /// Whether one of `keys` is a matrix that is no outer product. Only a read
  /// can have such a term, which it then sums as it is.
  bool isWhole = false;
  /// The step's `before` or `after`, or null.
  Value state;
  /// Whether the state is summed over the keys, times the next two products.
  bool isRead = false;
  Factors readKeys, readScalars;
  /// The axes that the whole term is summed over.
  SmallVector<StringAttr> ranks;
};
using Terms = SmallVector<Term, 2>;

/// Multiplies out the arithmetic of a step.
class Expander {
public:
  /// The values in `opaque` count as independent of the state. The reason for a
  /// failure goes to `obstacle`.
  Expander(FoldingBuilder &builder, const Step &step, ValueRange opaque,
           std::string &obstacle);

  bool dependsOnState(Value value) const { return dependent.contains(value); }
  bool variesOverKeys(Value value) const;

  FailureOr<Terms> expand(Value value);
  /// What `sum` adds up, summed over the keys alone.
  FailureOr<Terms> expandRead(SumOpInterface sum);

private:
  bool variesOverValues(Value value) const;
  Factors &getSide(Term &term, Value value) const;
  void addFactors(Term &term, Value value) const;
  LogicalResult refuse(Operation *op);

  FailureOr<Terms> expandOp(Operation *op);
  FailureOr<Terms> expandProduct(Operation *op, Value lhs, Value rhs);
  FailureOr<Terms> expandSummand(SumOpInterface sum);
  FailureOr<Terms> expandSum(SumOpInterface sum);
  Terms unrollRanks(const Terms &terms, StringAttr axis);
  FailureOr<Terms> expandQuotient(arith::DivFOp quotient);
  FailureOr<Terms> expandSelect(arith::SelectOp select);
  FailureOr<Terms> expandShift(TakeOp take);
  FailureOr<Terms> expandExp(math::ExpOp exp);

  FoldingBuilder &b;
  const Step &step;
  std::string &obstacle;
  AxisAnalysis analysis;
  AxisSet keyLeaves, valueLeaves;
  DenseSet<Value> dependent;
  /// Equal factors must be one value, so nothing is expanded twice.
  DenseMap<Value, Terms> expanded;
  DenseMap<std::tuple<Value, StringAttr, int64_t>, Value> ofRank;
  /// The values that `analysis` has seen.
  DenseSet<Value> analysed;
};

} // namespace mlir::ssm::raising

#endif // SSM_LIB_RAISE_TERMS_H
