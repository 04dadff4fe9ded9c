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
      Workload work = describeWork(launch.getBody(), table, analysis);
      LaunchCost cost =
          estimateCost(work, launch.getScheduleAttr().getValue(), *target);
      BlockTimes<double> &times = cost.times;
      // A loop that only updates and saves a state waits for its stores, which
      // leave an SM no faster by TMA than from threads.
      if (work.gemms.size() == 1)
        times.latency.each = std::max(times.latency.each, cost.storing);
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
