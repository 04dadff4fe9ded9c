// There are four kinds of block. In a loop of GEMMs, the tensor cores fix the
// layouts. In one of scans or single steps, the schedule gives each axis its
// threads, as it does where windows slide. Anything else needs only its tiles,
// since the layouts follow memory.

#include "ListSchedules.h"

#include "CostModel.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
constexpr int64_t lanesInWarp = 32, mostThreads = 256;
/// A thread's elements of the largest value: at one step, and in one chunk.
constexpr int64_t mostElements = 64, mostInChunk = 256;
/// The sides of a GEMM that one warpgroup's instruction has, and one warp's.
constexpr int64_t groupRows = 64, warpRows = 16;

class ScheduleLister {
public:
  ScheduleLister(const Workload &work, const Schedule &base,
                 const Target &target, bool exactStrides)
      : work(work), target(target), exactStrides(exactStrides),
        heaviest(work.findHeaviestAccess()), current(base) {}

  std::vector<Schedule> run();

private:
  /// An axis that a block may have several positions of.
  struct Share {
    int axis;
    int64_t size = 1, threads = 1;
  };

  bool isStreamed() const {
    return heaviest && !(work.largest & ~heaviest->axes);
  }
  bool isAlongWalk() const {
    return heaviest && heaviest->contiguous == work.walked;
  }
  /// Whether rows along the walk are copied two bytes at a time.
  bool copiesHalfWords() const {
    return !current.aligned && exactStrides && isAlongWalk() &&
           heaviest->elementBytes < 4;
  }
  bool updatesNarrowState() const;
  int64_t getMostUnrolled() const;
  bool hasLoop() const { return work.hasLoop(current.strategy); }
  bool isSummed(int axis) const;
  bool isInState(int axis) const;
  bool canTile(int axis) const;
  void findShares(size_t runTimeAxes);
  bool followsWholeAxes(size_t share) const;
  void setTiles();
  void add();
  void addPipelines();

  void listGemmLoops();
  void listTiles(size_t next, int64_t volume);
  void listThreads(size_t next, int64_t threads, int64_t elements);
  void listSteps(int64_t threads, int64_t elements);
  bool canSlide() const;
  void listWindows();
  void addWindow(int channel, int64_t held, int64_t across, int64_t run,
                 int64_t along);

  const Workload &work;
  const Target &target;
  bool exactStrides;
  const Workload::Access *heaviest;
  Schedule current;
  SmallVector<Share> shares;
  /// The elements of the largest value that a block cannot do without.
  int64_t fixedVolume = 1;
  std::vector<Schedule> listed;
};
} // namespace

/// The powers of two from `first` up to `last`.
static SmallVector<int64_t, 16> powers(int64_t first, int64_t last) {
  SmallVector<int64_t, 16> values;
  for (int64_t value = first; value <= last; value *= 2)
    values.push_back(value);
  return values;
}

/// Whether a block reads a state of 16 bits, takes single steps on it and
/// writes it back. It takes many such blocks to keep memory busy.
bool ScheduleLister::updatesNarrowState() const {
  return work.chunk == 1 && exactStrides && isStreamed() &&
         heaviest->elementBytes == 2 &&
         llvm::none_of(work.accesses, [&](const Workload::Access &access) {
           return access.axes & Workload::inLoop &&
                  !(work.largest & ~access.axes);
         });
}

/// The most elements that a thread's steps in a chunk may add up to. The
/// assembler works ahead on all of them, and runs out of registers.
int64_t ScheduleLister::getMostUnrolled() const {
  constexpr double mostInstructions = 1024;
  double each = 1;
  for (const Workload::Arithmetic &group : work.arithmetic)
    if (!(work.largest & ~group.axes))
      each += group.instructions + 3 * group.special;
  return static_cast<int64_t>(llvm::bit_floor(
      static_cast<uint64_t>(std::max(mostInstructions / each, 4.0))));
}

bool ScheduleLister::isSummed(int axis) const {
  return llvm::any_of(work.sums, [&](const Workload::Sum &sum) {
    return sum.summed & Workload::getBit(axis);
  });
}

