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

static bool storesOnlyAtCuts(LaunchOp launch, const AxisTable &table) {
  WalkResult result = launch.walk([&](StoreOp store) -> WalkResult {
    return success(
        llvm::any_of(store.getBuffer().getType().getAxes(),
                     [&](StringAttr axis) { return table.numbersCuts(axis); }));
  });
  return !result.wasInterrupted();
}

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
  auto estimate = [&] {
    return getLaunchTime(math, getLimits(math, block, size));
  };
  CarryOp carry = findWalk(launch);
  if (!carry)
    return estimate();
  size.chunk = b.i64(static_cast<int64_t>(carry.getChunk()));
  size.length = math.bound(host.getLargestExtent(carry.getAxisAttr()));
  std::optional<Packing> packing = table.getPacking(carry.getAxisAttr());
  size.relays = launch.getScheduleAttr().getValue().persist && !packing;
  if (!packing)
    return estimate();

  // The host does not know the sequences' lengths, only their sum. It weighs
  // two cases: the longest has twice the mean, or nearly all of the sum.
  Value total = host.convert(packing->total), most = size.length;
  auto getShare = [&](Value count) {
    return b.ceilDiv(total, b.max(count, b.i64(1)));
  };
  auto getLongest = [&](Value count) {
    return b.mul(getShare(count), b.i64(2));
  };
  StringAttr items = packing->sequence;
  for (PositionOp position : launch.getOps<PositionOp>())
    items = position.getItemsAttr();
  Value count = host.getExtent(items), even, uneven;
  if (packing->segment && storesOnlyAtCuts(launch, table)) {
    // Only a sequence that is too long for one block has segments to sum up.
    size.length = b.min(most, getShare(b.add(count, b.i64(1))));
    uneven = estimate();
    size.length = b.i64(0);
    even =
        b.select(b.compare(FoldingBuilder::Predicate::sgt,
                           getLongest(host.getExtent(packing->sequence)), most),
                 uneven, estimate());
  } else {
    size.length = b.min(most, getShare(count));
    size.longest = b.min(most, getLongest(count));
    even = estimate();
    size.longest = most;
    uneven = estimate();
  }
  // A wrong guess costs more in the second case.
  return math.div(b.add(even, b.mul(uneven, b.i64(2))), b.i64(3));
}
