#include "ssm/Layout/SharedAccess.h"

#include "ssm/Layout/Fragments.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <optional>

using namespace mlir;
using namespace mlir::ssm;
using llvm::ArrayRef;
using llvm::SmallVector;

/// The position bits that spell the lowest offset bits, as far as 16 bytes and
/// for as long as no swizzle disturbs them.
static SmallVector<Coord> getContiguousBits(const LinearLayout &offsets,
                                            unsigned bytes) {
  SmallVector<Coord> bits;
  for (uint64_t offset = 1; offset * bytes < 16; offset *= 2) {
    Coord bit = offsets.getInputsReaching(offset);
    if (!llvm::has_single_bit(bit) || offsets.apply(bit) != offset)
      break;
    bits.push_back(bit);
  }
  return bits;
}

static SharedAccess planVector(const SharedUse &use, Coord registers,
                               unsigned bytes, ArrayRef<Coord> contiguous) {
  SharedAccess access;
  access.elements = LinearLayout(
      contiguous.take_while([&](Coord bit) { return bit & registers; })
          .take_front(llvm::Log2_32(use.maxVector)));
  access.addresses = use.threads;
  access.wavefronts = std::max(1U, (bytes << access.elements.size()) / 4);
  access.phaseBits = laneBits - llvm::Log2_32(access.wavefronts);
  return access;
}

/// A matrix is 8 rows of 8 contiguous 16-bit elements. Lanes 0 to 7 give the
/// addresses of the first one's rows, lanes 8 to 15 the second's, and so on.
static std::optional<SharedAccess>
planMatrix(const SharedUse &use, Coord registers, ArrayRef<Coord> contiguous) {
  const LinearLayout &lanes = use.threads;
  FragmentBits fragment = getFragmentBits(lanes, registers, registers);
  if (!fragment.pair || contiguous.size() != 3)
    return std::nullopt;

  SmallVector<Coord> columns = {fragment.pair, lanes[0], lanes[1]};
  SmallVector<Coord> rows = {lanes[2], lanes[3], lanes[4]};
  SharedAccess access;
  SmallVector<Coord> addresses;
  if (contiguous.equals(columns)) {
    access.kind = SharedAccess::Kind::Matrix;
    addresses = rows;
  } else if (contiguous.equals(rows)) {
    access.kind = SharedAccess::Kind::TransposedMatrix;
    addresses = columns;
  } else {
    return std::nullopt;
  }

  SmallVector<Coord> elements = {fragment.pair, fragment.column, fragment.row};
  if (use.operand == SharedUse::Operand::A)
    std::swap(elements[1], elements[2]);
  llvm::erase(elements, 0);
  llvm::append_range(addresses, llvm::drop_begin(elements));
  addresses.resize(laneBits);
  llvm::append_range(addresses, lanes.getBases().drop_front(laneBits));
  access.elements = LinearLayout(elements);
  access.addresses = LinearLayout(addresses);
  access.wavefronts = 1U << (elements.size() - 1);
  access.phaseBits = 3;
  return access;
}

SharedAccess ssm::planSharedAccess(const SharedUse &use, Coord axes,
                                   unsigned bytes,
                                   const LinearLayout &offsets) {
  Coord registers = axes & ~use.threads.getSupport();
  SmallVector<Coord> contiguous = getContiguousBits(offsets, bytes);
  SharedAccess access = planVector(use, registers, bytes, contiguous);
  if (use.allowMatrix && bytes == 2)
    if (auto matrix = planMatrix(use, registers, contiguous);
        matrix && (use.operand != SharedUse::Operand::None ||
                   matrix->elements.size() > access.elements.size()))
      access = *matrix;
  access.instructions = countPositions(registers) >> access.elements.size();

  // Lanes conflict when they name different words of one bank.
  LinearLayout phase =
      access.addresses.takeFront(access.phaseBits).then(offsets);
  Coord words = ~Coord{std::max(4U / bytes, 1U) - 1};
  Coord banks = words & (128 / bytes - 1);
  access.conflictFactor = 1U << (phase.restrictTo(words).getRank() -
                                 phase.restrictTo(banks).getRank());
  return access;
}
