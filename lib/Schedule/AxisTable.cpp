#include "ssm/Schedule/AxisTable.h"

#include "Rewriting.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Analysis/Axes.h"

using namespace mlir;
using namespace mlir::ssm;

static constexpr StringLiteral cutsSuffix = ".cut";

static bool isHostAxis(ExtentOp extent) {
  // Whatever a launch declares, it computes.
  WalkResult result =
      extent->getParentOfType<KernelOp>().walk([&](Operation *op) {
        auto carry = dyn_cast<CarryOp>(op);
        auto axis = dyn_cast<AxisOp>(op);
        bool isLocal =
            (carry && carry.getInnerAttr() == extent.getAxisAttr()) ||
            (axis && axis.getNameAttr() == extent.getAxisAttr() &&
             axis.getExtent() && !isHostValue(axis.getExtent()));
        return isLocal ? WalkResult::interrupt() : WalkResult::advance();
      });
  return !result.wasInterrupted();
}

bool ssm::isLookBack(Operation *op) {
  auto scan = dyn_cast<ScanOp>(op);
  return scan && scan.getLookBack();
}

bool ssm::isHostValue(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return static_cast<bool>(getArgumentInfo(value));
  if (auto extent = dyn_cast<ExtentOp>(op))
    return isHostAxis(extent);
  return value.getType().isInteger() &&
         isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp,
             arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::MinSIOp,
             arith::MaxSIOp, arith::CmpIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp, arith::SelectOp, arith::ExtUIOp, ProcessorsOp>(
             op) &&
         llvm::all_of(op->getOperands(), isHostValue);
}

bool ssm::isUpdatedInPlace(Value buffer) {
  return getArgumentInfo(buffer) &&
         llvm::any_of(buffer.getUsers(), llvm::IsaPred<LoadOp>) &&
         llvm::any_of(buffer.getUsers(), llvm::IsaPred<StoreOp>);
}

SmallVector<StringAttr> ssm::getCombinedAxes(Operation *op) {
  SmallVector<StringAttr> axes = getCrossedAxes(op);
  if (auto mimo = dyn_cast<MimoChunkOp>(op))
    for (StringAttr axis : getAxisNames(mimo.getValues()))
      llvm::erase(axes, axis);
  return axes;
}

llvm::iterator_range<Block::iterator> ssm::getWork(Block *body) {
  auto position = llvm::find_if(*body, llvm::IsaPred<PositionOp>);
  return {position == body->end() ? body->begin() : std::next(position),
          body->end()};
}

CarryOp ssm::findWalk(LaunchOp launch) {
  for (Operation &op : getWork(launch.getBody()))
    if (auto carry = dyn_cast<CarryOp>(op))
      return carry;
  return {};
}

StringAttr ssm::getChunkAxis(StringAttr axis) {
  return StringAttr::get(axis.getContext(), axis.getValue() + ".chunk");
}

AxisTable::AxisTable(KernelOp kernel) : kernel(kernel) {
  kernel.walk([&](Operation *op) {
    if (auto axis = dyn_cast<AxisOp>(op))
      record(axis);
    if (isa<CarryOp, MimoChunkOp>(op))
      carried.insert(getCrossedAxes(op).front());
  });
}

/// The axes whose positions `op` is computed from.
static SmallVector<StringAttr> findPositions(Operation *op) {
  SmallVector<StringAttr> axes;
  llvm::SetVector<Operation *> cone;
  cone.insert(op);
  for (size_t i = 0; i < cone.size(); ++i) {
    if (auto index = dyn_cast<IndexOp>(cone[i]))
      axes.push_back(index.getAxisAttr());
    for (Value operand : cone[i]->getOperands())
      if (Operation *source = operand.getDefiningOp())
        cone.insert(source);
  }
  return axes;
}

void AxisTable::record(AxisOp declaration) {
  declarations[declaration.getNameAttr()] = declaration;
  sizing.insert_range(findPositions(declaration));
}

