// Converts between a buffer's elements and the values of the language.

#include "LaunchTiler.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ssm;
using Predicate = arith::CmpIPredicate;

// Moved up by 20 bits, an e4m3 is the f32 of 2^-120 times its value, whether it
// is normal or not. That works on every architecture.
static constexpr int64_t e4m3Shift = 20, e4m3NaN = 0x7f;
static constexpr float e4m3Scale = 0x1p120F, e4m3Largest = 448;

static bool holdsE4M3(Value buffer) {
  ArgumentAttr info = getArgumentInfo(buffer);
  return info && isa<Float8E4M3FNType>(info.getStorage());
}

Value LaunchTiler::decodeE4M3(Value bytes) {
  Value word = mapCast<arith::ExtSIOp>(b.getI32Type(), bytes);
  Value moved = map<arith::AndIOp>(map<arith::ShLIOp>(word, b.i32(e4m3Shift)),
                                   b.i32(INT32_MIN | e4m3NaN << e4m3Shift));
  Value value = map<arith::MulFOp>(
      mapCast<arith::BitcastOp>(b.getF32Type(), moved), b.f32(e4m3Scale));
  Value isNaN = mapCompare(
      Predicate::eq, map<arith::AndIOp>(word, b.i32(e4m3NaN)), b.i32(e4m3NaN));
  return mapSelect(isNaN, b.f32(NAN), value);
}

Value LaunchTiler::encodeE4M3(Value tile) {
  auto getBits = [&](Value value) {
    return mapCast<arith::BitcastOp>(b.getI32Type(), value);
  };
  constexpr int64_t exponentBits = 0x7f800000;
  constexpr float leastNormal = 0x1p-6F;
  Value size = map<arith::MinimumFOp>(
      mapCast<math::AbsFOp>(b.getF32Type(), tile), b.f32(e4m3Largest));
  // Adding a number whose last place is that of the result rounds to it.
  Value power = mapCast<arith::BitcastOp>(
      b.getF32Type(), map<arith::AndIOp>(getBits(size), b.i32(exponentBits)));
  Value large = map<arith::MulFOp>(
      map<arith::MaxNumFOp>(power, b.f32(leastNormal)), b.f32(1 << e4m3Shift));
  Value rounded = map<arith::SubFOp>(map<arith::AddFOp>(size, large), large);
  Value code = map<arith::ShRUIOp>(
      getBits(map<arith::MulFOp>(rounded, b.f32(1 / e4m3Scale))),
      b.i32(e4m3Shift));
  Value sign = map<arith::AndIOp>(map<arith::ShRUIOp>(getBits(tile), b.i32(24)),
                                  b.i32(0x80));
  return map<arith::OrIOp>(map<arith::MinUIOp>(code, b.i32(e4m3NaN)), sign);
}

Value LaunchTiler::decode(Value tile, LoadOp load) {
  Type storage = tile::getElementType(tile.getType()), type = load.getType();
  if (storage == type)
    return tile;
  if (!storage.isInteger())
    return mapCast<arith::ExtFOp>(type, tile);
  if (!storage.isInteger(8))
    return mapCast<arith::ExtSIOp>(type, tile);
  if (holdsE4M3(load.getBuffer()))
    return decodeE4M3(tile);
  Value word = mapCast<arith::ExtSIOp>(b.getI32Type(), tile);
  return type.isF32() ? mapCast<arith::SIToFPOp>(type, word)
                      : mapCast<arith::ExtUIOp>(
                            type, mapCompare(Predicate::ne, word, b.i32(0)));
}

Value LaunchTiler::encode(Value tile, StoreOp store, Type storage) {
  if (storage == store.getValue().getType())
    return tile;
  if (!storage.isInteger())
    return mapCast<arith::TruncFOp>(storage, tile);
  if (holdsE4M3(store.getBuffer())) {
    tile = encodeE4M3(tile);
  } else if (storage.isInteger(8)) {
    // The sum's low bits are the rounded value's, or zero for a NaN.
    constexpr float large = 0x1.8p23F;
    Value clamped = map<arith::MinimumFOp>(
        map<arith::MaximumFOp>(tile, b.f32(-INT8_MAX)), b.f32(INT8_MAX));
    tile = mapCast<arith::BitcastOp>(
        b.getI32Type(),
        map<arith::MaxNumFOp>(map<arith::AddFOp>(clamped, b.f32(large)),
                              b.f32(0)));
  }
  return mapCast<arith::TruncIOp>(storage, tile);
}
