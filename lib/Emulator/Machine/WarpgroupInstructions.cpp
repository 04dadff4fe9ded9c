// `wgmma`. Each warp of a warpgroup computes its own 16 rows.
//
// A result in flight is a signalling NaN that numbers one of its thread's
// accumulators. Arithmetic makes it a quiet NaN, so an early read shows.

#include "FloatFormats.h"
#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;

namespace mlir::ssm::emulator {
namespace {

constexpr unsigned warpRows = 16, depth = 16, maxColumns = 256;
/// A core matrix has this many rows of this many elements.
constexpr unsigned core = 8;

constexpr uint32_t inFlightTag = 0xffad0000, numberMask = 0xffff;

bool isInFlight(uint32_t bits) { return (bits & ~numberMask) == inFlightTag; }

/// The accumulator that a value in flight stands for.
llvm::Expected<Accumulator &> findAccumulator(Thread &thread, Site &site,
                                              uint32_t bits) {
  uint32_t number = bits & numberMask;
  if (number < thread.accumulators.size() && thread.accumulators[number].isLive)
    return thread.accumulators[number];
  return thread.block->fault(thread.getActor(), site,
                             "a wait has already taken this accumulator");
}

/// Puts `value` in flight.
llvm::Expected<uint32_t> addAccumulator(Thread &thread, Site &site,
                                        float value) {
  if (thread.freeAccumulators.empty()) {
    if (thread.accumulators.size() > numberMask)
      return thread.block->fault(thread.getActor(), site,
                                 "too many results that no wait has taken");
    thread.freeAccumulators.push_back(thread.accumulators.size());
    thread.accumulators.emplace_back();
  }
  uint32_t number = thread.freeAccumulators.back();
  thread.freeAccumulators.pop_back();
  thread.accumulators[number] = {value, true};
  return inFlightTag | number;
}

/// A shared-memory matrix descriptor.
struct Descriptor {
  static constexpr uint64_t fieldBits = 0xc0003fff3fff3fff;

  explicit Descriptor(uint64_t bits)
      : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4),
        width(bits >> 62 ? 256 >> (bits >> 62) : 0) {}

  /// The address of the element at `k` of row `row` of A, or column of B.
  uint64_t locate(unsigned row, unsigned k, bool transposed) const {
    uint64_t offset;
    if (!width)
      offset = row / core * stride + k / core * leading +
               (transposed ? k % core * 16 + row % core * 2
                           : row % core * 16 + k % core * 2);
    else if (transposed)
      offset = row * 2 / width * leading + row * 2 % width + k / core * stride +
               k % core * width;
    else
      offset = row / core * stride + row % core * width + k * 2;
    return swizzle(start + offset, width);
  }