Value AxisTable::getDefinition(StringAttr axis) const {
  AxisOp declaration = declarations.lookup(axis);
  return declaration ? declaration.getExtent() : Value();
}

std::optional<int64_t> AxisTable::getBound(StringAttr axis) const {
  AxisOp declaration = declarations.lookup(axis);
  if (!declaration || numbersBlocks(axis))
    return std::nullopt;
  if (Value extent = declaration.getExtent())
    if (std::optional<int64_t> constant = getConstantIntValue(extent))
      return constant;
  return declaration.getLimit();
}

StringAttr AxisTable::getModel(StringAttr axis) const {
  AxisOp declaration = declarations.lookup(axis);
  return declaration && declaration.getModel() ? declaration.getModelAttr()
                                               : axis;
}

bool AxisTable::needsWalk(StringAttr axis) const {
  return !getBound(axis) || carried.contains(axis);
}

SmallVector<StringAttr> AxisTable::getWalkedAxes(Operation *op) const {
  SmallVector<StringAttr> axes = getCombinedAxes(op);
  if (isa<CarryOp, MimoChunkOp>(op))
    return {axes.front()};
  if (isLookBack(op))
    return {};
  llvm::erase_if(axes, [&](StringAttr axis) { return !needsWalk(axis); });
  return axes;
}

StringAttr AxisTable::getWalkedAxis(Block *body) const {
  if (auto launch = dyn_cast<LaunchOp>(body->getParentOp());
      launch && launch.getWalk())
    return launch.getWalk()->empty() ? StringAttr() : launch.getWalkAttr();
  StringAttr reduced;
  for (Operation &op : getWork(body)) {
    SmallVector<StringAttr> axes = getWalkedAxes(&op);
    if (axes.empty())
      continue;
    if (!isa<SumOpInterface>(op))
      return axes.front();
    for (StringAttr axis : llvm::reverse(axes))
      if (!reduced || (sizesOthers(reduced) && !sizesOthers(axis)))
        reduced = axis;
  }
  return reduced;
}

bool AxisTable::numbersBlocks(StringAttr axis) const {
  AxisOp declaration = declarations.lookup(axis);
  return declaration && declaration.getBlocks();
}

bool AxisTable::isSegment(StringAttr axis) const {
  AxisOp declaration = declarations.lookup(axis);
  return declaration && declaration.getTile();
}

std::optional<Packing> AxisTable::getPacking(StringAttr axis) const {
  auto getPart = [&](StringRef suffix) {
    return getDefinition(
        StringAttr::get(axis.getContext(), axis.getValue() + suffix));
  };
  Value first = getPart(".first");
  if (!first)
    return std::nullopt;
  Packing packing{.first = first, .total = getPart(".total")};
  for (StringAttr outer : findPositions(first.getDefiningOp()))
    (numbersBlocks(outer) ? packing.segment : packing.sequence) = outer;
  // Bounds of stride 0 are the same for every sequence.
  return packing.sequence ? std::optional(packing) : std::nullopt;
}

FoldingBuilder AxisTable::getHostBuilder() const {
  return FoldingBuilder(*KernelOp(kernel).getOps<LaunchOp>().begin());
}

Value AxisTable::buildLargestExtent(FoldingBuilder &builder,
                                    StringAttr axis) const {
  if (std::optional<int64_t> bound = getBound(axis))
    return builder.i64(*bound);
  axis = getModel(axis);
  // A segment's extent is the least of its size and what is left of the axis.
  if (Value extent = getDefinition(axis); extent && !isHostValue(extent))
    return *llvm::find_if(extent.getDefiningOp()->getOperands(), isHostValue);
  return ExtentOp::create(builder, axis);
}

