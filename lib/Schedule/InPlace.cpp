#include "InPlace.h"

#include "Hazards.h"
#include "Rewriting.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::in_place;

AxisSet ssm::getInPlaceAxes(Block *body, const AxisTable &table,
                            const AxisAnalysis &analysis) {
  AxisSet axes;
  for (const Hazard &hazard : findHazards(body, table, analysis))
    axes.insert(hazard.axis);
  return axes;
}

static bool isInPlaceAccess(Operation *op) {
  auto access = dyn_cast<AccessOpInterface>(op);
  return access && isUpdatedInPlace(access.getBuffer());
}

static bool readsInPlace(Block *body, Value value) {
  Operation *source = value.getDefiningOp();
  return source && source->getBlock() == body &&
         llvm::any_of(getCone(body, source), isInPlaceAccess);
}

static MutableOperandRange getInits(Operation *walk) {
  auto carry = dyn_cast<CarryOp>(walk);
  return carry ? carry.getInitsMutable()
               : cast<MimoChunkOp>(walk).getInitMutable();
}

bool ssm::walksBetweenInPlaceAccesses(Block *body, const AxisTable &table,
                                      const AxisAnalysis &analysis) {
  auto walks = llvm::filter_to_vector(
      llvm::make_pointer_range(*body),
      [&](Operation *op) { return !table.getWalkedAxes(op).empty(); });
  auto carry = walks.size() == 1 ? dyn_cast<CarryOp>(walks[0]) : nullptr;
  if (carry ? carry.getOps<ContractOp>().empty()
            : walks.size() != 1 || !isa<MimoChunkOp>(walks[0]))
    return false;
  Operation *walk = walks.front();
  StringAttr axis = cast<WalkOpInterface>(walk).getAxisAttr();
  if (getInPlaceAxes(body, table, analysis).contains(axis) ||
      (carry && llvm::any_of(llvm::make_pointer_range(*carry.getBody()),
                             isInPlaceAccess)))
    return false;

  // What is loaded in place, and what is computed from that before the walk.
  DenseSet<Value> loaded;
  for (Operation &op : *body) {
    auto isLoaded = [&](OpOperand *use) {
      return loaded.contains(use->get()) &&
             (&op != walk ||
              llvm::none_of(getInits(walk),
                            [&](OpOperand &init) { return &init == use; }));
    };
    if ((isa<LoadOp>(op) && isInPlaceAccess(&op)) ||
        llvm::any_of(getAllOperands(&op), isLoaded)) {
      if (!op.isBeforeInBlock(walk) || isa<StoreOp>(op))
        return false;
      loaded.insert_range(op.getResults());
    }
    auto access = dyn_cast<AccessOpInterface>(op);
    ArgumentAttr info = access ? getArgumentInfo(access.getBuffer()) : nullptr;
    if (info && info.getKind() == ArgumentKind::InOut &&
        (llvm::any_of(op.getOperands(),
                      [&](Value v) { return analysis.variesOver(v, axis); }) ||
         (isa<StoreOp>(op) && !llvm::is_contained(getCone(body, &op), walk))))
      return false;
  }
  return true;
}

void ssm::saveFirstStates(Block *body, AxisTable &table) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*body)))
    if (isa<CarryOp, MimoChunkOp>(op))
      for (OpOperand &init : getInits(op))
        if (readsInPlace(body, init.get()))
          init.set(passThroughScratch(init.get(), table));
}

/// Whether a block that walks the axis in chunks keeps the order. An access
/// that does not vary over it stays before the loop, or after it.
static bool isKeptByWalk(const Hazard &hazard, LaunchOp launch) {
  bool reverse = llvm::any_of(*launch.getBody(), [&](Operation &op) {
    auto walk = dyn_cast<WalkOpInterface>(op);
    return walk && walk.getReverse() && walk.getAxisAttr() == hazard.axis;
  });
  return hazard.isOneSided ||
         (hazard.distance &&
          (reverse ? *hazard.distance <= 0 : *hazard.distance >= 0));
}

static LogicalResult refuse(const Hazard &hazard, const Twine &reason) {
  // Blame the access that is not simply at its own position.
  const Access *blamed = &hazard.earlier, *other = &hazard.later;
  auto countOwn = [](const Access *access) {
    return getAxisNames(access->inBounds).size();
  };
  if (countOwn(other) < countOwn(blamed))
    std::swap(blamed, other);
  InFlightDiagnostic error =
      emitError(blamed->op->getLoc())
      << "an in-place buffer must be read and written in order, but two "
         "accesses may reach one element of '"
      << getArgumentInfo(blamed->buffer).getName().getValue()
      << "' from different positions of '" << getSourceAxis(hazard.axis)
      << "', " << reason;
  error.attachNote(other->op->getLoc()) << "the other access is here";
  return error;
}

/// A block must hold the whole of the hazard's axis, or walk it the right way.
static LogicalResult checkOwner(const Hazard &hazard, LaunchOp launch,
                                const AxisTable &table) {
  bool isWalked = hazard.axis == table.getWalkedAxis(launch.getBody());
  if (isWalked && !isKeptByWalk(hazard, launch))
    return refuse(hazard, "which is walked a chunk at a time; write to an "
                          "'out' buffer");
  if (!isWalked && !table.getBound(hazard.axis))
    return refuse(hazard, "which no one block holds; declare it with "
                          "`ssm.axis` and a `max`, or write to an 'out' "
                          "buffer");
  return success();
}

LogicalResult ssm::checkInPlaceOrder(LaunchOp launch, const Schedule &schedule,
                                     const AxisTable &table) {
  KernelOp kernel = launch.getParentOp();
  // Indices are plainer before any axis is split, and were checked then.
  if (llvm::any_of(kernel.getOps<AxisOp>(), [&](AxisOp axis) {
        return table.numbersBlocks(axis.getNameAttr());
      }))
    return success();
  AxisAnalysis analysis(kernel);
  StringAttr walked = table.getWalkedAxis(launch.getBody());
  for (const Hazard &hazard : findHazards(launch.getBody(), table, analysis)) {
    std::optional<int64_t> bound = table.getBound(hazard.axis);
    auto tile = schedule.tiles.find(hazard.axis.str());
    if (failed(checkOwner(hazard, launch, table)))
      return failure();
    if (hazard.axis == walked && schedule.strategy >= Strategy::Chunked)
      return refuse(hazard, "which the '" + getStrategyName(schedule.strategy) +
                                "' schedule splits across blocks");
    if (tile != schedule.tiles.end() && (!bound || tile->second < *bound))
      return refuse(hazard, "which the schedule tiles");
  }
  return success();
}

LogicalResult ssm::checkInPlaceWalk(LaunchOp part, StringAttr axis,
                                    const AxisTable &table) {
  AxisAnalysis analysis(part.getParentOp());
  // A static axis that the launch held whole may be the part's walk.
  for (const Hazard &hazard : findHazards(part.getBody(), table, analysis))
    if ((hazard.axis == axis || table.getBound(hazard.axis)) &&
        failed(checkOwner(hazard, part, table)))
      return failure();
  return success();
}
