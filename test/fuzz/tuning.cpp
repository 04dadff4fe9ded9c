// Reads a tuning file, and the schedule words in it.

#include "ssm/Driver/Tuning.h"

#include "Fuzz.h"
#include "mlir/IR/MLIRContext.h"
#include "ssm/Schedule/Schedule.h"

using namespace mlir;
using namespace mlir::ssm;

static void readSchedule(StringRef words) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  Location loc = UnknownLoc::get(&context);
  Schedule schedule, again;
  if (failed(schedule.update(words, loc)))
    return;
  expect(succeeded(again.update(schedule.str(), loc)) &&
             again.str(true) == schedule.str(true),
         "a schedule round-trips");
  for (const std::string &step : schedule.listSteps())
    (void)Schedule(schedule).update(step, loc);
}

static void fuzz(std::string_view input) {
  readSchedule(input);
  for (const TunedSchedule &tuned : parseTuning(input, "input"))
    readSchedule(tuned.schedule);
}
