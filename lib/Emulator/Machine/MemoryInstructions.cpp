// Loads, stores, atomics and asynchronous copies.

#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"

#include <functional>

using llvm::Error;

namespace mlir::ssm::emulator {
namespace {

/// A thread is spinning after this many polls with no progress in the grid.
constexpr uint64_t pollLimit = 4096;
constexpr unsigned widestAccess = 16;

/// Calls `use` with the memory of a global access, if the access is allowed.
template <typename Use>
Error accessGlobal(Thread &thread, Site &site,
                   const GlobalMemory::Access &access, Use use) {
  Grid &grid = thread.block->grid;
  std::byte *memory = grid.global.resolve(access);
  if (!memory)
    return thread.block->fault(thread.getActor(), site,
                               grid.global.explain(access));
  use(memory);
  return Error::success();
}

GlobalMemory::Access getGlobalAccess(Thread &thread, Site &site, bool writes) {
  return {thread.getOperand<uint64_t>(0), site.bytes, site.alignment, writes};
}

void writeGlobal(Grid &grid, std::byte *into, const void *from, size_t bytes) {
  grid.progress += std::memcmp(into, from, bytes) != 0;
  std::memcpy(into, from, bytes);
}

Error loadGlobal(Thread &thread, Site &site) {
  return accessGlobal(thread, site, getGlobalAccess(thread, site, false),
                      [&](const std::byte *memory) {
                        std::memcpy(thread.exchange.results, memory,
                                    site.bytes);
                      });
}

Error storeGlobal(Thread &thread, Site &site) {
  return accessGlobal(thread, site, getGlobalAccess(thread, site, true),
                      [&](std::byte *memory) {
                        writeGlobal(thread.block->grid, memory,
                                    thread.getOperandBytes(1), site.bytes);
                      });
}

/// Narrower integers are the low bytes of the 64-bit ones.
template <typename Combine>
Error updateGlobal(Thread &thread, Site &site) {
  return accessGlobal(
      thread, site, getGlobalAccess(thread, site, true),
      [&](std::byte *memory) {
        uint64_t old = 0;
        std::memcpy(&old, memory, site.bytes);
        thread.setResult(0, old);
        uint64_t updated = Combine()(old, thread.getOperand<uint64_t>(1));
        writeGlobal(thread.block->grid, memory, &updated, site.bytes);
      });
}

struct Replace {
  uint64_t operator()(uint64_t, uint64_t value) const { return value; }
};

void countPoll(Thread &thread, Site &site) {
  Block &block = *thread.block;
  if (thread.progressSeen != block.grid.progress) {
    thread.progressSeen = block.grid.progress;
    thread.polls = 0;
    if (block.spinner == &thread)
      block.spinner = nullptr;
  }
  if (++thread.polls > pollLimit) {
    block.spinner = &thread;
    block.spinSite = &site;
  }
}

/// An access that other blocks may watch or wait for. It goes through the
/// scheduler, so that they get to run around it.
template <Instruction::ThreadHandler access>
Error communicate(Warp &warp, LaneMask lanes, Site &site) {
  for (unsigned lane : Lanes{lanes}) {
    countPoll(warp[lane], site);
    if (Error error = access(warp[lane], site))
      return error;
  }
  return Error::success();
}

template <bool writes>
Error accessShared(Warp &warp, LaneMask lanes, Site &site) {
  SharedMemory &shared = warp.block->shared;
  for (unsigned lane : Lanes{lanes}) {
    Thread &thread = warp[lane];
    SharedMemory::Access access{thread.getActor(), site,
                                thread.getOperand<uint64_t>(0), site.bytes,
                                site.alignment};
    if (Error error = writes ? shared.write(access, thread.getOperandBytes(1))
                             : shared.read(access, thread.exchange.results))
      return error;
  }
  // The back end splits an access that is wider than its alignment.
  shared.countWavefronts(
      warp, lanes, site,
      std::min({llvm::bit_floor(site.bytes), site.alignment, widestAccess}));
  return Error::success();
}

SharedMemory::Access getDestination(Thread &thread, const AsyncCopy &copy) {
  return {thread.getActor(), *copy.site, copy.destination, copy.bytes,
          copy.bytes};
}

// A copy may happen at any time between its issue and its wait. So neither end
// may change in between, and the destination may not be read.
Error beginCopy(Thread &thread, Site &site, unsigned bytes,
                unsigned sourceBytes) {
  if (sourceBytes > bytes)
    return thread.block->fault(
        thread.getActor(), site,
        llvm::formatv("the source size is {0}, but the copy has only {1} bytes",
                      static_cast<int32_t>(sourceBytes), bytes));
  AsyncCopy copy{&site,       thread.getOperand<uint64_t>(0), nullptr, bytes,
                 sourceBytes, thread.committedGroups};
  std::byte value[widestAccess] = {};
  if (sourceBytes) {
    GlobalMemory::Access source{thread.getOperand<uint64_t>(1), sourceBytes,
                                bytes, false};
    if (Error error = accessGlobal(thread, site, source, [&](std::byte *from) {
          copy.source = from;
          std::memcpy(value, from, sourceBytes);
        }))
      return error;
  }
  thread.copies.push_back(copy);
  return thread.block->shared.beginAsyncWrite(getDestination(thread, copy),
                                              value);
}

template <unsigned bytes, bool hasSourceSize>
Error copyAsync(Warp &warp, LaneMask lanes, Site &site) {
  for (unsigned lane : Lanes{lanes}) {
    Thread &thread = warp[lane];
    if (Error error =
            beginCopy(thread, site, bytes,
                      hasSourceSize ? thread.getOperand<uint32_t>(2) : bytes))
      return error;
  }
  warp.block->shared.countWavefronts(warp, lanes, site, bytes);
  return Error::success();
}

Error commitGroup(Thread &thread, Site &) {
  ++thread.committedGroups;
  return Error::success();
}

/// Completes all but the latest `pending` committed groups.
Error completeGroups(Thread &thread, uint64_t pending) {
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() &&
         copy->group + pending < thread.committedGroups;
       ++copy) {
    const std::byte *copied =
        thread.block->shared.endAsyncWrite(getDestination(thread, *copy));
    if (copy->source &&
        std::memcmp(copied, copy->source, copy->sourceBytes) != 0)
      return thread.block->fault(
          thread.getActor(), *copy->site,
          "the source was overwritten while the copy was in flight");
  }
  thread.copies.erase(thread.copies.begin(), copy);
  return Error::success();
}

Error waitGroup(Thread &thread, Site &) {
  return completeGroups(thread, thread.getOperand<uint32_t>(0));
}

Error waitAll(Thread &thread, Site &) {
  ++thread.committedGroups;
  return completeGroups(thread, 0);
}

constexpr Convergence active = Convergence::Active;
constexpr Instruction instructions[] = {
    {"ld.global", loadGlobal},
    {"st.global", storeGlobal},
    {"ld.volatile.global", active, communicate<loadGlobal>},
    {"st.volatile.global", active, communicate<storeGlobal>},
    {"atom.add.global", active, communicate<updateGlobal<std::plus<>>>},
    {"atom.or.global", active, communicate<updateGlobal<std::bit_or<>>>},
    {"atom.xchg.global", active, communicate<updateGlobal<Replace>>},
    {"ld.shared", active, accessShared<false>},
    {"st.shared", active, accessShared<true>},
    {"ld.volatile.shared", active, accessShared<false>},
    {"st.volatile.shared", active, accessShared<true>},
    {"cp.async.ca.shared.global.4", active, copyAsync<4, false>},
    {"cp.async.ca.shared.global.8", active, copyAsync<8, false>},
    {"cp.async.ca.shared.global.16", active, copyAsync<16, false>},
    {"cp.async.cg.shared.global.16", active, copyAsync<16, false>},
    {"cp.async.ca.shared.global.4.s", active, copyAsync<4, true>},
    {"cp.async.ca.shared.global.8.s", active, copyAsync<8, true>},
    {"cp.async.ca.shared.global.16.s", active, copyAsync<16, true>},
    {"cp.async.cg.shared.global.16.s", active, copyAsync<16, true>},
    {"cp.async.commit.group", commitGroup},
    {"cp.async.wait.group", waitGroup},
    {"cp.async.wait.all", waitAll},
};

} // namespace

llvm::ArrayRef<Instruction> getMemoryInstructions() { return instructions; }

} // namespace mlir::ssm::emulator
