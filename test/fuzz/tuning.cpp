// Reads a tuning file, and the schedule words in it.

#include "ssm/Driver/Tuning.h"

#include "Fuzz.h"
#include "SSM/Schedule.h"
#include "mlir/IR/MLIRContext.h"

using namespace mlir;
using namespace mlir::ssm;

static void readSchedule(StringRef words) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
  Location loc = UnknownLoc::get(&context);
  FailureOr<ScheduleWords> parsed = ScheduleWords::parse(words, loc);
  if (failed(parsed))
    return;
  Schedule schedule = parsed->getSchedule();
  FailureOr<ScheduleWords> again = ScheduleWords::parse(schedule.str(), loc);
  expect(succeeded(again) && again->getSchedule() == schedule,
         "a schedule round-trips");
  for (const std::string &step : schedule.listSteps())
    (void)ScheduleWords::parse(step, loc);
}

static void fuzz(std::string_view input) {
  readSchedule(input);
  for (const TunedSchedule &tuned : parseTuning(input, "input"))
    readSchedule(tuned.schedule);
}
