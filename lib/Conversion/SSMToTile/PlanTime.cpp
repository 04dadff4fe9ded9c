#include "PlanTime.h"
#include "SSM/Schedule.h"

#include "ssm/Schedule/LaunchTime.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// A plan's arithmetic, for LaunchTime.h.
struct PlanMath {
  Value constant(int64_t a) { return b.i64(a); }
  Value add(Value x, Value y) { return b.add(x, y); }
  Value mul(Value x, Value y) { return b.mul(x, y); }
  Value div(Value x, Value y) { return b.createOrFold<arith::DivSIOp>(x, y); }
  Value ceilDiv(Value x, Value y) { return b.ceilDiv(x, y); }
  Value min(Value x, Value y) { return b.min(x, y); }
  Value max(Value x, Value y) { return b.max(x, y); }
  Value share(Value x, Value y) { return b.ceilDiv(x, y); }
  Value bound(Value x) { return b.min(x, b.i64(INT32_MAX)); }

  FoldingBuilder &b;
};
} // namespace

Value ssm::buildLaunchTime(LaunchOp launch, Value blocks, HostBuilder &host,
                           const AxisTable &table) {
  FoldingBuilder &b = host.getBuilder();
  PlanMath math{b};
  TimesAttr times = launch.getTimesAttr();
  BlockTimes<Value> block{
      {b.i64(times.getBusy()), b.i64(times.getBusyEach())},
      {b.i64(times.getLatency()), b.i64(times.getLatencyEach())},
      {b.i64(times.getMemory()), b.i64(times.getMemoryEach())},
      b.i64(times.getResident())};
  LaunchSize<Value> size{math.bound(blocks), plan::ProcessorsOp::create(b),
                         b.i64(0), b.i64(1), b.i64(0)};
  if (CarryOp carry = findWalk(launch)) {
    size.chunk = b.i64(static_cast<int64_t>(carry.getChunk()));
    size.length = math.bound(host.getLargestExtent(carry.getAxisAttr()));
    size.relays = launch.getScheduleAttr().getValue().persist &&
                  !table.getPacking(carry.getAxisAttr());
    // The host does not know the sequences' lengths, only their sum. It counts
    // on the worst: one of them may have nearly all of it.
    if (std::optional<Packing> packing =
            table.getPacking(carry.getAxisAttr())) {
      StringAttr items = packing->sequence;
      for (PositionOp position : launch.getOps<PositionOp>())
        items = position.getItemsAttr();
      size.longest = size.length;
      size.length = b.min(size.longest,
                          b.ceilDiv(host.convert(packing->total),
                                    b.max(host.getExtent(items), b.i64(1))));
    }
  }
  return getLaunchTime(math, getLimits(math, block, size));
}
