// `ssm-lower`: what the driver does, as a pipeline of `ssm-opt`.

#include "mlir/Pass/PassRegistry.h"
#include "ssm/Pipeline/Lowering.h"
#include "ssm/Pipeline/Registration.h"

#include <set>

using namespace mlir;
using namespace mlir::ssm;

namespace {
struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerPass)

  LowerPass() = default;
  LowerPass(const LowerPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "ssm-lower"; }
  StringRef getDescription() const override {
    return "Lowers a source kernel to its candidates' plans and per-thread "
           "code";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }
  LogicalResult lower(ModuleOp root);

  ListOption<std::string> bindings{*this, "bindings",
                                   llvm::cl::desc("name=value words")};
  Option<std::string> arch{*this, "arch", llvm::cl::desc("The architecture"),
                           llvm::cl::init("sm_80")};
  Option<std::string> schedule{*this, "schedule",
                               llvm::cl::desc("Schedule words to pin")};
  Option<bool> backward{*this, "backward",
                        llvm::cl::desc("Lower the kernel's derivative")};
  Option<bool> residuals{
      *this, "residuals",
      llvm::cl::desc("Save residuals, or read them in a derivative")};
  Option<bool> exactStrides{
      *this, "exact-strides",
      llvm::cl::desc("If false, lower only the candidate for any strides"),
      llvm::cl::init(true)};
  Option<int> candidate{
      *this, "candidate",
      llvm::cl::desc("Lower only the candidate with this number"),
      llvm::cl::init(-1)};
};
} // namespace

/// The first candidate takes the kernel's place, and each other one is a nested
/// module.
LogicalResult LowerPass::lower(ModuleOp root) {
  llvm::Expected<Target> target = Target::lookup(arch);
  if (!target)
    return emitError(root.getLoc(), llvm::toString(target.takeError()));
  LoweringOptions options{.bindings = {bindings.begin(), bindings.end()},
                          .target = *target,
                          .backward = backward,
                          .schedule = {schedule},
                          .explains = false,
                          .residuals = residuals};
  FailureOr<std::vector<Recipe>> recipes = listCandidates(root, options);
  if (failed(recipes))
    return failure();
  ArrayRef<Recipe> wanted = *recipes;
  if (candidate >= std::ssize(wanted))
    return emitError(root.getLoc(), "the variant has only ")
           << wanted.size() << " candidates";
  if (!exactStrides) {
    recipes->back().words = recipes->front().words;
    wanted = wanted.take_back();
  } else if (candidate >= 0) {
    wanted = wanted.slice(candidate, 1);
  }

  // As a nested pipeline, each step obeys flags such as -mlir-print-ir-after.
  auto runNested = [&](OpPassManager &passes, ModuleOp module) {
    root.push_back(module);
    LogicalResult result = runPipeline(passes, module);
    module->remove();
    return result;
  };
  // Each candidate, and each revision of one, would repeat a remark.
  std::set<std::pair<const void *, std::string>> remarks;
  ScopedDiagnosticHandler once(&getContext(), [&](Diagnostic &found) {
    return success(
        found.getSeverity() == DiagnosticSeverity::Remark &&
        !remarks.emplace(found.getLocation().getAsOpaquePointer(), found.str())
             .second);
  });
  SmallVector<OwningOpRef<ModuleOp>> lowered;
  for (const Recipe &recipe : wanted) {
    FailureOr<OwningOpRef<ModuleOp>> module =
        lowerCandidate(root, options, recipe, lowered.empty(), runNested);
    if (failed(module))
      return failure();
    if (*module)
      lowered.push_back(std::move(*module));
  }
  root.getBodyRegion().takeBody(lowered.front()->getBodyRegion());
  for (OwningOpRef<ModuleOp> &module : llvm::drop_begin(lowered))
    root.push_back(module.release());
  return success();
}

void ssm::registerLoweringPipeline() { PassRegistration<LowerPass>(); }
