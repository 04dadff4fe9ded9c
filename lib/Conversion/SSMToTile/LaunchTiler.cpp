// The roles of axes, elementwise values and the loop.

#include "LaunchTiler.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

/// The most elements of one value that a thread may hold. Code is unrolled over
/// them, so this bounds the time and memory of a compile.
constexpr uint64_t maxElementsPerThread = 2048;

/// Whether the loop replays a scan, and its threads have enough states each to
/// pass their sums through shared memory.
static bool sumsManyStates(LaunchOp launch, const Schedule &schedule,
                           const AxisAnalysis &analysis,
                           function_ref<int64_t(StringAttr)> getSize) {
  constexpr int64_t manyStates = 8, lanes = 32;
  CarryOp carry = findWalk(launch);
  if (!carry || schedule.threads.empty() || schedule.hoist || !schedule.aligned)
    return false;
  return llvm::any_of(carry.getOps<ScanOp>(), [&](ScanOp scan) {
    return llvm::product_of(llvm::map_range(
               analysis.getAxes(scan.getFinals().back()), getSize)) >=
           manyStates * lanes * schedule.warps;
  });
}

FailureOr<tile::LayoutAttr> LaunchTiler::assignRoles() {
  AxisSet used;
  launch.walk([&](Operation *op) {
    for (Value value : op->getResults())
      used.set_union(analysis.getAxes(value));
    if (auto index = dyn_cast<IndexOp>(op))
      used.insert(index.getAxisAttr());
    if (auto carry = dyn_cast<CarryOp>(op))
      sizes[carry.getInnerAttr()] = llvm::PowerOf2Ceil(carry.getChunk());
    else
      used.insert_range(getCombinedAxes(op));
    if (isLookBack(op))
      lookBack = cast<ScanOp>(op);
    if (auto position = dyn_cast<PositionOp>(op))
      placement = position;
  });
  // A position that is part of an extent lies outside the launch.
  visitUsedValuesDefinedAbove(launch->getRegions(), [&](OpOperand *use) {
    used.set_union(analysis.getAxes(use->get()));
  });
  if (placement) {
    used.insert_range(placement.getAxes().getAsRange<StringAttr>());
    used.remove(placement.getItemsAttr());
  }

  SmallVector<StringAttr> gridAxes;
  for (StringAttr axis : used) {
    if (std::optional<int64_t> bound = table.getBound(axis)) {
      auto padded = schedule.tiles.find(axis.str());
      sizes[axis] = llvm::PowerOf2Ceil(std::max<int64_t>(
          *bound, padded == schedule.tiles.end() ? 1 : padded->second));
    } else if (!sizes.contains(axis)) {
      gridAxes.push_back(axis);
    }
  }
  orderGrid(gridAxes);

  for (unsigned bit = 0;
       bit < llvm::Log2_64(
                 std::max(schedule.warps, schedule.ahead ? schedule.crew : 1));
       ++bit)
    sizes[tile::Space::getWarpAxis(b.getContext(), bit)] = 2;
  if (sumsManyStates(launch, schedule, analysis, [&](StringAttr axis) {
        return std::max<int64_t>(sizes.lookup(axis), 1);
      }))
    for (unsigned bit = 0; bit < laneBits; ++bit)
      sizes[tile::Space::getLaneAxis(b.getContext(), bit)] = 2;
  SmallVector<StringAttr> axes;
  for (auto [axis, size] : sizes)
    if (size > 1)
      axes.push_back(axis);
  llvm::sort(axes, [](StringAttr x, StringAttr y) { return x.compare(y) < 0; });
  auto axisSizes =
      llvm::map_to_vector(axes, [&](StringAttr axis) { return sizes[axis]; });
  auto layout = tile::LayoutAttr::getChecked(
      [&] { return launch.emitError(); }, b.getContext(), ArrayRef(axes),
      ArrayRef(axisSizes), ArrayRef<uint64_t>());
  if (!layout)
    return failure();
  return layout;
}

