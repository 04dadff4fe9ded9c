#include "Rewriting.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numbers>

using namespace mlir;
using namespace mlir::ssm;

/// Gives `launch` its own copy of each position that it shares with the extents
/// of axes, as CSE leaves them, so that a rewrite changes this launch alone.
static void copyPositionsInto(LaunchOp launch) {
  SmallVector<OpOperand *> uses = getAllOperands(launch);
  llvm::erase_if(uses, [](OpOperand *use) {
    return isa<BufferType>(use->get().getType()) || isHostValue(use->get());
  });
  auto roots = llvm::map_to_vector(
      uses, [](OpOperand *use) { return use->get().getDefiningOp(); });
  auto builder = OpBuilder::atBlockBegin(launch.getBody());
  IRMapping copies;
  for (Operation *op : getCone(launch->getBlock(), roots))
    if (!isHostValue(op->getResult(0)))
      builder.clone(*op, copies);
  for (OpOperand *use : uses)
    use->set(copies.lookup(use->get()));
}

LogicalResult ssm::forEachScheduled(
    KernelOp kernel,
    function_ref<LogicalResult(LaunchOp, Schedule &)> rewrite) {
  for (LaunchOp launch : llvm::to_vector(kernel.getOps<LaunchOp>())) {
    if (!launch.getSchedule())
      continue;
    copyPositionsInto(launch);
    Schedule schedule = launch.getScheduleAttr().getValue();
    if (failed(rewrite(launch, schedule)))
      return failure();
  }
  return success();
}

void ssm::setSchedule(LaunchOp launch, const Schedule &schedule) {
  launch.setScheduleAttr(ScheduleAttr::get(launch.getContext(), schedule));
}

SmallVector<OpOperand *> ssm::getAllOperands(Operation *op) {
  SmallVector<OpOperand *> operands(
      llvm::make_pointer_range(op->getOpOperands()));
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { operands.push_back(use); });
  return operands;
}

