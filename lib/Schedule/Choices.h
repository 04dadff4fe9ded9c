#ifndef SSM_LIB_SCHEDULE_CHOICES_H
#define SSM_LIB_SCHEDULE_CHOICES_H

#include "SampleCalls.h"

namespace mlir::ssm {

/// The schedules that one launch may have, priced on some calls.
class Choices {
public:
  struct Choice {
    Schedule schedule;
    LaunchCost cost;
    /// The logarithm of its time on each call, with a penalty if it is likely
    /// not to fit.
    SmallVector<double> logTimes;
    /// What its tiles took, if it has been lowered.
    std::optional<Footprint> footprint;
  };

  /// Each has the strategy and the alignment of `base`, and what `words` say.
  /// `isSplit` is true of a launch that the strategy has already shaped.
  Choices(Workload work, const Schedule &base, const ScheduleWords &words,
          ArrayRef<SampleSizes> calls, const AxisTable &table,
          const Target &target, bool exactStrides, bool isSplit);

  ArrayRef<Choice> getAll() const { return choices; }
  /// The numbers of the two with the least time over all calls.
  std::pair<size_t, size_t> findBest() const;
  /// The one that is most likely to fit.
  size_t findSmallest() const;
  /// The same choice with shallower rings, if it has not been lowered yet.
  std::optional<size_t> findWithFewerSlots(size_t number) const;
  /// Adds a choice, unlisted, with half of a tile or of the chunk of the least
  /// one that has been lowered. Returns its number, if anything can be halved.
  std::optional<size_t> addHalved();
  Estimate getEstimate(const Choice &choice, size_t call) const;

  /// Prices them all again, in the light of what one turned out to take.
  void record(size_t number, Footprint footprint);

  /// Prices them all again, with room for an estimate that is too low.
  void leaveRoom();

  /// Beyond this the assembler takes minutes, for code that spills anyway.
  static constexpr int64_t mostElements = 20000;

private:
  void price(Choice &choice) const;

  Workload work;
  ScheduleWords words;
  Target target;
  bool exactStrides, isSplit;
  /// For each call.
  SmallVector<SmallVector<double>> extents;
  SmallVector<double> weights;
  std::vector<Choice> choices;
  /// What the estimates of shared memory and of code must be multiplied by.
  double sharedScale = 1, codeScale = 1;
  /// The share of the limit that an estimate of shared memory may reach. It may
  /// be a little too high, so only a footprint rules a schedule out.
  double sharedShare = 1.15;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_CHOICES_H
