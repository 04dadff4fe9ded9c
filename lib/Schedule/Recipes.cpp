// A variant has a few candidates, and each call takes the one that it expects
// to be fastest. They are picked greedily: each adds the most to what those
// before it reach on the sample calls.

#include "Choices.h"
#include "DescribeWork.h"
#include "InPlace.h"
#include "SplitCarry.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;

static Workload describeKernel(KernelOp kernel, const AxisTable &table) {
  return describeWork(findMainWork(kernel, table), table, AxisAnalysis(kernel));
}

static bool scansWithoutGemms(const Workload &work) {
  return !work.chunk && work.scansAlongWalk() && !work.carriesGemms();
}

/// The strategies that a variant offers, and a call may therefore pin.
static SmallVector<Strategy> listStrategies(KernelOp kernel,
                                            const Workload &work) {
  if (!work.chunk && !work.scansAlongWalk())
    return {Strategy::Serial};
  AxisTable table(kernel);
  AxisAnalysis analysis(kernel);
  Block *body = findMainWork(kernel, table);
  bool isSplittable =
      llvm::all_of(body->getOps<CarryOp>(),
                   [&](CarryOp carry) {
                     return (carry.getFlexible()
                                 ? work.chunk > 1 &&
                                       (work.isChunkFlexible ||
                                        llvm::isPowerOf2_64(work.chunk))
                                 : work.chunk % carry.getChunk() == 0) &&
                            !findObstacleToSplit(carry, table, analysis);
                   }) &&
      llvm::all_of(body->getOps<ScanOp>(),
                   [&](ScanOp scan) {
                     return scan.getAxis() != work.axes[work.walked].name ||
                            llvm::all_of(scan.getResultTypes(),
                                         llvm::IsaPred<FloatType>);
                   }) &&
      (llvm::none_of(kernel.getBody()->getArguments(), isUpdatedInPlace) ||
       walksBetweenInPlaceAccesses(body, table, analysis));
  // Threads side by side along the walk cost more arithmetic than a second
  // pass does, and reading the inputs once matters only if memory is the limit.
  bool isStreamed = scansWithoutGemms(work) &&
                    llvm::any_of(work.accesses, [&](const auto &access) {
                      return !(work.largest & ~access.axes);
                    });
  SmallVector<Strategy> strategies = {Strategy::Serial};
  if (isStreamed || (scansWithoutGemms(work) && !isSplittable))
    strategies.push_back(Strategy::Parallel);
  if (isSplittable)
    strategies.push_back(isStreamed && !work.replays() &&
                                 work.getStaticVolume(work.largest) == 1
                             ? Strategy::LookBack
                             : Strategy::Chunked);
  return strategies;
}

/// Whether ordinary sizes leave the rows of a large buffer unaligned.
static bool hasRunTimeRows(KernelOp kernel, const Workload &work) {
  const Workload::Access *heaviest = work.findHeaviestAccess();
  return kernel.getExactStrides() &&
         llvm::any_of(work.accesses, [&](const Workload::Access &access) {
           return access.contiguous != Workload::noAxis &&
                  !work.axes[access.contiguous].bound &&
                  llvm::popcount(access.axes) >=
                      llvm::popcount(heaviest->axes) &&
                  4 * work.getStaticVolume(access.axes) >=
                      work.getStaticVolume(heaviest->axes);
         });
}

/// A derived axis, such as the heads of a group, that a carry's large outputs
/// are summed over. Each block's share of such a sum goes through memory.
static StringAttr findSummedFactor(KernelOp kernel, const Workload &work) {
  constexpr int64_t fewestElements = 16;
  AxisTable table(kernel);
  AxisAnalysis analysis(kernel);
  for (ReduceOp sum : findMainWork(kernel, table)->getOps<ReduceOp>()) {
    int64_t volume = 1;
    for (StringAttr axis : analysis.getAxes(sum))
      volume =
          std::min(volume * table.getBound(axis).value_or(1), fewestElements);
    StringAttr axis = getCombinedAxes(sum).size() == 1
                          ? getCombinedAxes(sum).front()
                          : StringAttr();
    if (work.chunk && volume == fewestElements && !table.getBound(axis) &&
        table.getDefinition(axis) && isHostValue(table.getDefinition(axis)))
      return axis;
  }
  return {};
}

/// Adds a copy of each recipe for calls in which that axis has one position.
static void addUnitRecipes(std::vector<Recipe> &recipes, KernelOp kernel,
                           const Workload &work) {
  if (StringAttr axis = findSummedFactor(kernel, work))
    for (Recipe recipe : std::vector(recipes)) {
      recipe.unitAxis = axis.str();
      recipes.push_back(recipe);
    }
}

