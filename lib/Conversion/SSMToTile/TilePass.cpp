#include "LaunchTiler.h"
#include "PlanTime.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Schedule/LaunchForm.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_TILEPASS
#include "ssm/Conversion/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static LogicalResult tileKernel(KernelOp kernel) {
  using enum LaunchForm;
  if (failed(requireLaunches(kernel,
                             {Scheduled, GradientsExpanded, ExtremesSaved,
                              MimoExpanded, Outlined, ScansChunked, Fused},
                             "ssm-tile")))
    return failure();

  AxisTable table(kernel);
  AxisAnalysis analysis(kernel);
  HostBuilder host(kernel, table);
  FoldingBuilder &b = host.getBuilder();
  Block *plan = b.getBlock();
  Value time = b.i64(0);
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    FailureOr<tile::LaunchOp> tiled =
        LaunchTiler(launch, launch.getScheduleAttr().getValue(), host, table,
                    analysis)
            .run();
    if (failed(tiled))
      return failure();
    if (launch.getTimes())
      time =
          b.add(time, buildLaunchTime(launch, tiled->getBlocks(), host, table));
    (*tiled)->setDiscardableAttrs(launch->getDiscardableAttrDictionary());
    plan->push_back(*tiled);
  }
  if (kernel.getSchedule()) {
    const Schedule &main = kernel.getScheduleAttr().getValue();
    if (main.favor)
      time = b.ceilDiv(b.mul(time, b.i64(100 - main.favor)), b.i64(100));
    plan::EstimateOp::create(b, time,
                             kernel.getExactStrides() ? !main.aligned : 2);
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
