#include "InPlace.h"
#include "Rewriting.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Reductions.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_FUSECARRIESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
enum class Place : uint8_t { Before, Inside, After };

class CarryFuser {
public:
  CarryFuser(LaunchOp launch, StringAttr axis, int64_t chunk)
      : launch(launch), axis(axis), chunk(chunk), table(launch.getParentOp()),
        analysis(launch.getParentOp()) {}

  LogicalResult run();

private:
  LogicalResult placeOps();
  bool crosses(Operation *op) const {
    return llvm::is_contained(getCombinedAxes(op), axis);
  }
  SmallVector<Value> buildInits(FoldingBuilder &builder, Operation *op);
  SmallVector<Value> inlineCarry(FoldingBuilder &builder, CarryOp carry,
                                 ValueRange states);
  bool startFrom(Value value, Value state);
  Value accumulate(FoldingBuilder &builder, Operation *sum, Value state);

  LaunchOp launch;
  StringAttr axis;
  int64_t chunk;
  AxisTable table;
  AxisAnalysis analysis;
  SmallVector<Operation *> inside, after;
  CarryOp fused;
  IRMapping mapping;
};
} // namespace

/// The in-place buffers that `op` touches.
static SmallVector<Value> getInPlaceBuffers(Operation *op) {
  SmallVector<Value> buffers;
  for (OpOperand *use : getAllOperands(op))
    if (ArgumentAttr info = getArgumentInfo(use->get());
        info && info.getKind() == ArgumentKind::InOut)
      buffers.push_back(use->get());
  return buffers;
}

LogicalResult CarryFuser::placeOps() {
  DenseMap<Value, Place> places;
  for (Operation &op : *launch.getBody()) {
    auto varies = [&](Value value) { return analysis.variesOver(value, axis); };
    bool inLoop = crosses(&op) || llvm::any_of(op.getResults(), varies) ||
                  llvm::any_of(op.getOperands(), varies);
    Place latest = Place::Before;
    for (OpOperand *use : getAllOperands(&op))
      latest = std::max(latest, places.lookup(use->get()));
    if (inLoop && latest == Place::After)
      return op.emitError() << "this op is inside the walk of " << axis
                            << ", but must follow the end of that walk"
                            << (getInPlaceBuffers(launch).empty()
                                    ? "; run ssm-outline-launches first"
                                    : "");
    if (inLoop && crosses(&op) && !isa<CarryOp, SumOpInterface>(op))
      return op.emitError() << "this op needs the whole of " << axis
                            << ", which a carry walks in chunks";

    Place place = inLoop ? Place::Inside
                         : (latest == Place::Before ? latest : Place::After);
    if (place != Place::Before)
      (inLoop ? inside : after).push_back(&op);
    for (Value result : op.getResults())
      places[result] = inLoop && !varies(result) ? Place::After : place;
    // Later accesses to a buffer must not move ahead of this one.
    for (Value buffer : getInPlaceBuffers(&op))
      if (!isMemoryEffectFree(&op))
        places[buffer] = place;
  }
  return success();
}

SmallVector<Value> CarryFuser::buildInits(FoldingBuilder &builder,
                                          Operation *op) {
  if (auto carry = dyn_cast<CarryOp>(op))
    return carry.getInits();
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return {builder.f32(getIdentity(reduce.getKind()))};
  return {builder.f32(0)};
}

SmallVector<Value> CarryFuser::inlineCarry(FoldingBuilder &builder,
                                           CarryOp carry, ValueRange states) {
  mapping.map(carry.getStart(), fused.getStart());
  for (auto [argument, input] :
       llvm::zip(carry.getChunkInputs(), carry.getInputs()))
    mapping.map(argument, mapping.lookupOrDefault(input));
  mapping.map(carry.getStates(), states);

  // Carries share their twins too, so that they can share what they compute.
  DenseMap<StringAttr, StringAttr> names;
  for (AxisOp twin : carry.getOps<AxisOp>())
    if (twin.getModelAttr() == carry.getInnerAttr())
      names.try_emplace(twin.getNameAttr(),
                        builder.getStringAttr(fused.getInner() + ".twin" +
                                              Twine(names.size()) + "of" +
                                              Twine(chunk)));
  names[carry.getInnerAttr()] = fused.getInnerAttr();
  for (Operation &op : carry.getBody()->without_terminator())
    renameAxes(builder.clone(op, mapping), names);
  auto lookup = [&](Value value) { return mapping.lookupOrDefault(value); };
  mapping.map(carry.getOutputs(),
              llvm::map_to_vector(carry.getYieldedOutputs(), lookup));
  return llvm::map_to_vector(carry.getNextStates(), lookup);
}

