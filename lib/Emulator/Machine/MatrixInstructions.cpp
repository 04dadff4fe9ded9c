// `mma.sync`, `ldmatrix` and `stmatrix`, with the PTX ISA's fragment layouts.
//
// All are built from tiles of 8 rows of 16 bytes, one register a lane: lane `l`
// holds word `l % 4` of row `l / 4`.

#include "FloatFormats.h"
#include "Machine.h"

using llvm::Error;

namespace mlir::ssm::emulator {
namespace {

constexpr unsigned tileRows = 8, rowWords = 4, rowBytes = 16;

Error requireWholeWarp(Warp &warp, LaneMask lanes, Site &site) {
  if (lanes == allLanes)
    return Error::success();
  return warp.block->fault({warp.id, Actor::wholeWarp}, site,
                           "needs a warp of 32 threads");
}

/// D = A B + C, where A is 16 by `k` and B is `k` by 8. A's registers are its
/// tiles, down and then across. B's are the tiles of its transpose. C and D
/// hold two neighbours in row `l / 4` and two in the row 8 below.
template <unsigned k, unsigned elementBits, float (*widen)(uint32_t)>
Error multiply(Warp &warp, LaneMask lanes, Site &site) {
  if (Error error = requireWholeWarp(warp, lanes, site))
    return error;
  constexpr unsigned m = 16, n = 8, perWord = 32 / elementBits;
  constexpr unsigned tileColumns = rowWords * perWord, tiles = k / tileColumns;
  constexpr unsigned firstB = 2 * tiles, firstC = 3 * tiles;

  double a[m][k], b[k][n];
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    auto getElement = [&](unsigned slot, unsigned element) {
      return widen(warp[lane].getOperand<uint32_t>(slot) >>
                   element * elementBits);
    };
    unsigned row = lane / rowWords;
    for (unsigned tile = 0; tile < tiles; ++tile) {
      for (unsigned element = 0; element < perWord; ++element) {
        unsigned column =
            tile * tileColumns + lane % rowWords * perWord + element;
        a[row][column] = getElement(2 * tile, element);
        a[row + tileRows][column] = getElement(2 * tile + 1, element);
        b[column][row] = getElement(firstB + tile, element);
      }
    }
  }

  for (unsigned row = 0; row < m; ++row) {
    double sums[n] = {};
    for (unsigned inner = 0; inner < k; ++inner)
      for (unsigned column = 0; column < n; ++column)
        sums[column] += a[row][inner] * b[inner][column];
    for (unsigned column = 0; column < n; ++column) {
      Thread &thread = warp[row % tileRows * rowWords + column / 2];
      unsigned index = row / tileRows * 2 + column % 2;
      thread.setResult<float>(
          index, sums[column] + thread.getOperand<float>(firstC + index));
    }
  }
  return Error::success();
}

using Tile = uint16_t[tileRows][tileRows];

/// The tile's element that is half `half` of a lane's register.
template <bool transposed>
uint16_t &getElement(Tile &tile, unsigned lane, unsigned half) {
  unsigned row = lane / rowWords, column = lane % rowWords * 2 + half;
  return transposed ? tile[column][row] : tile[row][column];
}

/// Lanes `8 i` to `8 i + 7` give the addresses of the rows of tile `i`.
SharedMemory::Access getRow(Warp &warp, Site &site, unsigned tile,
                            unsigned row) {
  return {{warp.id, Actor::wholeWarp},
          site,
          warp[tile * tileRows + row].getOperand<uint64_t>(0),
          rowBytes,
          rowBytes};
}

void countWavefronts(Warp &warp, Site &site, unsigned tiles) {
  warp.block->shared.countWavefronts(
      warp, llvm::maskTrailingOnes<LaneMask>(tiles * tileRows), site, rowBytes);
}

template <unsigned tiles, bool transposed>
Error loadMatrix(Warp &warp, LaneMask lanes, Site &site) {
  if (Error error = requireWholeWarp(warp, lanes, site))
    return error;
  for (unsigned index = 0; index < tiles; ++index) {
    Tile tile;
    for (unsigned row = 0; row < tileRows; ++row)
      if (Error error =
              warp.block->shared.read(getRow(warp, site, index, row),
                                      reinterpret_cast<std::byte *>(tile[row])))
        return error;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned half = 0; half < 2; ++half)
        warp[lane].setResult(2 * index + half,
                             getElement<transposed>(tile, lane, half));
  }
  countWavefronts(warp, site, tiles);
  return Error::success();
}

template <unsigned tiles, bool transposed>
Error storeMatrix(Warp &warp, LaneMask lanes, Site &site) {
  if (Error error = requireWholeWarp(warp, lanes, site))
    return error;
  for (unsigned index = 0; index < tiles; ++index) {
    Tile tile;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned half = 0; half < 2; ++half)
        getElement<transposed>(tile, lane, half) =
            warp[lane].getOperand<uint32_t>(1 + index) >> 16 * half;
    for (unsigned row = 0; row < tileRows; ++row)
      if (Error error = warp.block->shared.write(
              getRow(warp, site, index, row),
              reinterpret_cast<const std::byte *>(tile[row])))
        return error;
  }
  countWavefronts(warp, site, tiles);
  return Error::success();
}

constexpr Convergence aligned = Convergence::Aligned;
constexpr Instruction instructions[] = {
    {"mma.m16n8k16.row.col.bf16", aligned, multiply<16, 16, widenBF16>},
    {"mma.m16n8k8.row.col.bf16", aligned, multiply<8, 16, widenBF16>},
    // These have f16 operands; the name gives the types of D and C.
    {"mma.m16n8k16.row.col.f32.f32", aligned, multiply<16, 16, widenF16>},
    {"mma.m16n8k8.row.col.f32.f32", aligned, multiply<8, 16, widenF16>},
    {"mma.m16n8k8.row.col.tf32", aligned, multiply<8, 32, widenTF32>},
    {"mma.m16n8k4.row.col.tf32", aligned, multiply<4, 32, widenTF32>},
    {"ldmatrix.sync.aligned.m8n8.x1.b16", aligned, loadMatrix<1, false>},
    {"ldmatrix.sync.aligned.m8n8.x2.b16", aligned, loadMatrix<2, false>},
    {"ldmatrix.sync.aligned.m8n8.x4.b16", aligned, loadMatrix<4, false>},
    {"ldmatrix.sync.aligned.m8n8.x1.trans.b16", aligned, loadMatrix<1, true>},
    {"ldmatrix.sync.aligned.m8n8.x2.trans.b16", aligned, loadMatrix<2, true>},
    {"ldmatrix.sync.aligned.m8n8.x4.trans.b16", aligned, loadMatrix<4, true>},
    {"stmatrix.sync.aligned.m8n8.x1.b16", aligned, storeMatrix<1, false>},
    {"stmatrix.sync.aligned.m8n8.x2.b16", aligned, storeMatrix<2, false>},
    {"stmatrix.sync.aligned.m8n8.x4.b16", aligned, storeMatrix<4, false>},
    {"stmatrix.sync.aligned.m8n8.x1.trans.b16", aligned, storeMatrix<1, true>},
    {"stmatrix.sync.aligned.m8n8.x2.trans.b16", aligned, storeMatrix<2, true>},
    {"stmatrix.sync.aligned.m8n8.x4.trans.b16", aligned, storeMatrix<4, true>},
};

} // namespace

llvm::ArrayRef<Instruction> getMatrixInstructions() { return instructions; }

} // namespace mlir::ssm::emulator
