// The model counts what one warp issues and what one block moves, before the
// loop and in each iteration. Its weights were fitted to timings of random
// schedules on an H100.

#include "CostModel.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;

namespace {
// Instructions that a thread issues for each...
constexpr double blockInstructions = 150;
constexpr double iterationInstructions = 25;
constexpr double arithmeticInstructions = 1;
constexpr double viewInstructions = 6;
constexpr double copyInstructions = 4;
constexpr double narrowCopyInstructions = 5;
constexpr double globalInstructions = 3;
constexpr double sharedInstructions = 1.3;
constexpr double shuffleInstructions = 3.5;
constexpr double maskInstructions = 0.8;
constexpr double sharingInstructions = 24;
constexpr double spillInstructions = 2;
constexpr double gemmInstructions = 40;

// Cycles.
constexpr double cyclesAlone = 1.8;
constexpr double sfuCycles = 8;
constexpr double sharedCycles = 1.2;
constexpr double lineCycles = 1;
constexpr double barrierCycles = 50;
constexpr double shuffleCycles = 25;
constexpr double stepCycles = 3;
constexpr double gemmCycles = 150;
constexpr double memoryCycles = 1000;
constexpr double blockCycles = 400;
constexpr double dispatchCycles = 60;
constexpr double lookBackCycles = 2500;
constexpr double fetchedBytesPerCycle = 48;

// What a run of adjacent bytes costs beyond its length, in bytes.
constexpr double loadedRunBytes = 16;
constexpr double storedRunBytes = 24;
constexpr double walkedRunBytes = 12;
constexpr double unalignedRunBytes = 12;
// The cost of a byte from memory, and of one that blocks share through L2.
constexpr double memoryWeight = 1;
constexpr double cachedWeight = 0.25;

// Registers.
constexpr double baseRegisters = 28;
constexpr double addressRegisters = 1.5;
constexpr double keptRegisters = 1;
constexpr double replayRegisters = 1;
constexpr double stepRegisters = 1.5;
constexpr double gemmRegisters = 1;
// An assembler with room to spare takes more, to run ahead.
constexpr double generousRegisters = 1.4;

constexpr double lanesInWarp = 32, schedulers = 4, vectorBytes = 16;
constexpr double registerFile = 65536, mostRegisters = 255;

/// The work of one pass: over the loop's body, or over the rest of the block.
struct Counts {
  /// For each warp: instructions, and the cycles of the units that it shares.
  double issued = 0, sfu = 0, shared = 0;
  /// For the block: the tensor cores' cycles, and cycles of waiting.
  double tensor = 0, stalls = 0;
  /// The bytes that it waits for, those that arrive meanwhile, and the weight
  /// of all that it moves.
  double awaited = 0, prefetched = 0, traffic = 0;
};

class CostEstimator {
public:
  CostEstimator(const Workload &work, const Schedule &schedule,
                const Target &target);

  LaunchCost run(double sharedScale);

private:
  Counts &getCounts(AxisMask axes) {
    return axes & Workload::inLoop && hasLoop ? each : once;
  }
  static double multiply(AxisMask axes, ArrayRef<double> factors) {
    double product = 1;
    for (axes &= ~Workload::inLoop; axes; axes &= axes - 1)
      product *= factors[llvm::countr_zero(axes)];
    return product;
  }
  double getVolume(AxisMask axes) const { return multiply(axes, sizes); }
  /// A thread's elements of a value, if none is held twice.
  double getShare(AxisMask axes) const {
    return std::max(getVolume(axes) / threadCount, 1.0);
  }
  /// Its elements in the schedule's layout.
  double getHeld(AxisMask axes) const {
    return hasLayout ? getVolume(axes) / multiply(axes, threads)
                     : getShare(axes);
  }
  /// The lanes and the warps that lie along `along`, in a value over `axes`.
  std::pair<double, double> getThreadsAlong(AxisMask along,
                                            AxisMask axes) const;

