#include "Checkpoints.h"

#include "Linearity.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;

BlockArgument ssm::matchCheckpoint(OpOperand &input) {
  auto reader = dyn_cast<CarryOp>(input.getOwner());
  auto source = input.get().getDefiningOp<CarryOp>();
  if (!reader || !source || reader.getAxis() != source.getAxis() ||
      reader.getChunk() != source.getChunk() ||
      reader.getFlexible() != source.getFlexible() ||
      reader.getReverse() == source.getReverse())
    return {};
  unsigned number = cast<OpResult>(input.get()).getResultNumber();
  if (number >= source.getOutputs().size() ||
      !llvm::is_contained(source.getStates(),
                          source.getYieldedOutputs()[number]))
    return {};
  return cast<BlockArgument>(source.getYieldedOutputs()[number]);
}

bool ssm::onlyGivesCheckpoints(CarryOp carry) {
  return !carry->use_empty() && carry.getOps<StoreOp>().empty() &&
         llvm::all_of(carry->getUses(),
                      [](OpOperand &use) { return matchCheckpoint(use); });
}

/// Elsewhere a rounded state could take another branch than the forward did.
bool ssm::allowsNarrowCheckpoints(CarryOp carry) {
  return llvm::all_of(
             carry.getNextStates(),
             [](Value next) { return next.getDefiningOp<ScanOp>(); }) ||
         !carry.getOps<ContractOp>().empty() || isAffine(carry);
}

bool ssm::isCheaperToSave(Value value, Value state, const AxisTable &table,
                          const AxisAnalysis &analysis) {
  constexpr double leastRatio = 8;
  auto getVolume = [&](Value each) {
    double volume = 1;
    for (StringAttr axis : analysis.getAxes(each))
      volume *= static_cast<double>(table.getBound(axis).value_or(1));
    return volume;
  };
  return getVolume(state) >= leastRatio * getVolume(value);
}

StringAttr ssm::declareChunks(AxisTable &table, StringAttr name,
                              StringAttr axis, int64_t chunk) {
  FoldingBuilder host = table.getHostBuilder();
  Value size = host.i64(chunk);
  Value count = host.ceilDiv(table.buildLargestExtent(host, axis), size);
  return table.declarePackedBlocks(name, host.max(count, host.i64(1)), axis,
                                   size);
}

CarryOp ssm::buildReplay(FoldingBuilder &builder, CarryOp carry,
                         IRMapping &copies, StateLoader load) {
  SmallVector<Operation *> body(
      llvm::make_pointer_range(carry.getBody()->without_terminator()));
  auto getCopy = [&](Value value) { return copies.lookupOrDefault(value); };
  CarryOp copy =
      buildCarry(builder, carry.getAxisAttr(), carry.getChunk(), false,
                 llvm::map_to_vector(carry.getInputs(), getCopy), {},
                 carry.getOutputs().getTypes());
  copy.setInnerAttr(carry.getInnerAttr());
  copies.map(carry.getOutputs(), copy.getOutputs());
  copies.map(carry.getBody()->getArguments(), copy.getBody()->getArguments());

  FoldingBuilder loader(carry.getLoc(), carry.getContext());
  loader.setInsertionPointToStart(copy.getBody());
  // `load` may analyse the kernel, in which every carry must yield.
  auto yield = YieldOp::create(loader, carry.getYieldedOutputs());
  loader.setInsertionPoint(yield);
  for (BlockArgument state : carry.getStates())
    copies.map(state, load(loader, state, copy.getStart()));
  for (Operation *op : body)
    if (!isa<StoreOp>(op))
      loader.clone(*op, copies);
  yield->setOperands(llvm::map_to_vector(carry.getYieldedOutputs(), getCopy));
  return copy;
}

StoreOp ssm::storeChunkState(FoldingBuilder &builder, StoreOp store,
                             StringAttr axis, Value position, Value state) {
  IRMapping moved;
  moved.map(store.getValue(), state);
  SmallVector<Operation *> place;
  for (Value operand : store->getOperands())
    if (operand != store.getValue() &&
        operand.getParentBlock() == store->getBlock())
      place.push_back(operand.getDefiningOp());
  for (Operation *op : getCone(store->getBlock(), place))
    if (auto index = dyn_cast<IndexOp>(op);
        index && index.getAxisAttr() == axis)
      moved.map(index.getResult(), position);
    else
      builder.clone(*op, moved);
  auto copy = cast<StoreOp>(builder.clone(*store, moved));
  copy.setEachChunk(false);
  return copy;
}

Value Checkpoints::load(FoldingBuilder &builder, BlockArgument state,
                        Value start) {
  auto carry = cast<CarryOp>(state.getOwner()->getParentOp());
  FoldingBuilder host = table.getHostBuilder();
  Value chunk = host.i64(static_cast<int64_t>(carry.getChunk()));
  StringAttr &counter = counters[carry];
  if (!counter)
    counter = declareChunks(table, carry.getInnerAttr(), carry.getAxisAttr(),
                            static_cast<int64_t>(carry.getChunk()));
  if (!buffers.contains(state)) {
    Value last = carry.getFinals()[llvm::find(carry.getStates(), state) -
                                   carry.getStates().begin()];
    AxisAnalysis analysis(carry->getParentOfType<KernelOp>());
    Scratch saved(table, last.getType(), analysis.getAxes(last), {}, counter);
    if (allowsNarrowCheckpoints(carry))
      saved.narrowLikeOutput();
    FoldingBuilder saver(&carry.getBody()->front());
    saved.store(saver, state,
                arith::DivUIOp::create(saver, carry.getStart(), chunk));
    buffers.try_emplace(state, saved);
  }
  return buffers.at(state).load(builder,
                                arith::DivUIOp::create(builder, start, chunk));
}

void ssm::loadCheckpoints(CarryOp carry, StateLoader load) {
  for (auto [input, argument] :
       llvm::zip(carry.getInputsMutable(), carry.getChunkInputs())) {
    BlockArgument state = matchCheckpoint(input);
    if (!state)
      continue;
    FoldingBuilder builder(&carry.getBody()->front());
    Value loaded = load(builder, state, carry.getStart());
    argument.replaceAllUsesWith(loaded);
    // It is the same at each step of a chunk, and no chunk is empty.
    for (Operation *user : llvm::to_vector(loaded.getUsers()))
      if (auto take = dyn_cast<TakeOp>(user);
          take && take.getValue() == loaded &&
          take.getAxisAttr() == carry.getInnerAttr() &&
          matchPattern(take.getIndex(), m_Zero()))
        take.replaceAllUsesWith(loaded);
    input.set(FoldingBuilder(carry).zero(argument.getType()));
  }
}
