#ifndef SSM_LAYOUT_SHAREDACCESS_H
#define SSM_LAYOUT_SHAREDACCESS_H

#include "ssm/Layout/LinearLayout.h"

namespace mlir::ssm {

/// One way in which the threads of a block touch a tile in shared memory.
struct SharedUse {
  LinearLayout threads;
  /// The most elements that one thread may move at once.
  unsigned maxVector = ~0U;
  /// Whether `ldmatrix` or `stmatrix` may be used.
  bool allowMatrix = false;
  /// The operand of a GEMM that the registers feed.
  enum class Operand : uint8_t { None, A, B };
  Operand operand = Operand::None;
};

/// The instructions that carry out a use.
struct SharedAccess {
  enum class Kind : uint8_t { Vector, Matrix, TransposedMatrix };
  Kind kind = Kind::Vector;
  /// From an element's number within one instruction to its position.
  LinearLayout elements;
  /// From a thread's number to the position whose address it supplies.
  LinearLayout addresses;
  /// The lane bits that are served together, and so must not share a bank.
  unsigned phaseBits = laneBits;
  unsigned instructions = 0;
  /// The passes through the banks that one instruction needs at best.
  unsigned wavefronts = 1;
  /// How many times more passes it takes: 1 when there is no bank conflict.
  unsigned conflictFactor = 1;
};

/// Picks the widest instruction for `use` of a tile with bits `axes` and
/// `bytes` an element. `offsets` maps positions to element offsets.
SharedAccess planSharedAccess(const SharedUse &use, Coord axes, unsigned bytes,
                              const LinearLayout &offsets);

/// The instructions and passes through the banks that `uses` take.
uint64_t getSharedCost(llvm::ArrayRef<SharedUse> uses, Coord axes,
                       unsigned bytes, const LinearLayout &offsets);

/// Finds a map from element offsets to positions that makes `uses` cheap: wide
/// instructions, and no bank conflicts. It starts with the bits of `leading`,
/// which an asynchronous copy needs to be contiguous, and the first use's lanes
/// fill a row of the banks.
LinearLayout chooseSwizzle(llvm::ArrayRef<SharedUse> uses, Coord axes,
                           unsigned bytes, llvm::ArrayRef<Coord> leading);

} // namespace mlir::ssm

#endif // SSM_LAYOUT_SHAREDACCESS_H
