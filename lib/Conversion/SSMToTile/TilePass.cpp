#include "LaunchTiler.h"
#include "ssm/Conversion/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_TILEPASS
#include "ssm/Conversion/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static LogicalResult tileKernel(KernelOp kernel) {
  SmallVector<std::pair<LaunchOp, Schedule>> launches;
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    if (!launch.getSchedule())
      return launch.emitError("expected a launch with a schedule");
    FailureOr<Schedule> schedule =
        Schedule::parse(*launch.getSchedule(), launch);
    if (failed(schedule))
      return failure();
    launches.emplace_back(launch, *schedule);
  }

  AxisTable table(kernel);
  AxisAnalysis analysis(kernel);
  StringRef strategy = getStrategyName(Strategy::Serial);
  if (auto words = kernel->getAttrOfType<StringAttr>(scheduleAttrName)) {
    kernel->getParentOp()->setAttr(scheduleAttrName, words);
    strategy = words.getValue().split(' ').first;
  }
  HostBuilder host(kernel, table, strategy);
  Block *plan = host.getBuilder().getBlock();
  for (auto &[launch, schedule] : launches) {
    FailureOr<tile::LaunchOp> tiled =
        LaunchTiler(launch, schedule, host, table, analysis).run();
    if (failed(tiled))
      return failure();
    plan->push_back(*tiled);
  }
  kernel.erase();
  return success();
}

namespace {
struct Tile : ssm::impl::TilePassBase<Tile> {
  void runOnOperation() override {
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>()))
      if (failed(tileKernel(kernel)))
        return signalPassFailure();
  }
};
} // namespace
