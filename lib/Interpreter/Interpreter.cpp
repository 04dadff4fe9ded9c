#include "ssm/Interpreter/Interpreter.h"

#include "Evaluator.h"

using namespace mlir;
using namespace mlir::ssm;

static llvm::Expected<KernelOp> getSpecializedKernel(ModuleOp module) {
  auto kernels = module.getOps<KernelOp>();
  if (!llvm::hasSingleElement(kernels) || !(*kernels.begin()).getSpecialized())
    return llvm::createStringError(
        "the interpreter needs exactly one kernel, and a specialised one");
  return *kernels.begin();
}

llvm::Expected<llvm::StringMap<SmallVector<int64_t>>>
ssm::inferOutputShapes(ModuleOp module, const HostArguments &arguments) {
  llvm::Expected<KernelOp> kernel = getSpecializedKernel(module);
  if (!kernel)
    return kernel.takeError();
  interpreter::Evaluator evaluator(*kernel, arguments);
  if (llvm::Error error = evaluator.prepare())
    return error;
  llvm::StringMap<SmallVector<int64_t>> shapes;
  for (Value argument : kernel->getBody()->getArguments())
    if (ArgumentAttr info = kernel->getInfo(argument);
        info.getKind() == ArgumentKind::Out && info.getStorage())
      if (llvm::Error error =
              evaluator.getShape(argument).moveInto(shapes[info.getName()]))
        return error;
  return shapes;
}

llvm::Error ssm::interpretKernel(ModuleOp module,
                                 const HostArguments &arguments) {
  llvm::Expected<KernelOp> kernel = getSpecializedKernel(module);
  if (!kernel)
    return kernel.takeError();
  interpreter::Evaluator evaluator(*kernel, arguments);
  if (llvm::Error error = evaluator.prepare())
    return error;
  return evaluator.run();
}