  void exchange(AxisMask source, AxisMask result, double elementBytes = 4);
  void addTraffic(const Workload::Access &access, double bytes);
  void add(const Workload::Arithmetic &group);
  void add(const Workload::Access &access);
  void add(const Workload::Scan &scan);
  void add(const Workload::Sum &sum);
  void add(const Workload::Gemm &gemm);
  void addStrategy();
  double getBusyCycles(const Counts &counts) const;
  double getLatencyCycles(const Counts &counts) const;

  const Workload &work;
  const Schedule &schedule;
  const Target &target;
  double threadCount;
  bool hasLayout, hasLoop;
  /// For each axis: a block's positions, its threads, and the lanes among them.
  SmallVector<double, 16> sizes, threads, lanes;
  /// The axes along which other blocks do other work.
  AxisMask grid = 0;
  Counts once, each;
  Resources resources;
  /// How many iterations ahead the loop's inputs are on their way.
  double depth;
  double gemmResults = 0;
};
} // namespace

SmallVector<int64_t> ssm::getTileSizes(const Workload &work,
                                       const Schedule &schedule) {
  SmallVector<int64_t> sizes;
  for (auto [number, axis] : llvm::enumerate(work.axes)) {
    auto tile = schedule.tiles.find(axis.name);
    if (static_cast<int>(number) == work.walked)
      sizes.push_back(static_cast<int64_t>(
          llvm::PowerOf2Ceil(work.chunk ? work.chunk : schedule.chunk)));
    else if (axis.twin != Workload::noAxis)
      sizes.push_back(int64_t{sizes[axis.twin]});
    else
      sizes.push_back(tile != schedule.tiles.end()
                          ? tile->second
                          : std::max<int64_t>(axis.bound, 1));
  }
  return sizes;
}

CostEstimator::CostEstimator(const Workload &work, const Schedule &schedule,
                             const Target &target)
    : work(work), schedule(schedule), target(target),
      threadCount(lanesInWarp * static_cast<double>(schedule.warps)),
      hasLayout(!schedule.threads.empty()),
      hasLoop(work.walked != Workload::noAxis &&
              (schedule.strategy != Strategy::LookBack ||
               !work.scansAlongWalk())),
      sizes(llvm::to_vector_of<double, 16>(getTileSizes(work, schedule))), threads(sizes.size(), 1),
      lanes(sizes.size(), 1),
      depth(std::max(static_cast<double>(schedule.stages) - 1, 1.0)) {
  double placed = 1;
  for (const auto &[name, count] : schedule.threads) {
    // A word names an axis of the source; its tile has a suffix.
    for (auto [number, axis] : llvm::enumerate(work.axes)) {
      StringRef rest = axis.name;
      if (sizes[number] == 1 || !rest.consume_front(name) ||
          !(rest.empty() || rest[0] == '.'))
        continue;
      threads[number] = std::min(static_cast<double>(count), sizes[number]);
      lanes[number] = std::clamp(lanesInWarp / placed, 1.0, threads[number]);
      break;
    }
    placed *= static_cast<double>(count);
  }
  for (int axis : Workload::list(work.largest))
    if (!work.axes[axis].bound && axis != work.walked)
      grid |= Workload::getBit(axis);
}

std::pair<double, double> CostEstimator::getThreadsAlong(AxisMask along,
                                                         AxisMask axes) const {
  if (hasLayout)
    return {multiply(along, lanes),
            multiply(along, threads) / multiply(along, lanes)};
  double count =
      std::clamp(threadCount / getVolume(axes & ~along), 1.0, getVolume(along));
  return {std::min(count, lanesInWarp), std::max(count / lanesInWarp, 1.0)};
}

/// A value goes through shared memory, to threads that hold it in the shape of
/// `result`.
void CostEstimator::exchange(AxisMask source, AxisMask result,
                             double elementBytes) {
  Counts &counts = getCounts(source | result);
  double moves = (getShare(source) + getHeld(result)) * elementBytes / 8;
  counts.issued += moves * sharedInstructions;
  counts.shared += 2 * moves * sharedCycles;
  counts.stalls += barrierCycles;
  resources.sharedBytes += getVolume(source) * elementBytes;
}

