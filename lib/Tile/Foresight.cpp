#include "Foresight.h"

#include "TensorMaps.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

bool tile::suitsChannel(const Launch &launch, Operation *access) {
  if (auto load = dyn_cast<LoadOp>(access))
    return launch.isStaged(load) && suitsCopyEngine(launch, getView(load));
  auto store = dyn_cast<StoreOp>(access);
  return store && isa<LoopOp>(store->getParentOp()) && !store.getMask() &&
         !store.getOffsets() && !getView(store).getInPlace() &&
         launch.dependsOnPositionAlone(store.getView()) &&
         suitsCopyEngine(launch, getView(store));
}

bool Foresight::isSmall(Value value) const {
  constexpr uint64_t mostElements = 512;
  return countPositions(launch.space.getBits(value)) <= mostElements;
}

bool Foresight::isLate(Value value) const {
  return takesGemms ? launch.space.getBits(value) & rows : !isSmall(value);
}

Foresight::Cost Foresight::judge(Operation *op) const {
  Cost cost = Cost::Free;
  for (Value operand : op->getOperands())
    cost = std::max(cost, getCost(operand) == Cost::Early && isSmall(operand)
                              ? Cost::Elementwise
                              : getCost(operand));
  if (ViewOp view = getView(op); view && view.getInPlace())
    return Cost::Late;
  if (op->getParentOp() != loop)
    return cost;

  Value result = op->getResult(0);
  bool isElementwise =
      op->hasTrait<OpTrait::Elementwise>() || isa<ReindexOpInterface>(op);
  if (cost == Cost::Free &&
      (isa<ViewOp, IotaOp, ReindexOpInterface, arith::ConstantOp,
           arith::SelectOp, arith::ExtFOp>(op) ||
       (isElementwise && getElementType(result.getType()).isInteger()) ||
       suitsChannel(launch, op)))
    return Cost::Free;
  if (isLate(result) ||
      (!takesGemms && llvm::any_of(op->getOperands(), [&](Value operand) {
        return isLate(operand);
      })))
    return Cost::Late;
  return std::max(cost, isElementwise && !isSmall(result) ? Cost::Elementwise
                                                          : Cost::Early);
}

Foresight::Foresight(const Launch &launch, LoopOp loop, bool takesGemms)
    : launch(launch), loop(loop), takesGemms(takesGemms) {
  const Space &space = launch.space;
  Coord largest = 0;
  for (Value state : loop.getStates())
    if (llvm::popcount(space.getBits(state)) > llvm::popcount(largest))
      largest = space.getBits(state);
  rows = largest;
  for (MmaOp mma : loop.getOps<MmaOp>())
    if (space.getBits(mma.getResult()) == largest)
      rows = space.splitAxes(launch.getGemmBits(mma).m.front()).front();

  for (Value state : loop.getStates())
    costs[state] = isLate(state) ? Cost::Late : Cost::Early;
  // A state is late if it becomes so, and that may make others late.
  for (bool changed = true; std::exchange(changed, false);) {
    launch.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op == loop) {
        for (auto [state, last] : llvm::zip(loop.getStates(), op->getResults()))
          costs[last] = getCost(state);
        return WalkResult::advance();
      }
      for (Value result : op->getResults())
        costs[result] = judge(op);
      return WalkResult::skip();
    });
    for (auto [state, init, next] :
         llvm::zip(loop.getStates(), loop.getInits(),
                   loop.getBody()->back().getOperands()))
      if (getCost(state) != Cost::Late &&
          std::max(getCost(init), getCost(next)) == Cost::Late) {
        costs[state] = Cost::Late;
        changed = true;
      }
  }
}

bool Foresight::takes(StoreOp store) const {
  Cost cost = Cost::Free;
  for (Value operand : store->getOperands())
    cost = std::max(cost, getCost(operand));
  return cost != Cost::Free && cost != Cost::Late &&
         !getView(store).getInPlace();
}

bool Foresight::passesOn(Value value) const {
  Cost cost = getCost(value);
  if (cost == Cost::Free || cost == Cost::Late ||
      value.getParentBlock() != LoopOp(loop).getBody() ||
      !isTileOrScalar(value.getType()) ||
      isa_and_nonnull<ReindexOpInterface, arith::ExtFOp>(value.getDefiningOp()))
    return false;
  // A large tile of f32 costs more to pass on than to compute from small ones.
  return cost == Cost::Early || findGemmOperand(value);
}
