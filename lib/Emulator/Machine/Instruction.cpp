#include "Instruction.h"

#include "llvm/ADT/StringMap.h"

namespace mlir::ssm::emulator {

const Instruction *lookupInstruction(llvm::StringRef name) {
  static const auto byName = [] {
    llvm::StringMap<const Instruction *> map;
    for (llvm::ArrayRef<Instruction> table :
         {getMatrixInstructions(), getMbarrierInstructions(),
          getMemoryInstructions(), getScalarInstructions(),
          getSyncInstructions(), getTensorCopyInstructions(),
          getWarpgroupInstructions()})
      for (const Instruction &instruction : table)
        map[instruction.name] = &instruction;
    return map;
  }();
  return byName.lookup(name);
}

} // namespace mlir::ssm::emulator