  unsigned start, leading, stride, width;
};

/// Reads `count` rows from `first` on, and calls `put(row, k, element)`.
template <typename Put>
Error readMatrix(Warp &warp, Site &site, uint64_t bits, bool transposed,
                 unsigned first, unsigned count, Put put) {
  if (bits & ~Descriptor::fieldBits)
    return warp.block->fault(
        warp.getActor(), site,
        llvm::formatv("the descriptor {0:x} has a base offset or reserved bits",
                      bits));
  Descriptor descriptor(bits);
  for (unsigned row = 0; row < count; row += transposed ? core : 1)
    for (unsigned k = 0; k < depth; k += transposed ? 1 : core) {
      uint16_t chunk[core];
      if (Error error = warp.products.read(
              warp.block->shared, descriptor.locate(first + row, k, transposed),
              chunk))
        return error;
      for (unsigned i = 0; i < core; ++i)
        put(transposed ? row + i : row, transposed ? k : k + i, chunk[i]);
    }
  return Error::success();
}

/// The operands' slots. A has four, which repeat it if it is a descriptor.
enum Slot : uint8_t {
  Columns,
  RegisterA,
  TransposeA,
  TransposeB,
  AddsC,
  B,
  A,
  C = A + 4
};

Error requireWarpgroup(Warp &warp, LaneMask, Site &site) {
  if ((warp.id / warpgroupSize + 1) * warpgroupSize * warpSize <=
      warp.block->threads.size())
    return Error::success();
  return warp.block->fault(warp.getActor(), site,
                           "needs a warpgroup of 128 threads");
}

/// Every thread of a warpgroup must give the same instruction and descriptors.
Error checkAgreement(Warp &warp, Site &site) {
  auto differs = [&](Slot slot) {
    return llvm::any_of(warp.threads, [&](const Thread &thread) {
      return thread.getOperand<uint64_t>(slot) !=
             warp[0].getOperand<uint64_t>(slot);
    });
  };
  auto &sequence = warp.block->products[warp.id / warpgroupSize];
  std::pair own(&site, warp[0].getOperand<uint64_t>(B));
  if (warp.productCount == sequence.size())
    sequence.push_back(own);
  auto first = sequence[warp.productCount++];
  if (first.first != &site)
    return warp.block->fault(warp.getActor(), site,
                             "divergent warpgroup: another warp ran " +
                                 first.first->description);
  if (first != own || differs(B) ||
      (!warp[0].getOperand<uint32_t>(RegisterA) && differs(A)))
    return warp.block->fault(warp.getActor(), site,
                             "the warpgroup's descriptors differ");
  return Error::success();
}

/// A and B are read as 16-bit halves, of which a tf32 has two.
template <float (*widen)(uint32_t)>
Error multiply(Warp &warp, LaneMask lanes, Site &site) {
  if (Error error = requireWarpgroup(warp, lanes, site))
    return error;
  if (Error error = checkAgreement(warp, site))
    return error;
  auto get = [&](Slot slot) { return warp[0].getOperand<uint32_t>(slot); };
  unsigned columns = get(Columns);
  if (!warp.isFenced && (get(RegisterA) || !get(AddsC) || !isInFlight(get(C))))
    return warp.block->fault(warp.getActor(), site,
                             "no wgmma.fence comes before its registers");

  constexpr bool isWide = widen == widenTF32;
  float a[warpRows][depth], b[depth][maxColumns];
  uint32_t lowHalf = 0;
  auto take = [&](unsigned k, uint32_t half) {
    if (isWide && k % 2 == 0) {
      lowHalf = half;
      return 0.0F;
    }
    return widen(isWide ? half << 16 | lowHalf : half);
  };
  warp.products.begin(warp.getActor(), site);
  if (Error error = readMatrix(
          warp, site, warp[0].getOperand<uint64_t>(B), get(TransposeB), 0,
          columns, [&](unsigned column, unsigned k, uint16_t element) {
            b[k][column] = take(k, element);
          }))
    return error;
  if (get(RegisterA)) {
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned i = 0; i < 8; ++i)
        a[lane / 4 + i / 2 % 2 * core][i / 4 * core + lane % 4 * 2 + i % 2] =
            take(i, warp[lane].getOperand<uint32_t>(A + i / 2) >> i % 2 * 16 &
                        0xffff);
  } else if (Error error = readMatrix(
                 warp, site, warp[0].getOperand<uint64_t>(A), get(TransposeA),
                 warp.id % warpgroupSize * warpRows, warpRows,
                 [&](unsigned row, unsigned k, uint16_t element) {
                   a[row][k] = take(k, element);
                 })) {
    return error;
  }

  for (unsigned row = 0; row < warpRows; ++row) {
    double sums[maxColumns] = {};
    for (unsigned k = 0; k < depth; ++k)
      for (unsigned column = 0; column < columns; ++column)
        sums[column] += double{a[row][k]} * b[k][column];
    for (unsigned column = 0; column < columns; ++column) {
      Thread &thread = warp[row % core * 4 + column % core / 2];
      unsigned index = column / core * 4 + row / core * 2 + column % 2;
      uint32_t bits = get(AddsC) ? thread.getOperand<uint32_t>(C + index) : 0;
      if (!isInFlight(bits))
        if (Error error =
                addAccumulator(thread, site, std::bit_cast<float>(bits))
                    .moveInto(bits))
          return error;
      auto accumulator = findAccumulator(thread, site, bits);
      if (!accumulator)
        return accumulator.takeError();
      accumulator->value =
          static_cast<float>(accumulator->value + sums[column]);
      accumulator->group = warp.products.committed;
      thread.setResult(index, bits);
    }
  }
  return Error::success();
}