void CostEstimator::add(const Workload::Arithmetic &group) {
  Counts &counts = getCounts(group.axes);
  double held = getHeld(group.axes), share = getShare(group.axes);
  double weight = group.instructions + 3 * group.special;
  // Work that several threads would repeat is done once, if that is cheaper.
  double elements = held;
  if (weight * (held - share) >
      sharingInstructions + group.broadcast * (share + held / 2)) {
    elements = share;
    for (int value = 0; value < group.broadcast; ++value)
      exchange(group.axes, group.axes);
  }
  counts.issued += elements * group.instructions * arithmeticInstructions;
  counts.sfu += elements * group.special * sfuCycles;

  resources.registers += hasLoop ? group.invariant * held : 0;
  double kept = group.keptByReplay * replayRegisters;
  if (work.walked != Workload::noAxis && threads[work.walked] > 1)
    kept = std::max(kept, group.keptByScan * keptRegisters);
  resources.registers += kept * held;
}

void CostEstimator::addTraffic(const Workload::Access &access, double bytes) {
  double run = access.elementBytes;
  int outermost = access.contiguous;
  if (outermost != Workload::noAxis) {
    run *= sizes[outermost];
    if (work.isStatic(outermost) && access.order.size() > 1 &&
        sizes[outermost] >= static_cast<double>(work.axes[outermost].bound))
      run *= sizes[outermost = access.order[1]];
  }
  constexpr double sector = 32;
  double overhead = access.isStore ? storedRunBytes : loadedRunBytes;
  if (outermost == work.walked && hasLoop)
    overhead += walkedRunBytes;
  if (!schedule.aligned && !access.isAligned)
    overhead += unalignedRunBytes;
  double weight = (std::max(run, sector) + overhead) / run;
  if (grid & ~access.axes)
    weight = cachedWeight * std::max(sector / run, 1.0);
  else
    weight *= memoryWeight;
  getCounts(access.axes).traffic += bytes * weight;
}

