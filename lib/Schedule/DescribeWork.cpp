#include "DescribeWork.h"

#include "Checkpoints.h"
#include "InPlace.h"
#include "Linearity.h"
#include "WorkDescriber.h"

using namespace mlir;
using namespace mlir::ssm;

int WorkDescriber::getNumber(StringAttr axis) {
  if (!axis)
    return Workload::noAxis;
  if (auto known = numbers.find(axis); known != numbers.end())
    return known->second;
  if (work.axes.size() == Workload::mostAxes)
    return Workload::noAxis;
  if (work.walked != Workload::noAxis &&
      numbers.lookup_or(table.getModel(axis), Workload::noAxis) ==
          work.walked) {
    work.axes.push_back({axis.str(), 1, false, work.walked});
    return numbers[axis] = static_cast<int>(work.axes.size()) - 1;
  }
  std::optional<int64_t> bound = table.getBound(axis);
  work.axes.push_back(
      {axis.str(), bound ? static_cast<int64_t>(
                               llvm::PowerOf2Ceil(std::max<int64_t>(*bound, 1)))
                         : 0});
  return numbers[axis] = static_cast<int>(work.axes.size()) - 1;
}

AxisMask WorkDescriber::getMask(ArrayRef<StringAttr> axes) {
  AxisMask mask = 0;
  for (StringAttr axis : axes)
    mask |= Workload::getBit(getNumber(axis));
  return mask & Workload::getBit(work.walked) ? mask | Workload::inLoop : mask;
}

AxisMask WorkDescriber::getMask(Value value) {
  bool isInCarry = isa<CarryOp>(value.getParentBlock()->getParentOp());
  return getMask(analysis.getAxes(value).getArrayRef()) |
         (isInCarry ? Workload::inLoop : 0);
}

AxisMask WorkDescriber::getMask(Operation *op) {
  AxisMask mask = isa<CarryOp>(op->getParentOp()) ? Workload::inLoop : 0;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    mask |= getMask(value);
  return mask;
}

/// Second names for `axes`, as the columns of a chunk's scores have.
AxisMask WorkDescriber::addTwins(AxisMask axes) {
  AxisMask twins = axes & Workload::inLoop;
  for (int axis : Workload::list(axes)) {
    auto name = StringAttr::get(body->getParentOp()->getContext(),
                                "'" + work.axes[axis].name);
    if (int twin = getNumber(name); twin != Workload::noAxis) {
      work.axes[twin] = {name.str(), 1, false, axis};
      twins |= Workload::getBit(twin);
    }
  }
  return twins;
}

Workload::Arithmetic &WorkDescriber::getArithmetic(AxisMask axes) {
  for (Workload::Arithmetic &group : work.arithmetic)
    if (group.axes == axes)
      return group;
  return work.arithmetic.emplace_back(Workload::Arithmetic{axes});
}

/// Counts the values of a chunk that `earlier` ops compute or need, and that
/// `later` ones or their users need again.
void WorkDescriber::countKept(ArrayRef<Operation *> earlier,
                              ArrayRef<Operation *> later,
                              int Workload::Arithmetic::*count) {
  DenseSet<Operation *> before(llvm::from_range, earlier);
  for (Operation *op : llvm::reverse(ops))
    if (before.contains(op))
      for (Value operand : op->getOperands())
        before.insert(operand.getDefiningOp());
  auto isAfter = [&](Operation *user) {
    return !before.contains(user) || llvm::is_contained(later, user);
  };
  for (Operation *op : ops) {
    if (!before.contains(op) || llvm::is_contained(later, op))
      continue;
    for (Value value : op->getResults())
      if (value.getType().isF32() &&
          getMask(value) & Workload::getBit(work.walked) &&
          llvm::any_of(value.getUsers(), isAfter))
        ++(getArithmetic(getMask(value)).*count);
  }
}

/// Whether walks in opposite directions meet only in values that are saved.
bool WorkDescriber::savesAcrossDirections() {
  DenseMap<Value, ScanOp> leaders;
  for (Operation *op : ops) {
    auto leader = dyn_cast<ScanOp>(op);
    if (leader && (leader.getAxisAttr() != walked || op->getBlock() != body))
      leader = {};
    for (Value operand : op->getOperands())
      if (ScanOp source = leaders.lookup(operand);
          source && (!leader || leader->isBeforeInBlock(source)))
        leader = source;
    for (Value operand : op->getOperands())
      if (ScanOp source = leaders.lookup(operand);
          source && source.getReverse() != leader.getReverse() &&
          !isCheaperToSave(operand, source.getFinals().back(), table, analysis))
        return false;
    for (Value result : op->getResults())
      leaders[result] = leader;
  }
  return true;
}

/// Whether `op` is in a loop that each block can run on a tile of `axis`.
bool WorkDescriber::isSeparable(Operation *op, StringAttr axis) {
  if (auto gradient = dyn_cast<MimoGradientOp>(op))
    return llvm::is_contained(gradient.getForward().getValues(), axis);
  auto carry = dyn_cast<CarryOp>(op->getParentOp());
  if (!carry || !table.getBound(axis) ||
      table.getModel(axis) == carry.getInnerAttr())
    return false;
  auto [known, isNew] = separable.try_emplace({carry, axis});
  if (isNew)
    known->second = traceShares(carry, axis, analysis).has_value();
  return known->second;
}

