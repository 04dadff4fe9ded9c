#include "Choices.h"

#include "ListSchedules.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::ssm;

Choices::Choices(Workload workload, const Schedule &base,
                 const ScheduleWords &words, ArrayRef<SampleSizes> calls,
                 const AxisTable &table, const Target &target,
                 bool exactStrides, bool isSplit)
    : work(std::move(workload)), words(words), target(target),
      exactStrides(exactStrides), isSplit(isSplit) {
  // A sum that is cut needs another launch, and outlining is over.
  AxisMask summed = 0;
  for (const Workload::Sum &sum : work.sums)
    summed |= sum.summed;
  for (const Workload::Gemm &gemm : work.gemms)
    summed |= gemm.summed;
  for (int axis : Workload::list(isSplit ? summed : 0))
    work.axes[axis].isTileable = false;
  for (const SampleSizes &call : calls) {
    extents.push_back(call.getExtents(work, table, target));
    weights.push_back(call.weight);
  }
  for (Schedule &schedule : listSchedules(work, base, target, exactStrides)) {
    if (isSplit && summed & Workload::getBit(work.walked))
      schedule.tiles.erase(work.axes[work.walked].name);
    // Roles are cut to fit their block.
    auto getShape = [&] {
      return std::tuple(getTileSizes(work, schedule), schedule.warps,
                        schedule.occupancy, schedule.stages, schedule.tma,
                        schedule.wgmma);
    };
    auto listedShape = getShape();
    bool hasRoles = schedule.roles;
    words.applyTo(schedule);
    schedule.chunk = work.getChunk(schedule);
    if (hasRoles && getShape() != listedShape)
      continue;
    Choice &choice = choices.emplace_back(Choice{std::move(schedule)});
    price(choice);
    // One wave of segments fills the GPU. Without GEMMs, and in a walk back
    // without warpgroups, the launches that sum them up are lighter than this
    // one, and want more.
    if (choice.schedule.strategy == Strategy::Chunked &&
        !words.names(&Schedule::waves))
      choice.schedule.waves = std::max<int64_t>(
          {static_cast<int64_t>(choice.cost.times.resident),
           work.gemms.empty() ? 4 : choice.schedule.occupancy,
           work.readsCheckpoints && !target.hasWarpgroupMma() ? 2 : 1});
  }
}

Estimate Choices::getEstimate(const Choice &choice, size_t call) const {
  return estimateTime(work, choice.schedule, choice.cost,
                      getTileSizes(work, choice.schedule), extents[call],
                      target, isSplit);
}

/// A launch that is mostly idle takes as long as its blocks take to start, and
/// there is a set of them for each position that any might walk.
static double getIdleTime(const Workload &work, ArrayRef<int64_t> tiles,
                          ArrayRef<double> extents) {
  constexpr double startNanoseconds = 1.3, idleCallsForEachBusy = 8;
  double time = work.isMostlyIdle ? startNanoseconds * idleCallsForEachBusy : 0;
  for (int axis : Workload::list(work.largest))
    time *= axis == work.walked
                ? extents[axis]
                : std::ceil(extents[axis] / static_cast<double>(tiles[axis]));
  return time;
}

void Choices::price(Choice &choice) const {
  double scale = sharedScale;
  if (choice.footprint)
    scale =
        static_cast<double>(choice.footprint->sharedBytes) /
        std::max(
            estimateCost(work, choice.schedule, target).resources.sharedBytes,
            1.0);
  choice.cost = estimateCost(work, choice.schedule, target, scale);

  constexpr double steepness = 20, ruledOut = 1000;
  const Resources &resources = choice.cost.resources;
  auto getExcess = [](double used, double limit) {
    return std::log(std::max(used / limit, 1.0));
  };
  double penalty =
      steepness * (getExcess(resources.sharedBytes,
                             sharedShare * target.sharedMemoryLimit) +
                   getExcess(resources.instructions * codeScale, mostElements));
  if (choice.footprint &&
      (choice.footprint->sharedBytes > target.sharedMemoryLimit ||
       choice.footprint->elements > mostElements))
    penalty += ruledOut;
  // Code that few calls run should not hold up the first of the others.
  constexpr double briefInstructions = 2000;
  if (!exactStrides && (!work.carriesGemms() || work.crowdsRegisters))
    penalty += getExcess(resources.instructions, briefInstructions);

  SmallVector<int64_t> tiles = getTileSizes(work, choice.schedule);
  choice.logTimes.clear();
  for (ArrayRef<double> call : extents)
    choice.logTimes.push_back(
        penalty + std::log(estimateTime(work, choice.schedule, choice.cost,
                                        tiles, call, target, isSplit)
                               .nanoseconds +
                           getIdleTime(work, tiles, call)));
}