/// Makes the chain of contractions that ends in `value` start from `state`, if
/// nothing else uses any of it.
bool CarryFuser::startFrom(Value value, Value state) {
  const AxisSet &own = analysis.getAxes(value);
  SmallVector<TakeOp> renames;
  while (value.hasOneUse() && mapping.contains(value)) {
    if (auto contract = value.getDefiningOp<ContractOp>()) {
      if (!analysis.variesOver(contract, axis))
        return false;
      if ((value = contract.getInto()))
        continue;
      auto copy =
          mapping.lookup(contract.getResult()).getDefiningOp<ContractOp>();
      FoldingBuilder b(copy);
      for (TakeOp take : renames)
        state = TakeOp::create(
            b, state, take.getIndex().getDefiningOp<IndexOp>().getAxisAttr(),
            IndexOp::create(b, take.getAxisAttr()), Value());
      copy.getIntoMutable().assign(state);
      return true;
    }
    auto take = value.getDefiningOp<TakeOp>();
    auto twin = take ? take.getIndex().getDefiningOp<IndexOp>() : nullptr;
    if (!twin || own.contains(take.getAxisAttr()) ||
        analysis.variesOver(take.getValue(), twin.getAxisAttr()) ||
        !analysis.variesOver(take.getValue(), take.getAxisAttr()) ||
        !table.getDefinition(take.getAxisAttr()) ||
        table.getDefinition(take.getAxisAttr()) !=
            table.getDefinition(twin.getAxisAttr()))
      return false;
    renames.push_back(take);
    value = take.getValue();
  }
  return false;
}

Value CarryFuser::accumulate(FoldingBuilder &builder, Operation *sum,
                             Value state) {
  SmallVector<StringAttr> axes = getCombinedAxes(sum);
  if (auto reduce = dyn_cast<ReduceOp>(sum);
      reduce && reduce.getKind() == ReduceKind::Add && chunk == 1 &&
      axes.size() == 1 && startFrom(reduce.getValue(), state))
    return mapping.lookup(reduce.getValue());
  llvm::replace(axes, axis, fused.getInnerAttr());
  Operation *partial = builder.clone(*sum, mapping);
  cast<SumOpInterface>(partial).setAxes(axes);
  if (auto contract = dyn_cast<ContractOp>(partial)) {
    contract.getIntoMutable().assign(state);
    return contract;
  }
  return buildCombination(builder, cast<ReduceOp>(sum).getKind(), state,
                          partial->getResult(0));
}

