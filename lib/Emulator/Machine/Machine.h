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

/// What a warp knows of the accesses to shared memory.
struct VectorClock {
  void join(const VectorClock &other) {
    for (unsigned i = 0; i < complete.size(); ++i)
      complete[i] = std::max(complete[i], other.complete[i]);
    for (unsigned i = 0; i < fenced.size(); ++i)
      fenced[i] = std::max(fenced[i], other.fenced[i]);
  }

  /// For each warp and then each mbarrier, the value of its clock before which
  /// its accesses are complete. An mbarrier's are the copies that signal it.
  std::array<uint32_t, maxWarps + maxMbarriers> complete{};
  /// For each warp, the value before which a `fence.proxy.async` covers them.
  std::array<uint32_t, maxWarps> fenced{};
};

/// Where a swizzle of `bytes`, which may be 0, puts a shared address.
inline uint64_t swizzle(uint64_t address, unsigned bytes) {
  return bytes ? address ^ (address >> 3 & (bytes - 16)) : address;
}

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

/// What a `wgmma` or a tensor store reads of shared memory until its wait.
struct AsyncRead {
  static constexpr unsigned chunkBytes = 16;

  Actor actor;
  Site *site;
  /// How many groups had been committed before it.
  uint64_t group;
  std::vector<uint32_t> chunks;
};

/// Asynchronous reads that are committed and waited for in groups.
struct ReadGroups {
  /// Adds a read to the open group. `read` then gives it its chunks.
  void begin(Actor actor, Site &site) {
    reads.push_back({actor, &site, committed});
  }
  llvm::Error read(SharedMemory &shared, uint64_t address, void *into);
  /// Completes all but the latest `pending` committed groups.
  void wait(SharedMemory &shared, uint64_t pending);

  uint64_t committed = 0;
  /// The groups below this one are complete.
  uint64_t completed = 0;
  std::vector<AsyncRead> reads;
};

/// A register that a `wgmma` writes, until a wait takes its value.
struct Accumulator {
  float value;
  bool isLive;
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
  ReadGroups tensorStores;
  std::vector<Accumulator> accumulators;
  std::vector<uint32_t> freeAccumulators;
  Exchange exchange;
};

struct Warp {
  Thread &operator[](unsigned lane) { return threads[lane]; }
  Actor getActor() const { return {id, Actor::wholeWarp}; }
  /// Orders its lanes' accesses so far before their later ones.
  void tick() { ++seen.complete[id]; }

  Block *block = nullptr;
  unsigned id = 0;
  llvm::MutableArrayRef<Thread> threads;
  /// The lanes that have not exited, and those of them that are not parked.
  LaneMask live = 0;
  LaneMask runnable = 0;
  /// The block-level barrier that it waits at, if any.
  Site *barrier = nullptr;
  /// The lanes that wait for an mbarrier, and whether they hold up the rest.
  LaneMask blocked = 0;
  bool isStalled = false;
  ReadGroups products;
  /// Whether a `wgmma.fence` has come since its last wait.
  bool isFenced = false;
  /// What `setmaxnreg` has left each of its threads, or 0.
  unsigned registers = 0;
  /// How many `wgmma`s it has started.
  size_t productCount = 0;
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

/// An mbarrier. Its 8 bytes of shared memory only mark it as initialised.
struct Mbarrier {
  uint64_t address = 0;
  uint32_t arrivals = 0;
  /// What the current phase still waits for.
  uint32_t pendingArrivals = 0;
  int64_t pendingBytes = 0;
  bool parity = false;
  /// It ticks with each phase.
  uint32_t clock = 0;
  /// What the arrivals knew: up to now, and when the last phase ended.
  VectorClock arriving, released;
  /// The latest copy that signals it, and the clock at that time.
  Site *copySite = nullptr;
  Actor copyIssuer{};
  uint32_t copyClock = 0;
};

/// The mbarrier at `address`, for an instruction of `thread`.
llvm::Expected<Mbarrier &> findMbarrier(Thread &thread, Site &site,
                                        uint64_t address);
/// Ends the mbarrier's phase if it waits for nothing more.
llvm::Error settleMbarrier(Mbarrier &mbarrier, Thread &thread, Site &site);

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
  std::vector<Mbarrier> mbarriers;
  /// For each warpgroup, the site and B descriptor of each of its `wgmma`s.
  std::array<std::vector<std::pair<Site *, uint64_t>>, maxWarps / warpgroupSize>
      products;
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
  llvm::Error checkNothingInFlight() const;

  FiberStacks stacks;
  /// A bit for each warp that has a live lane.
  uint32_t liveWarps = 0;
};

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_MACHINE_H