/// Blocks that stream the same data run side by side, and share it in L2.
/// Otherwise they follow the largest access through memory.
void LaunchTiler::orderGrid(SmallVector<StringAttr> axes) {
  auto getVolume = [&](const AxisSet &varying) {
    return llvm::product_of(llvm::map_range(
        varying, [&](StringAttr axis) { return getSize(axis); }));
  };
  DenseMap<StringAttr, int64_t> shared;
  AxisSet largest;
  bool hasLoop = static_cast<bool>(findWalk(launch));
  launch.walk([&](AccessOpInterface op) {
    AxisSet varying;
    for (Value index : op.getIndices())
      varying.set_union(analysis.getAxes(index));
    if (getVolume(varying) > getVolume(largest))
      largest = varying;
    bool isStreamed = isa<LoadOp>(*op) && getVolume(varying) >= 16 &&
                      (op->getParentOp() != launch || !hasLoop);
    for (StringAttr axis : axes)
      if (isStreamed && !varying.contains(axis))
        shared[axis] += getVolume(varying);
  });
  auto rank = [&](StringAttr axis) {
    return std::tuple(!lookBack || axis != lookBack.getAxisAttr(),
                      shared.lookup(axis),
                      llvm::find(largest, axis) - largest.begin());
  };
  llvm::stable_sort(
      axes, [&](StringAttr x, StringAttr y) { return rank(x) > rank(y); });
  for (StringAttr axis : axes)
    grid[axis];
}

/// Divides two numbers below 2^31, by a reciprocal that the host works out.
Value LaunchTiler::divide(Value number, Value hostDivisor) {
  if (matchPattern(hostDivisor, m_Constant()))
    return b.createOrFold<arith::DivUIOp>(number, b.resize(hostDivisor, 32));
  FoldingBuilder &onHost = host.getBuilder();
  Value reciprocal = onHost.add(
      arith::DivSIOp::create(onHost, onHost.i64(int64_t{1} << 62), hostDivisor),
      onHost.i64(1));
  auto shift = [&](Value value, int64_t bits) -> Value {
    return arith::ShRUIOp::create(b, value, b.i64(bits));
  };
  Value wide = b.resize(number, 64);
  Value low = b.mul(wide, b.resize(b.resize(reciprocal, 32), 64));
  Value high = b.mul(wide, shift(reciprocal, 32));
  return b.resize(shift(b.add(high, shift(low, 32)), 30), 32);
}

/// The axes that a block's number is made of, fastest first. Work items take
/// the place of the slowest axis that they stand for.
SmallVector<StringAttr> LaunchTiler::getNumberedAxes() {
  AxisSet axes;
  for (StringAttr axis : llvm::reverse(grid.keys()))
    axes.insert(placement && llvm::is_contained(placement.getAxes(), axis)
                    ? placement.getItemsAttr()
                    : axis);
  return llvm::to_vector(llvm::reverse(axes));
}

Value LaunchTiler::buildBlockCount() {
  FoldingBuilder &onHost = host.getBuilder();
  Value blocks = onHost.i64(1);
  for (StringAttr axis : getNumberedAxes())
    blocks = onHost.mul(blocks, host.getLargestExtent(axis));
  // Rows of one segment have no cuts for a walk to join.
  CarryOp walk = findWalk(launch);
  if (walk && table.numbersCuts(walk.getAxisAttr()) && walk->use_empty() &&
      launch.getOps<StoreOp>().empty())
    blocks =
        onHost.mul(blocks, onHost.min(host.getLargestExtent(walk.getAxisAttr()),
                                      onHost.i64(1)));
  return blocks;
}

void LaunchTiler::decodeBlockId() {
  Value counter, scratch;
  if (lookBack) {
    FoldingBuilder &onHost = host.getBuilder();
    counter = plan::WorkspaceOp::create(onHost, onHost.i64(4), true);
    scratch = tile::AllocOp::create(b,
                                    tile::SharedType::get(b.getContext(),
                                                          b.getI32Type(),
                                                          space->getAttr(0)),
                                    1, IntegerAttr());
  }
  Value rest = tile::BlockIdOp::create(b, counter, scratch);
  chain = b.i64(0);
  SmallVector<StringAttr> axes = getNumberedAxes();
  for (StringAttr axis : axes) {
    Value extent = host.getLargestExtent(axis);
    Value &position = grid.contains(axis) ? grid[axis] : item;
    position = rest;
    if (axis != axes.back()) {
      rest = divide(rest, extent);
      position = b.sub(position, b.mul(rest, b.resize(extent, 32)));
    }
    bool isChain = lookBack && axis == lookBack.getAxisAttr();
    if (isChain)
      chainPosition = position;
    position = b.resize(position, 64);
    chain = b.add(b.mul(chain, extent), position);
    if (isChain && lookBack.getReverse())
      position = b.sub(b.sub(extent, b.i64(1)), position);
  }
}

