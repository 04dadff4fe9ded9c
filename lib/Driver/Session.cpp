#include "Session.h"

#include "mlir/Parser/Parser.h"
#include "ssm/Driver/Tuning.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Pipeline/Lowering.h"
#include "ssm/Pipeline/Registration.h"
#include "ssm/Schedule/Schedule.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ProgramStack.h"

namespace mlir::ssm {

std::string LoweredCandidate::getScheduleWords() {
  auto words = plan->getParentOp()->getAttrOfType<StringAttr>(scheduleAttrName);
  return words ? words.str() : "";
}

static DialectRegistry createRegistry() {
  DialectRegistry registry;
  registerDialects(registry);
  return registry;
}

Session::Session(const Source &source)
    : name(source.signature.name), backward(source.signature.backward),
      context(createRegistry(), MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
  context.loadAllAvailableDialects();
  files.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(source.text, source.path), SMLoc());
  module = parseSourceFile<ModuleOp>(files, &context);
  require(success(static_cast<bool>(module)));
}

void Session::require(LogicalResult result) const {
  if (failed(result))
    runtime::fail(SSM_COMPILE_ERROR, StringRef(diagnostics).rtrim().str());
}

static SmallVector<LoweredCandidate> findCandidates(ModuleOp root,
                                                    const Session &session) {
  SmallVector<plan::FuncOp> plans;
  root.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto plan = dyn_cast<plan::FuncOp>(op))
      plans.push_back(plan);
    return isa<ModuleOp>(op) ? WalkResult::advance() : WalkResult::skip();
  });
  SmallVector<LoweredCandidate> candidates;
  for (plan::FuncOp plan : plans) {
    auto modules = plan->getBlock()->getOps<gpu::GPUModuleOp>();
    if (!llvm::hasSingleElement(modules))
      session.require(plan.emitOpError("expects one gpu.module beside it"));
    candidates.push_back({plan, *modules.begin()});
  }
  return candidates;
}

SmallVector<LoweredCandidate> Session::findLoweredCandidates() {
  return findCandidates(*module, *this);
}

std::string Session::describeVariant(const Words &bindings) {
  FailureOr<Words> words = completeBindings(*module, bindings, backward);
  require(words);
  return llvm::join(*words, " ");
}

Words Session::findTunedSchedules(const CompileOptions &options) {
  Words schedules;
  std::vector<TunedSchedule> saved =
      loadTuning(name, options.architecture.str());
  std::string variant = saved.empty() ? "" : describeVariant(options.bindings);
  for (const TunedSchedule &tuned : saved)
    if (tuned.variant == variant)
      schedules.push_back(tuned.schedule);
  if (!options.tuned.empty())
    schedules.push_back(options.tuned);
  return schedules;
}

/// Passes recurse along chains of ops, and a caller's stack may be small.
static auto lowerOnLargeStack(ModuleOp source, const LoweringOptions &options) {
  constexpr unsigned stackBytes = 512 << 20;
  FailureOr<std::vector<OwningOpRef<ModuleOp>>> modules;
  llvm::runOnNewStack(stackBytes,
                      [&] { modules = lowerKernel(source, options); });
  return modules;
}

SmallVector<LoweredCandidate> Session::lower(const CompileOptions &options) {
  SmallVector<LoweredCandidate> candidates = findLoweredCandidates();
  if (!candidates.empty()) {
    if (!options.schedule.empty())
      runtime::fail(SSM_COMPILE_ERROR,
                    "a kernel that is already lowered takes no schedule");
    return candidates;
  }
  LoweringOptions lowering{.bindings = options.bindings,
                           .target = options.architecture.lowered,
                           .backward = backward,
                           .schedule = options.schedule,
                           .anyStrides = options.anyStrides};
  if (options.schedule.empty())
    lowering.tuned = findTunedSchedules(options);
  auto modules = lowerOnLargeStack(*module, lowering);
  // The kernel or the compiler may have changed since they were saved.
  if (failed(modules) && !lowering.tuned.empty()) {
    diagnostics.clear();
    lowering.tuned.clear();
    modules = lowerOnLargeStack(*module, lowering);
    if (succeeded(modules))
      stream << "warning: the tuned schedules no longer compile, and are "
                "ignored\n";
  }
  require(modules);
  lowered = std::move(*modules);
  for (OwningOpRef<ModuleOp> &candidate : lowered)
    candidates.append(findCandidates(*candidate, *this));
  if (candidates.empty())
    require(emitError(module->getLoc(), "no schedule suits this variant"));
  return candidates;
}

KernelOp Session::prepare(const Words &bindings) {
  require(prepareKernel(*module, bindings, backward, /*exactStrides=*/false));
  return *getOnlyKernel(*module);
}

} // namespace mlir::ssm
