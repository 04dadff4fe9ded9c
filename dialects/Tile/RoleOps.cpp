// Warps with work of their own, and how they and blocks wait for each other.

#include "Tile/Verifying.h"

using namespace mlir;
using namespace mlir::ssm::tile;

int64_t RoleOp::getFirstWarp() {
  auto previous = dyn_cast_or_null<RoleOp>((*this)->getPrevNode());
  return previous ? previous.getEndWarp() : 0;
}

LogicalResult RoleOp::verify() {
  Type i32 = IntegerType::get(getContext(), 32);
  if (!llvm::equal(getBody()->getArgumentTypes(),
                   ArrayRef<Type>{i32, i32, i32}))
    return emitOpError(
        "expected a turn, a count of chunks and a group, of i32");
  if (Operation *next = (*this)->getNextNode(); next && !isa<RoleOp>(next))
    return emitOpError("expected only roles to follow");
  if (!llvm::isPowerOf2_64(getWarps()) ||
      getFirstWarp() % std::min<uint64_t>(getWarps(), 4))
    return emitOpError(
        "expected a power of two of warps, from a multiple of it or of 4");
  if (getRegisters() % 8)
    return emitOpError("expected a multiple of 8 registers");
  if (getFirstWarp() % 4 &&
      cast<RoleOp>((*this)->getPrevNode()).getRegisters() != getRegisters())
    return emitOpError("expected the registers of the rest of its warpgroup");
  return success();
}

LogicalResult AcquireOp::verify() { return verifySignals(*this, getSignals()); }

LogicalResult ReleaseOp::verify() { return verifySignals(*this, getSignals()); }

bool HandOverOp::holdsBarrier() { return true; }

bool TakeOverOp::holdsBarrier() { return true; }
