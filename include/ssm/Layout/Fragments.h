#ifndef SSM_LAYOUT_FRAGMENTS_H
#define SSM_LAYOUT_FRAGMENTS_H

#include "ssm/Layout/LinearLayout.h"

namespace mlir::ssm {

/// The bits of a GEMM's axes. Each list runs from the bit that is most likely
/// to be contiguous in memory to the least.
struct GemmBits {
  llvm::SmallVector<Coord> m, n, k, batch;
};

/// The thread layouts of the operands of `mma.sync`.
///
/// An instruction multiplies 16 x 16 by 16 x 8 (for tf32, 16 x 8 by 8 x 8). The
/// lanes of `a` take k1, k2, m0, m1, m2; of `b`, k1, k2, n0, n1, n2; and of the
/// accumulator, n1, n2, m0, m1, m2. So an accumulator is already the `a` of a
/// GEMM that sums over its n. Which k is which does not change a sum, so tf32
/// uses the same layouts.
struct GemmLayouts {
  LinearLayout a, b, accumulator;
};

/// Four warps take 64 rows, as `wgmma` needs. Further ones take the batch, then
/// the rest of m, then n.
GemmLayouts getGemmLayouts(const GemmBits &bits, unsigned warpBits);

/// The register bits that one instruction covers in an operand. `pair` numbers
/// the two elements of a packed register. `column` and `row` are the halves of
/// a 16 x 16 fragment. A bit that the operand lacks is zero.
struct FragmentBits {
  Coord pair, column, row;
};

/// Picks them from `columns` and `rows`, the register bits that are eligible,
/// next to the lane bits where it can. Loads and multiplications both use this
/// rule, so registers arrive in the order that `mma.sync` wants.
FragmentBits getFragmentBits(const LinearLayout &threads, Coord columns,
                             Coord rows);

} // namespace mlir::ssm

#endif // SSM_LAYOUT_FRAGMENTS_H
