#include "CheckAxes.h"

#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

static InFlightDiagnostic emitAxisError(Operation *op, StringAttr axis) {
  return emitError(op->getLoc(), "axis '") << axis.getValue() << "' ";
}

namespace {
/// Follows the declarations in program order.
class ScopeChecker {
public:
  explicit ScopeChecker(KernelOp kernel)
      : kernel(kernel), inputAxes(getInputAxes(kernel)), known(inputAxes) {}

  LogicalResult checkBlock(Block &block) {
    for (Operation &op : block) {
      for (StringAttr axis : getCrossedAxes(&op))
        if (failed(usePosition(&op, axis)))
          return failure();
      LogicalResult result =
          llvm::TypeSwitch<Operation *, LogicalResult>(&op)
              .Case<AxisOp, FactorOp, ExtentOp, IndexOp, SolveOp, CarryOp,
                    MimoChunkOp>([&](auto typed) { return check(typed); })
              .Case([&](SequencesOp sequences) {
                known.insert(sequences.getSequenceAttr());
                return success();
              })
              .Case<LoadOp, StoreOp>(
                  [&](auto access) { return checkAccess(access); })
              .Case<ScanOp, RecurrenceOp, TakeOp>([&](auto walk) {
                return checkUnfactored(walk, walk.getAxisAttr());
              })
              .Default([](Operation *) { return success(); });
      if (failed(result))
        return failure();
    }
    return success();
  }

private:
  LogicalResult useExtent(Operation *op, StringAttr axis) {
    if (known.contains(axis))
      return success();
    return emitAxisError(op, axis)
           << "has no extent here; an input must name it, or an earlier "
              "ssm.axis or ssm.factor declare it";
  }

  LogicalResult usePosition(Operation *op, StringAttr axis) {
    if (failed(useExtent(op, axis)))
      return failure();
    if (FactorOp factor = findFactoring(kernel, axis)) {
      if (!factored.contains(axis))
        return emitAxisError(op, axis) << "is used before it is factored";
      return failure(failed(usePosition(op, factor.getOuterAttr())) ||
                     failed(usePosition(op, factor.getInnerAttr())));
    }
    if (walked.contains(axis))
      return emitAxisError(op, axis)
             << "is not visible inside the carry that walks it; pass the value "
                "as an input, or give an index";
    return success();
  }

  LogicalResult checkUnfactored(Operation *op, StringAttr axis) {
    if (!factored.contains(axis))
      return success();
    return emitAxisError(op, axis) << "is factored, so " << op->getName()
                                   << " must name one of its factors";
  }

  LogicalResult check(AxisOp op) {
    StringAttr axis = op.getNameAttr();
    if (!declared.insert(axis))
      return emitAxisError(op, axis) << "is declared twice";
    if (op.getModel())
      return checkTwin(op);
    if (!op.getExtent() && !inputAxes.contains(axis))
      return emitAxisError(op, axis)
             << "needs '= %extent', since no input names it";
    if (!op.getExtent() && kernel.lookupArgument(axis))
      return emitAxisError(op, axis) << "is static and has an argument's name, "
                                        "so a binding would be ambiguous";
    known.insert(axis);
    return success();
  }

  LogicalResult checkTwin(AxisOp op) {
    StringAttr axis = op.getNameAttr(), model = op.getModelAttr();
    if (op.getExtent() || op.getLimit())
      return emitAxisError(op, axis)
             << "is a twin, so it takes no extent and no limit";
    if (failed(useExtent(op, model)))
      return failure();
    if (!known.insert(axis) || chunks.contains(axis))
      return emitAxisError(op, axis)
             << "already exists; a twin needs a fresh name";
    if (findTwin(op, model))
      return emitAxisError(op, model)
             << "is a twin itself; name the axis that it is like";
    if (!findCarryOfChunk(op, model) && !findDeclaration(kernel, model))
      return emitAxisError(op, model)
             << "is neither static nor a chunk's, so it can have no twin";
    return success();
  }

  LogicalResult check(SolveOp op) {
    if (getModelAxis(op, op.getRowsAttr()) !=
        getModelAxis(op, op.getColumnsAttr()))
      return emitAxisError(op, op.getColumnsAttr())
             << "must be a twin of the rows; declare it with `ssm.axis "
             << op.getColumns() << " like " << op.getRows() << "`";
    return failure(failed(checkUnfactored(op, op.getRowsAttr())) ||
                   failed(checkUnfactored(op, op.getColumnsAttr())));
  }

