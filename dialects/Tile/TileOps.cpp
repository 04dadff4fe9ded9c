#include "Tile/TileOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::ssm::tile;

#define GET_OP_CLASSES
#include "Tile/TileOps.cpp.inc"

void LoopOp::build(OpBuilder &builder, OperationState &state, Value extent,
                   ValueRange inits, int64_t chunk, StringAttr axis,
                   bool reverse) {
  build(builder, state, inits.getTypes(), extent, inits, chunk, axis, reverse);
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
  return success();
}

// An extent is below 2^31, so unsigned 32-bit arithmetic on it is exact.

Value LoopOp::buildTripCount(OpBuilder &builder, Value extent) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  Value length = b.createOrFold<arith::TruncIOp>(b.getI32Type(), extent);
  return b.createOrFold<arith::DivUIOp>(
      b.createOrFold<arith::AddIOp>(length, constant(getChunk() - 1)),
      constant(getChunk()));
}

std::pair<Value, Value> LoopOp::buildChunk(OpBuilder &builder, Value extent,
                                           Value iteration) {
  ImplicitLocOpBuilder b(getLoc(), builder);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, 32);
  };
  Value number = iteration;
  if (getReverse())
    number = b.createOrFold<arith::SubIOp>(
        b.createOrFold<arith::SubIOp>(buildTripCount(builder, extent),
                                      constant(1)),
        iteration);
  Value start = b.createOrFold<arith::MulIOp>(number, constant(getChunk()));
  Value rest = b.createOrFold<arith::SubIOp>(
      b.createOrFold<arith::TruncIOp>(b.getI32Type(), extent), start);
  return {b.createOrFold<arith::ExtUIOp>(b.getI64Type(), start),
          b.createOrFold<arith::MinSIOp>(rest, constant(getChunk()))};
}

LogicalResult BroadcastOp::verify() {
  LayoutAttr from = getLayout(getSource().getType());
  LayoutAttr to = getLayout(getType());
  if (!to || (from && !llvm::all_of(from.getAxes(), [&](StringAttr axis) {
                return llvm::is_contained(to.getAxes(), axis);
              })))
    return emitOpError("expected the result to have all of the source's axes");
  return success();
}

LogicalResult ViewOp::verify() {
  if (getStrides().size() != getType().getLayout().getAxes().size())
    return emitOpError("expected a stride and two bounds for each axis");
  return success();
}

int64_t AllocOp::getSlotBytes() {
  return llvm::alignTo(llvm::product_of(getType().getLayout().getSizes()) *
                           getElementBytes(getType()),
                       16);
}
