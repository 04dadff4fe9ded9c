#include "Unrolling.h"

#include "MatrixRecurrence.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::raising;

ValueRange raising::getLastStates(Operation *op) {
  if (isa<RecurrenceOp, ScanOp>(op))
    return op->getResults().take_back(op->getNumResults() / 2);
  auto carry = dyn_cast<CarryOp>(op);
  return carry && carry.getChunk() == 1 ? ValueRange(carry.getFinals())
                                        : ValueRange();
}

/// A value that varies over the axes of `models`.
static Value createPlaceholder(FoldingBuilder &b, ValueRange models) {
  return UnrealizedConversionCastOp::create(b, b.getF32Type(), models)
      .getResult(0);
}

/// The values of `body` that depend on `seed` within one step.
static DenseSet<Value> findDependents(Block &body, Value seed) {
  DenseSet<Value> found = {seed};
  for (Operation &op : body)
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return found.contains(operand); }))
      found.insert_range(op.getResults());
  return found;
}

static void cloneBody(FoldingBuilder &b, Block &body, IRMapping &mapping) {
  for (Operation &op : body.without_terminator())
    b.clone(op, mapping);
}

static LogicalResult unroll(FoldingBuilder &b, ScanOp scan, unsigned state,
                            Step &step, std::string &obstacle) {
  Block &body = *scan.getBody();
  size_t width = scan.getInputs().size();
  Value next = body.getTerminator()->getOperand(state);
  for (unsigned other = 0; other < width; ++other)
    if (other != state &&
        (!scan.getPrefixes()[other].use_empty() ||
         !scan.getFinals()[other].use_empty() ||
         findDependents(body, body.getArgument(other)).contains(next))) {
      obstacle = "another element of the scan's tuple is needed";
      return failure();
    }
  IRMapping mapping;
  for (unsigned each = 0; each < width; ++each) {
    mapping.map(body.getArgument(each),
                each == state ? step.before : scan.getInputs()[each]);
    mapping.map(body.getArgument(width + each), scan.getInputs()[each]);
  }
  cloneBody(b, body, mapping);
  step.next = mapping.lookup(next);
  step.init = scan.getInits().empty() ? b.constant(scan.getIdentity()[state])
                                      : scan.getInits()[state];
  scan.getPrefixes()[state].replaceAllUsesWith(scan.getExclusive() ? step.before
                                                                   : step.next);
  return success();
}

/// Whether `op` means the same outside the one-step carry that it is in.
static bool canLeave(Operation &op, CarryOp carry) {
  if (auto extent = dyn_cast<ExtentOp>(op))
    return extent.getAxisAttr() != carry.getInnerAttr();
  return isMemoryEffectFree(&op) && !isa<CarryOp>(op) &&
         !llvm::is_contained(getCrossedAxes(&op), carry.getInnerAttr());
}

/// A copy of `carry` whose first outputs are its states before each step.
static CarryOp giveOutStates(FoldingBuilder &b, CarryOp carry) {
  SmallVector<Type> types(carry.getInits().getTypes());
  llvm::append_range(types, carry.getResultTypes());
  auto copy =
      CarryOp::create(b, types, carry->getOperands(), carry.getProperties());
  copy->setDiscardableAttrs(carry->getDiscardableAttrDictionary());
  IRMapping mapping;
  carry.getRegion().cloneInto(&copy.getRegion(), mapping);
  copy.getBody()->getTerminator()->insertOperands(0, copy.getStates());
  return copy;
}

