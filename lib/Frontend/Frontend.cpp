#include "ssm/Frontend/Frontend.h"

#include "Variant.h"
#include "mlir/Pass/PassManager.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"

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

void ssm::addVariantPasses(OpPassManager &passes,
                           ArrayRef<std::string> bindings, bool backward,
                           bool exactStrides, bool raise) {
  SmallVector<std::string> words(bindings);
  passes.addPass(backward
                     ? createDifferentiatePass({words, exactStrides, raise})
                     : createSpecializePass({words, exactStrides}));
  if (raise && !backward) {
    passes.addPass(createRaisePass());
    passes.addPass(createMoveScalesPass());
  }
}

LogicalResult ssm::prepareSignature(ModuleOp module, bool backward) {
  FailureOr<KernelOp> kernel = inlineAndCheck(module);
  if (failed(kernel))
    return failure();
  return backward ? declareGradients(*kernel) : success();
}

void ssm::addCoreFormPasses(OpPassManager &passes,
                            ArrayRef<std::string> bindings, bool backward,
                            bool exactStrides, bool raise) {
  addVariantPasses(passes, bindings, backward, exactStrides, raise);
  passes.addPass(createExpandRecurrencePass());
  passes.addPass(createExpandSequencesPass());
  passes.addPass(createExpandAxesPass());
  passes.addPass(createExpandTakePass());
}

LogicalResult ssm::prepareKernel(ModuleOp module,
                                 ArrayRef<std::string> bindings, bool backward,
                                 bool exactStrides) {
  if (failed(inlineAndCheck(module)))
    return failure();
  PassManager passes(module.getContext());
  addCoreFormPasses(passes, bindings, backward, exactStrides, /*raise=*/false);
  return passes.run(module);
}

FailureOr<std::vector<std::string>>
ssm::completeBindings(ModuleOp source, ArrayRef<std::string> bindings,
                      bool backward) {
  OwningOpRef<ModuleOp> module = source.clone();
  FailureOr<KernelOp> kernel = inlineAndCheck(*module);
  if (failed(kernel))
    return failure();
  SmallVector<StringAttr> bindableAxes = getBindableAxes(*kernel);
  PassManager passes(module->getContext());
  addVariantPasses(passes, bindings, backward, /*exactStrides=*/false,
                   /*raise=*/false);
  if (failed(passes.run(*module)))
    return failure();
  return describeVariant(*kernel, bindableAxes);
}
