#include "Roles.h"

#include "CostWeights.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
constexpr int64_t lanesInWarp = 32, groupWarps = 4, groupRows = 64;
/// A value of up to this many elements is small enough for one warp.
constexpr int64_t smallVolume = 512;
constexpr int64_t mostStateRegisters = 248;

/// The sizes of a block's values under one schedule.
class Tiles {
public:
  Tiles(const Workload &work, const Schedule &schedule)
      : sizes(getTileSizes(work, schedule)), sides(work.findStateSides()) {}

  int64_t getVolume(AxisMask axes) const {
    return Workload::getVolume(axes, sizes);
  }
  bool hasRows(AxisMask axes) const {
    return axes & Workload::getBit(sides.row);
  }

  SmallVector<int64_t> sizes;
  Workload::StateSides sides;
};
} // namespace

/// Whether the registers that a block of `warps` starts with hold the operands
/// of the state's GEMM, as the assembler demands.
static bool canStart(const Tiles &tiles, const Schedule &schedule,
                     int64_t warps) {
  constexpr int64_t others = 32;
  return tiles.getVolume(tiles.sides.state) / (lanesInWarp * schedule.warps) +
             others <=
         schedule.getEntryRegisters(warps);
}

static bool scalesKeys(const Workload &work, const Tiles &tiles) {
  return llvm::any_of(work.gemms, [&](const Workload::Gemm &gemm) {
    return gemm.computesRight &&
           gemm.right & Workload::getBit(tiles.sides.column);
  });
}

/// One warp beside the copies takes the decays and other vectors.
static std::optional<Schedule>
addOneWarpAhead(const Workload &work, const Tiles &tiles, Schedule schedule) {
  constexpr int64_t registers = 40;
  // A rotation's angles, for a few steps at most.
  constexpr int64_t mostTurnedSteps = 16;
  if (schedule.warps * schedule.occupancy != 2 * groupWarps ||
      (work.crowdsRegisters && schedule.chunk > mostTurnedSteps) ||
      !canStart(tiles, schedule, schedule.warps + groupWarps) ||
      llvm::any_of(work.scans, [&](const Workload::Scan &scan) {
        return tiles.getVolume(scan.axes) > smallVolume;
      }))
    return std::nullopt;
  // A rotation's angles take a second warp.
  schedule.crew = 1 + (scalesKeys(work, tiles) && !work.hasIndependentChunks);
  schedule.ahead = registers;
  // What is kept from turn to turn would spill.
  schedule.persist &= !scalesKeys(work, tiles);
  return schedule;
}

/// The state's warps hold it, its rounded copy and two GEMMs' results.
static int64_t countStateRegisters(const Workload &work, const Tiles &tiles,
                                   const Schedule &schedule) {
  constexpr int64_t spare = 32;
  int64_t columns = tiles.getVolume(tiles.sides.columns);
  int64_t inRow = columns + columns * work.gemms.front().elementBytes / 4 +
                  2 * tiles.getVolume(tiles.sides.summed);
  return spare + inRow * tiles.getVolume(tiles.sides.rows) /
                     (lanesInWarp * schedule.warps);
}

/// Crews take all that lacks the state's rows. Each is as small as its
/// registers allow, since its warps repeat each other's loads and wait at
/// barriers.
static std::optional<Schedule> addCrews(const Workload &work,
                                        const Tiles &tiles, Schedule schedule) {
  constexpr int64_t mostHeld = 32, copying = 24, fewest = 104, most = 232;
  int64_t rows = tiles.getVolume(tiles.sides.rows);
  int64_t steps = tiles.getVolume(tiles.sides.summed);
  // Keys that are only copied take no registers, and scaled ones take many.
  bool hasKeys = scalesKeys(work, tiles);
  int64_t largest =
      steps *
      std::max(steps, hasKeys ? tiles.getVolume(tiles.sides.columns) : 0);
  // Each crew holds a slot of every ring, so large slots leave room for few.
  constexpr int64_t slotBytesForEachWarp = 8192;
  int64_t columns = tiles.getVolume(tiles.sides.columns);
  int64_t elementBytes = work.gemms.front().elementBytes;
  schedule.crew = std::max(
      {int64_t{1} + hasKeys, largest / (lanesInWarp * mostHeld),
       work.solves ? steps * columns * elementBytes / slotBytesForEachWarp
                   : 0});
  // Too few whole warpgroups fit to keep up with more than the scores, unless
  // the chunk can be no shorter. Only such a chunk's tiles fit in tf32.
  constexpr int64_t fewestSteps = 16;
  bool isLimited = (work.solves || hasKeys) && steps > fewestSteps;
  if (schedule.crew > (isLimited ? 2 : groupWarps) ||
      (elementBytes > 2 && steps > fewestSteps) || schedule.warps * 16 != rows)
    return std::nullopt;

  int64_t groups = schedule.warps / groupWarps;
  int64_t state = countStateRegisters(work, tiles, schedule);
  // With a few registers too few, its GEMMs only wait for each other.
  if (state > mostStateRegisters + 8)
    return std::nullopt;
  state = std::min(state, mostStateRegisters);
  auto share = [&](int64_t aheadGroups, int64_t occupancy) {
    int64_t all = groups + aheadGroups + 1;
    schedule.occupancy = occupancy;
    schedule.crews = aheadGroups * groupWarps / schedule.crew;
    int64_t left = all * schedule.getEntryRegisters(all * groupWarps) -
                   groups * state - copying;
    schedule.ahead = std::min<int64_t>(left / aheadGroups / 8 * 8, most);
    return schedule.ahead >= fewest &&
           canStart(tiles, schedule, all * groupWarps);
  };
  schedule.hoist = 1;
  schedule.peel = work.solves && schedule.crew == 2;
  if (share(1, 2)) {
    schedule.persist = 0;
    return schedule;
  }
  if ((schedule.crew > 1 && share(2, 1)) || share(1, 1))
    return schedule;
  return std::nullopt;
}