static LogicalResult unroll(FoldingBuilder &b, CarryOp carry, unsigned state,
                            Step &step, std::string &obstacle) {
  Block &body = *carry.getBody();
  for (Operation &op : body.without_terminator())
    if (!canLeave(op, carry)) {
      obstacle = ("its body has '" + op.getName().getStringRef() + "'").str();
      return failure();
    }
  DenseSet<Value> dependents = findDependents(body, carry.getStates()[state]);
  for (auto [other, next] : llvm::enumerate(carry.getNextStates()))
    if (other != state && dependents.contains(next)) {
      obstacle = "another state of the walk depends on this one";
      return failure();
    }

  CarryOp others = giveOutStates(b, carry);
  IRMapping mapping;
  mapping.map(carry.getStart(), IndexOp::create(b, step.axis).getResult());
  mapping.map(carry.getChunkInputs(), carry.getInputs());
  mapping.map(carry.getStates(), others.getOutputs());
  mapping.map(carry.getStates()[state], step.before);
  for (IndexOp index : llvm::to_vector(body.getOps<IndexOp>()))
    if (index.getAxisAttr() == carry.getInnerAttr()) {
      index.replaceAllUsesWith(b.i64(0));
      index.erase();
    }
  cloneBody(b, body, mapping);
  step.next = mapping.lookupOrDefault(carry.getNextStates()[state]);
  step.init = carry.getInits()[state];
  for (auto [output, yielded] :
       llvm::zip(carry.getOutputs(), carry.getYieldedOutputs()))
    output.replaceAllUsesWith(mapping.lookupOrDefault(yielded));
  for (auto [other, last] : llvm::enumerate(carry.getFinals()))
    if (other != state)
      last.replaceAllUsesWith(others.getFinals()[other]);
  return success();
}

FailureOr<Step> raising::unrollStep(WalkOpInterface walk, unsigned state,
                                    std::string &obstacle) {
  FoldingBuilder b(walk);
  b.setInsertionPointAfter(walk);
  Step step{cast<KernelOp>(walk->getParentOp()), walk.getAxisAttr(),
            walk.getReverse()};
  Value last = getLastStates(walk)[state];
  step.last = createPlaceholder(b, last);
  last.replaceAllUsesExcept(step.last, step.last.getDefiningOp());
  SmallVector<Value> models = {last, IndexOp::create(b, step.axis)};
  step.before = createPlaceholder(b, models);
  step.after = createPlaceholder(b, models);

  LogicalResult result = success();
  if (auto scan = dyn_cast<ScanOp>(*walk)) {
    result = unroll(b, scan, state, step, obstacle);
  } else if (auto carry = dyn_cast<CarryOp>(*walk)) {
    result = unroll(b, carry, state, step, obstacle);
  } else {
    auto recurrence = cast<RecurrenceOp>(*walk);
    step.next = arith::AddFOp::create(
        b, arith::MulFOp::create(b, recurrence.getDecay(), step.before),
        recurrence.getInput());
    step.init = recurrence.getInit();
    recurrence.getStates().replaceAllUsesWith(step.next);
  }
  if (failed(result))
    return failure();
  return step;
}

/// Whether `op` has a store, or a load of what may be stored.
static bool isOrdered(Operation *op) {
  return op
      ->walk([](AccessOpInterface access) {
        return isMemoryEffectFree(access) ? WalkResult::advance()
                                          : WalkResult::interrupt();
      })
      .wasInterrupted();
}

namespace {
class Orderer {
public:
  explicit Orderer(Block *block) : block(block) {}

  /// Moves `op` to the end of the block, after what it uses.
  LogicalResult place(Operation *op) {
    if (placed.contains(op))
      return success();
    if (!entered.insert(op).second)
      return failure();
    llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    for (Value value : used)
      if (Operation *source = value.getDefiningOp();
          source && !placed.contains(source) &&
          (isOrdered(source) || failed(place(source))))
        return failure();
    op->moveBefore(block, block->end());
    placed.insert(op);
    return success();
  }

private:
  Block *block;
  DenseSet<Operation *> entered, placed;
};
} // namespace

LogicalResult raising::restoreOrder(KernelOp kernel) {
  llvm::SetVector<Operation *> live = findLiveOps(kernel);
  SmallVector<Operation *> declarations, others;
  for (Operation &op : llvm::make_early_inc_range(*kernel.getBody())) {
    if (!live.contains(&op)) {
      op.dropAllUses();
      op.erase();
    } else if (isa<AxisOp, FactorOp, SequencesOp>(op)) {
      declarations.push_back(&op);
    } else {
      others.push_back(&op);
    }
  }
  Orderer orderer(kernel.getBody());
  for (Operation *op : llvm::concat<Operation *>(declarations, others))
    if (failed(orderer.place(op)))
      return failure();
  return success();
}
