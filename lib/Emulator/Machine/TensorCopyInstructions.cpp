// `cp.async.bulk.tensor`: copies of a box between a tensor and shared memory.
//
// The bytes move at once. The race detector then keeps everyone off the shared
// side until the wait, so a kernel cannot tell.

#include "Machine.h"
#include "ssm/Runtime/TensorMap.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;
using ::ssm::runtime::TensorMapDescription;

namespace mlir::ssm::emulator {
namespace {

constexpr unsigned chunkBytes = AsyncRead::chunkBytes;
constexpr unsigned boxAlignment = 128;

/// Sixteen bytes of a box. The first `bytes` of them lie inside the tensor.
struct Chunk {
  uint64_t shared;
  std::byte *global;
  unsigned bytes;
};

/// The first operand is the box's shared address. The coordinates follow the
/// tensor map, which is operand `mapSlot`.
template <typename Use>
Error forEachChunk(Thread &thread, Site &site, unsigned mapSlot, unsigned rank,
                   bool stores, Use use) {
  Grid &grid = thread.block->grid;
  auto fault = [&](const llvm::Twine &message) {
    return thread.block->fault(thread.getActor(), site, message);
  };
  if (llvm::none_of(grid.program.tensorMaps, [&](unsigned position) {
        return grid.launch.parameters[position] ==
               thread.getOperand<uint64_t>(mapSlot);
      }))
    return fault("the tensor map is not one of the kernel's parameters");
  const auto &map = *thread.getOperand<const TensorMapDescription *>(mapSlot);
  if (map.rank != rank)
    return fault(llvm::formatv("has {0} coordinates, but the map has rank {1}",
                               rank, +map.rank));
  if (map.isEmpty())
    return fault("the tensor map has an extent of 0");
  auto shared = thread.getOperand<uint64_t>(0);
  if (shared % boxAlignment)
    return fault(llvm::formatv("misaligned box at shared byte {0}: the address "
                               "must be a multiple of {1}",
                               shared - sharedBase, boxAlignment));
  auto getStart = [&](unsigned d) -> int64_t {
    return thread.getOperand<int32_t>(mapSlot + 1 + d);
  };
  if (getStart(0) * map.elementBytes % chunkBytes)
    return fault(llvm::formatv("misaligned box: it starts at byte {0} of its "
                               "rows, which must be a multiple of {1}",
                               getStart(0) * map.elementBytes, chunkBytes));
  uint64_t rows = 1;
  for (unsigned d = 0; d < rank; ++d) {
    if (stores && getStart(d) < 0)
      return fault("a store cannot have a negative coordinate");
    rows *= d ? map.box[d] : 1;
  }

  auto rowEnd = static_cast<int64_t>(map.extents[0] * map.elementBytes);
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t address = map.address, rest = row;
    bool isInside = true;
    for (unsigned d = 1; d < rank; rest /= map.box[d++]) {
      uint64_t position = getStart(d) + rest % map.box[d];
      isInside &= position < map.extents[d];
      address += position * map.strides[d];
    }
    for (int64_t byte = getStart(0) * map.elementBytes;
         byte < (getStart(0) + map.box[0]) * map.elementBytes;
         byte += chunkBytes, shared += chunkBytes) {
      Chunk chunk{swizzle(shared, map.swizzleBytes)};
      if (isInside && byte >= 0 && byte < rowEnd) {
        chunk.bytes = std::min<int64_t>(chunkBytes, rowEnd - byte);
        GlobalMemory::Access access{address + byte, chunk.bytes, chunkBytes,
                                    stores};
        chunk.global = grid.global.resolve(access);
        if (!chunk.global)
          return fault(grid.global.explain(access));
      }
      if (Error error = use(chunk))
        return error;
    }
  }
  return Error::success();
}

template <unsigned rank>
Error load(Thread &thread, Site &site) {
  Block &block = *thread.block;
  auto mbarrier = findMbarrier(thread, site, thread.getOperand<uint64_t>(1));
  if (!mbarrier)
    return mbarrier.takeError();
  mbarrier->copySite = &site;
  mbarrier->copyIssuer = thread.getActor();
  mbarrier->copyClock = mbarrier->clock;
  if (Error error = forEachChunk(thread, site, 2, rank, false, [&](Chunk c) {
        std::byte value[chunkBytes] = {};
        std::copy_n(c.global, c.bytes, value);
        mbarrier->pendingBytes -= chunkBytes;
        return block.shared.writeSignalling(
            {thread.getActor(), site, c.shared, chunkBytes, chunkBytes},
            &*mbarrier - block.mbarriers.data(), value);
      }))
    return error;
  return settleMbarrier(*mbarrier, thread, site);
}

template <unsigned rank>
Error store(Thread &thread, Site &site) {
  ++thread.block->grid.progress;
  thread.tensorStores.begin(thread.getActor(), site);
  return forEachChunk(thread, site, 1, rank, true, [&](Chunk c) {
    std::byte value[chunkBytes] = {};
    Error error =
        thread.tensorStores.read(thread.block->shared, c.shared, value);
    std::copy_n(value, c.bytes, c.global);
    return error;
  });
}

/// Through the scheduler, so that lanes that are further behind go first.
template <Instruction::ThreadHandler handler>
Error inTurn(Warp &warp, LaneMask lanes, Site &site) {
  for (unsigned lane : Lanes{lanes})
    if (Error error = handler(warp[lane], site))
      return error;
  return Error::success();
}

Error commit(Thread &thread, Site &) {
  ++thread.tensorStores.committed;
  return Error::success();
}

Error wait(Thread &thread, Site &) {
  thread.tensorStores.wait(thread.block->shared,
                           thread.getOperand<uint32_t>(0));
  return Error::success();
}

Error prefetch(Thread &, Site &) { return Error::success(); }

constexpr Convergence active = Convergence::Active;
constexpr Instruction instructions[] = {
    {"cp.async.bulk.tensor.g2s.cta.tile.1d", active, inTurn<load<1>>},
    {"cp.async.bulk.tensor.g2s.cta.tile.2d", active, inTurn<load<2>>},
    {"cp.async.bulk.tensor.g2s.cta.tile.3d", active, inTurn<load<3>>},
    {"cp.async.bulk.tensor.g2s.cta.tile.4d", active, inTurn<load<4>>},
    {"cp.async.bulk.tensor.g2s.cta.tile.5d", active, inTurn<load<5>>},
    {"cp.async.bulk.tensor.s2g.tile.1d", active, inTurn<store<1>>},
    {"cp.async.bulk.tensor.s2g.tile.2d", active, inTurn<store<2>>},
    {"cp.async.bulk.tensor.s2g.tile.3d", active, inTurn<store<3>>},
    {"cp.async.bulk.tensor.s2g.tile.4d", active, inTurn<store<4>>},
    {"cp.async.bulk.tensor.s2g.tile.5d", active, inTurn<store<5>>},
    {"cp.async.bulk.commit.group", commit},
    {"cp.async.bulk.wait.group", wait},
    {"cp.async.bulk.wait.group.read", wait},
    {"prefetch.tensormap", prefetch},
};

} // namespace

llvm::ArrayRef<Instruction> getTensorCopyInstructions() { return instructions; }

} // namespace mlir::ssm::emulator
