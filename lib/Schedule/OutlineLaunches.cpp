#include "Checkpoints.h"
#include "InPlace.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Residuals.h"
#include "ssm/Schedule/Windows.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_OUTLINELAUNCHESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static bool isMarkedCostly(Operation *op) {
  return SSMDialect::CostlyAttrHelper(op->getContext()).isAttrPresent(op);
}

static bool replaysResiduals(CarryOp carry) {
  return carry.getInits().empty() &&
         llvm::any_of(carry.getOps<LoadOp>(),
                      [](LoadOp load) { return isResidual(load.getBuffer()); });
}

namespace {
/// What a launch must do to compute a value.
struct Sweep {
  /// The axis that it must walk, if any.
  StringAttr axis;
  /// The latest op that fixes the direction of the walk, if any.
  Operation *leader = nullptr;
  /// Whether the value is only known after the walk.
  bool finished = false;
  /// The longest chain of launches that must come first.
  unsigned stage = 0;
  /// Whether the value depends on a loop of GEMMs, or one marked as costly.
  bool isCostly = false;
  /// The chunk of the carries that it comes from, or 0.
  uint64_t chunk = 0;

  bool hasOtherChunks(const Sweep &other) const {
    return chunk && other.chunk && chunk != other.chunk;
  }
  /// Whether no one loop can serve both.
  bool opposes(const Sweep &other) const {
    return hasOtherChunks(other) ||
           (leader && other.leader &&
            cast<WalkOpInterface>(leader).getReverse() !=
                cast<WalkOpInterface>(other.leader).getReverse());
  }
};

/// Stores that share a launch.
struct Group {
  Sweep sweep;
  AxisSet grid;
  SmallVector<Operation *> sinks;
};

class Outliner {
public:
  Outliner(LaunchOp launch, const Schedule &schedule)
      : launch(launch), kernel(launch.getParentOp()), table(kernel),
        checkpoints(table),
        sharesWalk(schedule.strategy == Strategy::Parallel ||
                   schedule.strategy == Strategy::LookBack) {}

  LogicalResult run();

private:
  bool visit(Operation *op, const AxisAnalysis &analysis);
  Value replay(Value value);
  auto getLoader() {
    return [this](FoldingBuilder &builder, BlockArgument state, Value start) {
      return checkpoints.load(builder, state, start);
    };
  }
  void findDelays();
  SmallVector<Group> groupSinks(const AxisAnalysis &analysis);
  bool keepsInPlaceOrder(ArrayRef<Group> groups);
  LaunchOp buildLaunch(const Group &group, bool isMain);

  LaunchOp launch;
  KernelOp kernel;
  AxisTable table;
  Checkpoints checkpoints;
  /// Whether threads lie side by side along the walk.
  bool sharesWalk;
  DenseMap<Value, Sweep> sweeps;
  DenseMap<Operation *, Sweep> opSweeps;
  /// The stage in which each scratch buffer is written.
  DenseMap<Value, unsigned> written;
  /// The stage that a carry waits for, to run once for all of its consumers.
  DenseMap<Operation *, unsigned> delays;
  /// Whether a costly value is saved for later stages. Delays are found first.
  bool savesCostly = false;
  IRMapping replayed;
  /// The carries that save their states, and those that load them.
  DenseSet<Operation *> savers, loaders;
  /// The carries that save them for a carry of the source, not for a replay.
  DenseSet<Operation *> sweepers;
  DenseMap<Value, Value> passedOn;
};
} // namespace

