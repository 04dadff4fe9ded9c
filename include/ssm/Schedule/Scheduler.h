// Chooses a variant's candidates, and the schedule of each of their launches.

#ifndef SSM_SCHEDULE_SCHEDULER_H
#define SSM_SCHEDULE_SCHEDULER_H

#include "SSM/SSMOps.h"
#include "SSM/Schedule.h"
#include "mlir/Pass/Pass.h"
#include "ssm/Support/Target.h"

#include <vector>

namespace mlir::ssm {

/// The sizes of a call, in terms that suit any kernel.
struct SampleCall {
  /// The elements of the largest buffer at one step: in all, and for one entry
  /// of the batch.
  int64_t channels, width;
  int64_t length;

  /// Short rows count for less, as they are rarer and take less time.
  double getWeight() const {
    constexpr double longRow = 500;
    return length <= 4 ? 1
                       : std::min(static_cast<double>(length) / longRow, 1.0);
  }
};

/// What a training forward saves for its backward: the options of
/// `ssm-save-residuals`.
struct ResidualLayout {
  std::string walk;
  bool reverse = false, narrow = false;
  int64_t interval = 0;
  std::vector<std::string> states;
  std::string inverse = "none";
};

/// What sets one candidate of a variant apart from the others.
struct Recipe {
  bool exactStrides = true, aligned = true;
  Strategy strategy = Strategy::Serial;
  /// They override the choices for the kernel's main launch.
  ScheduleWords words;
  /// The calls that it is meant for; with none, any.
  std::vector<SampleCall> calls;
  /// A run-time axis that it assumes to have one position, if any.
  std::string unitAxis;
  /// Whether no review follows, so that the first choice must fit.
  bool isFinal = false;
  /// The same for all candidates of a variant, in both directions.
  std::optional<ResidualLayout> residuals;
};

/// The aligned and unaligned candidates that between them serve every size of
/// call well, and then the one for any strides. `kernel` is in core form.
std::vector<Recipe> listRecipes(KernelOp kernel, const Target &target);

/// The same for words that pin the schedule.
std::vector<Recipe> listPinnedRecipes(KernelOp kernel,
                                      const ScheduleWords &words);

/// What the launches that have one schedule take, once they are tiles.
struct Footprint {
  int64_t sharedBytes = 0;
  /// The elements that a thread computes in straight-line code.
  int64_t elements = 0;
};

/// Makes the decisions for one candidate. They rest on estimates, so it keeps
/// them, and can revise them once the tiles show what each takes.
class Scheduler {
public:
  Scheduler(const Target &target, Recipe recipe);
  ~Scheduler();

  /// Gives a schedule to each launch that has none.
  LogicalResult schedule(KernelOp kernel);

  enum class Verdict : uint8_t {
    Fits,
    /// The kernel is to be scheduled and lowered again.
    Revised,
    /// Its code will take long to assemble, whatever the schedule.
    TooLong,
    /// No schedule leaves it within the shared memory.
    TooLarge
  };
  /// Judges the footprints, which are by the schedules' `decision`.
  Verdict review(const std::map<int64_t, Footprint> &footprints);

  /// Emits a remark for each decision, with its reasons.
  void explain() const;

private:
  class Decision;
  struct Samples;

  Target target;
  Recipe recipe;
  std::unique_ptr<Samples> samples;
  /// The decisions of each call of `schedule`.
  std::vector<std::vector<std::unique_ptr<Decision>>> rounds;
  size_t round = 0;
  /// How often a later launch has made the main one choose again.
  int restarts = 0;
};

/// `ssm-choose-schedule`, with `scheduler` in place of its options.
std::unique_ptr<Pass> createChooseSchedulePass(Scheduler &scheduler);

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_SCHEDULER_H