std::vector<Schedule> ssm::listRoles(const Workload &work,
                                     const Schedule &plain) {
  Tiles tiles(work, plain);
  bool isWide = llvm::any_of(work.gemms, [](const Workload::Gemm &gemm) {
    return gemm.elementBytes != 2;
  });
  if (plain.stages != 2 || !plain.aligned || work.readsCheckpoints ||
      (isWide && (!work.chunk || work.hasIndependentChunks)))
    return {};
  Schedule schedule = plain;
  schedule.roles = 1;
  std::vector<Schedule> listed;
  bool walksState = work.carriesGemms() && !work.hasIndependentChunks;
  // A chunk op's scores go to warpgroups too, and need their rows.
  if (walksState &&
      (tiles.getVolume(tiles.sides.rows) < groupRows ||
       (!work.chunk && tiles.getVolume(tiles.sides.summed) < groupRows)))
    return {};
  schedule.persist =
      walksState && !work.crowdsRegisters && plain.strategy == Strategy::Serial;
  if (!work.solves && !isWide)
    if (std::optional<Schedule> found = addOneWarpAhead(work, tiles, schedule))
      listed.push_back(*found);
  // Crews cannot take turns at what passes from chunk to chunk.
  bool carriesMore =
      work.states.size() > 1 || (!work.chunk && work.scans.size() > 1);
  if (walksState && !work.crowdsRegisters && !carriesMore)
    if (std::optional<Schedule> found = addCrews(work, tiles, schedule))
      listed.push_back(*found);
  return listed;
}

/// The part of `work` on values whose axes pass a test.
static Workload keepWork(Workload work, function_ref<bool(AxisMask)> isKept) {
  auto filter = [&](auto &items, auto getAxes) {
    llvm::erase_if(items,
                   [&](const auto &item) { return !isKept(getAxes(item)); });
  };
  auto getOwn = [](const auto &item) { return item.axes; };
  filter(work.arithmetic, getOwn);
  filter(work.scans, getOwn);
  filter(work.sums, getOwn);
  filter(work.gemms, [](const auto &gemm) { return gemm.left | gemm.right; });
  filter(work.states, [](AxisMask state) { return state; });
  // TMA moves what is large, and the rest is little.
  work.accesses.clear();
  return work;
}

LaunchCost ssm::estimateRoles(const Workload &work, const Schedule &schedule,
                              const Target &target, double sharedScale) {
  Schedule alone = schedule;
  alone.roles = 0;
  LaunchCost cost = estimateCost(work, alone, target);
  // Most of what such a launch waits for stays with the state's warps.
  if (work.hasIndependentChunks) {
    cost.times.busy.each *= weights::independentRoles;
    cost.times.latency.each *= weights::independentRoles;
    return cost;
  }
  alone.occupancy = 1;
  Tiles tiles(work, schedule);
  auto isAhead = [&](AxisMask axes) {
    if (schedule.crews * schedule.crew < groupWarps)
      return schedule.ahead && tiles.getVolume(axes) <= smallVolume;
    return schedule.ahead && !tiles.hasRows(axes);
  };
  BlockTimes<double> state =
      estimateCost(keepWork(work, std::not_fn(isAhead)), alone, target).times;
  alone.warps = schedule.crew;
  BlockTimes<double> ahead =
      estimateCost(keepWork(work, isAhead), alone, target).times;

  BlockTimes<double> &times = cost.times;
  times.busy.each = weights::roleBusy * (state.busy.each + ahead.busy.each);
  if (work.chunk && schedule.crews * schedule.crew < groupWarps &&
      work.gemms.size() > 2)
    times.busy.each *= weights::scoresBesideState;
  times.latency.once += ahead.latency.each + weights::roleStartNanoseconds;
  // With no room to pass through shared memory, states move in short runs.
  times.memory.once *= weights::roleStateWeight;
  times.latency.each =
      std::max(weights::stateLatency * state.latency.each,
               ahead.latency.each / static_cast<double>(schedule.crews));
  if (work.carriesGemms() && schedule.crews * schedule.crew >= groupWarps &&
      countStateRegisters(work, tiles, schedule) > mostStateRegisters)
    times.latency.each *= weights::crowdedState;
  // The rings take what room there is.
  Resources &resources = cost.resources;
  resources.sharedBytes =
      sharedScale *
      static_cast<double>(schedule.getSharedBudget(target.sharedMemoryLimit));
  times.resident =
      sharedScale > 1 ? 1 : static_cast<double>(schedule.occupancy);
  return cost;
}
