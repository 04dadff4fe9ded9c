// The state of the emulated GPU.

#ifndef SSM_LIB_EMULATOR_MACHINE_MACHINE_H
#define SSM_LIB_EMULATOR_MACHINE_MACHINE_H

#include "Fiber.h"
#include "GlobalMemory.h"
#include "Program.h"
#include "SharedMemory.h"
#include "llvm/ADT/Twine.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <cstring>

namespace mlir::ssm::emulator {

class Block;

constexpr unsigned maxWarps = 32;

/// For each warp of a block, the value of its clock before which its accesses
/// are known to be complete.
using VectorClock = std::array<uint32_t, maxWarps>;

/// The lanes of a mask, for a range-based loop.
struct Lanes {
  LaneMask mask;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  unsigned operator*() const { return llvm::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes &) const = default;
};

/// A `cp.async` that no wait has covered yet.
struct AsyncCopy {
  Site *site;
  uint64_t destination;
  const std::byte *source;
  uint32_t bytes;
  uint32_t sourceBytes;
  /// How many groups its thread had committed before it.
  uint64_t group;
};

struct Thread {
  template <typename T>
  T getOperand(unsigned slot) const {
    T value;
    std::memcpy(&value, getOperandBytes(slot), sizeof(T));
    return value;
  }
  const std::byte *getOperandBytes(unsigned slot) const {
    return exchange.operands + size_t{slot} * Exchange::slotBytes;
  }
  /// Writes element `index` of the results, taken as an array of `T`.
  template <typename T>
  void setResult(unsigned index, T value) {
    std::memcpy(exchange.results + index * sizeof(T), &value, sizeof(T));
  }
  Actor getActor() const { return {id / warpSize, id % warpSize}; }

  Block *block = nullptr;
  unsigned id = 0;
  Fiber fiber;
  /// Where it is parked; null once it has exited.
  Site *site = nullptr;
  /// Loop iterations since its warp last converged. They tell apart the lanes
  /// that are at one site in different iterations.
  uint64_t trips = 0;
  /// Volatile and atomic reads since the grid's progress was `progressSeen`.
  uint64_t polls = 0;
  uint64_t progressSeen = 0;
  uint64_t committedGroups = 0;
  std::vector<AsyncCopy> copies;
  Exchange exchange;
};

struct Warp {
  Thread &operator[](unsigned lane) { return threads[lane]; }

  Block *block = nullptr;
  unsigned id = 0;
  llvm::MutableArrayRef<Thread> threads;
  /// The lanes that have not exited, and those of them that are not parked.
  LaneMask live = 0;
  LaneMask runnable = 0;
  /// The block-level barrier that it waits at, if any.
  Site *barrier = nullptr;
  /// Its own entry is its clock, which ticks when its lanes synchronise.
  VectorClock seen{};
};

/// A hardware barrier of a block.
struct Barrier {
  unsigned expectedThreads = 0;
  unsigned arrivedThreads = 0;
  /// A bit for each warp that waits.
  uint32_t waitingWarps = 0;
  Site *firstSite = nullptr;
  VectorClock seen{};
};

/// What the blocks of a launch share.
struct Grid {
  Program &program;
  const EmulatedLaunch &launch;
  std::mt19937_64 &random;
  KernelStatistics &statistics;
  GlobalMemory global;
  /// Counts the events that could end a spin: global writes and block starts.
  uint64_t progress = 0;
};

/// A place for one block at a time, and the scheduler of its warps.
class Block {
public:
  explicit Block(Grid &grid);
  Block(const Block &) = delete;

  /// Makes this the block `index` of the grid, with no thread run yet.
  void start(uint64_t index);
  /// Runs a random warp for a random while.
  llvm::Error advance();
  bool isFinished() const { return liveWarps == 0; }

  /// An error that names the kernel, the block, the actor and the site.
  llvm::Error fault(Actor actor, const Site &site,
                    const llvm::Twine &message) const;

  Grid &grid;
  uint64_t index = 0;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::array<Barrier, 16> barriers;
  SharedMemory shared;
  /// A thread that has polled for long with no progress in the grid.
  Thread *spinner = nullptr;
  Site *spinSite = nullptr;
  /// What stopped a thread in a per-thread instruction.
  std::string threadFault;

private:
  llvm::Error runLanes(Warp &warp);
  llvm::Error issue(Warp &warp);
  llvm::Error reportDivergence(Warp &warp) const;
  llvm::Error reportDeadlock() const;

  FiberStacks stacks;
  /// A bit for each warp that has a live lane.
  uint32_t liveWarps = 0;
};

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_MACHINE_H
