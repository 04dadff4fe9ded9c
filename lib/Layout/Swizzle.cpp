// Chooses where a tile's elements go in shared memory.
//
// The lowest offset bits, up to 16 bytes, are a run that every instruction
// finds contiguous. Each other position bit gets a "colour": what it adds to
// the bank number. A use has no conflict when the colours of the lane bits in
// one phase are linearly independent.

#include "ssm/Layout/Fragments.h"
#include "ssm/Layout/SharedAccess.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::ssm;
using llvm::ArrayRef;
using llvm::SmallVector;

/// The runs that would give some use its widest instruction.
static SmallVector<SmallVector<Coord>> listRuns(ArrayRef<SharedUse> uses,
                                                Coord axes, unsigned bytes,
                                                ArrayRef<Coord> leading) {
  SmallVector<SmallVector<Coord>> runs;
  unsigned longest = llvm::Log2_32(16 / bytes);
  auto add = [&](ArrayRef<Coord> wanted) {
    llvm::SmallSetVector<Coord, 8> bits(leading.begin(), leading.end());
    bits.insert_range(wanted);
    bits.remove(0);
    for (unsigned size = std::min<unsigned>(longest, bits.size()) + 1;
         size-- > leading.size();)
      if (SmallVector<Coord> run(bits.getArrayRef().take_front(size));
          !llvm::is_contained(runs, run))
        runs.push_back(run);
  };
  for (const SharedUse &use : uses) {
    const LinearLayout &lanes = use.threads;
    Coord registers = axes & ~lanes.getSupport();
    for (Coord first : splitBits(registers))
      if (!(first >> 1 & registers))
        add(splitBits(registers & -first));
    add({getFragmentBits(lanes, registers, 0).pair, lanes[0], lanes[1]});
    add({lanes[2], lanes[3], lanes[4]});
  }
  add({});
  return runs;
}

/// Lays out the bits after `run`, and returns the map from positions to
/// offsets.
static LinearLayout colourBits(ArrayRef<SharedUse> uses, Coord axes,
                               unsigned bytes, ArrayRef<Coord> run) {
  llvm::SmallSetVector<Coord, 16> order(run.begin(), run.end());
  SmallVector<Coord> unswizzled(run);
  llvm::append_range(unswizzled,
                     splitBits(axes & ~LinearLayout(run).getSupport()));
  LinearLayout plain = LinearLayout(unswizzled).invert();
  SmallVector<LinearLayout> phases;
  for (const SharedUse &use : uses) {
    SharedAccess access = planSharedAccess(use, axes, bytes, plain);
    phases.push_back(access.addresses.takeFront(access.phaseBits));
    order.insert_range(phases.back().getBases());
  }
  order.insert_range(splitBits(axes));
  order.remove(0);

  // Colours leave the run and the bytes of a word alone.
  uint64_t firstColour = std::max<uint64_t>(1U << run.size(), 4 / bytes);
  uint64_t rowSize = 128 / bytes;
  SmallVector<Coord> offsets(llvm::bit_width(axes));
  for (auto [position, bit] : llvm::enumerate(order)) {
    Coord &offset = offsets[llvm::countr_zero(bit)];
    uint64_t own = uint64_t{1} << position;
    uint64_t best = 0;
    unsigned bestRank = 0;
    for (uint64_t colour = 0; own >= rowSize && colour < rowSize;
         colour += firstColour) {
      offset = colour;
      unsigned rank = 0;
      for (const LinearLayout &phase : phases)
        if (phase.getSupport() & bit)
          rank += phase.then(LinearLayout(offsets))
                      .restrictTo((rowSize - 1) & -firstColour)
                      .getRank();
      if (rank > bestRank)
        std::tie(best, bestRank) = std::pair(colour, rank);
    }
    offset = own | best;
  }
  return LinearLayout(offsets);
}

uint64_t ssm::getSharedCost(ArrayRef<SharedUse> uses, Coord axes,
                            unsigned bytes, const LinearLayout &offsets) {
  uint64_t cost = 0;
  for (const SharedUse &use : uses) {
    SharedAccess access = planSharedAccess(use, axes, bytes, offsets);
    cost += uint64_t{access.instructions} *
            (1 + access.wavefronts * access.conflictFactor);
    // Only ldmatrix leaves pairs packed as a GEMM wants them.
    if (use.operand != SharedUse::Operand::None && bytes == 2 &&
        access.kind == SharedAccess::Kind::Vector)
      cost += countPositions(axes & ~use.threads.getSupport());
  }
  return cost;
}

LinearLayout ssm::chooseSwizzle(ArrayRef<SharedUse> uses, Coord axes,
                                unsigned bytes, ArrayRef<Coord> leading) {
  LinearLayout best;
  uint64_t bestCost = ~uint64_t{0};
  for (ArrayRef<Coord> run : listRuns(uses, axes, bytes, leading)) {
    LinearLayout offsets = colourBits(uses, axes, bytes, run);
    uint64_t cost = getSharedCost(uses, axes, bytes, offsets);
    if (cost < bestCost)
      std::tie(best, bestCost) = std::pair(offsets, cost);
  }
  return best.invert();
}
