// What all kinds of block share, and the schedules that have only tiles.

#include "CostModel.h"
#include "ScheduleLister.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::listing;

bool ScheduleLister::isSummed(int axis) const {
  return llvm::any_of(work.sums, [&](const Workload::Sum &sum) {
    return sum.summed & Workload::getBit(axis);
  });
}

/// Cutting a sum costs a launch, so only a state that no block holds is worth
/// it.
bool ScheduleLister::canTile(int axis) const {
  constexpr int64_t largestWhole = 1024;
  return work.axes[axis].isTileable &&
         (!work.isStatic(axis) || !isSummed(axis) ||
          work.getStaticVolume(work.largest) > largestWhole);
}

/// Finds the largest value's longest static axes, and the run-time axes that
/// are innermost in memory. The others may be short, so a block has one
/// position.
void ScheduleLister::findShares(size_t runTimeAxes) {
  constexpr size_t mostStatics = 3;
  SmallVector<int, 8> statics =
      llvm::filter_to_vector<8>(Workload::list(work.largest), [&](int axis) {
        return work.isStatic(axis) && work.axes[axis].bound > 1;
      });
  llvm::stable_sort(statics, [&](int a, int b) {
    return work.axes[a].bound > work.axes[b].bound;
  });
  for (auto [rank, axis] : llvm::enumerate(statics))
    if (rank >= mostStatics || !canTile(axis))
      fixedVolume =
          std::min<int64_t>(fixedVolume * work.axes[axis].bound, 1 << 30);
  statics.truncate(std::min(statics.size(), mostStatics));
  for (int axis : statics)
    shares.push_back({axis});
  for (int axis : heaviest ? ArrayRef(heaviest->order) : ArrayRef<int>())
    if (!work.axes[axis].bound && axis != work.walked && canTile(axis) &&
        work.largest & Workload::getBit(axis) &&
        shares.size() < statics.size() + runTimeAxes)
      shares.push_back({axis});
}

/// A block takes more of a run-time axis only once it has all of the static
/// ones.
bool ScheduleLister::followsWholeAxes(size_t share) const {
  return llvm::all_of(ArrayRef(shares).take_front(share), [&](const Share &s) {
    return s.size >= work.axes[s.axis].bound;
  });
}

void ScheduleLister::setTiles() {
  current.tiles.clear();
  for (const Share &share : shares)
    if (const Workload::Axis &axis = work.axes[share.axis];
        share.size != std::max<int64_t>(axis.bound, 1))
      current.tiles[axis.name] = share.size;
}

/// Lists the schedule, and again with a cap on its registers if that lets more
/// blocks share an SM.
void ScheduleLister::add() {
  constexpr int64_t registerFile = 65536, mostBlocks = 16;
  Schedule schedule = current;
  constexpr int64_t mostSteps = 16, mostStates = 8;
  int64_t states = fixedVolume;
  for (const Share &share : shares)
    states *= canTile(share.axis) ? share.size : 1;
  // A replay of that many has no registers for the addresses of its copies.
  if (!schedule.hoist && schedule.aligned && !schedule.threads.empty() &&
      work.scansAlongWalk() && !work.isAlongWalk() &&
      states >= mostStates * lanesInWarp * schedule.warps)
    schedule.tma = 1;
  LaunchCost cost = estimateCost(work, schedule, target);
  // A copy of the loop without masks is worth its code only where instructions
  // are a limit.
  constexpr double shortLoop = 1000;
  if (exactStrides && work.scansAlongWalk() && hasLoop() &&
      (!work.isStreamed() ||
       (2 * cost.times.busy.each > cost.times.memory.each &&
        cost.resources.instructions < shortLoop)))
    schedule.peel = 1;
  if (updatesNarrowState() && schedule.warps > 4 &&
      fixedVolume <= 4 * lanesInWarp * getMostAtStep())
    return;
  if (updatesNarrowState() && schedule.warps == 4) {
    schedule.occupancy = registerFile / (64 * lanesInWarp * schedule.warps);
    return listed.push_back(schedule);
  }
  size_t uncapped = listed.size();
  listed.push_back(schedule);
  // Under a cap, the assembler waits for each load before it issues the next.
  bool loadsDirectly = hasLoop() && !schedule.stages && schedule.chunk > 1;
  if (!exactStrides || (loadsDirectly && !work.isAlongWalk()))
    return;
  // It spills in a replay, or among many unrolled steps or states.
  if (work.replays() || (work.isAlongWalk() && schedule.warps == 1) ||
      (work.chunk == 1 &&
       states >= mostElements * lanesInWarp * schedule.warps) ||
      (work.scansAlongWalk() && !work.isStreamed() &&
       (schedule.chunk > mostSteps ||
        states > mostStates * lanesInWarp * schedule.warps)))
    return;
  // Layouts that are chosen later may repeat values among threads.
  double doubt = schedule.threads.empty() ? 1.5 : 1;
  for (int64_t cap : {64, 128}) {
    schedule.occupancy = registerFile / (cap * lanesInWarp * schedule.warps);
    if (schedule.occupancy <= mostBlocks &&
        schedule.occupancy * schedule.warps <= target.mostWarps &&
        static_cast<double>(schedule.occupancy) >=
            cost.times.resident + work.isStreamed() &&
        cost.resources.registers * doubt <= static_cast<double>(cap) &&
        cost.resources.sharedBytes <=
            static_cast<double>(
                schedule.getSharedBudget(target.sharedMemoryLimit)))
      listed.push_back(schedule);
  }
  // Segments are cut for as many blocks as an SM is expected to hold, and only
  // a cap makes sure of those.
  if (schedule.strategy == Strategy::Chunked && !work.isStreamed() &&
      listed.size() > uncapped + 1)
    listed.erase(listed.begin() + static_cast<ptrdiff_t>(uncapped));
}