std::pair<size_t, size_t> Choices::findBest() const {
  std::array<std::pair<double, size_t>, 2> best;
  best.fill({INFINITY, 0});
  for (auto [number, choice] : llvm::enumerate(choices)) {
    std::pair own(std::inner_product(weights.begin(), weights.end(),
                                     choice.logTimes.begin(), 0.0),
                  number);
    // Words may have made two of them the same.
    if (choice.schedule == choices[best[0].second].schedule && number)
      continue;
    if (own < best[0])
      std::swap(own, best[0]);
    best[1] = std::min(best[1], own);
  }
  return {best[0].second, best[1].second};
}

std::optional<size_t> Choices::findWithFewerSlots(size_t number) const {
  Schedule wanted = choices[number].schedule;
  if (!wanted.stages || wanted.stall)
    return std::nullopt;
  wanted.stall = wanted.stages == 1;
  wanted.stages = 1;
  auto found = llvm::find_if(choices, [&](const Choice &choice) {
    wanted.waves = choice.schedule.waves;
    return choice.schedule == wanted && !choice.footprint;
  });
  if (found == choices.end())
    return std::nullopt;
  return found - choices.begin();
}

std::optional<size_t> Choices::addHalved() {
  // Among equals, the latest is the smallest.
  const Choice &least = *llvm::min_element(
      llvm::reverse(choices), [](const Choice &a, const Choice &b) {
        auto getBytes = [](const Choice &choice) {
          return choice.footprint ? choice.footprint->sharedBytes : INT64_MAX;
        };
        return getBytes(a) < getBytes(b);
      });
  SmallVector<int64_t> sizes = getTileSizes(work, least.schedule);
  auto axes = llvm::to_vector(llvm::seq(static_cast<int>(sizes.size())));
  llvm::stable_sort(axes, [&](int a, int b) { return sizes[a] > sizes[b]; });
  for (int axis : axes) {
    Schedule halved = least.schedule;
    halved.threads.clear();
    halved.stages = 0;
    if (axis == work.walked && sizes[axis] > 2)
      halved.chunk = sizes[axis] / 2;
    else if (axis != work.walked && work.axes[axis].isTileable &&
             sizes[axis] > 1)
      halved.tiles[work.axes[axis].name] = sizes[axis] / 2;
    words.applyTo(halved);
    halved.chunk = work.getChunk(halved);
    if (getTileSizes(work, halved) == sizes ||
        llvm::any_of(choices, [&](const Choice &choice) {
          return choice.footprint && choice.schedule == halved;
        }))
      continue;
    price(choices.emplace_back(Choice{std::move(halved)}));
    return choices.size() - 1;
  }
  return std::nullopt;
}

size_t Choices::findSmallest() const {
  auto getSize = [&](const Choice &choice) {
    const Resources &resources = choice.cost.resources;
    return resources.sharedBytes / target.sharedMemoryLimit +
           resources.instructions * codeScale / mostElements;
  };
  return llvm::min_element(choices,
                           [&](const Choice &a, const Choice &b) {
                             return getSize(a) < getSize(b);
                           }) -
         choices.begin();
}

void Choices::record(size_t number, Footprint footprint) {
  Schedule lowered = choices[number].schedule;
  Resources estimate = estimateCost(work, lowered, target).resources;
  // A small error in a few bytes says nothing of schedules that take many.
  constexpr double fewBytes = 4096;
  sharedScale = std::max(
      sharedScale, (static_cast<double>(footprint.sharedBytes) + fewBytes) /
                       (estimate.sharedBytes + fewBytes));
  codeScale = std::max(codeScale, static_cast<double>(footprint.elements) /
                                      estimate.instructions);
  for (Choice &choice : choices) {
    if (choice.schedule == lowered)
      choice.footprint = footprint;
    price(choice);
  }
}

void Choices::leaveRoom() {
  sharedShare = 2.0 / 3;
  for (Choice &choice : choices)
    price(choice);
}
