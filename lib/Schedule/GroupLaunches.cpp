#include "ssm/Schedule/AxisTable.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_GROUPLAUNCHESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// Launches that follow each other, and need nothing from each other.
struct Group {
  explicit Group(LaunchOp launch) : first(launch), last(launch) {
    launch.walk([&](AccessOpInterface access) {
      (isa<StoreOp>(access) ? written : read).insert(access.getBuffer());
    });
  }

  bool conflictsWith(const Group &other) const {
    return llvm::set_intersects(written, other.read) ||
           llvm::set_intersects(written, other.written) ||
           llvm::set_intersects(read, other.written);
  }

  LaunchOp first, last;
  DenseSet<Value> read, written;
};
} // namespace

/// Every block of a shared grid gets the registers and the shared memory of the
/// largest, so only launches that need little of either can share one.
static bool isLight(LaunchOp launch) {
  constexpr int64_t fewestWarps = 16;
  if (!launch.getTimes())
    return false;
  Schedule schedule = launch.getScheduleAttr().getValue();
  WalkResult heavy = launch.walk([](Operation *op) {
    return isa<ContractOp>(op) || isLookBack(op) ? WalkResult::interrupt()
                                                 : WalkResult::advance();
  });
  return !heavy.wasInterrupted() && !schedule.tma &&
         launch.getTimesAttr().getResident() * schedule.warps >= fewestWarps;
}

static bool canShareGrid(LaunchOp a, LaunchOp b) {
  auto getShape = [](LaunchOp launch) {
    Schedule schedule = launch.getScheduleAttr().getValue();
    return std::tuple(schedule.warps, schedule.overlap, schedule.hoist);
  };
  return isLight(a) && isLight(b) && getShape(a) == getShape(b);
}

namespace {
struct GroupLaunches : ssm::impl::GroupLaunchesPassBase<GroupLaunches> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(), {LaunchForm::Outlined},
                               getArgument())))
      return signalPassFailure();
    SSMDialect::JoinsAttrHelper joins(&getContext());
    SmallVector<Group> groups;
    bool isPastMain = false;
    for (LaunchOp launch : llvm::to_vector(getOperation().getOps<LaunchOp>())) {
      // Long blocks spread unevenly over the SMs if they start while the
      // launches ahead of them are busy, so those stay as they are.
      if (!launch.getSchedule() ||
          !launch.getScheduleAttr().getValue().decision) {
        isPastMain = true;
        groups.clear();
        continue;
      }
      if (!isPastMain)
        continue;
      Group own(launch);
      Group *host = nullptr;
      for (Group &group : llvm::reverse(groups)) {
        if (group.conflictsWith(own))
          break;
        if (canShareGrid(group.first, launch))
          host = &group;
      }
      if (!host) {
        groups.push_back(std::move(own));
        continue;
      }
      launch->moveAfter(host->last);
      joins.setAttr(launch, UnitAttr::get(&getContext()));
      host->last = launch;
      host->read.insert_range(own.read);
      host->written.insert_range(own.written);
    }
  }
};
} // namespace