  LogicalResult check(FactorOp op) {
    StringAttr axis = op.getAxisAttr();
    StringAttr outer = op.getOuterAttr();
    StringAttr inner = op.getInnerAttr();
    if (failed(useExtent(op, axis)))
      return failure();
    if (!factored.insert(axis))
      return emitAxisError(op, axis) << "is factored twice";
    // This order rules out cycles.
    for (StringAttr factor : {outer, inner})
      if (factored.contains(factor))
        return emitAxisError(op, factor)
               << "is already factored; factor the larger axis first";
    // Each position of a factored axis must have its own factors' positions.
    for (FactorOp earlier : kernel.getOps<FactorOp>()) {
      if (earlier == op)
        break;
      AxisSet &parts = factorsOf[earlier.getAxisAttr()];
      if (!parts.contains(axis))
        continue;
      for (StringAttr factor : {outer, inner})
        if (!parts.insert(factor))
          return emitAxisError(op, factor)
                 << "would be a factor of '" << earlier.getAxis() << "' twice";
    }
    factorsOf[axis].insert_range(std::array{outer, inner});
    if (!known.contains(inner) && (op.getPadded() || !known.contains(outer)))
      return useExtent(op, inner);
    for (StringAttr factor : {outer, inner})
      if (known.insert(factor))
        declared.insert(factor);
    return success();
  }

  LogicalResult check(ExtentOp op) { return useExtent(op, op.getAxisAttr()); }
  LogicalResult check(IndexOp op) { return usePosition(op, op.getAxisAttr()); }

  template <typename AccessOp>
  LogicalResult checkAccess(AccessOp op) {
    for (StringAttr axis : op.getBuffer().getType().getAxes())
      if (failed(op.getIndex(axis) ? useExtent(op, axis)
                                   : usePosition(op, axis)))
        return failure();
    return success();
  }

  LogicalResult check(MimoChunkOp op) {
    for (StringAttr axis : llvm::drop_begin(getCrossedAxes(op)))
      if (isPadded(kernel, axis))
        return emitAxisError(op, axis)
               << "is padded, so it cannot hold keys, values or ranks";
    if (op.getAngle() && failed(checkTurn(op)))
      return failure();
    return checkUnfactored(op, op.getAxisAttr());
  }

  LogicalResult checkTurn(MimoChunkOp op) {
    StringAttr angles = op.getAnglesAttr();
    AxisSet keys = getLeafAxes(kernel, getAxisNames(op.getKeys()));
    for (StringAttr axis : {op.getHalvesAttr(), op.getPairsAttr()})
      if (!keys.contains(axis))
        return emitAxisError(op, axis)
               << "cannot hold pairs, since it is not an unfactored axis of "
                  "the keys";
    SmallVector<StringAttr> others = getCrossedAxes(op);
    llvm::erase(others, angles);
    if (angles != op.getPairsAttr() &&
        getLeafAxes(kernel, others).contains(angles))
      return emitAxisError(op, angles)
             << "holds keys, values or ranks, so it cannot hold the angles";
    return checkUnfactored(op, angles);
  }

  LogicalResult check(CarryOp op) {
    if (failed(checkUnfactored(op, op.getAxisAttr())))
      return failure();
    StringAttr inner = op.getInnerAttr();
    if (findDeclaration(kernel, inner) || declared.contains(inner) ||
        !known.insert(inner))
      return emitAxisError(op, inner)
             << "already exists; a carry needs a fresh name for its chunk";
    chunks.insert(inner);
    walked.insert(op.getAxisAttr());
    LogicalResult result = checkBlock(*op.getBody());
    walked.pop_back();
    known.remove(inner);
    for (AxisOp twin : op.getOps<AxisOp>())
      known.remove(twin.getNameAttr());
    return result;
  }

  KernelOp kernel;
  AxisSet inputAxes;
  AxisSet known;
  AxisSet declared;
  AxisSet factored;
  AxisSet walked, chunks;
  /// The factors of each axis, and theirs.
  DenseMap<StringAttr, AxisSet> factorsOf;
};

/// Holds the inferred axes against the declared ones.
class VarianceChecker {
public:
  explicit VarianceChecker(KernelOp kernel)
      : kernel(kernel), analysis(kernel) {}

  LogicalResult check(Operation *op) {
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<StoreOp, MimoChunkOp, CarryOp>(
            [&](auto typed) { return checkOperands(typed); })
        .Case([&](SolveOp solve) {
          return forbid(op, "the right-hand side", solve.getRhs(),
                        solve.getColumnsAttr());
        })
        .Case([&](ScanOp scan) {
          return forbid(op, "an init", scan.getInits(), scan.getAxisAttr());
        })
        .Case([&](RecurrenceOp scan) {
          return forbid(op, "the init", {scan.getInit()}, scan.getAxisAttr());
        })
        .Default([](Operation *) { return success(); });
  }

private:
  /// The op at which `value` starts to vary over `axis`.
  Operation *findOrigin(Value value, StringAttr axis) {
    while (true) {
      Operation *op = value.getDefiningOp();
      if (!op)
        op = value.getParentBlock()->getParentOp();
      auto source = llvm::find_if(op->getOperands(), [&](Value operand) {
        return analysis.variesOver(operand, axis);
      });
      if (source == op->getOperands().end())
        return op;
      value = *source;
    }
  }

