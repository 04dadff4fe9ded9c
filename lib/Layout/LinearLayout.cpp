#include "ssm/Layout/LinearLayout.h"

#include "llvm/ADT/STLExtras.h"

using namespace mlir;
using namespace mlir::ssm;
using llvm::SmallVector;

SmallVector<Coord> ssm::splitBits(Coord bits) {
  SmallVector<Coord> result;
  for (; bits; bits &= bits - 1)
    result.push_back(lowestBit(bits));
  return result;
}

Coord ssm::depositBits(uint64_t value, Coord mask) {
  Coord result = 0;
  for (; mask && value; mask &= mask - 1, value >>= 1)
    if (value & 1)
      result |= lowestBit(mask);
  return result;
}

uint64_t ssm::extractBits(Coord coord, Coord mask) {
  uint64_t result = 0;
  for (uint64_t bit = 1; mask; mask &= mask - 1, bit <<= 1)
    if (coord & lowestBit(mask))
      result |= bit;
  return result;
}

SmallVector<Coord> ssm::enumeratePositions(Coord bits) {
  SmallVector<Coord> result = {0};
  while (result.back() != bits)
    result.push_back((result.back() - bits) & bits);
  return result;
}

Coord LinearLayout::apply(uint64_t input) const {
  Coord result = 0;
  for (; input; input &= input - 1)
    if (unsigned bit = llvm::countr_zero(input); bit < bases.size())
      result ^= bases[bit];
  return result;
}

Coord LinearLayout::getSupport() const {
  Coord support = 0;
  for (Coord basis : bases)
    support |= basis;
  return support;
}

namespace {
/// An output, with an input that gives it.
struct Row {
  Coord output;
  uint64_t input;
};
} // namespace

/// Gauss-Jordan elimination: each row's lowest bit appears in no other row.
static SmallVector<Row, 16> eliminate(llvm::ArrayRef<Coord> bases) {
  SmallVector<Row, 16> rows;
  auto cancel = [](Row &row, const Row &pivot) {
    if (row.output & lowestBit(pivot.output))
      row = {row.output ^ pivot.output, row.input ^ pivot.input};
  };
  for (unsigned bit = 0; bit < bases.size(); ++bit) {
    Row added{bases[bit], uint64_t{1} << bit};
    for (const Row &row : rows)
      cancel(added, row);
    if (!added.output)
      continue;
    for (Row &row : rows)
      cancel(row, added);
    rows.push_back(added);
  }
  return rows;
}

unsigned LinearLayout::getRank() const { return eliminate(bases).size(); }

uint64_t LinearLayout::getInputsReaching(Coord outputs) const {
  uint64_t inputs = 0;
  for (auto [bit, basis] : llvm::enumerate(bases))
    if (basis & outputs)
      inputs |= uint64_t{1} << bit;
  return inputs;
}

LinearLayout LinearLayout::restrictTo(Coord mask) const {
  LinearLayout result = *this;
  for (Coord &basis : result.bases)
    basis &= mask;
  return result;
}

LinearLayout LinearLayout::takeFront(unsigned count) const {
  return LinearLayout(getBases().take_front(count));
}

LinearLayout LinearLayout::then(const LinearLayout &next) const {
  LinearLayout result = *this;
  for (Coord &basis : result.bases)
    basis = next.apply(basis);
  return result;
}

LinearLayout LinearLayout::invert() const {
  LinearLayout result;
  result.bases.resize(llvm::bit_width(getSupport()));
  for (const Row &row : eliminate(bases)) {
    assert(llvm::has_single_bit(row.output) && "the map has no inverse");
    result.bases[llvm::countr_zero(row.output)] = row.input;
  }
  return result;
}
