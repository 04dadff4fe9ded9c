// Reverse mode on scalar code over named axes.
//
// A value stands for an array over its axes, and so does its adjoint. An op
// hands each operand a term over the op's axes. Summing the term over the axes
// that the operand lacks is the transpose of the operand's implicit broadcast.

#ifndef SSM_DIFFERENTIATE_DERIVATION_H
#define SSM_DIFFERENTIATE_DERIVATION_H

#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::ssm {

/// The argument that holds the gradient of the argument `name`.
std::string getGradientName(StringRef name);

/// Gives longer chunks to each carry whose single steps have a large state.
void groupSteps(KernelOp kernel);

/// A part of an adjoint. It counts once for each position of `domain`, even
/// along an axis that `value` happens not to vary over.
struct Term {
  Value value;
  AxisSet domain;
};

/// Builds f32 arithmetic on adjoints, among which null is an exact zero.
class AdjointBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value constant(double value);
  Value orZero(Value adjoint) { return adjoint ? adjoint : constant(0); }
  Value add(Value lhs, Value rhs);
  Value multiply(Value lhs, Value rhs);
  Value negate(Value value);
  /// `adjoint` where `condition` holds, else zero. A null condition holds.
  Value keepIf(Value condition, Value adjoint);
  Value keepUnless(Value condition, Value adjoint);
};

/// Hands to `give` what the elementwise `op` adds to each operand's adjoint.
void pullBackElementwise(AdjointBuilder &builder, Operation *op, Value adjoint,
                         function_ref<void(Value operand, Value term)> give);

/// Appends the backward sweep to a kernel that `declareGradients` prepared and
/// whose variant is bound, and removes the stores that marked its outputs.
class Derivation {
public:
  explicit Derivation(KernelOp kernel);
  LogicalResult run();

private:
  // Derivation.cpp
  BlockArgument getWantedGradient(Value buffer);
  bool isSavedOutput(Value buffer);
  void findActiveValues(ArrayRef<Operation *> ops);
  LogicalResult pullBack(ArrayRef<Operation *> ops);
  LogicalResult pullBack(Operation *op);
  void pullBack(ReduceOp op, Value adjoint);
  void pullBack(ContractOp op, Value adjoint);
  void pullBack(SolveOp op, Value adjoint);
  void pullBack(MimoChunkOp op);
  void give(Value value, Value term, const AxisSet &domain);
  /// The sum of the terms given to `value`, over `axes`.
  Value sumTerms(Value value, const AxisSet &axes);
  /// The axes of the adjoint of `value`.
  AxisSet getDomain(Value value) const;
  Value getAdjoint(Value value);

  // Positions.cpp
  LogicalResult seed(StoreOp op);
  LogicalResult pullBack(LoadOp op, Value adjoint);
  LogicalResult pullBack(TakeOp op, Value adjoint);
  void giveToBuffer(LoadOp op, Term term, ValueRange indices);
  /// The axes for which a term has a twin, with those twins.
  using Targets = SmallVector<std::pair<StringAttr, StringAttr>>;
  void undoIndex(Operation *op, Term &term, StringAttr axis, Value index,
                 const AxisSet &pinned, Targets &targets);
  void reachTargets(Term &term, const Targets &targets);

  // Carries.cpp
  class ReverseWalk;
  LogicalResult pullBack(CarryOp op);

  // Scans.cpp
  void pullBack(ScanOp op);
  Value loadPreviousState(ScanOp op, unsigned component);

  KernelOp kernel;
  AxisAnalysis analysis;
  AdjointBuilder builder;
  /// The inputs whose gradients are wanted, and the values that depend on them.
  DenseSet<Value> active;
  DenseMap<Value, SmallVector<Term, 2>> terms;
  /// In a carry, the axes along which other blocks do other work. Every adjoint
  /// has them, and they are summed after the carry.
  AxisSet ambient;
  /// In a carry, the loads whose terms reach their buffers after it.
  SmallVector<std::pair<LoadOp, Term>> loadsInCarry;
  /// Forward values, and their equals that share work with the backward sweep.
  SmallVector<std::pair<Value, Value>> recomputed;
};

} // namespace mlir::ssm

#endif // SSM_DIFFERENTIATE_DERIVATION_H
