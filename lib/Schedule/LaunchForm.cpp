#include "ssm/Schedule/LaunchForm.h"

#include "InPlace.h"
#include "ssm/Analysis/Rounding.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
class FormChecker {
public:
  FormChecker(LaunchOp launch, const AxisTable &table, StringRef pass)
      : launch(launch), table(table), pass(pass),
        schedule(launch.getScheduleAttr().getValue()),
        walked(table.getWalkedAxis(launch.getBody())) {}

  LogicalResult check(LaunchForm form);

private:
  LogicalResult requireNone(function_ref<bool(Operation &)> isAmiss,
                            StringRef what, StringRef giver);
  LogicalResult checkWalkSplit();
  LogicalResult checkOneLoop();
  LogicalResult checkOneGrid();
  LogicalResult checkScratch();
  LogicalResult checkScansChunked();
  LogicalResult checkFused();

  LaunchOp launch;
  const AxisTable &table;
  StringRef pass;
  const Schedule &schedule;
  StringAttr walked;
};
} // namespace

static LogicalResult refuse(Operation *op, StringRef pass, StringRef what,
                            StringRef giver) {
  return emitError(op->getLoc())
         << pass << " needs " << what << "; run " << giver << " first";
}

LogicalResult FormChecker::requireNone(function_ref<bool(Operation &)> isAmiss,
                                       StringRef what, StringRef giver) {
  for (Operation &op : getWork(launch.getBody()))
    if (isAmiss(op))
      return refuse(&op, pass, what, giver);
  return success();
}

LogicalResult FormChecker::checkWalkSplit() {
  auto isSplit = [&](Operation &op) {
    return isa<WalkOpInterface>(op) &&
           table.isSegment(getCombinedAxes(&op).front());
  };
  if (schedule.strategy < Strategy::Chunked || !walked ||
      table.numbersBlocks(walked) || llvm::any_of(*launch.getBody(), isSplit))
    return success();
  return requireNone(
      [&](Operation &op) {
        return isa<ScanOp, MimoChunkOp>(op) &&
               llvm::is_contained(table.getWalkedAxes(&op), walked);
      },
      "the segments that the strategy asks for", "ssm-split-axes");
}

LogicalResult FormChecker::checkOneLoop() {
  auto needsBlocks = [&](Operation &op) {
    return table.getWalkedAxes(&op).size() > (isa<TakeOp>(op) ? 0 : 1);
  };
  StringAttr axis;
  CarryOp leader;
  auto needsAnotherLoop = [&](Operation &op) {
    for (StringAttr own : table.getWalkedAxes(&op))
      if (StringAttr earlier = std::exchange(axis, own);
          earlier && earlier != own)
        return true;
    auto carry = dyn_cast<CarryOp>(op);
    if (!carry || carry.getInits().empty())
      return false;
    CarryOp earlier = std::exchange(leader, carry);
    return earlier && earlier.getReverse() != carry.getReverse();
  };
  return success(
      succeeded(requireNone(needsBlocks,
                            "sums and takes that one block can compute",
                            "ssm-split-axes")) &&
      succeeded(requireNone(needsAnotherLoop,
                            "launches with one loop in one direction",
                            "ssm-outline-launches")));
}

/// An empty axis of the grid would cancel a store that lacks it.
LogicalResult FormChecker::checkOneGrid() {
  if (!llvm::hasNItemsOrMore(launch.getOps<StoreOp>(), 2))
    return success();
  AxisAnalysis analysis(launch.getParentOp());
  std::optional<AxisSet> grid;
  auto hasAnotherGrid = [&](Operation &op) {
    if (!isa<StoreOp>(op))
      return false;
    AxisSet own;
    for (Value operand : op.getOperands())
      own.set_union(analysis.getAxes(operand));
    own.remove_if([&](StringAttr axis) {
      return axis == walked || table.getBound(axis) ||
             table.numbersBlocks(axis);
    });
    if (!grid)
      grid = own;
    return own.size() != grid->size() || !llvm::set_is_subset(own, *grid);
  };
  return requireNone(hasAnotherGrid, "launches whose stores share a grid",
                     "ssm-outline-launches");
}

