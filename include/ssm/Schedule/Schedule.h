#ifndef SSM_SCHEDULE_SCHEDULE_H
#define SSM_SCHEDULE_SCHEDULE_H

#include "mlir/IR/Diagnostics.h"

#include <map>
#include <string>

namespace mlir::ssm {

/// How the positions of a scanned axis are shared out.
enum class Strategy : uint8_t {
  /// Each thread walks the whole axis.
  Serial,
  /// Each block walks the whole axis, with its threads side by side along it.
  Parallel,
  /// Three launches: sum up each segment, scan the sums, walk each segment.
  Chunked,
  /// One launch, in which each block waits for the sums of those before it.
  LookBack
};

/// The words of a kernel's main launch, on the kernel and then on its module.
/// The first is the strategy, which callers know the candidate by.
constexpr StringLiteral scheduleAttrName = "ssm.schedule";

StringRef getStrategyName(Strategy strategy);
std::optional<Strategy> parseStrategy(StringRef name);

/// Every choice about a launch that does not change its meaning. Its text form
/// is a list of words, which docs/schedules.md describes.
struct Schedule {
  Strategy strategy = Strategy::Serial;
  int64_t warps = 4;
  /// The positions of the walked axis that a block holds at once.
  int64_t chunk = 16;
  /// The slots of each input ring. With 1, a slot is refilled as soon as it has
  /// been read; with 0, nothing is prefetched.
  int64_t stages = 2;
  /// The blocks that must fit on a processor, which caps the registers.
  int64_t occupancy = 1;
  /// Whether whole chunks get a copy of the loop's body without bounds checks.
  int64_t peel = 0;
  /// Whether addresses that no iteration changes are held in registers.
  int64_t hoist = 1;
  /// Whether the launch may start before the one ahead of it has ended.
  int64_t overlap = 0;
  /// Whether GEMMs use warpgroups, and copies the tensor memory accelerator,
  /// where the architecture and the shapes allow.
  int64_t wgmma = 0, tma = 0;
  /// The blocks for each processor that the chunked strategy aims at.
  int64_t waves = 4;
  /// The chunks in each of its segments, in place of that aim. The results then
  /// do not depend on the batch or the card.
  int64_t segment = 0;
  /// Below this many blocks for 100 processors, a later candidate is better.
  int64_t fill = 0;
  /// With one wave, more blocks than half the processors leave one segment.
  static constexpr int64_t oneWaveFill = 51;
  /// How many times to halve the shared memory that the heuristic would use.
  int64_t shrink = 0;
  /// Whether the heuristic gives up wide accesses to get more blocks.
  int64_t narrow = 0;
  /// The tile size along an axis. A static axis is whole by default, and a
  /// run-time one has one position a block.
  std::map<std::string, int64_t> tiles;
  /// The threads along each axis for scans and carried states, lanes first.
  SmallVector<std::pair<std::string, int64_t>> threads;

  /// The most shared memory that lets `occupancy` blocks share a processor, on
  /// which one alone may have `limit`. The driver keeps 1 KiB for each block.
  int64_t getSharedBudget(int64_t limit) const {
    return (limit + 1024) / occupancy - 1024;
  }

  /// Overrides the fields that `words` name.
  LogicalResult update(StringRef words, Location loc);
  /// Reads words that a pass wrote. Others get an error at `op`.
  static FailureOr<Schedule> parse(StringRef words, Operation *op);
  /// With `complete`, it also spells out the fields that have their default, so
  /// that the words override all of the heuristic's.
  std::string str(bool complete = false) const;

  /// Words that each take one step from here, for a search. Some may be
  /// invalid.
  std::vector<std::string> listSteps() const;
};

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_SCHEDULE_H
