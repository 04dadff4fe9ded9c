// Takes per-thread code through LLVM to PTX.

#include "PTX/PTXOps.h"
#include "SSM/SSMOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "ssm/CodeGen/CodeGen.h"
#include "ssm/CodeGen/Passes.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Support/LLVMScope.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"

#include <future>
#include <mutex>

namespace mlir::ssm {

static std::unique_ptr<llvm::TargetMachine>
createTargetMachine(const Target &target) {
  static std::once_flag once;
  std::call_once(once, [] {
    // 32-bit shared pointers save registers. LLVM offers them only as a flag.
    StringRef flag = "nvptx-short-ptr";
    llvm::cl::getRegisteredOptions()[flag]->addOccurrence(0, flag, "true");
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.name, "+ptx87", {}, std::nullopt,
                                std::nullopt,
                                llvm::CodeGenOptLevel::Aggressive));
}

static bool existsOn(Operation *op, const Target &target) {
  using namespace NVVM;
  if (isa<ptx::WgmmaOp, ptx::WgmmaFenceOp, ptx::WgmmaWaitOp,
          WgmmaFenceAlignedOp, WgmmaGroupSyncAlignedOp, WgmmaWaitGroupSyncOp,
          SetMaxRegisterOp>(op))
    return target.hasWarpgroupMma();
  if (isa<CpAsyncBulkTensorGlobalToSharedClusterOp,
          CpAsyncBulkTensorSharedCTAToGlobalOp, CpAsyncBulkCommitGroupOp,
          CpAsyncBulkWaitGroupOp, MBarrierArriveExpectTxOp, MBarrierExpectTxOp,
          MBarrierTryWaitParityOp, FenceMbarrierInitOp, FenceProxyOp,
          ElectSyncOp>(op))
    return target.capability >= 90;
  if (isa<StMatrixOp>(op))
    return target.hasStoreMatrix();
  return !isa<GriddepcontrolOp>(op) || target.hasDependentLaunch();
}

/// LLVM would not say where an instruction that it cannot select came from.
static LogicalResult checkInstructions(gpu::GPUModuleOp module,
                                       const Target &target) {
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (!existsOn(op, target))
      return op->emitOpError("does not exist on ") << target.name;
    if (!target.hasTensorCopies() &&
        isa<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp,
            NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(op))
      return op->emitOpError("is not compiled for ")
             << target.name << ", whose drivers can fault on tensor maps";
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// Keeps LLVM from copying a warp-wide instruction into the arms of a branch.
/// `llvm.inline_asm` has no attribute for this.
static void markConvergent(llvm::Module &module) {
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction))
        if (auto *text = dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
            text && text->getAsmString().contains(".aligned")) {
          call->setConvergent();
          function.setConvergent();
        }
}

namespace {
/// Skips the passes that trade registers for fewer instructions in a loop. LLVM
/// cannot see how few are left; ptxas can, and hoists what fits.
struct NoHoisting : llvm::OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef) const override {
    return pass != "LICMPass" && pass != "Loop Strength Reduction" &&
           pass != "early-machinelicm";
  }
};
} // namespace

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The schedule has already chosen how far to unroll and what to vectorise.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopInterleaving = false;
  tuning.LoopVectorization = false;
  tuning.SLPVectorization = false;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback(
      [&](StringRef pass, const llvm::Any &) {
        llvm::OptPassGate &gate = module.getContext().getOptPassGate();
        return !gate.isEnabled() || gate.shouldRunPass(pass, {});
      });
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O3)
      .run(module, modules);
}

static llvm::Expected<std::string> emitKernel(llvm::Module &module,
                                              const Target &target) {
  LLVMScope scope;
  std::unique_ptr<llvm::TargetMachine> machine = createTargetMachine(target);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  std::string errors;
  llvm::raw_string_ostream errorStream(errors);
  if (llvm::verifyModule(module, &errorStream))
    return llvm::createStringError("invalid per-thread code: " + errors);
  optimize(module, *machine);

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                   llvm::CodeGenFileType::AssemblyFile))
    return llvm::createStringError("LLVM cannot emit PTX");
  passes.run(module);
  return std::string(ptx);
}

DeviceModule::DeviceModule(const Target &target) : target(target) {}
DeviceModule::DeviceModule(DeviceModule &&) noexcept = default;
DeviceModule::~DeviceModule() = default;

FailureOr<DeviceModule> DeviceModule::translate(gpu::GPUModuleOp module,
                                                const Target &target) {
  LLVMScope scope;
  if (failed(checkInstructions(module, target)) ||
      failed(ptx::checkUnpredicated(module)))
    return failure();
  PassManager passes = PassManager::on<gpu::GPUModuleOp>(module.getContext());
  passes.addPass(createPredicateAccessesPass());
  passes.addPass(createWriteInlinePtxPass());
  if (failed(passes.run(module)))
    return failure();
  registerGPUDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  registerNVVMDialectTranslation(*module.getContext());

  SmallVector<Operation *> kernels, declarations;
  for (Operation &op : *module.getBody())
    (op.hasAttr(NVVM::NVVMDialect::getKernelFuncAttrName()) ? kernels
                                                            : declarations)
        .push_back(&op);
  // Even a module with no kernels has a header.
  if (kernels.empty())
    kernels.push_back(nullptr);
  DeviceModule code(target);
  for (Operation *kernel : kernels) {
    OpBuilder builder(module.getContext());
    OwningOpRef<gpu::GPUModuleOp> alone =
        gpu::GPUModuleOp::create(builder, module.getLoc(), module.getName());
    builder.setInsertionPointToEnd(alone->getBody());
    for (Operation *declaration : declarations)
      builder.clone(*declaration);
    if (kernel)
      builder.clone(*kernel);

    auto &[context, translated] =
        code.kernels.emplace_back(std::make_unique<llvm::LLVMContext>());
    context->setDiscardValueNames(true);
    translated = translateModuleToLLVMIR(*alone, *context, "kernels",
                                         /*disableVerification=*/true);
    if (!translated)
      return failure();
    markConvergent(*translated);
    static NoHoisting noHoisting;
    if (kernel && SSMDialect::NoHoistingAttrHelper(module.getContext())
                      .isAttrPresent(kernel))
      context->setOptPassGate(noHoisting);
  }
  return code;
}

// LLVM's thread pool would end the process if a thread could not start.
llvm::Expected<std::string> DeviceModule::emitPtx() try {
  auto emit = [&](llvm::Module *module) {
    llvm::Expected<std::string> text = emitKernel(*module, target);
    if (!text)
      throw std::runtime_error(toString(text.takeError()));
    return std::move(*text);
  };
  std::vector<std::future<std::string>> started;
  for (Kernel &kernel : kernels)
    started.push_back(
        std::async(std::launch::async, emit, kernel.module.get()));

  std::string ptx;
  for (std::future<std::string> &result : started) {
    std::string text = result.get();
    // A file has one header, which ends with this line.
    StringRef body = StringRef(text).split(".address_size 64").second;
    ptx += ptx.empty() ? text : body.str();
  }
  return ptx;
} catch (const std::exception &error) {
  return llvm::createStringError(Twine("cannot emit PTX: ") + error.what());
}

} // namespace mlir::ssm
