// Launches, loops and synchronisation.

#include "SSM/Schedule.h"
#include "Tile/Verifying.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::ssm::tile;

static LogicalResult verifyInSpace(Operation *op, Value value, LayoutAttr space,
                                   size_t threadBits) {
  LayoutAttr layout = getLayout(value.getType());
  if (isa<TensorType>(value.getType()) && !isTileOrScalar(value.getType()))
    return op->emitOpError("expected a tile whose layout gives its shape");
  if (!layout)
    return success();
  for (auto [axis, size] : llvm::zip(layout.getAxes(), layout.getSizes()))
    if (!llvm::is_contained(llvm::zip(space.getAxes(), space.getSizes()),
                            std::tuple(axis, size)))
      return op->emitOpError("expected the launch to have an axis ")
             << axis << " of size " << size;
  if (isa<TensorType>(value.getType()) && !layout.getBases().empty() &&
      layout.getBases().size() != threadBits)
    return op->emitOpError("expected a basis for each of the ")
           << threadBits << " bits of a thread's number";
  return success();
}

LogicalResult LaunchOp::verifyRegions() {
  DenseSet<std::pair<Type, size_t>> seen;
  WalkResult result = getBody()->walk([&](Operation *op) -> WalkResult {
    auto role = op->getParentOfType<RoleOp>();
    size_t threadBits = llvm::Log2_64(
        32 * (role ? role.getWarps() : getSchedule().getValue().warps));
    for (Value value : op->getResults())
      if (seen.insert({value.getType(), threadBits}).second &&
          failed(verifyInSpace(op, value, getSpace(), threadBits)))
        return failure();
    // The passes read an access's bounds and offset from these ops.
    for (Value operand : op->getOperands())
      if (isa<ViewType, SharedType>(operand.getType()) &&
          !isa_and_nonnull<ViewOp, AllocOp>(operand.getDefiningOp()))
        return op->emitOpError(
            "expected memory that comes from a tile.view or a tile.alloc");
    return success();
  });
  return failure(result.wasInterrupted());
}

LogicalResult BlockIdOp::verify() {
  if (!getCounter() != !getScratch())
    return emitOpError("expected a counter together with its scratch");
  return verifyLike(*this, "scratch", getScratch(), getResult(), getType());
}

bool BlockIdOp::holdsBarrier() { return static_cast<bool>(getScratch()); }

void LoopOp::build(OpBuilder &builder, OperationState &state, Value extent,
                   ValueRange inits, int64_t chunk, StringAttr axis,
                   bool reverse) {
  build(builder, state, inits.getTypes(), extent, Value(), inits, 1, chunk,
        axis, reverse);
  SmallVector<Type> types = {builder.getI32Type(), builder.getI64Type(),
                             builder.getI32Type()};
  llvm::append_range(types, inits.getTypes());
  state.regions.front()->emplaceBlock().addArguments(
      types, SmallVector<Location>(types.size(), state.location));
}

LogicalResult LoopOp::verify() {
  Block &body = *getBody();
  if (body.getNumArguments() != getInits().size() + 3 || body.empty() ||
      !isa<YieldOp>(body.back()) ||
      !llvm::equal(getInits().getTypes(), getResultTypes()) ||
      !llvm::equal(ValueRange(getStates()).getTypes(), getResultTypes()) ||
      !llvm::equal(body.back().getOperandTypes(), getResultTypes()))
    return emitOpError("expected each state to keep its type");
  if (!getIteration().getType().isInteger(32) ||
      !getStart().getType().isInteger(64) ||
      !getCount().getType().isInteger(32))
    return emitOpError(
        "expected an iteration, a start and a length of i32, i64 and i32");
  return success();
}

// An extent is below 2^31, so unsigned 32-bit arithmetic on it is exact.

static Value buildConstant(ImplicitLocOpBuilder &b, uint64_t value) {
  return arith::ConstantIntOp::create(b, static_cast<int64_t>(value), 32);
}

static Value divideUp(ImplicitLocOpBuilder &b, Value number, uint64_t divisor) {
  return b.createOrFold<arith::DivUIOp>(
      b.createOrFold<arith::AddIOp>(number, buildConstant(b, divisor - 1)),
      buildConstant(b, divisor));
}

static Value buildLength(ImplicitLocOpBuilder &b, Value extent,
                         LoopOp::Mapper get) {
  return b.createOrFold<arith::TruncIOp>(b.getI32Type(),
                                         get ? get(extent) : extent);
}

Value LoopOp::buildChunkCount(OpBuilder &builder, Mapper get) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  return divideUp(b, buildLength(b, getExtent(), get), getChunk());
}

Value LoopOp::buildTripCount(OpBuilder &builder, Mapper get) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  Value chunks = buildChunkCount(builder, get);
  if (Value first = getFirst())
    return divideUp(
        b, b.createOrFold<arith::SubIOp>(chunks, get ? get(first) : first),
        getStep());
  return chunks;
}

Value LoopOp::buildChunkNumber(OpBuilder &builder, Value iteration,
                               Mapper get) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  if (Value first = getFirst())
    return b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(iteration, buildConstant(b, getStep())),
        get ? get(first) : first);
  return iteration;
}

std::pair<Value, Value> LoopOp::buildChunk(OpBuilder &builder, Value iteration,
                                           Mapper get) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  Value number = buildChunkNumber(builder, iteration, get);
  if (getReverse())
    number = b.createOrFold<arith::SubIOp>(
        b.createOrFold<arith::SubIOp>(buildChunkCount(builder, get),
                                      buildConstant(b, 1)),
        number);
  Value start =
      b.createOrFold<arith::MulIOp>(number, buildConstant(b, getChunk()));
  Value rest =
      b.createOrFold<arith::SubIOp>(buildLength(b, getExtent(), get), start);
  return {b.createOrFold<arith::ExtUIOp>(b.getI64Type(), start),
          b.createOrFold<arith::MinSIOp>(rest, buildConstant(b, getChunk()))};
}

bool BarrierOp::holdsBarrier() { return true; }

LogicalResult InitSignalsOp::verify() {
  if (getSignals().empty())
    return emitOpError("expected at least one ring");
  if (getArrivals() && getArrivals()->size() != getSignals().size())
    return emitOpError("expected a number of arrivals for each ring");
  return success(llvm::all_of(getSignals(), [&](Value signals) {
    return succeeded(verifySignals(*this, signals));
  }));
}

bool InitSignalsOp::holdsBarrier() { return true; }

LogicalResult AwaitOp::verify() { return verifySignals(*this, getSignals()); }

LogicalResult PeelOp::verify() {
  if (getExtents().size() != getSizes().size())
    return emitOpError("expected a size for each extent");
  return success();
}
