#include "ssm/Schedule/Scheduler.h"

#include "Choices.h"
#include "ChunkTerms.h"
#include "DescribeWork.h"
#include "Rewriting.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::ssm;

struct Scheduler::Samples {
  SmallVector<SampleSizes> calls;
};

/// One launch's choices, and the one that it has.
class Scheduler::Decision {
public:
  Decision(Choices all, Location loc)
      : choices(std::move(all)), loc(loc), chosen(choices.findBest().first) {}

  const Choices::Choice &get() const { return choices.getAll()[chosen]; }
  Verdict review(Footprint footprint, const Target &target);
  /// Returns false if it has, or has had, the smallest schedule already.
  bool takeSmallest() {
    if (std::exchange(hasHadSmallest, true))
      return false;
    size_t smallest = choices.findSmallest();
    revisions = mostRevisions + 1;
    return std::exchange(chosen, smallest) != smallest;
  }
  void explain(ArrayRef<SampleSizes> calls, const Twine &subject) const;

  int64_t number = 0;

private:
  static constexpr int mostRevisions = 7, mostHalvings = 10;

  Choices choices;
  Location loc;
  size_t chosen;
  int revisions = 0;
  bool hasHadSmallest = false;
};

Scheduler::Verdict Scheduler::Decision::review(Footprint footprint,
                                               const Target &target) {
  Verdict verdict = Verdict::Fits;
  if (footprint.sharedBytes > target.sharedMemoryLimit)
    verdict = Verdict::TooLarge;
  else if (footprint.elements > Choices::mostElements)
    verdict = Verdict::TooLong;
  Schedule assumed;
  assumed.occupancy = static_cast<int64_t>(get().cost.times.resident);
  bool isAsAssumed = footprint.sharedBytes <=
                     assumed.getSharedBudget(target.sharedMemoryLimit);
  // Another lowering is worth it only once, for blocks that are merely fewer.
  if (revisions >=
          mostRevisions + (verdict == Verdict::TooLarge ? mostHalvings : 0) ||
      (verdict == Verdict::Fits && (isAsAssumed || revisions > 1)))
    return verdict;

  size_t before = chosen;
  Schedule lowered = get().schedule;
  choices.record(chosen, footprint);
  auto isTooLarge = [&] {
    return get().footprint &&
           get().footprint->sharedBytes > target.sharedMemoryLimit;
  };
  // Slots cost a loop of GEMMs far less than smaller tiles would.
  std::optional<size_t> leaner;
  if (verdict == Verdict::TooLarge &&
      footprint.sharedBytes < 2 * target.sharedMemoryLimit)
    leaner = choices.findWithFewerSlots(chosen);
  chosen = leaner.value_or(choices.findBest().first);
  if (++revisions == mostRevisions ||
      (verdict != Verdict::Fits && isTooLarge()))
    chosen = choices.findSmallest();
  // The list has run out, or the estimates miss what takes the room.
  if (verdict == Verdict::TooLarge &&
      (isTooLarge() || revisions > mostRevisions)) {
    std::optional<size_t> halved = choices.addHalved();
    chosen = halved.value_or(before);
  }
  return get().schedule == lowered ? verdict : Verdict::Revised;
}

void Scheduler::Decision::explain(ArrayRef<SampleSizes> calls,
                                  const Twine &subject) const {
  size_t call = calls.size() / 2;
  Estimate estimate = choices.getEstimate(get(), call);
  auto [busy, latency, memory] = estimate.limits;
  StringRef limit = memory >= std::max(busy, latency) ? "memory bandwidth"
                    : busy >= latency ? "its instructions"
                                      : "the latency of one block";
  const LaunchCost &cost = get().cost;
  InFlightDiagnostic remark = emitRemark(loc);
  remark
      << subject
      << llvm::formatv(
             " has '{0}', the fastest of {1} schedules. It expects {2:F0} "
             "registers, {3:F0} blocks on an SM, and {4:F1} us at {5}, limited "
             "by {6}",
             get().schedule.str(), choices.getAll().size(),
             cost.resources.registers, cost.times.resident,
             estimate.nanoseconds / 1000, calls[call].str(), limit)
             .str();
  if (const Choices::Choice &next = choices.getAll()[choices.findBest().second];
      next.schedule != get().schedule)
    remark << llvm::formatv("; the next, '{0}', would take {1:F1}",
                            next.schedule.str(),
                            choices.getEstimate(next, call).nanoseconds / 1000)
                  .str();
}

Scheduler::Scheduler(const Target &target, Recipe recipe)
    : target(target), recipe(std::move(recipe)) {}

Scheduler::~Scheduler() = default;

