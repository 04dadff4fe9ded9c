// A hill climb. Each round tries every step from the best schedule so far.

#include "Tuner.h"

#include "Gpu.h"
#include "SSM/Schedule.h"
#include "mlir/IR/MLIRContext.h"
#include "ssm/Driver/Tuning.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Support/xxhash.h"

#include <mutex>
#include <set>

namespace mlir::ssm {
namespace {

using llvm::formatv;
using llvm::outs;
using runtime::fail;

/// A gain that noise in the timing does not explain.
constexpr double minGain = 1.01;

struct Trial {
  Schedule schedule;
  /// The words that led here from the best schedule.
  std::string step;
  double microseconds = INFINITY;
};

class Tuner {
public:
  Tuner(const Source &source, CompileOptions options, Arguments &arguments)
      : source(source), options(std::move(options)), arguments(arguments) {}

  void run(unsigned maxTrials) {
    std::string given = llvm::join(std::exchange(options.schedule, {}), " ");
    Trial best = measureStart();
    const double start = best.microseconds;
    std::vector<std::string> steps = best.schedule.listSteps();
    if (!given.empty()) {
      Schedule wanted = best.schedule;
      if (!apply(given, wanted) || wanted.strategy != best.schedule.strategy)
        fail(SSM_INVALID_ARGUMENT, "--schedule must hold valid words for '",
             getStrategyName(best.schedule.strategy).str(),
             "', the strategy that these sizes pick");
      steps.insert(steps.begin(), given);
    }

    for (;; steps = best.schedule.listSteps()) {
      std::vector<Trial> round = tryEach(best.schedule, steps, maxTrials);
      llvm::erase_if(round, [&](const Trial &trial) {
        return trial.microseconds * minGain > best.microseconds;
      });
      if (round.empty())
        break;
      best = round.front();
      outs() << formatv("best: {0:F2} us: {1}\n", best.microseconds,
                        best.schedule.str());
    }

    if (best.microseconds == start) {
      outs() << "found nothing faster\n";
      return;
    }
    keepDispatch(best.schedule);
    std::string note = formatv("{0:F2} us, from {1:F2}, at{2}",
                               best.microseconds, start, describeSizes());
    std::string path =
        saveTuning(source, options, best.schedule.str(/*complete=*/true), note);
    outs() << "saved in " << path << ": " << note << "\n";
  }

private:
  bool apply(StringRef words, Schedule &schedule) {
    ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
    FailureOr<ScheduleWords> parsed =
        ScheduleWords::parse(words, UnknownLoc::get(&context));
    if (succeeded(parsed))
      parsed->applyTo(schedule);
    return succeeded(parsed);
  }

  runtime::Bundle pack(runtime::Variant variant) const {
    return {source.signature, source.path, {std::move(variant)}};
  }

  /// The number of the candidate that the call would run.
  size_t pickCandidate(const ssm_kernel &kernel) {
    std::vector<const void *> pointers = arguments.getPointers();
    for (Arguments::Slot &slot : arguments.slots)
      slot.view.device = {kDLCUDA, 0};
    runtime::Call call(source.signature, pointers.data(), pointers.size(),
                       runtime::Call::Purpose::Plan);
    runtime::DeviceProperties device = kernel.device->getProperties(call);
    runtime::Evaluation evaluation(call, device.processors, nullptr);
    selectCandidate(kernel.bundle, device, nullptr, evaluation);
    return evaluation.candidate - evaluation.variant->candidates.data();
  }

  /// Runs what a compile gives today, whose results the trials must match.
  Trial measureStart() {
    options.anyStrides = false;
    CompiledVariant compiled = compile(source, options);
    ssm_kernel kernel(pack(compiled.variant));
    arguments.allocateOutputs(kernel);
    Outcome outcome;
    try {
      outcome = runOnGpu(kernel, arguments);
    } catch (const runtime::Error &error) {
      if (error.status != SSM_MISSING_VARIANT)
        throw;
      fail(SSM_INVALID_ARGUMENT, "cannot tune on tensors whose rows are not "
                                 "aligned; choose rounder sizes");
    }
    expected = std::move(outcome.results);
    for (const auto &[name, tensor] : expected)
      if (!tensor.isFinite())
        fail(SSM_INVALID_ARGUMENT, "'", name,
             "' is not finite, so it cannot check a schedule; choose other "
             "inputs, as with --range");
    // Each side may be that far from the truth.
    tolerance = 2 * getTolerance(source, arguments, options.bindings);

    StringRef words = compiled.schedules[pickCandidate(kernel)];
    Trial start;
    if (words.empty() || !apply(words, start.schedule))
      fail(SSM_INVALID_ARGUMENT,
           "cannot tune a kernel that is already lowered");
    start.microseconds = timeOnGpu(kernel, arguments).microseconds;
    tried.insert(start.schedule.str());
    outs() << formatv("start: {0:F2} us: {1}\n", start.microseconds, words);
    return start;
  }

