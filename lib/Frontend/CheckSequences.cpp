#include "CheckAxes.h"
#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

/// The axes that `op` declares, factors or measures.
static SmallVector<StringAttr> getMentionedAxes(Operation *op) {
  using Axes = SmallVector<StringAttr>;
  return llvm::TypeSwitch<Operation *, Axes>(op)
      .Case([](AxisOp axis) { return Axes{axis.getNameAttr()}; })
      .Case([](FactorOp factor) {
        return Axes{factor.getAxisAttr(), factor.getOuterAttr(),
                    factor.getInnerAttr()};
      })
      .Case<IndexOp, ExtentOp>([](auto use) { return Axes{use.getAxisAttr()}; })
      .Case([](AccessOpInterface access) {
        return Axes(access.getBuffer().getType().getAxes());
      })
      .Default(getCrossedAxes);
}

namespace {
class SequenceChecker {
public:
  SequenceChecker(KernelOp kernel, SequencesOp declaration)
      : kernel(kernel), declaration(declaration),
        sequence(declaration.getSequenceAttr()),
        batch(declaration.getBatchAttr()), time(declaration.getTimeAttr()),
        analysis(kernel) {}

  LogicalResult run() {
    if (!getInputAxes(kernel).contains(time))
      return emitError(declaration.getLoc(), "no input names axis ")
             << quote(time);
    for (Value argument : kernel.getBody()->getArguments())
      if (auto type = dyn_cast<BufferType>(argument.getType());
          type && llvm::is_contained(type.getAxes(), batch) !=
                      llvm::is_contained(type.getAxes(), time))
        return emitError(argument.getLoc(), "a buffer must name both ")
               << quote(batch) << " and " << quote(time) << " or neither; "
               << quote(sequence) << " has one position for each sequence";
    auto visit = [&](Operation *op) -> WalkResult {
      return failure(failed(checkPlace(op)) || failed(checkIndependence(op)));
    };
    return failure(kernel.walk<WalkOrder::PreOrder>(visit).wasInterrupted());
  }

private:
  static std::string quote(StringAttr axis) { return "'" + axis.str() + "'"; }

  LogicalResult checkPlace(Operation *op) {
    if (isa<SequencesOp>(op) && std::exchange(isDeclared, true))
      return emitError(op->getLoc(), "sequences are declared twice");
    for (StringAttr axis : getMentionedAxes(op)) {
      if (!llvm::is_contained({sequence, batch, time}, axis))
        continue;
      if (isa<AxisOp, FactorOp>(op))
        return emitError(op->getLoc(), "axis ")
               << quote(axis)
               << " belongs to ssm.sequences, so it cannot be declared or "
                  "factored";
      if (!isDeclared)
        return emitError(op->getLoc(), "axis ")
               << quote(axis) << " is used before ssm.sequences";
    }
    return success();
  }

  /// Only a sum over whole sequences may mix one with another.
  LogicalResult checkIndependence(Operation *op) {
    SmallVector<StringAttr> named = getCrossedAxes(op);
    bool mayNameBatch = false;
    bool misusesTime = false;
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](AccessOpInterface access) {
          named = getAxisNames(access.getIndexed());
        })
        .Case([&](SumOpInterface sum) {
          mayNameBatch = !analysis.variesOver(sum->getResult(0), time);
        })
        .Case([&](MimoChunkOp) {
          misusesTime = llvm::is_contained(llvm::drop_begin(named), time);
        });
    if (misusesTime)
      return emitError(op->getLoc(), "axis ")
             << quote(time)
             << " is ragged, so it cannot hold keys, values or ranks";
    if (llvm::is_contained(named, sequence) ||
        (llvm::is_contained(named, batch) && !mayNameBatch))
      return emitError(op->getLoc())
             << op->getName() << " would mix sequences; only a sum over "
             << quote(batch) << " that leaves no " << quote(time) << " may";
    return success();
  }

  KernelOp kernel;
  SequencesOp declaration;
  StringAttr sequence, batch, time;
  AxisAnalysis analysis;
  bool isDeclared = false;
};
} // namespace

LogicalResult ssm::checkSequences(KernelOp kernel) {
  SequencesOp declaration = findSequences(kernel);
  return declaration ? SequenceChecker(kernel, declaration).run() : success();
}