void WorkDescriber::restrictTiles() {
  auto fix = [&](ArrayRef<StringAttr> axes) {
    for (int axis : Workload::list(getMask(axes)))
      work.axes[axis].isTileable = false;
  };
  bool isInPlace = llvm::any_of(
      body->getParent()->getParentOfType<KernelOp>().getBody()->getArguments(),
      [](Value argument) {
        return getArgumentInfo(argument).getKind() == ArgumentKind::InOut;
      });
  // A thread needs all the taps to share their loads.
  for (int axis : Workload::list(work.taps))
    work.axes[axis].isTileable = false;
  AxisMask all = 0;
  for (Operation *op : ops) {
    all |= getMask(op);
    // A sum can be put together from those of tiles, in another launch.
    bool isCuttable =
        isa<ReduceOp>(op) || (isa<ContractOp>(op) && work.hasIndependentChunks);
    for (StringAttr axis : getCombinedAxes(op)) {
      if (!isInPlace && isSeparable(op, axis))
        work.separable |= getMask(axis);
      else if (!isCuttable || op->getBlock() != body || isInPlace)
        fix(axis);
    }
    // A block has one position of an axis that another's extent depends on.
    if (auto extent = dyn_cast<ExtentOp>(op))
      fix(analysis.getAxes(extent).getArrayRef());
  }
  for (auto [axis, number] : llvm::to_vector(numbers))
    if (Value extent = table.getDefinition(axis))
      fix(analysis.getAxes(extent).getArrayRef());
  if (!isInPlace)
    return;
  fix(getInPlaceAxes(body, table, analysis).getArrayRef());
  // One block would update a buffer in place while others read it.
  for (Operation *op : ops)
    if (auto store = dyn_cast<StoreOp>(op);
        store && isUpdatedInPlace(store.getBuffer()))
      for (int axis : Workload::list(all & ~getMask(op)))
        work.axes[axis].isTileable = false;
}

/// Few packed sequences have cuts, and few steps lie outside every sequence.
static bool isMostlyIdle(ArrayRef<Operation *> ops, StringAttr walked,
                         const AxisTable &table) {
  if (walked)
    return table.numbersCuts(walked) && table.getPacking(walked);
  return llvm::all_of(ops, [](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    return !store || (store.getCondition() &&
                      store.getValue().getDefiningOp<arith::ConstantOp>());
  });
}

Workload WorkDescriber::run() {
  work.walked = getNumber(walked);
  int64_t longest = 0;
  body->walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto carry = dyn_cast<CarryOp>(op);
    // A walk for checkpoints will be a launch of its own.
    if (carry && onlyGivesCheckpoints(carry))
      return WalkResult::skip();
    ops.push_back(op);
    if (carry && carry.getAxisAttr() == walked) {
      numbers[carry.getInnerAttr()] = work.walked;
      auto chunk = static_cast<int64_t>(carry.getChunk());
      carry.getFlexible() ? longest = std::max(longest, chunk)
                          : work.chunk = chunk;
    }
    return isa<ScanOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  if (longest && !work.chunk)
    std::tie(work.chunk, work.isChunkFlexible) = std::pair(longest, true);

  double largest = 0;
  SmallVector<Operation *> scans;
  for (Operation *op : ops) {
    describe(op);
    if (auto scan = dyn_cast<ScanOp>(op);
        scan && getNumber(scan.getAxisAttr()) == work.walked)
      scans.push_back(op);
    double volume = 1;
    for (int axis : Workload::list(getMask(op)))
      if (axis != work.walked || work.chunk != 1)
        volume *= work.isStatic(axis)
                      ? static_cast<double>(work.axes[axis].bound)
                      : 1024;
    if (volume > largest && !isa<YieldOp, CarryOp>(op))
      std::tie(largest, work.largest) = std::pair(volume, getMask(op));
  }
  countKept(scans, scans, &Workload::Arithmetic::keptByScan);
  work.savesAcrossDirections =
      work.replays() && !work.chunk && savesAcrossDirections();
  if (work.replays()) {
    auto *turn = std::stable_partition(
        scans.begin(), scans.end(), [first = scans.front()](Operation *op) {
          return cast<ScanOp>(op).getReverse() ==
                 cast<ScanOp>(first).getReverse();
        });
    countKept(ArrayRef(scans.begin(), turn), ArrayRef(turn, scans.end()),
              &Workload::Arithmetic::keptByReplay);
  }
  restrictTiles();
  work.isMostlyIdle = isMostlyIdle(ops, walked, table);
  return work;
}

Workload ssm::describeWork(Block *body, const AxisTable &table,
                           const AxisAnalysis &analysis) {
  return WorkDescriber(body, table, analysis).run();
}
