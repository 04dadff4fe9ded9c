#include "CostModel.h"
#include "DescribeWork.h"
#include "ssm/Schedule/Passes.h"

#include <cmath>

namespace mlir::ssm {
#define GEN_PASS_DEF_ESTIMATETIMESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
struct EstimateTimes : ssm::impl::EstimateTimesPassBase<EstimateTimes> {
  using Base::Base;

  void runOnOperation() override {
    KernelOp kernel = getOperation();
    llvm::Expected<Target> target = Target::lookup(arch);
    if (!target) {
      kernel.emitError(llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    AxisTable table(kernel);
    AxisAnalysis analysis(kernel);
    for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
      if (!launch.getSchedule())
        continue;
      BlockTimes<double> times =
          estimateCost(describeWork(launch.getBody(), table, analysis),
                       launch.getScheduleAttr().getValue(), *target)
              .times;
      auto round = [](double nanoseconds) {
        return static_cast<int64_t>(
            std::round(std::min(nanoseconds, double{TimesAttr::longest})));
      };
      launch.setTimesAttr(
          TimesAttr::get(&getContext(), round(times.busy.once),
                         round(times.busy.each), round(times.latency.once),
                         round(times.latency.each), round(times.memory.once),
                         round(times.memory.each), round(times.resident)));
    }
  }
};
} // namespace