Coord LaunchTiler::getBits(ArrayRef<StringAttr> axes) const {
  Coord bits = 0;
  for (StringAttr axis : axes)
    bits |= space->getBits(axis);
  return bits;
}

Value LaunchTiler::broadcast(Value tile, Coord bits) {
  if (!(bits & ~getBits(tile)))
    return tile;
  return tile::BroadcastOp::create(
      b,
      space->getType(tile::getElementType(tile.getType()),
                     bits | getBits(tile)),
      tile);
}

Value LaunchTiler::map(StringRef name, Type element, ValueRange operands,
                       ArrayRef<NamedAttribute> attributes) {
  Coord bits = 0;
  for (Value operand : operands)
    bits |= getBits(operand);
  auto wide = llvm::map_to_vector(
      operands, [&](Value operand) { return broadcast(operand, bits); });
  Operation *op =
      b.OpBuilder::create(b.getLoc(), b.getStringAttr(name), wide,
                          space->getType(element, bits), attributes);
  SmallVector<Value> folded;
  if (bits || failed(b.tryFold(op, folded)) || folded.empty())
    return op->getResult(0);
  op->erase();
  return folded.front();
}

Value LaunchTiler::mapSelect(Value condition, Value a, Value other) {
  return map(arith::SelectOp::getOperationName(),
             tile::getElementType(a.getType()), {condition, a, other});
}

Value LaunchTiler::mapCompare(arith::CmpIPredicate predicate, Value a,
                              Value other) {
  return map(arith::CmpIOp::getOperationName(), b.getI1Type(), {a, other},
             b.getNamedAttr("predicate", arith::CmpIPredicateAttr::get(
                                             b.getContext(), predicate)));
}

Value LaunchTiler::getIota(StringAttr axis) {
  if (getSize(axis) == 1)
    return b.i32(0);
  return tile::IotaOp::create(
      b, space->getType(b.getI32Type(), space->getBits(axis)));
}

Value LaunchTiler::getIndex(StringAttr axis) {
  if (placement && axis == placement.getItemsAttr())
    return item;
  if (Value position = grid.lookup(axis))
    return position;
  return map(arith::ExtUIOp::getOperationName(), b.getI64Type(), getIota(axis));
}

Value LaunchTiler::getExtent(StringAttr axis) {
  if (Value extent = extents.lookup(table.getModel(axis)))
    return extent;
  Value definition = table.getDefinition(axis);
  return definition ? get(definition) : host.getExtent(axis);
}

Value LaunchTiler::convertElementwise(Operation *op) {
  if (auto index = dyn_cast<IndexOp>(op))
    return getIndex(index.getAxisAttr());
  if (auto extent = dyn_cast<ExtentOp>(op))
    return getExtent(extent.getAxisAttr());
  if (auto load = dyn_cast<LoadOp>(op))
    return convertLoad(load);
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value value) { return get(value); });
  return map(op->getName().getStringRef(), op->getResult(0).getType(), operands,
             op->getAttrDictionary().getValue());
}

Value LaunchTiler::get(Value value) {
  if (Value known = converted.lookupOrNull(value))
    return known;
  // It is from outside the launch: the host's, or part of an axis's extent.
  Value tile;
  if (isHostValue(value)) {
    tile = host.convert(value);
  } else {
    OpBuilder::InsertionGuard guard(b);
    if (b.getBlock() != result.getBody())
      b.setInsertionPoint(b.getBlock()->getParentOp());
    tile = convertElementwise(value.getDefiningOp());
  }
  converted.map(value, tile);
  return tile;
}

LogicalResult LaunchTiler::convertCarry(CarryOp carry) {
  if (carry->getParentOp() != launch)
    return carry.emitError("a carry inside another cannot be compiled");
  SmallVector<Value> inits;
  for (auto [init, state] : llvm::zip(carry.getInits(), carry.getStates())) {
    if (getSize(carry.getInnerAttr()) > 1 &&
        analysis.variesOver(state, carry.getInnerAttr()))
      return carry.emitError("expected states that do not vary over the chunk");
    inits.push_back(
        broadcast(get(init), getBits(analysis.getAxes(state).getArrayRef())));
  }
  auto loop = tile::LoopOp::create(b, getExtent(carry.getAxisAttr()), inits,
                                   static_cast<int64_t>(carry.getChunk()),
                                   carry.getInnerAttr(), carry.getReverse());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  extents[carry.getInnerAttr()] =
      carry.getChunk() == 1 ? b.i64(1) : b.resize(loop.getCount(), 64);
  converted.map(carry.getStart(), loop.getStart());
  converted.map(carry.getStates(), loop.getStates());
  if (failed(convertBlock(*carry.getBody())))
    return failure();
  SmallVector<Value> next;
  for (auto [value, init] : llvm::zip(carry.getNextStates(), inits))
    next.push_back(broadcast(get(value), getBits(init)));
  tile::YieldOp::create(b, next);
  converted.map(carry.getFinals(), loop.getResults());
  gemmOperands.clear();
  narrowed.clear();
  return success();
}

