#include "ssm/Layout/Fragments.h"
#include "ssm/Layout/SharedAccess.h"

#include <gtest/gtest.h>
#include <map>
#include <random>
#include <set>

using namespace mlir::ssm;
using Bits = llvm::SmallVector<Coord>;

namespace {

LinearLayout createIdentity(unsigned bits) {
  return LinearLayout(splitBits((Coord{1} << bits) - 1));
}

TEST(LinearLayout, MovesBitsUnderAMask) {
  EXPECT_EQ(splitBits(0b10110), (Bits{0b10, 0b100, 0b10000}));
  EXPECT_EQ(depositBits(0b101, 0b10110), 0b10010U);
  EXPECT_EQ(extractBits(0b11011, 0b10110), 0b101U);
  EXPECT_EQ(enumeratePositions(0b101), (Bits{0, 1, 4, 5}));
  EXPECT_EQ(enumeratePositions(0), Bits{0});
}

TEST(LinearLayout, MatchesTheExamplesInItsHeader) {
  LinearLayout threads({0b0010, 0b0100, 0});
  EXPECT_EQ(threads.apply(1), 0b0010U);
  EXPECT_EQ(threads.apply(4), threads.apply(0));
  EXPECT_EQ(threads.getSupport(), 0b0110U);
  EXPECT_EQ(threads.getRank(), 2U);
  EXPECT_EQ(threads.getInputsReaching(0b1100), 0b010U);

  LinearLayout offsets = LinearLayout({1, 2, 0b0101, 0b1010}).invert();
  for (Coord row = 0; row < 4; ++row)
    for (Coord column = 0; column < 4; ++column)
      EXPECT_EQ(offsets.apply(4 * row + column), 4 * row + (column ^ row));
}

TEST(LinearLayout, RanksAndInvertsRandomMaps) {
  constexpr unsigned bits = 6;
  std::mt19937 random(1);
  int inverted = 0;
  for (int trial = 0; trial < 500; ++trial) {
    Bits bases(bits);
    for (Coord &basis : bases)
      basis = random() % (1 << bits);
    LinearLayout map(bases);
    std::set<Coord> image;
    for (uint64_t input = 0; input < 1 << bits; ++input)
      image.insert(map.apply(input));
    ASSERT_EQ(image.size(), size_t{1} << map.getRank());
    if (map.getRank() == bits) {
      ASSERT_EQ(map.then(map.invert()), createIdentity(bits));
      ++inverted;
    }
  }
  EXPECT_GT(inverted, 100);
}

/// Four bits each of k and n, then six of m.
GemmLayouts createGemm() {
  return getGemmLayouts(
      {splitBits(0x3F00), splitBits(0xF0), splitBits(0xF), {}}, 2);
}

// PTX gives lane l row l / 4, and the columns from 2 * (l % 4).
TEST(Fragments, FollowTheInstruction) {
  GemmLayouts gemm = createGemm();
  for (Coord thread = 0; thread < 128; ++thread) {
    Coord group = thread % 32 / 4, column = thread % 4 * 2;
    Coord m = thread / 32 * 16 + group;
    EXPECT_EQ(gemm.a.apply(thread), m << 8 | column);
    EXPECT_EQ(gemm.b.apply(thread), group << 4 | column);
    EXPECT_EQ(gemm.accumulator.apply(thread), m << 8 | column << 4);
  }
  FragmentBits bits = getFragmentBits(gemm.a, 0b1001, 0x800);
  EXPECT_EQ((Bits{bits.pair, bits.column, bits.row}), (Bits{1, 8, 0x800}));
}

/// The most words of one bank that the lanes of a phase name.
unsigned countConflicts(const SharedAccess &access, unsigned bytes,
                        const LinearLayout &offsets) {
  std::map<uint64_t, std::set<uint64_t>> banks;
  size_t most = 0;
  for (unsigned lane = 0; lane < 1U << access.phaseBits; ++lane) {
    uint64_t word = offsets.apply(access.addresses.apply(lane)) * bytes / 4;
    banks[word % 32].insert(word);
    most = std::max(most, banks[word % 32].size());
  }
  return most;
}

TEST(SharedAccess, PredictsTheConflictsThatCountingFinds) {
  constexpr Coord axes = 0x3FF;
  std::mt19937 random(1);
  std::set<unsigned> factors;
  for (int trial = 0; trial < 500; ++trial) {
    Bits lanes = splitBits(axes);
    std::shuffle(lanes.begin(), lanes.end(), random);
    lanes.resize(laneBits);
    unsigned bytes = 2 << trial % 2;
    SharedAccess access = planSharedAccess({LinearLayout(lanes)}, axes, bytes,
                                           createIdentity(10));
    ASSERT_EQ(access.conflictFactor,
              countConflicts(access, bytes, createIdentity(10)));
    ASSERT_EQ(access.instructions << access.elements.size(), 32U);
    factors.insert(access.conflictFactor);
  }
  EXPECT_GE(factors.size(), 4U);
}

TEST(Swizzle, TransposesWithoutConflicts) {
  constexpr Coord axes = 0x3FF;
  SharedUse rows{LinearLayout(splitBits(0x1F))},
      columns{LinearLayout(splitBits(0x3E0))};
  EXPECT_EQ(planSharedAccess({columns.threads, /*maxVector=*/1}, axes, 4,
                             createIdentity(10))
                .conflictFactor,
            32U);
  LinearLayout offsets = chooseSwizzle({rows, columns}, axes, 4, {}).invert();
  EXPECT_EQ(offsets.getRank(), 10U);
  for (const SharedUse &use : {rows, columns})
    EXPECT_EQ(
        countConflicts(planSharedAccess(use, axes, 4, offsets), 4, offsets),
        1U);
}

TEST(Swizzle, FeedsAGemmFromEitherOrder) {
  constexpr Coord axes = 0x3F0F;
  SharedUse operand{createGemm().a, ~0U, true, SharedUse::Operand::A};
  for (auto [contiguous, kind] :
       {std::pair(0x7, SharedAccess::Kind::Matrix),
        std::pair(0x700, SharedAccess::Kind::TransposedMatrix)}) {
    SharedUse copy{LinearLayout(splitBits(axes & ~contiguous))};
    LinearLayout offsets =
        chooseSwizzle({copy, operand}, axes, 2, splitBits(contiguous)).invert();
    EXPECT_EQ(planSharedAccess(copy, axes, 2, offsets).elements.size(), 3U);
    EXPECT_EQ(planSharedAccess(operand, axes, 2, offsets).kind, kind);
    for (const SharedUse &use : {copy, operand})
      EXPECT_EQ(
          countConflicts(planSharedAccess(use, axes, 2, offsets), 2, offsets),
          1U);
  }
}

} // namespace