LogicalResult Scheduler::schedule(KernelOp kernel) {
  if (kernel.getOps<LaunchOp>().empty())
    createLaunch(kernel);
  auto launches = llvm::to_vector(kernel.getOps<LaunchOp>());
  bool isFirstRound =
      !kernel.getSchedule() && llvm::none_of(launches, [](LaunchOp launch) {
        return launch.getScheduleAttr();
      });
  if (isFirstRound)
    round = 0;
  if (round == rounds.size())
    rounds.emplace_back();
  std::vector<std::unique_ptr<Decision>> &decisions = rounds[round++];
  AxisTable table(kernel);
  AxisAnalysis analysis(kernel);
  Schedule main =
      kernel.getSchedule() ? kernel.getScheduleAttr().getValue() : Schedule();

  // The other launches follow the main one's strategy and alignment.
  if (isFirstRound)
    std::stable_partition(launches.begin(), launches.end(),
                          [body = findMainWork(kernel, table)](LaunchOp each) {
                            return each.getBody() == body;
                          });

  auto decide = [&](LaunchOp launch, bool isFirst) {
    Workload work = describeWork(launch.getBody(), table, analysis);
    if (!samples) {
      samples = std::make_unique<Samples>();
      for (const SampleCall &call :
           recipe.calls.empty() ? listSampleCalls(kernel, work) : recipe.calls)
        samples->calls.emplace_back(kernel, work, call);
    }
    Schedule base;
    ScheduleWords words;
    base.strategy = Strategy::Parallel;
    base.overlap = main.overlap;
    base.aligned = main.aligned;
    if (isFirst) {
      base.strategy = recipe.strategy;
      base.aligned = recipe.aligned;
      // Blocks of one long wave that start early crowd the SMs that are free
      // first.
      base.overlap = recipe.strategy != Strategy::Parallel;
      words = recipe.words;
    } else if (launch.getSweep()) {
      words = {launch.getSweepAttr().getValue(),
               {&Schedule::chunk, &Schedule::segment, &Schedule::wgmma,
                &Schedule::tma}};
      base.strategy = *words.getStrategy();
    } else if (isFirstRound && work.scansAlongWalk() && !work.chunk) {
      base.strategy = main.strategy == Strategy::LookBack && work.carriesGemms()
                          ? Strategy::Chunked
                          : main.strategy;
    }
    Choices choices(std::move(work), base, words, samples->calls, table, target,
                    kernel.getExactStrides(),
                    !isFirstRound && !launch.getSweep());
    if (recipe.isFinal)
      choices.leaveRoom();
    return std::make_unique<Decision>(std::move(choices), launch.getLoc());
  };

  size_t next = 0;
  for (LaunchOp launch : launches) {
    if (launch.getSchedule())
      continue;
    bool isFirst = isFirstRound && !next;
    for (MimoChunkOp mimo : launch.getOps<MimoChunkOp>())
      if (failed(checkStaticAxes(mimo, table)))
        return failure();
    if (next == decisions.size()) {
      int64_t number = 0;
      for (const auto &earlier : rounds)
        number += std::ssize(earlier);
      decisions.push_back(decide(launch, isFirst));
      decisions.back()->number = number;
    }
    Schedule schedule = decisions[next]->get().schedule;
    schedule.decision = decisions[next++]->number;
    setSchedule(launch, schedule);
    if (isFirst) {
      kernel.setScheduleAttr(launch.getScheduleAttr());
      main = schedule;
    }
  }
  return success();
}

Scheduler::Verdict
Scheduler::review(const std::map<int64_t, Footprint> &footprints) {
  Verdict worst = Verdict::Fits;
  Footprint largest;
  for (auto [index, decisions] : llvm::enumerate(rounds)) {
    bool isRevised = false;
    for (const std::unique_ptr<Decision> &decision : decisions) {
      auto footprint = footprints.find(decision->number);
      if (footprint == footprints.end())
        continue;
      Verdict verdict = decision->review(footprint->second, target);
      isRevised |= verdict == Verdict::Revised;
      worst = std::max(worst, verdict);
      if (index && footprint->second.sharedBytes > largest.sharedBytes)
        largest = footprint->second;
    }
    // The launches of later rounds come from this one's.
    if (isRevised) {
      rounds.resize(index + 1);
      return Verdict::Revised;
    }
  }
  // A launch that was split off cannot shrink the tiles that it inherited.
  constexpr int mostRestarts = 2;
  if (largest.sharedBytes <= target.sharedMemoryLimit)
    return worst;
  Decision &main = *rounds.front().front();
  bool isRevised = restarts++ < mostRestarts &&
                   main.review(largest, target) == Verdict::Revised;
  if (!isRevised && !main.takeSmallest())
    return worst;
  rounds.resize(1);
  return Verdict::Revised;
}

void Scheduler::explain() const {
  for (const auto &decisions : rounds)
    for (const std::unique_ptr<Decision> &decision : decisions)
      decision->explain(samples->calls,
                        decision->number ? "decision " + Twine(decision->number)
                                         : Twine("the main launch"));
}
