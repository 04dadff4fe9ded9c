#include "ssm/Frontend/Form.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Scheduler.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_CHOOSESCHEDULEPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
struct ChooseSchedule : ssm::impl::ChooseSchedulePassBase<ChooseSchedule> {
  using Base::Base;
  explicit ChooseSchedule(Scheduler &scheduler) : given(&scheduler) {}

  LogicalResult scheduleByOptions(KernelOp kernel) {
    StringRef name = arch;
    if (name.empty())
      name = warpgroups ? "sm_90a" : "sm_80";
    llvm::Expected<Target> target = Target::lookup(name);
    if (!target)
      return kernel.emitError(llvm::toString(target.takeError()));
    FailureOr<ScheduleWords> pinned =
        ScheduleWords::parse(words, kernel.getLoc());
    if (failed(pinned))
      return failure();
    Scheduler scheduler(
        *target, {.exactStrides = kernel.getExactStrides(),
                  .aligned = kernel.getExactStrides(),
                  .strategy = pinned->getStrategy().value_or(Strategy::Serial),
                  .words = *pinned,
                  .isFinal = true});
    return scheduler.schedule(kernel);
  }

  void runOnOperation() override {
    KernelOp kernel = getOperation();
    if (kernel.getOps<LaunchOp>().empty() && !kernel.getSchedule() &&
        failed(requireForm(kernel, Form::AxesExpanded, getArgument())))
      return signalPassFailure();
    if (failed(given ? given->schedule(kernel) : scheduleByOptions(kernel)))
      signalPassFailure();
  }

  Scheduler *given = nullptr;
};
} // namespace

std::unique_ptr<Pass> ssm::createChooseSchedulePass(Scheduler &scheduler) {
  return std::make_unique<ChooseSchedule>(scheduler);
}