/// Picks recipes for one alignment. With `needsEach`, every strategy gets one.
static std::vector<Recipe> pickRecipes(KernelOp kernel, const Workload &work,
                                       const AxisTable &table,
                                       const Target &target, bool aligned,
                                       bool needsEach) {
  // Each candidate takes its time to compile, so it must gain this somewhere.
  const double leastGain = work.isStreamed() ? 1.05 : 1.07;
  constexpr size_t mostRecipes = 5;
  std::vector<SampleCall> calls = listSampleCalls(kernel, work);
  SmallVector<SampleSizes> sizes;
  for (const SampleCall &call : calls)
    sizes.emplace_back(kernel, work, call);
  SmallVector<Strategy> strategies = listStrategies(kernel, work);
  std::vector<Choices> all;
  for (Strategy strategy : strategies)
    all.emplace_back(work, Schedule{.strategy = strategy, .aligned = aligned},
                     ScheduleWords(), sizes, table, target,
                     /*exactStrides=*/true, /*isSplit=*/false);

  using Choice = Choices::Choice;
  SmallVector<const Choice *> picked;
  // The best so far on each call, leaving one out.
  auto getReached = [&](const Choice *except) {
    SmallVector<double> reached(calls.size(), INFINITY);
    for (const Choice *choice : picked)
      if (choice != except)
        for (auto [least, time] : llvm::zip(reached, choice->logTimes))
          least = std::min(least, time);
    return reached;
  };
  auto findAddition = [&](ArrayRef<Choices> among, ArrayRef<double> reached) {
    std::pair<double, const Choice *> best(INFINITY, nullptr);
    for (const Choices &choices : among)
      for (const Choice &choice : choices.getAll()) {
        // A tie goes to the one that is better where it does not win.
        constexpr double elsewhere = 0.02;
        double total = 0;
        for (auto [call, least, time] :
             llvm::zip(calls, reached, choice.logTimes))
          total +=
              call.getWeight() * (std::min(least, time) + elsewhere * time);
        if (total < best.first)
          best = {total, &choice};
      }
    return best.second;
  };
  // Earlier picks were compromises that later ones make unnecessary.
  auto improve = [&] {
    for (const Choice *&choice : picked)
      choice =
          findAddition(all[llvm::find(strategies, choice->schedule.strategy) -
                           strategies.begin()],
                       getReached(choice));
  };
  for (const Choices &choices :
       ArrayRef(all).take_front(needsEach ? all.size() : 1))
    picked.push_back(findAddition(choices, getReached(nullptr)));
  improve();
  // The backward of a loop of GEMMs is slow to compile, and has one shape.
  // Where there are roles, a forward pass has two.
  bool hasSecondShape = target.hasTensorCopies() &&
                        !work.hasIndependentChunks && !work.readsCheckpoints;
  while (picked.size() < mostRecipes &&
         (!work.carriesGemms() ||
          picked.size() < strategies.size() + hasSecondShape) &&
         (work.chunk > 1 ||
          !llvm::any_of(kernel.getBody()->getArguments(), isUpdatedInPlace))) {
    SmallVector<double> reached = getReached(nullptr);
    std::pair<double, const Choice *> best(0, nullptr);
    for (const Choices &choices : all) {
      const Choice *next = findAddition(choices, reached);
      double total = 0, most = 0;
      for (auto [call, least, time] :
           llvm::zip(calls, reached, next->logTimes)) {
        total += call.getWeight() * std::max(least - time, 0.0);
        most = std::max(most, least - time);
      }
      if (most > std::log(leastGain) && total > best.first)
        best = {total, next};
    }
    if (!best.second)
      break;
    picked.push_back(best.second);
    improve();
  }

  llvm::stable_sort(picked, [](const Choice *a, const Choice *b) {
    return a->schedule.strategy < b->schedule.strategy;
  });
  std::vector<Recipe> recipes;
  for (const Choice *choice : picked) {
    Recipe &recipe = recipes.emplace_back(
        Recipe{.aligned = aligned, .strategy = choice->schedule.strategy});
    // It is meant for the calls that it wins, or else comes closest to winning.
    SmallVector<double> behind = getReached(nullptr);
    for (auto [gap, time] : llvm::zip(behind, choice->logTimes))
      gap = time - gap;
    for (auto [call, gap] : llvm::zip(calls, behind))
      if (gap == *llvm::min_element(behind))
        recipe.calls.push_back(call);
  }
  // A packed batch may hold many short sequences, on which roles are slow to
  // start and to store their states.
  if (hasSecondShape &&
      llvm::all_of(
          picked,
          [](const Choice *choice) { return choice->schedule.roles; }) &&
      table.getPacking(
          StringAttr::get(kernel.getContext(), work.axes[work.walked].name)))
    recipes.push_back({.aligned = aligned,
                       .strategy = Strategy::Serial,
                       .words = {Schedule(), &Schedule::roles}});
  return recipes;
}

std::vector<Recipe> ssm::listRecipes(KernelOp kernel, const Target &target) {
  AxisTable table(kernel);
  Workload work = describeKernel(kernel, table);
  std::vector<Recipe> recipes =
      pickRecipes(kernel, work, table, target, true, /*needsEach=*/true);
  addUnitRecipes(recipes, kernel, work);
  if (hasRunTimeRows(kernel, work))
    llvm::append_range(recipes, pickRecipes(kernel, work, table, target, false,
                                            /*needsEach=*/false));
  recipes.push_back({.exactStrides = false,
                     .aligned = false,
                     .strategy = scansWithoutGemms(work) ? Strategy::Parallel
                                                         : Strategy::Serial});
  return recipes;
}

std::vector<Recipe> ssm::listPinnedRecipes(KernelOp kernel,
                                           const ScheduleWords &given) {
  // Segments of a fixed length give a row the same bits in any batch.
  Strategy strategy = given.getStrategy().value_or(Strategy::Serial);
  ScheduleWords segments;
  if (!given.names(&Schedule::waves) && !given.names(&Schedule::segment))
    segments = {{.strategy = strategy, .segment = 16}, &Schedule::segment};
  ScheduleWords words = given;
  words.append(segments);
  std::vector<Recipe> recipes = {{.strategy = strategy, .words = words}};
  Workload work = describeKernel(kernel, AxisTable(kernel));
  addUnitRecipes(recipes, kernel, work);
  if (!given.names(&Schedule::aligned) && hasRunTimeRows(kernel, work))
    recipes.push_back({.aligned = false, .strategy = strategy, .words = words});
  recipes.push_back({.exactStrides = false,
                     .aligned = false,
                     .strategy = strategy,
                     .words = segments});
  return recipes;
}
