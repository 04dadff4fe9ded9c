// The instruction set: what emulated code calls back into.

#ifndef SSM_LIB_EMULATOR_MACHINE_INSTRUCTION_H
#define SSM_LIB_EMULATOR_MACHINE_INSTRUCTION_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace mlir::ssm::emulator {

struct Site;
struct Thread;
struct Warp;

constexpr unsigned warpSize = 32;
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask{0};

/// Which lanes of a warp must reach an instruction before it runs.
enum class Convergence : uint8_t {
  /// Any: it runs for the lanes that a GPU would run it for together.
  Active,
  /// Those in the mask that is its first operand, unless they have exited.
  Masked,
  /// All of them.
  Aligned,
};

/// An instruction has one of the two handlers. A thread runs `perThread` at
/// once. For `perWarp` it parks, and the scheduler runs it for a set of lanes.
struct Instruction {
  using ThreadHandler = llvm::Error (*)(Thread &, Site &);
  using WarpHandler = llvm::Error (*)(Warp &, LaneMask, Site &);

  constexpr Instruction(llvm::StringLiteral name, ThreadHandler handler)
      : name(name), perThread(handler) {}
  constexpr Instruction(llvm::StringLiteral name, Convergence convergence,
                        WarpHandler handler)
      : name(name), perWarp(handler), convergence(convergence) {}

  /// An NVVM intrinsic's name without `llvm.nvvm.`; for what is no intrinsic, a
  /// name in the style of PTX.
  llvm::StringLiteral name;
  ThreadHandler perThread = nullptr;
  WarpHandler perWarp = nullptr;
  Convergence convergence = Convergence::Active;
};

/// One use of an instruction in a kernel.
struct Site {
  const Instruction *instruction;
  /// The op and its source location.
  llvm::StringRef description;
  /// Its place in the kernel; a site comes after those that dominate it.
  uint32_t index;
  /// The size and the promised alignment of a load, store or atomic.
  uint32_t bytes = 0;
  uint32_t alignment = 1;
  bool hadBankConflict = false;
};

/// Null if the emulator has no such instruction.
const Instruction *lookupInstruction(llvm::StringRef name);

/// The address of the host function that stands for an intrinsic or a
/// conversion, or 0. It takes and returns scalars, a 16-bit float as a `float`.
uintptr_t lookupScalarFunction(llvm::StringRef name);

llvm::ArrayRef<Instruction> getMatrixInstructions();
llvm::ArrayRef<Instruction> getMbarrierInstructions();
llvm::ArrayRef<Instruction> getMemoryInstructions();
llvm::ArrayRef<Instruction> getScalarInstructions();
llvm::ArrayRef<Instruction> getSyncInstructions();
llvm::ArrayRef<Instruction> getTensorCopyInstructions();
llvm::ArrayRef<Instruction> getWarpgroupInstructions();

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_INSTRUCTION_H