void CostEstimator::add(const Workload::Access &access) {
  Counts &counts = getCounts(access.axes);
  AxisMask axes = access.axes & ~access.window;
  // A thread's run along a window's axis shares all but its ends.
  double halo = 1;
  for (int axis : Workload::list(axes))
    if (access.window && !work.isStatic(axis) && axis != access.contiguous)
      halo = std::max(halo, 1 + (getVolume(access.window) - 1) *
                                    threads[axis] / sizes[axis]);
  halo = std::min(halo, getVolume(access.window));
  double bytes = getVolume(axes) * access.elementBytes;
  addTraffic(access, bytes);

  // The elements that one instruction moves, and the lanes that are adjacent.
  double widest = 1, run = 1, adjacent = 1, row = 1;
  if (int axis = access.contiguous; axis != Workload::noAxis) {
    row = sizes[axis];
    run = std::min(vectorBytes / access.elementBytes, row / threads[axis]);
    if (schedule.aligned || access.isAligned)
      widest = std::min(vectorBytes / access.elementBytes, row);
    adjacent = hasLayout ? lanes[axis] : std::min(row / widest, lanesInWarp);
  }
  constexpr double line = 128;
  // The cache looks up each line that a warp's instruction touches.
  auto countLines = [&](double vector, double neighbours) {
    double piece = vector * access.elementBytes * neighbours;
    return lanesInWarp / neighbours * std::max(piece / line, 1.0) * lineCycles;
  };
  double copies = std::max(getShare(axes) / widest, 1.0);
  double copiedLines =
      copies * countLines(widest, std::min(row / widest, lanesInWarp));
  double held = getHeld(axes) * halo;
  counts.issued += viewInstructions;

  if (access.canPrefetch && &counts == &each && schedule.stages) {
    bool isNarrow = widest * access.elementBytes < 4;
    bool byEngine = schedule.tma && target.hasTensorCopies() &&
                    widest * access.elementBytes == vectorBytes && bytes >= 2048;
    if (!byEngine) {
      counts.issued +=
          copies * (isNarrow ? narrowCopyInstructions : copyInstructions);
      counts.shared += copiedLines;
      resources.registers +=
          copies * (isNarrow + (schedule.hoist ? addressRegisters : 0));
    }
    if (isNarrow && bytes > threadCount * access.elementBytes)
      depth = 1;
    counts.issued += held / run * sharedInstructions;
    counts.shared += held * access.elementBytes / 4 * sharedCycles *
                     multiply(axes, lanes) / lanesInWarp;
    counts.prefetched += bytes;
    resources.sharedBytes += bytes * getVolume(access.window) *
                             static_cast<double>(schedule.stages);
    return;
  }

  double vector = hasLayout ? std::min(run, widest) : widest;
  double direct = std::max(held / vector, 1.0);
  double directLines = direct * countLines(vector, adjacent) *
                       (hasLayout ? multiply(axes, lanes) / lanesInWarp : 1);
  // Scattered accesses go through shared memory instead.
  bool isScattered = directLines + direct * globalInstructions >
                     copiedLines + copies * globalInstructions + 2 * held +
                         sharingInstructions;
  if (isScattered)
    exchange(axes, axes, access.elementBytes);
  counts.issued += (isScattered ? copies : direct) * globalInstructions;
  counts.shared += isScattered ? copiedLines : directLines;
  if (!access.isStore) {
    counts.awaited += bytes;
    if (&counts == &each || !hasLoop)
      resources.registers +=
          isScattered ? copies * std::max(widest * access.elementBytes / 4, 1.0)
                      : direct * std::max(vector * access.elementBytes / 4, 1.0);
  }
}

void CostEstimator::add(const Workload::Scan &scan) {
  Counts &counts = getCounts(scan.axes);
  AxisMask along = Workload::getBit(scan.along);
  auto [lanesAlong, warpsAlong] = getThreadsAlong(along, scan.axes);
  double held = getHeld(scan.axes);
  double steps = sizes[scan.along] / (lanesAlong * warpsAlong);
  double chains = std::max(held / steps, 1.0);
  double passes = lanesAlong * warpsAlong > 1 ? 2 : 1;
  double perElement = scan.live + (passes - 1) * scan.whole;
  if (!schedule.peel)
    perElement += scan.members * maskInstructions;
  double rounds = std::log2(lanesAlong);
  double perChain =
      rounds * (3 * scan.whole + scan.members * shuffleInstructions);
  counts.shared += chains * rounds * scan.members * sharedCycles;
  counts.stalls += rounds * shuffleCycles + steps * passes * stepCycles;
  if (warpsAlong > 1) {
    perChain += warpsAlong * (scan.live + 2 * scan.members);
    counts.stalls += barrierCycles;
  }
  counts.issued += held * perElement * arithmeticInstructions + chains * perChain;
  counts.sfu += (held * passes + chains * (3 * rounds + warpsAlong - 1)) *
                scan.special * sfuCycles;
  resources.registers +=
      chains * (passes > 1 ? 2 * scan.members : scan.carried);
}

