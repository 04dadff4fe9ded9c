// The schedules that the tuner found: those that come with the compiler, and
// those in the user's tuning file.

#ifndef SSM_DRIVER_TUNING_H
#define SSM_DRIVER_TUNING_H

#include "ssm/Driver/Source.h"

namespace mlir::ssm {

struct TunedSchedule {
  std::string kernel;
  /// Its words, with every default spelled out.
  std::string variant;
  std::string arch;
  /// Its first word is the strategy whose heuristic it replaces.
  std::string schedule;
  /// The sizes and the time that it won with, for people to read.
  std::string note;
};

/// `path` only names the file in errors.
std::vector<TunedSchedule> parseTuning(StringRef text, StringRef path);

/// Those of one kernel. Of two for the same candidate, the later holds.
std::vector<TunedSchedule> loadTuning(StringRef kernel, StringRef arch);

/// Saves a schedule for the variant that `options` select, in place of any for
/// the same strategy, and returns the file's path. Any number of processes may
/// do so at once.
std::string saveTuning(const Source &source, const CompileOptions &options,
                       StringRef schedule, StringRef note);

} // namespace mlir::ssm

#endif // SSM_DRIVER_TUNING_H
