#include "ssm/Frontend/Frontend.h"

#include "Variant.h"
#include "mlir/Pass/PassManager.h"
#include "ssm/Frontend/Passes.h"

using namespace mlir;
using namespace mlir::ssm;

FailureOr<KernelOp> ssm::getOnlyKernel(ModuleOp module) {
  auto kernels = llvm::to_vector(module.getOps<KernelOp>());
  if (kernels.size() != 1)
    return emitError(module.getLoc(), "expected one ssm.kernel, but found ")
           << kernels.size();
  return kernels.front();
}

template <typename... Passes>
static LogicalResult runPasses(ModuleOp module, Passes... passes) {
  PassManager manager(module.getContext());
  (manager.addPass(std::move(passes)), ...);
  return manager.run(module);
}

static FailureOr<KernelOp> inlineAndCheck(ModuleOp module) {
  if (failed(runPasses(module, createInlinePass(), createCheckPass())))
    return failure();
  return getOnlyKernel(module);
}

static LogicalResult specialize(ModuleOp module, ArrayRef<std::string> bindings,
                                bool exactStrides) {
  return runPasses(
      module, createSpecializePass(
                  {llvm::to_vector_of<std::string>(bindings), exactStrides}));
}

static LogicalResult bindVariant(KernelOp kernel,
                                 ArrayRef<std::string> bindings, bool backward,
                                 bool exactStrides) {
  if (backward)
    return emitError(kernel.getLoc(), "derivatives are not implemented yet");
  return specialize(kernel->getParentOfType<ModuleOp>(), bindings,
                    exactStrides);
}

LogicalResult ssm::prepareSignature(ModuleOp module, bool backward) {
  FailureOr<KernelOp> kernel = inlineAndCheck(module);
  if (failed(kernel))
    return failure();
  if (backward)
    return emitError(module.getLoc(), "derivatives are not implemented yet");
  return success();
}

LogicalResult ssm::prepareKernel(ModuleOp module,
                                 ArrayRef<std::string> bindings, bool backward,
                                 bool exactStrides) {
  FailureOr<KernelOp> kernel = inlineAndCheck(module);
  if (failed(kernel) ||
      failed(bindVariant(*kernel, bindings, backward, exactStrides)))
    return failure();
  return runPasses(module, createExpandRecurrencePass(), createExpandAxesPass(),
                   createExpandTakePass());
}

FailureOr<std::vector<std::string>>
ssm::completeBindings(ModuleOp source, ArrayRef<std::string> bindings,
                      bool backward) {
  OwningOpRef<ModuleOp> module = source.clone();
  FailureOr<KernelOp> kernel = inlineAndCheck(*module);
  if (failed(kernel))
    return failure();
  SmallVector<StringAttr> bindableAxes = getBindableAxes(*kernel);
  if (failed(bindVariant(*kernel, bindings, backward, /*exactStrides=*/false)))
    return failure();
  return describeVariant(*kernel, bindableAxes);
}