void LaunchTiler::convertPosition(PositionOp op) {
  if (!matchPattern(op.getCondition(), m_One()))
    tile::ExitOp::create(b, get(op.getCondition()));
  for (auto [axis, position] :
       llvm::zip(op.getAxes().getAsRange<StringAttr>(), op.getPositions()))
    grid[axis] = get(position);
}

LogicalResult LaunchTiler::convertOp(Operation *op) {
  b.setLoc(op->getLoc());
  if (auto carry = dyn_cast<CarryOp>(op))
    return convertCarry(carry);
  for (StringAttr axis : getCombinedAxes(op))
    if (!sizes.contains(axis) && !isLookBack(op))
      return op->emitError() << "expected " << axis << " to be a static axis "
                             << "here; declare it with `ssm.axis` and a `max`";
  if (auto store = dyn_cast<StoreOp>(op);
      store && isUpdatedInPlace(store.getBuffer()) &&
      llvm::any_of(store.getBuffer().getUsers(), [&](Operation *user) {
        return isa<LoadOp>(user) && launch->isAncestor(user);
      }))
    for (StringAttr axis : grid.keys())
      if (llvm::none_of(store.getIndices(), [&](Value index) {
            return analysis.variesOver(index, axis);
          }))
        return op->emitError()
               << "an in-place buffer must vary over each axis that is split "
                  "across blocks, or one would write it while others read it; "
                  "this place does not vary over '"
               << getSourceAxis(axis) << "'";
  for (Value value : op->getResults())
    if (uint64_t volume =
            countPositions(getBits(analysis.getAxes(value).getArrayRef()));
        volume > maxElementsPerThread * warpSize * schedule.warps)
      return op->emitError()
             << "a block would hold " << volume
             << " elements of this value; the limit is " << maxElementsPerThread
             << " for each thread. Shorten its static axes, or "
                "pin smaller tiles or more warps";

  auto define = [&](Value tile) { converted.map(op->getResult(0), tile); };
  TypeSwitch<Operation *>(op)
      .Case<AxisOp, YieldOp>([](auto) {})
      .Case([&](PositionOp position) { convertPosition(position); })
      .Case([&](StoreOp store) { convertStore(store); })
      .Case([&](TakeOp take) {
        define(convertTake(take, get(take.getValue()),
                           take.getFallback() ? get(take.getFallback())
                                              : Value()));
      })
      .Case([&](ReduceOp reduce) { define(convertReduce(reduce)); })
      .Case([&](ContractOp contract) { define(convertContract(contract)); })
      .Case([&](ScanOp scan) {
        isLookBack(op) ? convertLookBack(scan) : convertScan(scan);
      })
      .Default([&](Operation *) {
        if (!isHostValue(op->getResult(0)))
          define(convertElementwise(op));
      });
  return success();
}

LogicalResult LaunchTiler::convertBlock(Block &block) {
  return success(llvm::all_of(block, [&](Operation &op) {
    if (!isa<MimoChunkOp, SolveOp, RecurrenceOp, PresentOp, FactorOp,
             RequireOp>(op))
      return succeeded(convertOp(&op));
    op.emitOpError("must be expanded before tiling");
    return false;
  }));
}

FailureOr<tile::LaunchOp> LaunchTiler::run() {
  FailureOr<tile::LayoutAttr> axes = assignRoles();
  if (failed(axes))
    return failure();
  space.emplace(*axes, schedule.warps);
  Value blocks = buildBlockCount();
  b.clearInsertionPoint();
  schedule.tiles.clear();
  result = tile::LaunchOp::create(b, blocks, *axes,
                                  ScheduleAttr::get(b.getContext(), schedule));
  b.createBlock(&result.getRegion());
  decodeBlockId();
  findSummedAxes();
  if (failed(convertBlock(*launch.getBody()))) {
    result.erase();
    return failure();
  }
  return result;
}
