#include "Import.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "ssm/Support/Location.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm::emulator {

/// Locations only reach LLVM IR inside a function that has a debug scope.
static void addDebugScope(LLVM::LLVMFuncOp function) {
  MLIRContext *context = function.getContext();
  auto makeId = [&] { return DistinctAttr::create(UnitAttr::get(context)); };
  auto file = LLVM::DIFileAttr::get(context, "ops", "");
  auto unit = LLVM::DICompileUnitAttr::get(
      makeId(), llvm::dwarf::DW_LANG_C, file, StringAttr::get(context), false,
      LLVM::DIEmissionKind::LineTablesOnly);
  auto scope = LLVM::DISubprogramAttr::get(
      context, makeId(), unit, file, function.getNameAttr(),
      function.getNameAttr(), file, 0, 0, LLVM::DISubprogramFlags::Definition,
      LLVM::DISubroutineTypeAttr::get(context, llvm::dwarf::DW_CC_normal, {}),
      {}, {});
  function->setLoc(
      FusedLoc::get(context, {FileLineColLoc::get(context, "", 0, 0)}, scope));
}

/// Plain arithmetic cannot fault, and is most of a kernel.
static bool needsDescription(Operation *op) {
  return isa<NVVM::NVVMDialect>(op->getDialect()) ||
         (!isMemoryEffectFree(op) && !op->hasTrait<OpTrait::IsTerminator>());
}

static void numberOps(LLVM::LLVMFuncOp function,
                      std::vector<std::string> &descriptions) {
  MLIRContext *context = function.getContext();
  DenseMap<OperationName, unsigned> counts;
  function.getBody().walk([&](Operation *op) {
    if (!needsDescription(op))
      return op->setLoc(UnknownLoc::get(context));
    descriptions.push_back(
        llvm::formatv("{0} #{1} at {2}", op->getName().getStringRef(),
                      ++counts[op->getName()], describeLocation(op->getLoc())));
    op->setLoc(FileLineColLoc::get(context, "", descriptions.size() - 1, 0));
  });
}

llvm::Expected<DeviceCode> importDeviceCode(gpu::GPUModuleOp module,
                                            llvm::LLVMContext &context) {
  registerGPUDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  registerNVVMDialectTranslation(*module.getContext());

  DeviceCode code{.descriptions = {"an op"}};
  OwningOpRef<gpu::GPUModuleOp> copy = module.clone();
  for (auto function : copy->getOps<LLVM::LLVMFuncOp>()) {
    if (function.isExternal())
      continue;
    addDebugScope(function);
    numberOps(function, code.descriptions);
  }

  std::string errors;
  ScopedDiagnosticHandler handler(
      module.getContext(), [&](Diagnostic &error) { errors += error.str(); });
  code.module = translateModuleToLLVMIR(*copy, context, "kernels",
                                        /*disableVerification=*/true);
  llvm::raw_string_ostream stream(errors);
  if (!code.module || llvm::verifyModule(*code.module, &stream))
    return llvm::createStringError("cannot emulate the module: " + errors);
  return code;
}

} // namespace mlir::ssm::emulator
