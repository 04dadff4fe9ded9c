// GEMMs as `mma.sync` instructions.

#include "LaunchEmitter.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Layout/Fragments.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

void LaunchEmitter::emitMma(MmaOp mma) {
  Value lhs = mma.getA();
  Value rhs = mma.getB();
  Value result = mma.getResult();
  Type element = getElementType(lhs.getType());
  bool isTf32 = element.isF32();
  Coord summed = space.getRegisters(lhs) & ~space.getBits(result);
  FragmentBits fragment =
      getFragmentBits(space.getLinear(lhs), summed,
                      space.getRegisters(lhs) & ~space.getBits(rhs));
  // An operand's registers go down the rows first, then along k.
  Coord half = isTf32 ? fragment.pair : fragment.column;
  Coord column = space.getLinear(rhs)[2];
  SmallVector<Coord> within = {0, column, fragment.row, fragment.row | column};

  Elements registers;
  auto getRegister = [&](Value tile, Coord coord) {
    coord &= space.getRegisters(tile);
    Value &word = registers[{tile, coord}];
    if (word)
      return word;
    Value low = get(tile, coord);
    if (isTf32)
      return word = b.roundToTf32(low, target);
    word = b.pack(low, get(tile, coord | fragment.pair));
    return word = element.isF16() ? b.bitcast(word, VectorType::get(2, element))
                                  : word;
  };

  NVVM::MMATypes type =
      element.isF16() ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  if (isTf32)
    type = NVVM::MMATypes::tf32;
  Type sums = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, b.getF32Type()));
  for (Coord k : enumeratePositions(summed & ~(fragment.pair | half))) {
    for (Coord corner :
         enumeratePositions(space.getRegisters(result) & ~within.back())) {
      Coord at = corner | k;
      Tuple a = {getRegister(lhs, at), getRegister(lhs, at | fragment.row),
                 getRegister(lhs, at | half),
                 getRegister(lhs, at | half | fragment.row)};
      Tuple other = {getRegister(rhs, at), getRegister(rhs, at | half)};
      Tuple into = llvm::map_to_vector(within, [&](Coord offset) {
        return get(k ? result : Value(mma.getInto()), corner | offset);
      });
      Value product = NVVM::MmaOp::create(
          b, sums, a, other, into, ArrayRef<int64_t>{16, 8, isTf32 ? 8 : 16},
          std::nullopt, std::nullopt, std::array{type, type}, std::nullopt);
      for (auto [index, offset] : llvm::enumerate(within))
        set(result, corner | offset,
            LLVM::ExtractValueOp::create(b, product,
                                         static_cast<int64_t>(index)));
    }
  }
}
