#include "ssm/Layout/Fragments.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir;
using namespace mlir::ssm;
using llvm::ArrayRef;
using llvm::SmallVector;

GemmLayouts ssm::getGemmLayouts(const GemmBits &bits, unsigned warpBits) {
  const auto &[m, n, k, batch] = bits;
  ArrayRef<Coord> rows = ArrayRef(m).drop_front(4);
  SmallVector<Coord> warps(rows.take_front(2));
  warps.append(batch);
  llvm::append_range(warps, rows.drop_front(std::min<size_t>(rows.size(), 2)));
  llvm::append_range(warps, llvm::reverse(ArrayRef(n).drop_front(3)));
  warps.resize(warpBits);

  auto build = [&](SmallVector<Coord> lanes, ArrayRef<Coord> absent) {
    for (Coord bit : warps)
      lanes.push_back(llvm::is_contained(absent, bit) ? 0 : bit);
    return LinearLayout(lanes);
  };
  return {build({k[1], k[2], m[0], m[1], m[2]}, n),
          build({k[1], k[2], n[0], n[1], n[2]}, m),
          build({n[1], n[2], m[0], m[1], m[2]}, k)};
}

FragmentBits ssm::getFragmentBits(const LinearLayout &threads, Coord columns,
                                  Coord rows) {
  Coord taken = 0;
  auto claim = [&](Coord wanted, Coord eligible) {
    Coord bit = wanted & eligible & ~taken;
    taken |= bit;
    return bit;
  };
  FragmentBits bits{claim(threads[0] >> 1, columns),
                    claim(threads[1] << 1, columns),
                    claim(threads[4] << 1, rows)};
  for (auto [bit, eligible] :
       {std::pair(&bits.pair, columns), std::pair(&bits.column, columns),
        std::pair(&bits.row, rows)})
    if (!*bit)
      *bit = claim(lowestBit(eligible & ~taken), eligible);
  return bits;
}