LogicalResult CarryFuser::run() {
  // What a contraction adds to its sum does not belong in the loop.
  for (ContractOp contract : launch.getOps<ContractOp>()) {
    if (!crosses(contract) || !contract.getInto())
      continue;
    FoldingBuilder builder(contract->getNextNode());
    auto total = arith::AddFOp::create(builder, contract, contract.getInto());
    contract.getResult().replaceAllUsesExcept(total, total);
    contract.getIntoMutable().clear();
    analysis = AxisAnalysis(launch.getParentOp());
  }
  if (failed(placeOps()))
    return failure();

  bool reverse = false;
  auto carries = llvm::to_vector(launch.getOps<CarryOp>());
  for (CarryOp carry : carries) {
    chunk = carries.front().getChunk();
    if (static_cast<int64_t>(carry.getChunk()) != chunk)
      return carry.emitError() << "expected chunks of " << chunk
                               << ", as in the other carries along " << axis
                               << "; run ssm-outline-launches first";
    reverse |= carry.getReverse();
  }
  // A carry without states can run either way.
  for (CarryOp carry : carries)
    if (!carry.getInits().empty())
      reverse = carry.getReverse();

  FoldingBuilder builder(launch.getLoc(), launch.getContext());
  builder.setInsertionPointToEnd(launch.getBody());
  SmallVector<Value> inits;
  for (Operation *op : inside)
    if (crosses(op))
      inits.append(buildInits(builder, op));
  fused = buildCarry(builder, axis, chunk, reverse, {}, inits, {});
  for (Operation *op : llvm::reverse(after))
    op->moveAfter(fused);

  builder.setInsertionPointToStart(fused.getBody());
  SmallVector<Value> next, finals;
  for (Operation *op : inside) {
    builder.setLoc(op->getLoc());
    ValueRange states = fused.getStates().drop_front(next.size());
    if (auto carry = dyn_cast<CarryOp>(op)) {
      next.append(inlineCarry(builder, carry, states));
      llvm::append_range(finals, carry.getFinals());
    } else if (crosses(op)) {
      next.push_back(accumulate(builder, op, states.front()));
      finals.push_back(op->getResult(0));
    } else if (auto index = dyn_cast<IndexOp>(op)) {
      mapping.map(index.getResult(),
                  builder.add(fused.getStart(),
                              IndexOp::create(builder, fused.getInnerAttr())));
    } else {
      builder.clone(*op, mapping);
    }
  }
  YieldOp::create(builder, next);

  for (auto [old, last] : llvm::zip(finals, fused.getFinals()))
    old.replaceAllUsesWith(last);
  for (Operation *op : llvm::reverse(inside))
    op->erase();
  return success();
}

/// Moves large loads into a loop whose GEMMs leave no registers to hold them.
static void sinkLargeLoads(CarryOp carry, const AxisTable &table) {
  constexpr int64_t manyGemms = 5, manyElements = 2048;
  if (llvm::range_size(carry.getOps<ContractOp>()) < manyGemms)
    return;
  AxisAnalysis analysis(carry->getParentOfType<KernelOp>());
  IRMapping sunk;
  auto builder = OpBuilder::atBlockBegin(carry.getBody());
  for (OpOperand *use : getAllOperands(carry)) {
    auto load = use->get().getDefiningOp<LoadOp>();
    if (!load || !isMemoryEffectFree(load) ||
        isa<CarryOp, ContractOp, TakeOp>(use->getOwner()))
      continue;
    int64_t volume = 1;
    for (StringAttr axis : analysis.getAxes(load))
      volume *= table.getBound(axis).value_or(1);
    if (volume < manyElements)
      continue;
    if (!sunk.contains(load.getResult()))
      builder.clone(*load, sunk);
    use->set(sunk.lookup(load.getResult()));
  }
}

namespace {
struct FuseCarries : ssm::impl::FuseCarriesPassBase<FuseCarries> {
  void runOnOperation() override {
    if (failed(requireLaunches(
            getOperation(),
            {LaunchForm::ChunksSet, LaunchForm::SolvesExpanded,
             LaunchForm::GradientsExpanded, LaunchForm::ExtremesSaved,
             LaunchForm::MimoExpanded, LaunchForm::Outlined,
             LaunchForm::ScansChunked},
            getArgument())))
      return signalPassFailure();
    auto rewrite = [&](LaunchOp launch, Schedule &schedule) {
      // Fusing replaces the declarations inside carries.
      AxisTable table(getOperation());
      if (failed(checkInPlaceOrder(launch, schedule, table)))
        return failure();
      StringAttr axis = table.getWalkedAxis(launch.getBody());
      if (axis && failed(CarryFuser(launch, axis, schedule.chunk).run()))
        return failure();
      for (CarryOp carry : launch.getOps<CarryOp>())
        sinkLargeLoads(carry, AxisTable(getOperation()));
      return success();
    };
    if (failed(forEachScheduled(getOperation(), rewrite)))
      signalPassFailure();
  }
};
} // namespace