static bool hasStore(Operation *op) {
  return op->walk([](StoreOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

static bool hasGemmOutputs(Operation *op) {
  auto carry = dyn_cast<CarryOp>(op);
  return carry && !carry.getOps<ContractOp>().empty() &&
         !carry.getOutputs().use_empty();
}

/// Whether each of two carries sums up a segment into a state that takes a
/// block's registers.
static bool areLargeSummaries(Operation *a, Operation *b,
                              const AxisTable &table) {
  auto isLargeSum = [&](SumOpInterface sum) {
    constexpr int64_t longAxis = 64;
    return !sum->use_empty() &&
           (isa<ContractOp>(sum) ||
            llvm::any_of(getCombinedAxes(sum), [&](StringAttr axis) {
              return table.getBound(axis).value_or(0) >= longAxis;
            }));
  };
  return a != b && llvm::all_of(std::array{a, b}, [&](Operation *op) {
           auto carry = dyn_cast_if_present<CarryOp>(op);
           return carry && carry.getSummary() &&
                  llvm::any_of(carry.getOps<SumOpInterface>(), isLargeSum);
         });
}

/// A buffer that this variant only reads is as good as an input.
static Operation *findInPlaceAccess(Operation *root) {
  Operation *found = nullptr;
  root->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (ArgumentAttr info = getArgumentInfo(operand);
          info && info.getKind() == ArgumentKind::InOut && !found &&
          llvm::any_of(operand.getUsers(), llvm::IsaPred<StoreOp>))
        found = op;
  });
  return found;
}

/// A copy of `value` that depends on no direction.
Value Outliner::replay(Value value) {
  for (Operation *op : getCone(launch.getBody(), value.getDefiningOp())) {
    if (!opSweeps.lookup(op).leader || replayed.contains(op->getResult(0)))
      continue;
    FoldingBuilder builder(op);
    builder.setInsertionPointAfter(op);
    auto carry = dyn_cast<CarryOp>(op);
    if (!carry) {
      builder.clone(*op, replayed);
      continue;
    }
    savers.insert(carry);
    loaders.insert(buildReplay(builder, carry, replayed, getLoader()));
  }
  return replayed.lookup(value);
}

/// Works out the sweep of `op`. Returns false if an operand did not fit it and
/// was replaced.
bool Outliner::visit(Operation *op, const AxisAnalysis &analysis) {
  SmallVector<OpOperand *> operands = getAllOperands(op);
  SmallVector<StringAttr> walked = table.getWalkedAxes(op);
  Sweep sweep;
  if (!walked.empty())
    sweep.axis = walked.front();
  auto carry = dyn_cast<CarryOp>(op);
  if ((isa<ScanOp>(op) && sweep.axis) || (carry && !carry.getInits().empty()))
    sweep.leader = op;
  if (carry)
    sweep.chunk = carry.getChunk();
  for (OpOperand *use : operands) {
    Sweep source = sweeps.lookup(use->get());
    if (!sweep.axis)
      sweep.axis = source.axis;
    if (source.axis != sweep.axis)
      continue;
    bool leads =
        source.leader &&
        (!sweep.leader || sweep.leader->isBeforeInBlock(source.leader));
    if (leads)
      sweep.leader = source.leader;
    if (!carry && source.chunk && (leads || !sweep.chunk))
      sweep.chunk = source.chunk;
  }
  auto varies = [&](Value v) { return analysis.variesOver(v, sweep.axis); };
  bool inLoop =
      !walked.empty() || llvm::any_of(op->getResults(), varies) ||
      llvm::any_of(operands, [&](auto *use) { return varies(use->get()); });
  if (isLookBack(op))
    sweep = {};

  for (OpOperand *use : operands) {
    Value value = use->get();
    Sweep source = sweeps.lookup(value);
    bool otherLoop = source.axis &&
                     (source.axis != sweep.axis || (source.finished && inLoop));
    // Once a carry is replayed, its own launch need only save the states.
    bool ends = !walked.empty() ? isa<SumOpInterface>(op) : isa<StoreOp>(op);
    // A store to scratch may have been put ahead of the replay.
    if (Value copy = replayed.lookupOrNull(value))
      ends &= copy.getDefiningOp()->isBeforeInBlock(op);
    bool prefersReplay =
        ends && !source.finished && savers.contains(source.leader);
    if (otherLoop || prefersReplay || sweep.opposes(source)) {
      bool canReplay =
          !otherLoop && !source.finished && !sweep.hasOtherChunks(source) &&
          isa<CarryOp>(source.leader) && isa<CarryOp>(sweep.leader) &&
          (savers.contains(source.leader) ||
           !isCheaperToSave(value, source.leader->getResults().back(), table,
                            analysis));
      if (!canReplay && !passedOn.contains(value))
        passedOn[value] = passThroughScratch(value, table);
      use->set(canReplay ? replay(value) : passedOn[value]);
      return false;
    }
    sweep.finished |= source.finished;
    sweep.stage = std::max(sweep.stage, source.stage);
  }

  op->walk([&](LoadOp load) {
    if (auto found = written.find(load.getBuffer()); found != written.end())
      sweep.stage = std::max(sweep.stage, found->second + 1);
  });
  op->walk([&](StoreOp store) {
    if (store.getBuffer().getDefiningOp<ScratchOp>())
      written[store.getBuffer()] = sweep.stage;
  });
  sweep.stage = std::max(sweep.stage, delays.lookup(op));
  sweep.isCostly = savesCostly && (isMarkedCostly(op) || hasGemmOutputs(op));
  for (OpOperand *use : operands) {
    Value value = use->get();
    Sweep source = sweeps.lookup(value);
    if (source.isCostly && source.stage < sweep.stage) {
      if (!passedOn.contains(value))
        passedOn[value] = passThroughScratch(value, table);
      use->set(passedOn[value]);
      return false;
    }
    sweep.isCostly |= source.isCostly;
  }
  opSweeps[op] = sweep;
  for (Value result : op->getResults()) {
    Sweep &own = sweeps[result] = sweep;
    own.finished |= !walked.empty() && !analysis.variesOver(result, sweep.axis);
  }
  return true;
}

void Outliner::findDelays() {
  auto ops = llvm::make_pointer_range(*launch.getBody());
  // Loops of GEMMs that share a launch also share their loads.
  bool sharesGemms = llvm::count_if(ops, hasGemmOutputs) > 1;
  unsigned costlyStage = 0;
  for (Operation *op : ops) {
    Sweep sweep = opSweeps.lookup(op);
    if (sweep.leader && !hasStore(sweep.leader) &&
        !(sharesGemms && hasGemmOutputs(sweep.leader)))
      delays[sweep.leader] = std::max(delays.lookup(sweep.leader), sweep.stage);
    if (isMarkedCostly(op))
      costlyStage = std::max(costlyStage, sweep.stage);
  }
  for (Operation *op : ops)
    if (isMarkedCostly(op))
      delays[op] = costlyStage;
  // A replay of residuals could run at once, but shares the last walk's loads.
  for (CarryOp replay : launch.getOps<CarryOp>())
    for (CarryOp walk : launch.getOps<CarryOp>())
      if (replaysResiduals(replay) && walk.getAxis() == replay.getAxis())
        delays[replay] = std::max({delays.lookup(replay), delays.lookup(walk),
                                   opSweeps.lookup(walk).stage});
}

SmallVector<Group> Outliner::groupSinks(const AxisAnalysis &analysis) {
  SmallVector<Group> singles;
  for (Operation &sink : *launch.getBody()) {
    if (!hasStore(&sink))
      continue;
    Group &single = singles.emplace_back(opSweeps.lookup(&sink));
    single.sinks = {&sink};
    for (OpOperand *use : getAllOperands(&sink))
      single.grid.set_union(analysis.getAxes(use->get()));
    single.grid.remove_if(
        [&](StringAttr axis) { return table.getBound(axis); });
    // Most packed sequences have no cuts, and so no part in such a launch.
    if (auto store = dyn_cast<StoreOp>(sink))
      for (StringAttr axis : store.getBuffer().getType().getAxes())
        if (table.numbersCuts(axis) && table.getPacking(axis))
          single.grid.insert(axis);
  }
  // The most demanding stores found the groups, and the others join.
  auto demands = [](const Group &group) {
    return std::tuple(!!group.sweep.leader, !!group.sweep.axis,
                      group.grid.size());
  };
  llvm::stable_sort(singles, [&](const Group &a, const Group &b) {
    return demands(a) > demands(b);
  });

  bool hasCostlyOps =
      llvm::any_of(llvm::make_pointer_range(*launch.getBody()), isMarkedCostly);
  bool slides = !findWindows(launch.getBody(), table, analysis).empty();
  SmallVector<Group> groups;
  for (const Group &single : singles) {
    auto *host = llvm::find_if(groups, [&](const Group &group) {
      // Each of its blocks would repeat a store that lacks their axis, and
      // those of a gradient's chunks have no room to.
      bool isFull = !group.sweep.axis && hasCostlyOps &&
                    llvm::any_of(getCone(launch.getBody(), group.sinks),
                                 llvm::IsaPred<ContractOp>);
      // Those in which a window slides are too many.
      isFull |= slides && !group.sweep.leader && !single.sweep.axis;
      // An empty axis of the grid must not cancel a store that lacks it.
      auto shares = [&](StringAttr axis) {
        return axis == group.sweep.axis ||
               (group.grid.contains(axis) &&
                (single.grid.contains(axis) ||
                 (table.numbersBlocks(axis) && !isFull)));
      };
      bool fitsLoop = single.sweep.axis ? single.sweep.axis == group.sweep.axis
                                        : !table.sizesOthers(group.sweep.axis);
      return single.sweep.stage == group.sweep.stage && fitsLoop &&
             !single.sweep.opposes(group.sweep) &&
             !areLargeSummaries(single.sweep.leader, group.sweep.leader,
                                table) &&
             llvm::all_of(single.grid, shares) &&
             llvm::all_of(group.grid, shares);
    });
    if (host == groups.end())
      groups.push_back(single);
    else
      host->sinks.push_back(single.sinks.front());
  }
  llvm::stable_sort(groups, [](const Group &a, const Group &b) {
    return a.sweep.stage < b.sweep.stage;
  });
  return groups;
}

/// A second launch might load again what the first has overwritten. But one of
/// an earlier stage may copy to scratch what no store has touched yet.
bool Outliner::keepsInPlaceOrder(ArrayRef<Group> groups) {
  auto getAccesses = [&](const Group &group) {
    return llvm::filter_to_vector(getCone(launch.getBody(), group.sinks),
                                  findInPlaceAccess);
  };
  auto users = llvm::filter_to_vector(
      groups, [&](const Group &group) { return !getAccesses(group).empty(); });
  if (users.size() <= 1)
    return true;
  SmallVector<Operation *> last = getAccesses(users.back());
  return llvm::all_of(ArrayRef(users).drop_back(), [&](const Group &group) {
    return group.sweep.stage < users.back().sweep.stage &&
           llvm::all_of(
               getAccesses(group),
               [&](Operation *op) {
                 return isa<LoadOp>(op) && op->isBeforeInBlock(last.front()) &&
                        llvm::none_of(last, llvm::IsaPred<LoadOp>);
               });
  });
}

LaunchOp Outliner::buildLaunch(const Group &group, bool isMain) {
  FoldingBuilder builder(launch);
  SmallVector<Operation *> cone = getCone(launch.getBody(), group.sinks);
  // A schedule that was chosen for a replay is slow for the walks before it.
  bool isLighter =
      !loaders.empty() && !sharesWalk &&
      llvm::none_of(cone, [&](Operation *op) {
        return loaders.contains(op) || op->walk([](ContractOp) {
                                           return WalkResult::interrupt();
                                         }).wasInterrupted();
      });
  // Nor does that of a carry suit its summaries, or the walk for its
  // checkpoints.
  if (auto leader = dyn_cast_if_present<CarryOp>(group.sweep.leader))
    isLighter |= leader.getSummary() || sweepers.contains(leader);
  auto part =
      LaunchOp::create(builder, isMain && !isLighter ? launch.getScheduleAttr()
                                                     : ScheduleAttr());
  builder.setInsertionPointToStart(part.getBody());
  IRMapping mapping;
  for (Operation *op : cone) {
    Operation *copy = builder.clone(*op, mapping);
    if (!llvm::is_contained(group.sinks, op))
      copy->walk([](StoreOp store) { store.erase(); });
  }
  return part;
}

/// A launch walks one axis. ssm-split-axes has seen to that for the source's
/// sums, but the expansions after it add their own.
static void walkOneAxisAtATime(ReduceOp sum, const AxisTable &table) {
  SmallVector<StringAttr> walked = table.getWalkedAxes(sum);
  if (walked.size() < 2)
    return;
  FoldingBuilder builder(sum);
  SmallVector<StringAttr> rest(getCombinedAxes(sum));
  for (StringAttr axis : llvm::drop_begin(walked)) {
    llvm::erase(rest, axis);
    sum->setOperand(0,
                    ReduceOp::create(builder, sum.getKind(), sum->getOperand(0),
                                     getAxesAttr(sum.getContext(), axis)));
  }
  cast<SumOpInterface>(*sum).setAxes(rest);
}

LogicalResult Outliner::run() {
  for (ReduceOp sum : launch.getOps<ReduceOp>())
    walkOneAxisAtATime(sum, table);
  for (CarryOp carry : llvm::to_vector(launch.getOps<CarryOp>()))
    loadCheckpoints(carry, getLoader());
  for (CarryOp carry : launch.getOps<CarryOp>()) {
    if (checkpoints.areSavedBy(carry))
      sweepers.insert(carry);
    if (replaysResiduals(carry))
      loaders.insert(carry);
  }

  // A replacement adds ops and stores ahead of its user, so start again.
  std::optional<AxisAnalysis> analysis;
  auto settle = [&] {
    do
      analysis.emplace(kernel);
    while (!llvm::all_of(*launch.getBody(),
                         [&](Operation &op) { return visit(&op, *analysis); }));
  };
  settle();
  findDelays();
  savesCostly = true;
  settle();

  SmallVector<Group> groups = groupSinks(*analysis);
  if (!keepsInPlaceOrder(groups))
    return findInPlaceAccess(launch)->emitError(
        "the work on an in-place buffer must fit one launch: one walked "
        "axis, one direction, and the same run-time axes in every store");
  // A look-back has no loop, though a later launch may.
  bool looksBack = llvm::any_of(launch.getOps<ScanOp>(), isLookBack);
  StringAttr mainAxis =
      looksBack ? StringAttr() : table.getWalkedAxis(launch.getBody());
  // A schedule for windows has no tile for the axes of the other stores, and
  // one for an in-place buffer has none along the windows.
  Windows windows = findWindows(launch.getBody(), table, *analysis);
  for (const Group &group : groups) {
    SmallVector<Operation *> cone = getCone(launch.getBody(), group.sinks);
    bool slides =
        llvm::any_of(cone, [&](Operation *op) { return windows.contains(op); });
    bool isInPlace = llvm::any_of(cone, findInPlaceAccess);
    bool isSuited = windows.empty() || mainAxis || looksBack ||
                    (findInPlaceAccess(launch) ? isInPlace : slides);
    LaunchOp part =
        buildLaunch(group, isSuited && group.sweep.axis == mainAxis);
    if (isInPlace && failed(checkInPlaceWalk(part, mainAxis, table)))
      return failure();
  }
  launch.erase();
  return success();
}

namespace {
struct OutlineLaunches : ssm::impl::OutlineLaunchesPassBase<OutlineLaunches> {
  void runOnOperation() override {
    if (failed(requireLaunches(
            getOperation(),
            {LaunchForm::ChunksSet, LaunchForm::GradientsExpanded,
             LaunchForm::ExtremesSaved, LaunchForm::MimoExpanded},
            getArgument())))
      return signalPassFailure();
    if (failed(forEachScheduled(getOperation(),
                                [](LaunchOp launch, Schedule &schedule) {
                                  return Outliner(launch, schedule).run();
                                })))
      signalPassFailure();
  }
};
} // namespace