  LogicalResult report(InFlightDiagnostic error, Value value, StringAttr axis) {
    error.attachNote(findOrigin(value, axis)->getLoc())
        << "axis '" << axis.getValue() << "' comes from here";
    return error;
  }

  LogicalResult forbid(Operation *op, StringRef role, ValueRange values,
                       ArrayRef<StringAttr> axes) {
    for (Value value : values)
      for (StringAttr axis : getLeafAxes(kernel, axes))
        if (value && analysis.variesOver(value, axis))
          return report(emitError(op->getLoc())
                            << role << " must not vary over axis '"
                            << axis.getValue() << "'",
                        value, axis);
    return success();
  }

  LogicalResult checkOperands(StoreOp op) {
    AxisSet addressed;
    for (StringAttr axis : op.getBuffer().getType().getAxes()) {
      if (Value index = op.getIndex(axis))
        addressed.set_union(analysis.getAxes(index));
      else
        addressed.set_union(getLeafAxes(kernel, axis));
    }
    for (Value value : op->getOperands())
      for (StringAttr axis : analysis.getAxes(value))
        if (!addressed.contains(axis))
          return report(
              emitError(op.getLoc())
                  << (value == op.getCondition() ? "the condition"
                                                 : "the stored value")
                  << " varies over axis '" << axis.getValue()
                  << "', but its place in '"
                  << kernel.getInfo(op.getBuffer()).getName().getValue()
                  << "' does not",
              value, axis);
    return success();
  }

  LogicalResult checkOperands(MimoChunkOp op) {
    SmallVector<StringAttr> matrixAxes = getCrossedAxes(op);
    matrixAxes.erase(matrixAxes.begin());
    SmallVector<StringAttr> stepAxes = getAxisNames(op.getRanks());
    stepAxes.push_back(op.getAxisAttr());
    AxisSet notAngles = getLeafAxes(kernel, matrixAxes);
    notAngles.remove(op.getAnglesAttr());
    if (op.getAngles() != op.getPairs() &&
        failed(forbid(op, "q, k, v and the init",
                      {op.getQ(), op.getK(), op.getV(), op.getInit()},
                      op.getAnglesAttr())))
      return failure();
    return failure(
        failed(forbid(op, "q and k", {op.getQ(), op.getK()},
                      getAxisNames(op.getValues()))) ||
        failed(forbid(op, "v", {op.getV()}, getAxisNames(op.getKeys()))) ||
        failed(forbid(op, "the decay and the weights",
                      {op.getLogDecay(), op.getWeight(), op.getSelfWeight()},
                      matrixAxes)) ||
        failed(forbid(op, "the angle", {op.getAngle()},
                      notAngles.getArrayRef())) ||
        failed(forbid(op, "the init", {op.getInit()}, stepAxes)));
  }

  LogicalResult checkOperands(CarryOp op) {
    if (failed(
            forbid(op, "an initial state", op.getInits(), op.getAxisAttr())) ||
        failed(forbid(op.getBody()->getTerminator(), "a next state",
                      op.getNextStates(), op.getInnerAttr())))
      return failure();
    Operation *yield = op.getBody()->getTerminator();
    for (AxisOp twin : op.getOps<AxisOp>())
      if (failed(forbid(yield, "what a carry yields", yield->getOperands(),
                        twin.getNameAttr())))
        return failure();
    auto checkUses = [&](Operation *user) -> WalkResult {
      return forbid(user, "inside the carry, a value that is not an input",
                    user->getOperands(), op.getAxisAttr());
    };
    return failure(
        op.getRegion().walk<WalkOrder::PreOrder>(checkUses).wasInterrupted());
  }

  KernelOp kernel;
  AxisAnalysis analysis;
};
} // namespace

LogicalResult ssm::checkAxes(KernelOp kernel) {
  if (failed(ScopeChecker(kernel).checkBlock(*kernel.getBody())))
    return failure();
  VarianceChecker checker(kernel);
  auto check = [&](Operation *op) -> WalkResult { return checker.check(op); };
  return failure(kernel.walk<WalkOrder::PreOrder>(check).wasInterrupted());
}