void CostEstimator::add(const Workload::Sum &sum) {
  Counts &counts = getCounts(sum.axes);
  AxisMask result = sum.axes & ~sum.summed;
  auto [lanesAlong, warpsAlong] = getThreadsAlong(sum.summed, sum.axes);
  counts.issued += getHeld(sum.axes) * arithmeticInstructions;
  double partial = hasLayout ? getHeld(result) : getShare(result);
  if (sum.summed & Workload::getBit(work.walked)) {
    result &= ~Workload::inLoop;
    resources.registers += partial;
  }
  // Each round of shuffles halves what a lane holds.
  for (int lane = 1; lane < lanesAlong; lane *= 2) {
    partial = std::max(partial / 2, 1.0);
    counts.issued += partial * shuffleInstructions;
    counts.shared += partial * sharedCycles;
    counts.stalls += shuffleCycles;
  }
  if (warpsAlong > 1) {
    double moves = partial + getShare(result) * warpsAlong;
    counts.issued += moves * sharedInstructions;
    counts.shared += moves * sharedCycles;
    counts.stalls += barrierCycles;
    resources.sharedBytes += 4 * getVolume(result) * warpsAlong;
  }
  // Other blocks' parts meet in memory.
  if (llvm::any_of(Workload::list(sum.summed), [&](int axis) {
        int64_t bound = work.axes[axis].bound;
        return axis != work.walked &&
               (!bound || sizes[axis] < static_cast<double>(bound));
      }))
    getCounts(result).traffic += 2 * 4 * getVolume(result) * memoryWeight;
}

void CostEstimator::add(const Workload::Gemm &gemm) {
  AxisMask all = gemm.left | gemm.right | gemm.summed;
  AxisMask left = gemm.left, right = gemm.right;
  double rows = getVolume(left & ~right & ~gemm.summed);
  double columns = getVolume(right & ~left & ~gemm.summed);
  if (rows < 16 && columns >= 16) {
    std::swap(rows, columns);
    std::swap(left, right);
  }
  if (rows < 16 || columns < 8 || getVolume(gemm.summed) < 16)
    return add(Workload::Sum{all, gemm.summed});

  Counts &counts = getCounts(all);
  bool byWarpgroups = schedule.wgmma && target.hasWarpgroupMma() &&
                      gemm.elementBytes == 2 && rows >= 64 &&
                      schedule.warps >= 4;
  double products = getVolume(all) * gemm.elementBytes / 2;
  counts.tensor += products / (byWarpgroups ? target.warpgroupProductsPerCycle
                                            : target.productsPerCycle);
  counts.issued += gemmInstructions;
  counts.stalls += gemmCycles;
  double warps = static_cast<double>(schedule.warps);
  if (!byWarpgroups) {
    // Every warp along the rows loads all of the right operand.
    double warpsAlongRows = std::min(rows / 16, warps);
    double words = (getVolume(right) * warpsAlongRows +
                    getVolume(left) * warps / warpsAlongRows) *
                   gemm.elementBytes / 4 / threadCount;
    counts.issued += products / (16 * 8 * 16) / warps +
                     words / (gemm.elementBytes == 2 ? 4 : 1);
    counts.shared += words * sharedCycles;
    resources.registers += words / 8 * gemmRegisters;
  }
  if (gemm.computesRight)
    exchange(right, 0, gemm.elementBytes);
  gemmResults += getShare(all & ~gemm.summed);
}

/// What later passes will add to a launch that still has its scans whole.
void CostEstimator::addStrategy() {
  if (work.chunk)
    return;
  if (!hasLoop && work.scansAlongWalk())
    once.stalls += lookBackCycles;
  // Checkpoints are written once and read once.
  for (const Workload::Scan &scan : work.scans)
    if (work.replays() && scan.along == work.walked && !scan.reverse)
      each.traffic += 2 * 4 * scan.carried * getVolume(scan.axes) /
                      sizes[scan.along] * memoryWeight;
  if (!work.hasIndependentChunks)
    return;
  for (AxisMask state : work.states) {
    double bytes = 2 * work.gemms.front().elementBytes * getVolume(state);
    each.traffic += 2 * bytes * memoryWeight;
    each.prefetched += bytes;
    resources.sharedBytes +=
        bytes * std::max(static_cast<double>(schedule.stages), 1.0);
  }
}

/// The larger of two times that overlap, and a little of the smaller.
static double overlap(double a, double b) {
  double most = std::max({a, b, 1.0}), least = std::min(a, b);
  return most + least * least / (4 * most);
}

