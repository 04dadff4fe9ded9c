#include "Import.h"

#include "PTX/PTXOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "ssm/Support/Location.h"
#include "llvm/ADT/TypeSwitch.h"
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

/// An op that has no intrinsic becomes inline assembly whose whole text is the
/// name of one of the machine's instructions.
static void nameInstruction(Operation *any) {
  ImplicitLocOpBuilder b(any->getLoc(), any);
  auto number = [&](int64_t value) -> Value {
    return LLVM::ConstantOp::create(b, b.getI32Type(), value);
  };
  auto call = [&](StringRef name, ValueRange operands, TypeRange results = {}) {
    return ptx::buildAssembly(b, name, results, operands);
  };
  using Results = std::optional<SmallVector<Value>>;
  Results results =
      llvm::TypeSwitch<Operation *, Results>(any)
          .Case([&](ptx::WgmmaOp op) {
            SmallVector<Value> operands = {
                number(op.getN()),
                number(op.hasRegisterA()),
                number(op.getTransposeA()),
                number(op.getTransposeB()),
                number(!op.getAccumulators().empty()),
                op.getB()};
            for (unsigned i = 0; i < 4; ++i)
              operands.push_back(op.getA()[op.hasRegisterA() ? i : 0]);
            llvm::append_range(operands, op.getAccumulators());
            return call(op.getElement().isF32()    ? "wgmma.tf32"
                        : op.getElement().isBF16() ? "wgmma.bf16"
                                                   : "wgmma.f16",
                        operands, op.getResultTypes());
          })
          .Case([&](ptx::WgmmaFenceOp op) {
            call("wgmma.fence.sync.aligned", {});
            return SmallVector<Value>(op.getValues());
          })
          .Case([](ptx::SettleOp op) {
            return SmallVector<Value>(op.getValues());
          })
          .Case([&](ptx::WgmmaWaitOp op) {
            call("wgmma.wait_group.sync.aligned", number(op.getPending()));
            return llvm::map_to_vector(op.getValues(), [&](Value value) {
              return value.getType().isF32()
                         ? call("wgmma.result", value, value.getType()).front()
                         : value;
            });
          })
          .Case([&](NVVM::MBarrierTryWaitParityOp op) {
            return call("mbarrier.wait.parity", {op.getAddr(), op.getPhase()});
          })
          .Case([&](NVVM::BarrierArriveOp op) {
            Value id = op.getBarrierId();
            return call("barrier.cta.arrive.aligned.count",
                        {id ? id : number(0), op.getNumberOfThreads()});
          })
          .Default(std::nullopt);
  if (!results)
    return;
  any->replaceAllUsesWith(*results);
  any->erase();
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
    function.walk(nameInstruction);
  }

  std::string errors;
  ScopedDiagnosticHandler handler(
      module.getContext(), [&](Diagnostic &error) { errors += error.str(); });
  if (succeeded(ptx::checkUnpredicated(*copy)))
    code.module = translateModuleToLLVMIR(*copy, context, "kernels",
                                          /*disableVerification=*/true);
  llvm::raw_string_ostream stream(errors);
  if (!code.module || llvm::verifyModule(*code.module, &stream))
    return llvm::createStringError("cannot emulate the module: " + errors);
  return code;
}

} // namespace mlir::ssm::emulator
