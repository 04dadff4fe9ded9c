#include "ssm/Frontend/Form.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

/// Fails at the first op of `kernel` that `giver` would have removed.
static LogicalResult requireNone(KernelOp kernel,
                                 function_ref<bool(Operation *)> isLeft,
                                 StringRef pass, StringRef what,
                                 StringRef giver) {
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (!isLeft(op))
      return success();
    return emitError(op->getLoc())
           << pass << " needs " << what << "; run " << giver << " first";
  });
  return failure(result.wasInterrupted());
}

static bool hasImplicitPositions(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([](AccessOpInterface access) {
        return access.getIndices().size() !=
               access.getBuffer().getType().getAxes().size();
      })
      .Default(llvm::IsaPred<FactorOp>);
}

LogicalResult ssm::requireNoCalls(KernelOp kernel, StringRef pass) {
  return requireNone(kernel, llvm::IsaPred<func::CallOp, FunctionCallOp>, pass,
                     "a kernel without calls", "ssm-inline");
}

LogicalResult ssm::requireForm(KernelOp kernel, Form form, StringRef pass) {
  if (kernel.getSchedule())
    return emitError(kernel.getLoc())
           << pass
           << " needs a kernel without a schedule; run it before "
              "ssm-choose-schedule";
  if (failed(requireNoCalls(kernel, pass)))
    return failure();
  if (form >= Form::Specialized && !kernel.getSpecialized())
    return emitError(kernel.getLoc())
           << pass
           << " needs a specialised kernel; run ssm-specialize or "
              "ssm-differentiate first";
  if (form >= Form::SequencesExpanded &&
      failed(requireNone(kernel, llvm::IsaPred<SequencesOp>, pass,
                         "a kernel without ssm.sequences",
                         "ssm-expand-sequences")))
    return failure();
  if (form >= Form::AxesExpanded)
    return requireNone(kernel, hasImplicitPositions, pass,
                       "unfactored axes and an index for each",
                       "ssm-expand-axes");
  return success();
}