LogicalResult FormChecker::checkScratch() {
  DenseSet<Value> written;
  launch.walk([&](StoreOp store) {
    if (store.getBuffer().getDefiningOp<ScratchOp>())
      written.insert(store.getBuffer());
  });
  WalkResult result = launch.walk([&](LoadOp load) -> WalkResult {
    if (!written.contains(load.getBuffer()))
      return success();
    return refuse(load, pass, "launches that read no scratch that they write",
                  "ssm-outline-launches");
  });
  return failure(result.wasInterrupted());
}

LogicalResult FormChecker::checkScansChunked() {
  auto isWalkedScan = [&](Operation &op) {
    return isa<ScanOp>(op) && !table.getWalkedAxes(&op).empty();
  };
  return requireNone(
      isWalkedScan, "a carry for each scan along the walked axis",
      schedule.strategy == Strategy::LookBack ? "ssm-split-axes"
                                              : "ssm-chunk-scans");
}

LogicalResult FormChecker::checkFused() {
  int loops = 0;
  auto isApart = [&](Operation &op) {
    if (auto carry = dyn_cast<CarryOp>(op))
      return ++loops > 1 || !carry.getInputs().empty() ||
             !carry.getOutputs().empty();
    auto index = dyn_cast<IndexOp>(op);
    return !table.getWalkedAxes(&op).empty() ||
           (index && index.getAxisAttr() == walked);
  };
  if (failed(requireNone(isApart, "all work along the walked axis in one carry",
                         "ssm-fuse-carries")))
    return failure();
  // With a loop, it was checked while the walked axis was still in sight.
  return loops ? success() : checkInPlaceOrder(launch, schedule, table);
}

LogicalResult FormChecker::check(LaunchForm form) {
  switch (form) {
  case LaunchForm::Scheduled:
    return success();
  case LaunchForm::ChunksSet:
    return requireNone(
        [](Operation &op) {
          return isa<CarryOp>(op) && cast<CarryOp>(op).getFlexible();
        },
        "a length for each chunk", "ssm-set-chunks");
  case LaunchForm::SolvesExpanded:
    return requireNone(
        [](Operation &op) {
          return op.walk([](SolveOp) { return WalkResult::interrupt(); })
              .wasInterrupted();
        },
        "a kernel without ssm.solve", "ssm-expand-solve");
  case LaunchForm::GradientsExpanded:
    return requireNone(llvm::IsaPred<MimoGradientOp>,
                       "a kernel without ssm.mimo_gradient",
                       "ssm-expand-mimo-gradient");
  case LaunchForm::ExtremesSaved:
    if (llvm::any_of(launch->getBlock()->getArguments(), isUpdatedInPlace))
      return success();
    return requireNone(
        [](Operation &op) {
          ReduceOp extreme = findFragileExtreme(&op);
          return extreme && extreme->getBlock() == op.getBlock();
        },
        "each value that is compared with its own extreme in memory",
        "ssm-save-extremes");
  case LaunchForm::WalkSplit:
    return checkWalkSplit();
  case LaunchForm::MimoExpanded:
    return requireNone(llvm::IsaPred<MimoChunkOp>,
                       "a kernel without ssm.mimo_chunk", "ssm-expand-mimo");
  case LaunchForm::Outlined:
    return success(succeeded(checkScratch()) && succeeded(checkOneLoop()) &&
                   succeeded(checkOneGrid()));
  case LaunchForm::ScansChunked:
    return checkScansChunked();
  case LaunchForm::Fused:
    return checkFused();
  }
  llvm_unreachable("unknown form");
}

LogicalResult ssm::requireLaunches(KernelOp kernel, ArrayRef<LaunchForm> forms,
                                   StringRef pass) {
  if (!kernel.getSchedule() && kernel.getOps<LaunchOp>().empty())
    return refuse(kernel, pass, "a kernel with launches",
                  "ssm-choose-schedule");
  AxisTable table(kernel);
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    if (!launch.getSchedule()) {
      if (llvm::is_contained(forms, LaunchForm::Scheduled))
        return refuse(launch, pass, "a schedule for each launch",
                      "ssm-choose-schedule");
      continue;
    }
    if (auto left = launch.getOps<RecurrenceOp>(); !left.empty())
      return refuse(*left.begin(), pass, "a kernel without ssm.recurrence",
                    "ssm-expand-recurrence");
    FormChecker checker(launch, table, pass);
    for (LaunchForm form : forms)
      if (failed(checker.check(form)))
        return failure();
  }
  return success();
}