Error fence(Warp &warp, LaneMask lanes, Site &site) {
  warp.isFenced = true;
  return requireWarpgroup(warp, lanes, site);
}

Error commit(Warp &warp, LaneMask, Site &) {
  ++warp.products.committed;
  return Error::success();
}

Error wait(Warp &warp, LaneMask, Site &) {
  warp.products.wait(warp.block->shared, warp[0].getOperand<uint32_t>(0));
  warp.isFenced = false;
  warp.tick();
  return Error::success();
}

/// A warp that asks for more waits until others have given them up. So the
/// block hangs unless what all end up with is no more than they started with.
template <bool increases>
Error setRegisters(Warp &warp, LaneMask lanes, Site &site) {
  if (Error error = requireWarpgroup(warp, lanes, site))
    return error;
  Block &block = *warp.block;
  auto fault = [&](const llvm::Twine &message) {
    return block.fault(warp.getActor(), site, message);
  };
  constexpr unsigned registerFile = 65536, fewest = 24, most = 255;
  unsigned entry = std::min<unsigned>(registerFile / block.threads.size() /
                                          block.grid.program.occupancy,
                                      most) /
                   8 * 8;
  auto wanted = warp[0].getOperand<uint32_t>(0);
  unsigned held = warp.registers ? warp.registers : entry;
  if (increases ? wanted < held : wanted > held)
    return fault(llvm::formatv("cannot {0} {1} registers to {2}",
                               increases ? "increase" : "decrease", held,
                               wanted));
  warp.registers = wanted;
  size_t total = 0;
  for (const Warp &other : block.warps) {
    if (other.id / warpgroupSize == warp.id / warpgroupSize &&
        other.registers && other.registers != wanted)
      return fault("the warpgroup's register counts differ");
    // One that has yet to say may still give up nearly all.
    total += other.registers ? other.registers : other.live ? fewest : entry;
  }
  if (total > entry * block.warps.size())
    return fault(llvm::formatv(
        "the block's warps want {0} registers a lane, but started with {1}",
        total, entry * block.warps.size()));
  return Error::success();
}

/// One value on its way through a wait.
Error takeResult(Thread &thread, Site &site) {
  auto bits = thread.getOperand<uint32_t>(0);
  thread.setResult(0, bits);
  if (!isInFlight(bits))
    return Error::success();
  auto accumulator = findAccumulator(thread, site, bits);
  if (!accumulator)
    return accumulator.takeError();
  if (accumulator->group <
      thread.block->warps[thread.id / warpSize].products.completed) {
    thread.setResult(0, accumulator->value);
    accumulator->isLive = false;
    thread.freeAccumulators.push_back(bits & numberMask);
  }
  return Error::success();
}

constexpr Convergence aligned = Convergence::Aligned;
constexpr Instruction instructions[] = {
    {"wgmma.bf16", aligned, multiply<widenBF16>},
    {"wgmma.f16", aligned, multiply<widenF16>},
    {"wgmma.tf32", aligned, multiply<widenTF32>},
    {"wgmma.fence.sync.aligned", aligned, fence},
    {"wgmma.commit_group.sync.aligned", aligned, commit},
    {"wgmma.wait_group.sync.aligned", aligned, wait},
    {"wgmma.result", takeResult},
    {"setmaxnreg.inc.sync.aligned.u32", aligned, setRegisters<true>},
    {"setmaxnreg.dec.sync.aligned.u32", aligned, setRegisters<false>},
};

} // namespace

llvm::ArrayRef<Instruction> getWarpgroupInstructions() { return instructions; }

} // namespace mlir::ssm::emulator
