#ifndef SSM_SCHEDULE_H
#define SSM_SCHEDULE_H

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

StringRef getStrategyName(Strategy strategy);

/// Every choice about a launch that does not change its meaning. It is what an
/// `#ssm.schedule` holds, and `ScheduleWords` is its spelling.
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
  /// Whether the code may rely on rows that are whole, aligned vectors.
  int64_t aligned = 1;
  /// Whether an iteration may wait for a copy, to save its ring a slot.
  int64_t stall = 0;
  /// Whether further warps do a loop's copies by TMA, in and out.
  int64_t roles = 0;
  /// With those, the registers of each thread that runs ahead of the state.
  /// With 0 none does.
  int64_t ahead = 0;
  /// How many crews of them take turns at the chunks, if they hold no state,
  /// and the warps of each. Fewer than a warpgroup in all take only small
  /// values.
  int64_t crews = 1, crew = 4;
  /// With those, whether an SM's blocks stay and take turns at the work.
  int64_t persist = 0;
  /// The percentage by which a timing has beaten the model's estimate.
  int64_t favor = 0;
  /// The number of the scheduler's decision that gave this schedule, by which
  /// it revises one that turns out not to fit.
  int64_t decision = 0;
  /// The tile size along an axis. A static axis is whole by default, and a
  /// run-time one has one position a block.
  std::map<std::string, int64_t> tiles;
  /// The threads along each axis for scans and carried states, lanes first.
  SmallVector<std::pair<std::string, int64_t>> threads;

  bool operator==(const Schedule &) const = default;

  /// The most shared memory that lets `occupancy` blocks share a processor, on
  /// which one alone may have `limit`. The driver keeps 1 KiB for each block.
  int64_t getSharedBudget(int64_t limit) const {
    return (limit + 1024) / occupancy - 1024;
  }

  /// The registers that each thread starts with, in a block of `allWarps`.
  int64_t getEntryRegisters(int64_t allWarps) const {
    return std::min<int64_t>(2048 / allWarps / occupancy, 248) / 8 * 8;
  }

  /// Fails unless every number is in its range.
  LogicalResult verify(function_ref<InFlightDiagnostic()> emitError) const;

  /// Its words. With `complete`, they also spell out the fields that have their
  /// default, and so leave nothing to the scheduler.
  std::string str(bool complete = false) const;

  /// Words that each take one step from here, for a search. Some may be
  /// invalid.
  std::vector<std::string> listSteps() const;
};

llvm::hash_code hash_value(const Schedule &schedule); // NOLINT: LLVM's name.

/// Some of a schedule's fields, as a user spells them. docs/schedules.md has
/// the words.
class ScheduleWords {
public:
  ScheduleWords() = default;
  /// The strategy and the tiles of `schedule`, and those of its fields.
  ScheduleWords(const Schedule &schedule, ArrayRef<int64_t Schedule::*> fields)
      : values(schedule), strategy(schedule.strategy), named(fields) {}

  /// A later word overrides an earlier one.
  static FailureOr<ScheduleWords> parse(StringRef text, Location loc);

  /// Overrides the fields that the words name. Words that name all of the
  /// numbers, as a tuning file's do, also take away the tiles that they omit.
  void applyTo(Schedule &schedule) const;
  /// Lets `later` override these.
  void append(const ScheduleWords &later);
  Schedule getSchedule() const { return values; }

  std::optional<Strategy> getStrategy() const { return strategy; }
  bool names(int64_t Schedule::*field) const {
    return llvm::is_contained(named, field);
  }

private:
  LogicalResult read(StringRef word, Location loc);
  LogicalResult readThreads(StringRef text, Location loc);

  Schedule values;
  std::optional<Strategy> strategy;
  SmallVector<int64_t Schedule::*> named;
  bool namesThreads = false;
};

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_H