bool ScheduleLister::isInState(int axis) const {
  AxisMask axes = 0;
  for (AxisMask state : work.states)
    axes |= state;
  for (const Workload::Scan &scan : work.scans)
    axes |= scan.axes;
  return axes & Workload::getBit(axis);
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
/// blocks share a processor.
void ScheduleLister::add() {
  constexpr int64_t registerFile = 65536, mostBlocks = 16;
  Schedule schedule = current;
  LaunchCost cost = estimateCost(work, schedule, target);
  // A copy of the loop without masks is worth its code only where instructions
  // are a limit.
  constexpr double shortLoop = 1000;
  if (exactStrides && work.scansAlongWalk() && hasLoop() &&
      2 * cost.times.busy.each > cost.times.memory.each &&
      (!isStreamed() || cost.resources.instructions < shortLoop))
    schedule.peel = 1;
  if (updatesNarrowState() && schedule.warps == 4) {
    schedule.occupancy = registerFile / (64 * lanesInWarp * schedule.warps);
    return listed.push_back(schedule);
  }
  listed.push_back(schedule);
  // Under a cap, the assembler waits for each load before it issues the next.
  bool loadsDirectly = hasLoop() && !schedule.stages && schedule.chunk > 1;
  if (!exactStrides || (loadsDirectly && !isAlongWalk()))
    return;
  // It spills in a replay, or among many unrolled steps.
  constexpr int64_t mostSteps = 16;
  if (work.replays() || (isAlongWalk() && schedule.warps == 1) ||
      (work.scansAlongWalk() && !isStreamed() && schedule.chunk > mostSteps))
    return;
  // Layouts that are chosen later may repeat values among threads.
  double doubt = schedule.threads.empty() ? 1.5 : 1;
  for (int64_t cap : {64, 128}) {
    schedule.occupancy = registerFile / (cap * lanesInWarp * schedule.warps);
    if (schedule.occupancy <= mostBlocks &&
        schedule.occupancy * schedule.warps <= target.mostWarps &&
        static_cast<double>(schedule.occupancy) > cost.times.resident &&
        cost.resources.registers * doubt <= static_cast<double>(cap) &&
        cost.resources.sharedBytes <=
            static_cast<double>(
                schedule.getSharedBudget(target.sharedMemoryLimit)))
      listed.push_back(schedule);
  }
}

void ScheduleLister::addPipelines() {
  // Single steps are too short for a few to cover a trip to memory. Copies of
  // single elements pass through registers, which a deeper ring cannot spare.
  int64_t deepest = current.chunk == 1 ? 8 : isStreamed() ? 4 : 2;
  if (deepest == 2 && work.replays() && heaviest && heaviest->elementBytes == 4)
    deepest = 3;
  if (!exactStrides && heaviest && heaviest->elementBytes < 4)
    deepest = 2;
  // A scan's threads can load for themselves only if their steps are adjacent.
  bool needsRing =
      hasLoop() && (work.chunk == 1 || (work.scansAlongWalk() && heaviest &&
                                        heaviest->canPrefetch &&
                                        !(isStreamed() && isAlongWalk())));
  for (int64_t stages : {0, 2, 3, 4, 8}) {
    current.stages = stages;
    if (current.chunk == 1 && stages == 3)
      continue;
    if (stages ? hasLoop() && stages <= deepest : !needsRing)
      add();
  }
}

void ScheduleLister::listGemmLoops() {
  AxisMask state = *llvm::max_element(work.states, [&](AxisMask a, AxisMask b) {
    return work.getStaticVolume(a) < work.getStaticVolume(b);
  });
  // The state's rows are independent, so blocks can share them out.
  const Workload::Gemm &update = *llvm::max_element(
      work.gemms, [&](const Workload::Gemm &a, const Workload::Gemm &b) {
        auto rank = [&](const Workload::Gemm &gemm) {
          AxisMask result = (gemm.left | gemm.right) & ~gemm.summed;
          return std::pair(!((result ^ state) & ~Workload::inLoop),
                           work.getStaticVolume(gemm.left));
        };
        return rank(a) < rank(b);
      });
  AxisMask rows = state & update.left & ~update.right;
  AxisMask columns = state & update.right & ~update.left;
  auto findLongest = [&](AxisMask axes) {
    int longest = Workload::noAxis;
    for (int axis : Workload::list(axes))
      if (longest == Workload::noAxis ||
          work.axes[axis].bound > work.axes[longest].bound)
        longest = axis;
    return longest;
  };
  int row = findLongest(rows), column = findLongest(columns);
  if (column != Workload::noAxis && work.isStatic(column) &&
      work.axes[column].isTileable &&
      (row == Workload::noAxis || !work.axes[row].isTileable)) {
    std::swap(rows, columns);
    std::swap(row, column);
  }
  auto setSide = [&](int axis, AxisMask side, int64_t wanted) {
    if (axis == Workload::noAxis)
      return;
    const Workload::Axis &own = work.axes[axis];
    int64_t volume = work.getStaticVolume(side);
    if (own.bound)
      wanted = std::max(own.isTileable ? std::min(volume, wanted) : volume,
                        warpRows);
    current.tiles.erase(own.name);
    if (own.bound ? wanted != volume : own.isTileable)
      current.tiles[own.name] = std::max<int64_t>(
          std::max<int64_t>(own.bound, 1) * wanted / volume, 1);
  };

  current.hoist = !work.crowdsRegisters;
  setSide(column, columns, work.getStaticVolume(columns));
  int64_t ranks = work.getStaticVolume(update.summed);
  // The warps of a block, and the blocks of an SM: together they fill its
  // registers. A backward pass holds twice the accumulators, and only a small
  // state leaves room for a third block.
  constexpr int64_t smallState = 2048;
  SmallVector<std::pair<int, int>> blocks = {{8, 1}};
  if (!work.hasIndependentChunks)
    blocks.insert(blocks.begin(), {4, 2});
  if (!work.hasIndependentChunks && !work.crowdsRegisters &&
      work.getStaticVolume(state) <= smallState) {
    // More segments are worth their summaries, as each block mostly waits.
    if (current.strategy == Strategy::Chunked)
      blocks.clear();
    blocks.emplace_back(4, 3);
  }
  // Blocks that share out a state's rows each repeat the work that lacks them.
  constexpr size_t fewGemms = 4;
  int64_t mostRows =
      work.chunk && work.gemms.size() > fewGemms ? 2 * groupRows : groupRows;
  int64_t fewestSteps =
      work.isChunkFlexible || work.hasIndependentChunks ? 4 : warpRows;
  // A loop that only updates the state has room for a warpgroup's rows.
  for (int64_t stateRows :
       powers(work.gemms.size() == 1 ? groupRows : warpRows, mostRows)) {
    setSide(row, rows, stateRows);
    for (int64_t chunkRows :
         powers(fewestSteps, std::max(work.chunk, groupRows))) {
      current.chunk =
          work.chunk ? chunkRows : std::max<int64_t>(chunkRows / ranks, 2);
      current.chunk = work.getChunk(current);
      for (auto [warps, occupancy] : blocks)
        for (auto [stages, stall] : {std::pair(1, 0), {2, 0}, {1, 1}, {0, 0}}) {
          std::tie(current.warps, current.occupancy, current.stages,
                   current.stall) = std::tuple(warps, occupancy, stages, stall);
          // A ring's copies would pass through registers that GEMMs need.
          if (!(stages && copiesHalfWords()) &&
              !llvm::is_contained(listed, current))
            listed.push_back(current);
        }
    }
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
}

void ScheduleLister::listThreads(size_t next, int64_t threads,
                                 int64_t elements) {
  if (next == shares.size())
    return listSteps(threads, elements);
  constexpr int64_t longestRun = 8;
  Share &share = shares[next];
  int64_t bound = work.axes[share.axis].bound;
  bool isWhole = !canTile(share.axis);
  int64_t room =
      (fixedVolume > mostThreads * mostElements ? 1024 : mostThreads) / threads;
  // The members of a pair stay together, unless each has a state of its own.
  if ((bound == 2 && !isInState(share.axis)) ||
      work.taps & Workload::getBit(share.axis))
    room = 1;
  int64_t longest = bound                    ? bound
                    : followsWholeAxes(next) ? room * longestRun
                                             : 1;
  for (int64_t count : powers(1, std::min(room, longest))) {
    int64_t mostHeld =
        std::min({longest / count, longestRun,
                  std::max<int64_t>(mostElements / elements, 1)});
    for (int64_t held :
         isWhole ? powers(bound / count, bound / count) : powers(1, mostHeld)) {
      std::tie(share.size, share.threads) = std::pair(count * held, count);
      // A static row is not worth cutting into less than lines.
      constexpr int64_t line = 128;
      if (isStreamed() && share.axis == heaviest->contiguous &&
          share.size < std::min(bound, line / heaviest->elementBytes))
        continue;
      // Four lanes side by side fill a burst from memory.
      if (work.chunk == 1 && isStreamed() &&
          share.axis == heaviest->contiguous && count < 4 &&
          held * heaviest->elementBytes > 16)
        continue;
      listThreads(next + 1, threads * count, elements * held);
    }
  }
}

/// Adds the threads along the walk, and the steps of each.
void ScheduleLister::listSteps(int64_t threads, int64_t elements) {
  constexpr int64_t mostSteps = 32;
  // A scan unrolls its steps, so it has fewer elements at each.
  int64_t most = mostElements / (!work.chunk            ? 4
                                 : updatesNarrowState() ? 2
                                                        : 1);
  if (elements > std::max(most, fixedVolume / mostThreads))
    return;
  bool isSerial = !work.scansAlongWalk() ||
                  current.strategy == Strategy::Serial ||
                  current.strategy == Strategy::Chunked;
  // Lanes may idle only if no axis has work for them.
  bool isExhausted = llvm::all_of(shares, [&](const Share &share) {
    return share.threads == work.axes[share.axis].bound;
  });
  // A block of one warp suits only short rows and small states, and one that
  // looks back needs enough of the walk to be worth its record.
  int64_t fewestThreads = 2 * lanesInWarp, shortestChunk = 1;
  if (!hasLoop()) {
    constexpr int64_t widestRecord = 32;
    if (threads * elements > std::max(widestRecord, fixedVolume))
      return;
    std::tie(fewestThreads, shortestChunk) = std::pair(4 * lanesInWarp, 256);
  } else if ((isStreamed() && isAlongWalk()) ||
             (work.chunk == 1 &&
              fixedVolume == work.getStaticVolume(work.largest))) {
    fewestThreads = lanesInWarp;
  } else if (work.chunk == 1 || (!isStreamed() && current.aligned)) {
    // The threads of a block share the inputs that lack one of its axes.
    fewestThreads = 4 * lanesInWarp;
  }
  setTiles();
  for (int64_t along : powers(1, isSerial ? 1 : mostThreads / threads)) {
    if ((along * threads < fewestThreads && !(isSerial && isExhausted)) ||
        (work.chunk && along > work.chunk))
      continue;
    // Lanes go first where memory is contiguous, and then along sums.
    SmallVector<Share> order = shares;
    order.push_back({work.walked, 1, along});
    auto rank = [&](const Share &share) {
      return std::pair(isStreamed() && share.axis == heaviest->contiguous,
                       work.isStatic(share.axis) && isSummed(share.axis));
    };
    llvm::stable_sort(order, [&](const Share &a, const Share &b) {
      return rank(a) > rank(b);
    });
    current.threads.clear();
    for (const Share &share : order)
      if (share.threads > 1)
        current.threads.emplace_back(work.axes[share.axis].name, share.threads);
    current.warps = llvm::divideCeil(threads * along, lanesInWarp);

    int64_t longest = std::clamp<int64_t>(
        (hasLoop() ? mostInChunk : mostElements) / elements, 1, mostSteps);
    if (!exactStrides)
      longest = std::min<int64_t>(longest, 4);
    if (isStreamed())
      longest = std::clamp<int64_t>(getMostUnrolled() / elements, 1, longest);
    int64_t shortest = std::max<int64_t>(longest / 4, 1);
    // Where arithmetic is the limit, a chunk is just long enough to pay for its
    // copies and barriers. A longer one outgrows the registers.
    if (!isStreamed() && along == 1)
      shortest = longest = std::min<int64_t>(
          longest, work.replays()
                       ? (elements <= 2 ? 16 : 8)
                       : (elements <= 4 ? 32 : 16) >> copiesHalfWords());
    if (work.chunk)
      shortest = longest = 1;
    for (int64_t steps : powers(shortest, longest)) {
      current.chunk = work.chunk ? work.chunk : steps * along;
      constexpr int64_t shortRow = 256;
      if (current.warps < 4 && current.chunk > shortRow)
        break;
      if (work.chunk || current.chunk >= shortestChunk)
        addPipelines();
    }
  }
}

bool ScheduleLister::canSlide() const {
  return work.slid != Workload::noAxis && work.gemms.empty() && !work.chunk &&
         !work.scansAlongWalk() && work.axes[work.slid].isTileable &&
         (work.walked == Workload::noAxis || work.walked == work.slid) &&
         llvm::all_of(Workload::list(work.largest & ~work.taps), [&](int axis) {
           return work.axes[axis].bound <= 2 || work.axes[axis].isTileable;
         });
}

/// Each of `across` threads holds some channels, and each of `along` a run.
void ScheduleLister::addWindow(int channel, int64_t held, int64_t across,
                               int64_t run, int64_t along) {
  const std::string &name = work.axes[work.slid].name;
  current.tiles.clear();
  current.threads.clear();
  for (int axis : Workload::list(work.largest & ~work.taps))
    if (work.axes[axis].bound > 2)
      current.tiles[work.axes[axis].name] = 1;
  if (channel != Workload::noAxis) {
    const Workload::Axis &axis = work.axes[channel];
    current.tiles[axis.name] = held * across;
    if (held * across == std::max<int64_t>(axis.bound, 1))
      current.tiles.erase(axis.name);
    if (across > 1)
      current.threads.emplace_back(axis.name, across);
  }
  if (along > 1)
    current.threads.insert(heaviest->contiguous == work.slid
                               ? current.threads.begin()
                               : current.threads.end(),
                           {name, along});
  current.warps = across * along / lanesInWarp;
  current.stages = 0;
  if (work.walked == Workload::noAxis) {
    current.tiles[name] = run * along;
    return add();
  }
  // Sums stay in registers throughout a segment.
  current.chunk = run * along;
  // Across channels, a second copy of the body would cost more registers than
  // its masks do instructions.
  current.peel = exactStrides && heaviest->contiguous == work.slid;
  // The assembler would take all there are, to start a short window's loads.
  constexpr int64_t shortReach = 6, warpsOnProcessor = 16;
  if (exactStrides && llvm::all_of(work.accesses, [](const auto &access) {
        return access.reach <= shortReach;
      }))
    current.occupancy = warpsOnProcessor / current.warps;
  for (int64_t chunks : {4, 16}) {
    current.tiles[name] = chunks * current.chunk;
    listed.push_back(current);
  }
}

/// A thread takes a run along the windows, and so reads most elements once.
void ScheduleLister::listWindows() {
  constexpr int64_t mostHeld = 8, mostInBlock = 128;
  const auto *inner = llvm::find_if(heaviest->order, [&](int axis) {
    return axis != work.slid && work.axes[axis].isTileable &&
           (!work.axes[axis].bound || work.axes[axis].bound > 2);
  });
  int channel = inner == heaviest->order.end() ? Workload::noAxis : *inner;
  int64_t channels = channel == Workload::noAxis ? 1
                     : work.axes[channel].bound  ? work.axes[channel].bound
                                                 : mostInBlock * mostHeld;
  // Along memory, lanes make whole lines, and one run is a vector unless the
  // shuffles of sums want it longer. Across it, a thread moves whole words.
  bool isAlong = heaviest->contiguous == work.slid;
  bool hasSums = work.walked != Workload::noAxis;
  int64_t most = mostElements / (!exactStrides ? 8
                                 : !hasSums    ? 1
                                 : isAlong     ? 4
                                               : 2);
  int64_t longest = isAlong && !(hasSums && current.aligned) ? 8 : 16;
  int64_t fewest =
      isAlong || !current.aligned
          ? 1
          : std::clamp<int64_t>(4 / heaviest->elementBytes, 1, channels);
  for (int64_t held : powers(fewest, std::min(mostHeld, channels)))
    for (int64_t run : powers(8, std::min(most / held, longest)))
      for (int64_t across : powers(1, std::min(channels / held, mostInBlock)))
        for (int64_t along :
             powers(std::max<int64_t>(lanesInWarp / across, isAlong ? 8 : 1),
                    mostInBlock / across))
          addWindow(channel, held, across, run, along);
}

std::vector<Schedule> ScheduleLister::run() {
  current.wgmma = current.tma = !work.gemms.empty();
  if (work.carriesGemms()) {
    listGemmLoops();
  } else if (canSlide()) {
    listWindows();
  } else if (work.walked != Workload::noAxis &&
             (work.chunk || work.scansAlongWalk())) {
    // A replay leaves no registers for addresses. Wide elements need many.
    current.hoist = !work.replays() || isStreamed();
    current.tma = !isStreamed() && heaviest && heaviest->elementBytes == 4 &&
                  work.scansAlongWalk() && (work.replays() || isAlongWalk());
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