StringAttr AxisTable::declare(const Twine &name, Value extent,
                              std::optional<int64_t> bound) {
  FoldingBuilder builder = getHostBuilder();
  StringAttr axis = builder.getStringAttr(name);
  for (int number = 2; declarations.contains(axis); ++number)
    axis = builder.getStringAttr(name + Twine(number));
  record(AxisOp::create(builder, axis, extent,
                        bound ? builder.getI64IntegerAttr(*bound) : nullptr));
  return axis;
}

StringAttr AxisTable::declareTwin(StringAttr axis, StringRef suffix) {
  StringAttr twin =
      declare(axis.getValue() + suffix, getDefinition(axis), getBound(axis));
  declarations[twin].setModelAttr(getModel(axis));
  return twin;
}

StringAttr AxisTable::declareTile(StringAttr axis, Value extent,
                                  std::optional<int64_t> bound) {
  StringAttr tile = declare(axis.getValue() + ".tile", extent, bound);
  declarations[tile].setTile(true);
  return tile;
}

StringAttr AxisTable::declareBlocks(StringAttr axis, Value count) {
  StringAttr blocks = declare(axis.getValue() + ".block", count);
  declarations[blocks].setBlocks(true);
  return blocks;
}

void AxisTable::declarePacking(StringAttr axis, Value first, Value total) {
  declare(axis.getValue() + ".first", first);
  declare(axis.getValue() + ".total", total);
}

StringAttr AxisTable::declarePackedBlocks(StringAttr axis, Value count,
                                          StringAttr whole, Value size,
                                          Value uncut) {
  std::optional<Packing> packing = getPacking(whole);
  if (!packing)
    return declareBlocks(axis, count);
  FoldingBuilder b = getHostBuilder();
  auto divide = [&](Value value) {
    return b.createOrFold<arith::DivSIOp>(value, size);
  };
  Value one = b.i64(1);
  Value length = ExtentOp::create(b, whole);
  Value own = b.max(b.ceilDiv(length, size), one);
  if (uncut)
    own = b.select(b.compare(FoldingBuilder::Predicate::sgt, length, uncut),
                   own, one);
  StringAttr blocks = declareBlocks(axis, b.min(own, count));

  Value earlier = IndexOp::create(b, packing->sequence);
  Value all = ExtentOp::create(b, packing->sequence);
  if (packing->segment) {
    Packing segments = *getPacking(packing->segment);
    earlier = b.add(segments.first, IndexOp::create(b, packing->segment));
    all = segments.total;
  }
  // Each sequence gets one more than the tiles that end inside it, which covers
  // its own, even if it is empty.
  Value first = divide(packing->first);
  declarePacking(blocks, b.add(first, earlier),
                 b.add(divide(packing->total), all));
  // A tile before a cut is whole, so no two start within the same `size`.
  if (!packing->segment)
    declarePacking(declareCuts(blocks), first,
                   divide(b.max(b.sub(packing->total, one), b.i64(0))));
  return blocks;
}

StringAttr AxisTable::getCuts(StringAttr blocks) const {
  auto cuts =
      StringAttr::get(blocks.getContext(), blocks.getValue() + cutsSuffix);
  return numbersBlocks(blocks) && declarations.contains(cuts) ? cuts
                                                              : StringAttr();
}

bool AxisTable::numbersCuts(StringAttr axis) const {
  StringRef blocks = axis.getValue();
  return blocks.consume_back(cutsSuffix) &&
         numbersBlocks(StringAttr::get(axis.getContext(), blocks));
}

StringAttr AxisTable::declareCuts(StringAttr blocks) {
  if (StringAttr known = getCuts(blocks))
    return known;
  FoldingBuilder b = getHostBuilder();
  Value one = b.i64(1);
  Value count = b.sub(ExtentOp::create(b, blocks), one);
  if (!isHostValue(count))
    count = b.min(count, b.sub(buildLargestExtent(b, blocks), one));
  return declare(blocks.getValue() + cutsSuffix, count);
}
