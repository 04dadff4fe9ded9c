#include "Session.h"

#include "Encoding.h"
#include "SSM/Schedule.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Pipeline/Registration.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm {

std::string LoweredCandidate::getScheduleWords() {
  return plan.getMain() ? plan.getMainAttr().getValue().str() : "";
}

static DialectRegistry createRegistry() {
  DialectRegistry registry;
  registerDialects(registry);
  return registry;
}

/// MLIR's own error would not say what is missing.
static LogicalResult checkCalleesAreDeclared(ModuleOp module) {
  WalkResult result = module.walk([&](func::CallOp call) -> WalkResult {
    FlatSymbolRefAttr callee = call.getCalleeAttr();
    if (!callee || SymbolTable::lookupNearestSymbolFrom(call, callee))
      return WalkResult::advance();
    return emitError(call.getLoc())
           << "function '" << callee.getValue()
           << "' is not in this file; for one of the prelude, add: func.func "
              "private "
           << callee << llvm::formatv("{0}", call.getCalleeType()).str();
  });
  return failure(result.wasInterrupted());
}

Session::Session(const Source &source, const LLVMScope &)
    : backward(source.signature.backward),
      context(createRegistry(), MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
  context.loadAllAvailableDialects();
  files.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(source.text, source.path), SMLoc());
  module = parseSourceFile<ModuleOp>(
      files, ParserConfig(&context, /*verifyAfterParse=*/false));
  require(success(module && succeeded(checkCalleesAreDeclared(*module)) &&
                  succeeded(verify(*module))));
}

LogicalResult Session::divertRemark(Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
    return failure();
  remarkHandler.emitDiagnostic(diagnostic.getLocation(), diagnostic.str(),
                               DiagnosticSeverity::Remark);
  remarks.push_back(std::exchange(remark, {}));
  return success();
}

void Session::require(LogicalResult result) const {
  if (failed(result))
    runtime::fail(SSM_COMPILE_ERROR, StringRef(diagnostics).rtrim().str());
}

SmallVector<LoweredCandidate> Session::findLoweredCandidates() {
  LLVMScope scope;
  SmallVector<plan::FuncOp> plans;
  module->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto plan = dyn_cast<plan::FuncOp>(op))
      plans.push_back(plan);
    return isa<ModuleOp>(op) ? WalkResult::advance() : WalkResult::skip();
  });
  SmallVector<LoweredCandidate> candidates;
  for (plan::FuncOp plan : plans) {
    auto modules = plan->getBlock()->getOps<gpu::GPUModuleOp>();
    if (!llvm::hasSingleElement(modules))
      refuse(plan,
             "a lowered kernel needs one gpu.module beside its plan.func; "
             "--convert-tile-to-nvvm makes it");
    candidates.push_back({plan, *modules.begin()});
  }
  return candidates;
}

std::string Session::describeVariant(const Words &bindings) {
  LLVMScope scope;
  FailureOr<Words> words = completeBindings(*module, bindings, backward);
  require(words);
  return llvm::join(*words, " ");
}

/// Passes recurse along chains of ops, and a caller's stack may be small.
static void runOnLargeStack(function_ref<void()> work) {
  constexpr unsigned stackBytes = 512 << 20;
  try {
    runOnStack(stackBytes, work);
  } catch (const std::system_error &error) {
    runtime::fail(SSM_OUT_OF_MEMORY, error.what());
  }
}

std::vector<Recipe> Session::listCandidates(const LoweringOptions &options) {
  FailureOr<std::vector<Recipe>> recipes;
  runOnLargeStack([&] { recipes = ssm::listCandidates(*module, options); });
  require(recipes);
  return *recipes;
}

bool Session::lower(const LoweringOptions &options, const Recipe &recipe,
                    bool isNeeded) {
  FailureOr<OwningOpRef<ModuleOp>> lowered;
  runOnLargeStack(
      [&] { lowered = lowerCandidate(*module, options, recipe, isNeeded); });
  require(lowered);
  module = std::move(*lowered);
  return static_cast<bool>(module);
}

KernelOp Session::prepare(const Words &bindings) {
  LLVMScope scope;
  require(prepareKernel(*module, bindings, backward, /*exactStrides=*/false));
  return *getOnlyKernel(*module);
}

} // namespace mlir::ssm