  /// The fastest comes first.
  std::vector<Trial> tryEach(const Schedule &from, ArrayRef<std::string> steps,
                             unsigned maxTrials) {
    std::vector<Trial> trials;
    for (const std::string &step : steps)
      if (Trial trial{from, step}; tried.size() <= maxTrials &&
                                   apply(step, trial.schedule) &&
                                   tried.insert(trial.schedule.str()).second)
        trials.push_back(trial);

    llvm::DefaultThreadPool pool;
    size_t done = 0;
    for (Trial &trial : trials)
      pool.async([&] {
        StringRef refusal;
        if (runtime::guard([&] { measure(trial); }) != SSM_OK)
          refusal = StringRef(ssm_last_error()).split('\n').first;
        std::scoped_lock lock(mutex);
        outs() << formatv("  {0}/{1} {2}: ", ++done, trials.size(), trial.step);
        if (refusal.empty())
          outs() << formatv("{0:F2} us\n", trial.microseconds);
        else
          outs() << "dropped: " << refusal << "\n";
        outs().flush();
      });
    pool.wait();
    llvm::stable_sort(trials, [](const Trial &a, const Trial &b) {
      return a.microseconds < b.microseconds;
    });
    return trials;
  }

  void measure(Trial &trial) {
    CompileOptions pinned = options;
    pinned.schedule = splitWords(trial.schedule.str(/*complete=*/true));
    runtime::Bundle bundle = pack(compile(source, pinned).variant);

    NamedTensors results;
    double microseconds = 0;
    {
      // Unloading the code would end another trial's capture of its graph.
      std::scoped_lock lock(mutex);
      if (!seen.insert(llvm::xxh3_64bits(writeBundle(bundle))).second)
        fail(SSM_COMPILE_ERROR, "the same code as an earlier trial");
      ssm_kernel kernel(std::move(bundle));
      results = runOnGpu(kernel, arguments).results;
      microseconds = timeOnGpu(kernel, arguments).microseconds;
    }

    for (const auto &[name, tensor] : results)
      if (double error = getRelativeError(tensor, expected.at(name));
          !(error <= tolerance))
        fail(SSM_DEVICE_ERROR, "WRONG VALUES: '", name, "' is off by ", error);
    trial.microseconds = microseconds;
  }

  /// The model may not believe in the winner, which must not send the call that
  /// it was timed on to another candidate.
  void keepDispatch(Schedule &schedule) {
    for (int64_t favor : {0, 10, 25, 50, 75, 99}) {
      schedule.favor = favor;
      options.tuned = schedule.str(/*complete=*/true);
      ssm_kernel kernel(pack(compile(source, options).variant));
      if (kernel.bundle.variants[0]
              .candidates[pickCandidate(kernel)]
              .schedule == getStrategyName(schedule.strategy))
        return;
    }
  }

  std::string describeSizes() {
    runtime::Call call(source.signature, arguments.getPointers().data(),
                       arguments.slots.size(),
                       runtime::Call::Purpose::Describe);
    std::string text;
    for (auto [axis, extent] : llvm::zip(source.signature.axes, call.extents))
      if (extent >= 0)
        text += formatv(" {0}={1}", axis.name, extent);
    return text;
  }

  const Source &source;
  CompileOptions options;
  Arguments &arguments;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  NamedTensors expected;
  double tolerance = 0;
  std::set<std::string> tried;
  /// It guards the GPU, `arguments`, `seen` and the output.
  std::mutex mutex;
  std::set<uint64_t> seen;
};

} // namespace

void tune(const Source &source, const CompileOptions &options,
          Arguments arguments, unsigned maxTrials) {
  Tuner(source, options, arguments).run(maxTrials);
}

} // namespace mlir::ssm