SmallVector<Operation *> ssm::getCone(Block *block,
                                      ArrayRef<Operation *> roots) {
  llvm::SetVector<Operation *> cone(roots.begin(), roots.end());
  for (size_t i = 0; i < cone.size(); ++i)
    for (OpOperand *use : getAllOperands(cone[i]))
      if (Operation *source = use->get().getDefiningOp();
          source && source->getBlock() == block)
        cone.insert(source);
  SmallVector<Operation *> ops(cone.begin(), cone.end());
  llvm::sort(ops,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return ops;
}

LaunchOp ssm::createLaunch(KernelOp kernel) {
  SmallVector<Operation *> declarations, work;
  for (AxisOp axis : kernel.getOps<AxisOp>())
    declarations.push_back(axis);
  declarations = getCone(kernel.getBody(), declarations);
  for (Operation &op : *kernel.getBody())
    if (!isa<RequireOp, arith::ConstantOp>(op) &&
        !llvm::is_contained(declarations, &op) &&
        (op.getNumResults() != 1 || !isHostValue(op.getResult(0))))
      work.push_back(&op);
  auto builder = OpBuilder::atBlockEnd(kernel.getBody());
  auto launch = LaunchOp::create(builder, kernel.getLoc(), ScheduleAttr());
  for (Operation *op : work)
    op->moveBefore(launch.getBody(), launch.getBody()->end());
  return launch;
}

bool ssm::isRecurrence(Operation *op, const AxisTable &table) {
  return isa<MimoChunkOp, MimoGradientOp, CarryOp>(op) ||
         (isa<ScanOp>(op) && !table.getWalkedAxes(op).empty());
}

Block *ssm::findMainWork(KernelOp kernel, const AxisTable &table) {
  Block *main = kernel.getBody();
  for (LaunchOp launch : kernel.getOps<LaunchOp>())
    if (main == kernel.getBody() ||
        llvm::any_of(*launch.getBody(),
                     [&](Operation &op) { return isRecurrence(&op, table); }))
      main = launch.getBody();
  return main;
}

void ssm::eraseUnused(Block *block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

llvm::SmallBitVector ssm::getLiveMembers(ScanOp scan) {
  size_t width = scan.getInputs().size();
  Block *combiner = scan.getBody();
  llvm::SetVector<Value> needed;
  llvm::SmallBitVector live(width);
  auto need = [&](size_t member) {
    live.set(member);
    needed.insert(combiner->getTerminator()->getOperand(member));
  };
  for (OpResult result : scan.getResults())
    if (!result.use_empty())
      need(result.getResultNumber() % width);
  for (size_t i = 0; i < needed.size(); ++i) {
    if (Operation *op = needed[i].getDefiningOp())
      needed.insert_range(op->getOperands());
    else if (size_t number = cast<BlockArgument>(needed[i]).getArgNumber();
             number < width)
      need(number);
  }
  return live;
}

static ScanOp createScan(FoldingBuilder &builder, StringAttr axis,
                         ValueRange inputs, ValueRange inits,
                         ArrayAttr identity, bool reverse, bool exclusive) {
  SmallVector<Type> types(inputs.getTypes());
  llvm::append_range(types, inputs.getTypes());
  return ScanOp::create(builder, types, inputs, inits, axis.getValue(),
                        identity, reverse, exclusive);
}

ScanOp ssm::buildScanLike(FoldingBuilder &builder, ScanOp model,
                          StringAttr axis, ValueRange inputs, ValueRange inits,
                          bool exclusive) {
  ScanOp scan = createScan(builder, axis, inputs, inits, model.getIdentity(),
                           model.getReverse(), exclusive);
  IRMapping mapping;
  model.getCombiner().cloneInto(&scan.getCombiner(), mapping);
  return scan;
}

static Block *addBlock(Region &region, ArrayRef<Type> types) {
  Block &block = region.emplaceBlock();
  block.addArguments(types,
                     SmallVector<Location>(types.size(), region.getLoc()));
  return &block;
}

ScanOp ssm::buildScan(
    FoldingBuilder &builder, StringAttr axis, ValueRange inputs,
    ValueRange inits, ArrayRef<float> identity, bool reverse,
    function_ref<SmallVector<Value>(FoldingBuilder &, ValueRange, ValueRange)>
        combine) {
  ScanOp scan = createScan(builder, axis, inputs, inits,
                           builder.getF32ArrayAttr(identity), reverse, false);
  Block *body =
      addBlock(scan.getCombiner(), llvm::to_vector(scan.getResultTypes()));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(body);
  ValueRange arguments = body->getArguments();
  YieldOp::create(builder, combine(builder, arguments.take_front(inputs.size()),
                                   arguments.drop_front(inputs.size())));
  return scan;
}

CarryOp ssm::buildCarry(FoldingBuilder &builder, StringAttr axis, int64_t chunk,
                        bool reverse, ValueRange inputs, ValueRange inits,
                        TypeRange outputs) {
  SmallVector<Type> results(outputs);
  llvm::append_range(results, inits.getTypes());
  auto carry = CarryOp::create(builder, results, inputs, inits, axis.getValue(),
                               getChunkAxis(axis).getValue(), chunk, reverse);
  SmallVector<Type> arguments = {builder.getI64Type()};
  llvm::append_range(arguments, carry.getOperandTypes());
  addBlock(carry.getRegion(), arguments);
  return carry;
}

Value ssm::buildLog2Decay(FoldingBuilder &builder, Value logDecay) {
  // Without the clamp, differences of running sums would cancel.
  Value clamped =
      arith::MaximumFOp::create(builder, logDecay, builder.f32(-88));
  return builder.mulF(clamped, builder.f32(std::numbers::log2e_v<float>));
}

Value ssm::buildExp2(FoldingBuilder &builder, Value exponent) {
  return math::Exp2Op::create(builder, exponent, arith::FastMathFlags::afn);
}

Scratch::Scratch(AxisTable &table, Type type, const AxisSet &varying,
                 StringAttr walked, StringAttr counter)
    : type(type), axes(varying.begin(), varying.end()), counter(counter) {
  // What one block touches goes last, so that it is contiguous.
  if (counter)
    axes.push_back(counter);
  auto rank = [&](StringAttr axis) {
    if (table.getBound(axis))
      return isHostValue(table.getDefinition(axis)) ? 3 : 2;
    return axis == walked || axis == counter ? 1 : 0;
  };
  llvm::stable_sort(
      axes, [&](StringAttr a, StringAttr b) { return rank(a) < rank(b); });
  FoldingBuilder host = table.getHostBuilder();
  buffer = ScratchOp::create(
      host,
      BufferType::get(host.getContext(),
                      type.isF32() ? type : host.getI64Type(), axes),
      TypeAttr());
}

void Scratch::setStorage(std::optional<Type> storage) {
  if (storage && !storage->isF32())
    buffer.getDefiningOp<ScratchOp>().setStorage(storage);
}

void Scratch::narrowLikeOutput() {
  if (!type.isF32())
    return;
  auto scratch = buffer.getDefiningOp<ScratchOp>();
  // Not f16, whose range a state may leave.
  for (Value argument : scratch->getBlock()->getArguments())
    if (ArgumentAttr info = getArgumentInfo(argument);
        info.getKind() == ArgumentKind::Out && info.getStorage())
      return scratch.setStorage(info.getStorage().isBF16()
                                    ? std::optional(info.getStorage())
                                    : std::nullopt);
}

SmallVector<Value> Scratch::buildIndices(FoldingBuilder &builder,
                                         Value count) const {
  return llvm::map_to_vector(axes, [&](StringAttr axis) -> Value {
    return axis == counter ? count : IndexOp::create(builder, axis);
  });
}

Value Scratch::widen(FoldingBuilder &builder, Value value) const {
  return value && type.isInteger(1) ? builder.resize(value, 64) : value;
}

Value Scratch::narrow(FoldingBuilder &builder, Value value) const {
  return type.isInteger(1) ? builder.equals(value, 1) : value;
}

StoreOp Scratch::store(FoldingBuilder &builder, Value value,
                       Value count) const {
  auto store = StoreOp::create(builder, widen(builder, value), buffer, axes,
                               buildIndices(builder, count));
  store.setInBoundsAttr(store.getIndexed());
  return store;
}

Value Scratch::load(FoldingBuilder &builder, Value count) const {
  auto load =
      LoadOp::create(builder, buffer, axes, buildIndices(builder, count));
  load.setInBoundsAttr(load.getIndexed());
  return narrow(builder, load);
}

Value Scratch::gather(FoldingBuilder &builder, StringAttr axis, Value index,
                      Value fallback) const {
  SmallVector<Value> indices = buildIndices(builder, {});
  indices[llvm::find(axes, axis) - axes.begin()] = index;
  auto load = LoadOp::create(builder, buffer, axes, indices, Value(),
                             widen(builder, fallback));
  load.setInBoundsAttr(getAxesAttr(
      builder.getContext(),
      llvm::filter_to_vector(axes, [&](StringAttr a) { return a != axis; })));
  return narrow(builder, load);
}

Value ssm::passThroughScratch(Value value, AxisTable &table) {
  Operation *source = value.getDefiningOp();
  if (!source || !source->getParentOfType<LaunchOp>())
    return value;
  AxisAnalysis analysis(source->getParentOfType<KernelOp>());
  Scratch scratch(table, value.getType(), analysis.getAxes(value),
                  table.getWalkedAxis(source->getBlock()));
  FoldingBuilder builder(source);
  builder.setInsertionPointAfter(source);
  scratch.store(builder, value);
  return scratch.load(builder);
}