double CostEstimator::getBusyCycles(const Counts &counts) const {
  double warps = static_cast<double>(schedule.warps);
  return overlap(overlap(overlap(counts.issued, counts.sfu) * warps / schedulers,
                         counts.shared * warps),
                 counts.tensor);
}

double CostEstimator::getLatencyCycles(const Counts &counts) const {
  auto getArrival = [](double bytes) {
    return bytes ? memoryCycles + bytes / fetchedBytesPerCycle : 0;
  };
  double own = overlap(overlap(counts.issued * cyclesAlone, counts.sfu) +
                           counts.tensor,
                       getBusyCycles(counts)) +
               counts.stalls + getArrival(counts.awaited);
  double arrival = getArrival(counts.prefetched) / depth;
  // A ring of one slot is refilled only once it has been read.
  if (schedule.stages == 1)
    return overlap(own / 2, arrival * (schedule.stall ? 2 : 1)) + own / 2;
  return overlap(own, arrival);
}

LaunchCost CostEstimator::run(double sharedScale) {
  once.issued = blockInstructions;
  once.stalls = blockCycles;
  if (hasLoop) {
    each.issued = iterationInstructions;
    each.stalls = schedule.stages ? barrierCycles : 0;
  }
  auto addAll = [&](const auto &items) {
    for (const auto &item : items)
      add(item);
  };
  addAll(work.arithmetic);
  addAll(work.accesses);
  addAll(work.scans);
  addAll(work.sums);
  addAll(work.gemms);
  for (const Workload::Exchange &take : work.exchanges)
    if (work.gemms.empty())
      exchange(take.source, take.result);
  addStrategy();
  if (each.prefetched && !once.awaited)
    once.stalls += memoryCycles;

  // A few GEMMs' results are alive at once, the states' among them.
  constexpr double liveGemms = 3;
  double states = 0;
  for (AxisMask state : work.states)
    states += getHeld(state);
  resources.registers +=
      baseRegisters +
      std::max(states,
               gemmResults * gemmRegisters *
                   liveGemms /
                   std::max(static_cast<double>(work.gemms.size()), liveGemms));
  if (work.gemms.empty())
    resources.registers +=
        stepRegisters *
        std::min(getHeld(work.largest & ~Workload::getBit(work.walked)), 32.0);
  resources.instructions = once.issued + each.issued * (schedule.peel ? 2 : 1);
  resources.sharedBytes *= sharedScale;
  resources.registerLimit = std::min(
      registerFile / threadCount / static_cast<double>(schedule.occupancy),
      mostRegisters);
  if (double spilled = resources.registers - resources.registerLimit;
      spilled > 0) {
    Counts &counts = hasLoop ? each : once;
    counts.issued += spilled * spillInstructions;
    counts.shared += spilled * spillInstructions * sharedCycles;
  }

  double registers = std::min(resources.registers * generousRegisters,
                              resources.registerLimit);
  constexpr double reserved = 1024;
  double resident = std::min(
      {registerFile / threadCount / (8 * std::ceil(registers / 8)),
       (target.sharedMemoryLimit + reserved) /
           (resources.sharedBytes + reserved),
       target.mostWarps / static_cast<double>(schedule.warps),
       static_cast<double>(target.mostBlocks)});

  double nanoseconds = 1000.0 / target.megahertz;
  auto getPhases = [&](auto getCycles, double extra = 0) {
    return Phases<double>{(getCycles(once) + extra) * nanoseconds,
                          hasLoop ? getCycles(each) * nanoseconds : 0};
  };
  return {resources,
          {getPhases([&](const Counts &c) { return getBusyCycles(c); },
                     dispatchCycles),
           getPhases([&](const Counts &c) { return getLatencyCycles(c); }),
           getPhases([&](const Counts &c) {
             return c.traffic / target.bytesPerCycle;
           }),
           std::max(std::floor(resident), 1.0)}};
}

LaunchCost ssm::estimateCost(const Workload &work, const Schedule &schedule,
                             const Target &target, double sharedScale) {
  return CostEstimator(work, schedule, target).run(sharedScale);
}