void ScheduleLister::addPipelines() {
  // Single steps are too short for a few to cover a trip to memory. Copies of
  // single elements pass through registers, which a deeper ring cannot spare.
  int64_t deepest = current.chunk == 1 ? 8 : work.isStreamed() ? 4 : 2;
  if (deepest == 2 && work.scansAlongWalk() && heaviest &&
      (work.replays() || current.chunk <= 8) && heaviest->elementBytes == 4)
    deepest = 3;
  if (!exactStrides && heaviest && heaviest->elementBytes < 4)
    deepest = 2;
  // A scan's threads can load for themselves only if their steps are adjacent.
  bool needsRing =
      hasLoop() && (work.chunk == 1 || scansSegments() ||
                    (work.scansAlongWalk() && heaviest &&
                     (heaviest->canPrefetch || heaviest->isStore) &&
                     !(work.isStreamed() && work.isAlongWalk())));
  for (int64_t stages : {0, 2, 3, 4, 8}) {
    current.stages = stages;
    if (current.chunk == 1 && stages == 3)
      continue;
    if (stages ? hasLoop() && stages <= deepest : !needsRing)
      add();
  }
}

void ScheduleLister::listTiles(size_t next, int64_t volume) {
  int64_t most = mostThreads / 2 * mostElements * (work.gemms.empty() ? 1 : 8);
  // A constant takes no registers.
  if (work.isMostlyIdle)
    most *= 8;
  if (next < shares.size()) {
    Share &share = shares[next];
    int64_t bound = work.axes[share.axis].bound;
    if (!canTile(share.axis)) {
      share.size = bound;
      return listTiles(next + 1, volume);
    }
    int64_t room = std::max<int64_t>(most / volume, 1);
    if (!bound && !followsWholeAxes(next))
      room = 1;
    for (int64_t size : powers(1, bound ? std::min(bound, room) : room)) {
      share.size = size;
      listTiles(next + 1, volume * size);
    }
    return;
  }
  setTiles();
  bool walks = work.walked != Workload::noAxis;
  for (int64_t chunk :
       powers(1, walks ? std::clamp<int64_t>(most / volume, 1, 1024) : 1)) {
    if (walks)
      current.chunk = chunk;
    for (int64_t warps : {4, 8, 32}) {
      current.warps = warps;
      constexpr int64_t mostHeld = 1024;
      if ((warps == 4 || volume * chunk > warps * 8 * mostElements * 2) &&
          (warps == 32 || volume * chunk <= warps * lanesInWarp * mostHeld))
        addPipelines();
    }
  }
  if (!walks && work.gemms.empty() && volume > 2 * mostThreads * mostElements)
    addFixedLayout();
}

/// For a value too large to pass through shared memory, one layout throughout.
void ScheduleLister::addFixedLayout() {
  for (int axis : heaviest ? ArrayRef(heaviest->order) : ArrayRef<int>())
    if (work.axes[axis].bound >= lanesInWarp && !canTile(axis) &&
        current.threads.size() < 2)
      current.threads.emplace_back(work.axes[axis].name, lanesInWarp);
  current.warps = lanesInWarp;
  if (current.threads.size() == 2)
    addPipelines();
  current.threads.clear();
}

std::vector<Schedule> ScheduleLister::run() {
  current.wgmma = current.tma = !work.gemms.empty();
  if (work.carriesGemms()) {
    listGemmLoops();
  } else if (canSlide()) {
    listWindows();
  } else if (holdsRows()) {
    listRows();
  } else if (work.walked != Workload::noAxis &&
             (work.chunk || work.scansAlongWalk())) {
    // A replay leaves no registers for addresses. Wide elements need many.
    current.hoist = !work.replays() || work.isStreamed();
    current.tma = !work.isStreamed() && heaviest &&
                  heaviest->elementBytes == 4 && work.scansAlongWalk() &&
                  (work.replays() || work.isAlongWalk());
    findShares(1);
    listThreads(0, 1, 1);
  } else {
    findShares(2);
    listTiles(0, fixedVolume);
  }
  if (listed.empty()) {
    current.chunk = work.chunk ? work.chunk : 1;
    listed.push_back(current);
  }
  return std::move(listed);
}

std::vector<Schedule> ssm::listSchedules(const Workload &work,
                                         const Schedule &base,
                                         const Target &target,
                                         bool exactStrides) {
  return ScheduleLister(work, base, target, exactStrides).run();
}
