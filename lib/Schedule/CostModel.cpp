// The model counts what one warp issues and what one block moves, before the
// loop and in each iteration.

#include "CostModel.h"

#include "CostWeights.h"
#include "Roles.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::weights;

namespace {
constexpr double lanesInWarp = 32, schedulers = 4, vectorBytes = 16;
constexpr double registerFile = 65536, mostRegisters = 255;

/// The work of one pass: over the loop's body, or over the rest of the block.
struct Counts {
  /// For each warp: instructions, and the cycles of the units that it shares.
  double issued = 0, sfu = 0, shared = 0;
  /// For the block: the tensor cores' cycles, and cycles of waiting.
  double tensor = 0, stalls = 0, barriers = 0;
  /// The bytes that it waits for, those that arrive meanwhile, and the weight
  /// of all that it moves.
  double awaited = 0, prefetched = 0, traffic = 0;
  double stored = 0;
  /// The cycles of an SM that it adds to other launches.
  double elsewhere = 0;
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
  void addLookBack(const Workload::Scan &scan);
  void add(const Workload::Scan &scan);
  double getSumSlowdown(const Workload::Sum &sum, double lanes) const;
  void add(const Workload::Sum &sum);
  void add(const Workload::Gemm &gemm);
  void addStrategy();
  double getBusyCycles(const Counts &counts) const;
  double getLatencyCycles(const Counts &counts) const;

  const Workload &work;
  const Schedule &schedule;
  const Target &target;
  double threadCount;
  bool hasLayout, hasLoop, usesWarpgroups = false, hasNarrowCopies = false;
  /// For each axis: a block's positions, its threads, and the lanes among them.
  SmallVector<double, 16> sizes, threads, lanes;
  /// The axes along which other blocks do other work.
  AxisMask grid = 0;
  Counts once, each;
  Resources resources;
  /// How many iterations ahead the loop's inputs are on their way.
  double depth;
  double gemmResults = 0, partialSums = 0, slowdown = 1;
};
} // namespace

SmallVector<int64_t> ssm::getTileSizes(const Workload &work,
                                       const Schedule &schedule) {
  SmallVector<int64_t> sizes;
  for (auto [number, axis] : llvm::enumerate(work.axes)) {
    auto tile = schedule.tiles.find(axis.name);
    if (static_cast<int>(number) == work.walked)
      sizes.push_back(
          static_cast<int64_t>(llvm::PowerOf2Ceil(work.getChunk(schedule))));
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
      hasLoop(work.hasLoop(schedule.strategy)),
      sizes(llvm::to_vector_of<double, 16>(getTileSizes(work, schedule))),
      threads(sizes.size(), 1), lanes(sizes.size(), 1),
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
  counts.issued += moves * exchangeInstructions;
  counts.shared += 2 * moves * sharedCycles;
  ++counts.barriers;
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
  // The taps of one position are the others' too, but for the ends of a run.
  if (hasLayout && group.axes & work.taps && work.scans.empty()) {
    double taps = getVolume(group.axes & work.taps);
    double width = sizes[llvm::countr_zero(group.axes & work.taps)];
    if (group.special || taps > width)
      elements *=
          (1 + (width - 1) * threads[work.slid] / sizes[work.slid]) / width;
  }
  counts.issued += elements * group.instructions *
                   (work.replays() ? replayShare : arithmeticInstructions);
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
    if (access.spansRow &&
        sizes[outermost] >= static_cast<double>(work.axes[outermost].bound))
      run *= sizes[outermost = access.order[1]];
  }
  constexpr double sector = 32;
  double overhead = access.isStore ? storedRunBytes : loadedRunBytes;
  // The next iteration finds the rest of a sector in the cache.
  if (outermost == work.walked && hasLoop)
    std::tie(run, overhead) =
        std::pair(std::max(run, sector), overhead + walkedRunBytes);
  if (!schedule.aligned && !access.isAligned)
    overhead += access.isStore ? unalignedStoreBytes : unalignedRunBytes;
  double weight = (std::max(run, sector) + overhead) / run +
                  (shortRunBytes / run) * (shortRunBytes / run);
  if (grid & ~access.axes)
    weight = cachedWeight * std::max(sector / run, 1.0);
  else
    weight *= memoryWeight;
  // Under a cap on its registers, a thread has fewer loads on their way.
  if (hasLoop && !schedule.stages && schedule.occupancy > 1 &&
      schedule.aligned && work.scansAlongWalk())
    weight *= cappedWeight;
  getCounts(access.axes).traffic += bytes * weight;
  getCounts(access.axes).stored += access.isStore ? bytes : 0;
}

void CostEstimator::add(const Workload::Access &access) {
  Counts &counts = getCounts(access.axes);
  AxisMask axes = access.axes & ~access.window;
  // A thread's run along a window's axis shares all but its ends.
  double halo = 1;
  if (access.reach)
    halo = std::min(1 + access.reach * threads[work.slid] / sizes[work.slid],
                    access.shifts * getVolume(access.window));
  double bytes = getVolume(axes) * access.elementBytes;
  addTraffic(access, bytes);
  // Each block stores its share, and another launch adds them up.
  if (access.isStore &&
      llvm::any_of(Workload::list(work.separable & ~axes), [&](int axis) {
        return sizes[axis] < static_cast<double>(work.axes[axis].bound);
      })) {
    counts.traffic += 4 * getVolume(axes) * memoryWeight;
    counts.elsewhere += 4 * getVolume(axes) / target.bytesPerCycle;
  }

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

  if (access.canPrefetch && !access.window && &counts == &each &&
      schedule.stages) {
    // Each shift has a tile of its own.
    copies *= access.shifts;
    copiedLines *= access.shifts;
    held *= access.shifts / halo;
    bool isNarrow = widest * access.elementBytes < 4;
    bool byEngine = schedule.tma && target.hasTensorCopies() &&
                    widest * access.elementBytes == vectorBytes &&
                    bytes >= 2048;
    if (byEngine) {
      counts.stalls += engineCycles;
    } else {
      counts.issued +=
          copies * ((isNarrow ? narrowCopyInstructions : copyInstructions) +
                    (schedule.hoist ? 0 : unhoistedInstructions));
      counts.shared += copiedLines;
      counts.stalls += copies * copyCycles;
      resources.registers += copies * (isNarrow * narrowRegisters +
                                       (schedule.hoist ? addressRegisters : 0));
    }
    // The first iterations' copies are issued ahead of the loop.
    once.issued += (viewInstructions + copies * copyInstructions) *
                   primingShare * static_cast<double>(schedule.stages);
    if (isNarrow && bytes > threadCount * access.elementBytes) {
      depth = 1;
      hasNarrowCopies = true;
    }
    counts.issued += held / run * sharedInstructions + held * widenInstructions;
    counts.shared += held * access.elementBytes / 4 * sharedCycles *
                     multiply(axes, lanes) / lanesInWarp;
    counts.prefetched += bytes;
    resources.sharedBytes +=
        bytes * access.shifts * static_cast<double>(schedule.stages);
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
  counts.issued +=
      (isScattered ? copies : direct) *
      (globalInstructions + (schedule.peel ? 0 : boundsInstructions));
  counts.shared += isScattered ? copiedLines : directLines;
  if (access.isStore)
    counts.shared += (isScattered ? copies : direct) * narrowStoreCycles;
  if (!access.isStore) {
    counts.awaited += bytes;
    // Barriers between GEMMs keep one load from overlapping the next.
    if (work.carriesGemms())
      counts.stalls += loneLoadCycles;
    counts.stalls += (isScattered ? copies : direct) * awaitedLoadCycles;
    if ((&counts == &each || !hasLoop) && !work.carriesGemms())
      resources.registers +=
          fetchedRegisters *
          (isScattered
               ? copies * std::max(widest * access.elementBytes / 4, 1.0)
               : direct * std::max(vector * access.elementBytes / 4, 1.0));
  }
}

/// A block publishes a record of its sums, and polls those of earlier blocks.
void CostEstimator::addLookBack(const Workload::Scan &scan) {
  AxisMask state = scan.axes & ~Workload::getBit(scan.along);
  double entries = scan.members * getHeld(state);
  once.issued += entries * recordInstructions;
  once.stalls += lookBackCycles + entries * recordCycles;
  once.traffic += scan.members * getVolume(state) * recordBytes;
}

void CostEstimator::add(const Workload::Scan &scan) {
  // Once its axis is split, the look-back is a scan of its own.
  if (!hasLoop && !work.isStatic(scan.along)) {
    addLookBack(scan);
    if (scan.along != work.walked)
      return;
  }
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
      rounds * (3 * scan.whole + 3 * scan.members) * laneScanInstructions;
  counts.shared += chains * rounds * scan.members * sharedCycles;
  counts.stalls += rounds * shuffleCycles + steps * passes * stepCycles;
  if (warpsAlong > 1) {
    perChain +=
        warpsAlong * (scan.live + 2 * scan.members) * warpScanInstructions;
    ++counts.barriers;
  }
  counts.issued += held * perElement * scanInstructions + chains * perChain;
  counts.sfu += (held * passes + chains * (3 * rounds + warpsAlong - 1)) *
                scan.special * sfuCycles;
  resources.registers +=
      chains * (passes > 1 ? 2 * scan.members : scan.carried);
}

/// What it costs a scan that `lanes` share the sum of its states.
double CostEstimator::getSumSlowdown(const Workload::Sum &sum,
                                     double lanes) const {
  // Two lanes halve the runs that each would hold along the walk.
  if (!work.replays())
    return 1 +
           sharedSumSlowdown *
               std::log2(std::max(work.isAlongWalk() ? lanes / 2 : lanes, 1.0));
  double shares =
      std::clamp(replayedTerms * lanes / getVolume(sum.summed), 1.0, lanes);
  double states = getHeld(sum.axes & ~Workload::getBit(work.walked));
  return (1 + replayedSumSlowdown * std::log2(shares)) *
         (states < replayedStates ? 1 + fewStatesSlowdown : 1);
}

void CostEstimator::add(const Workload::Sum &sum) {
  Counts &counts = getCounts(sum.axes);
  AxisMask result = sum.axes & ~sum.summed;
  auto [lanesAlong, warpsAlong] = getThreadsAlong(sum.summed, sum.axes);
  counts.issued += getHeld(sum.axes) * sumInstructions;
  double partial = hasLayout ? getHeld(result) : getShare(result);
  if (sum.summed & Workload::getBit(work.walked)) {
    result &= ~Workload::inLoop;
    resources.registers += partial;
  }
  if (hasLayout && work.scansAlongWalk() && !(sum.summed & grid) &&
      work.getStaticVolume(sum.summed) > 1) {
    slowdown = std::max(slowdown, getSumSlowdown(sum, lanesAlong));
  }
  if (lanesAlong > 1)
    partialSums = std::max(partialSums, partial);
  // Each round of shuffles halves what a lane holds.
  for (int lane = 1; lane < lanesAlong; lane *= 2) {
    partial = std::max(partial / 2, 1.0);
    counts.issued += partial * shuffleInstructions;
    counts.shared += partial * sharedCycles;
    counts.stalls += shuffleCycles;
  }
  if (warpsAlong > 1) {
    double moves = partial + getShare(result) * warpsAlong;
    counts.issued += moves * warpSumInstructions;
    counts.shared += moves * sharedCycles;
    ++counts.barriers;
    resources.sharedBytes += 4 * getVolume(result) * warpsAlong;
  }
  // Other blocks' parts meet in memory.
  if (llvm::any_of(Workload::list(sum.summed), [&](int axis) {
        int64_t bound = work.axes[axis].bound;
        return axis != work.walked &&
               (!bound || sizes[axis] < static_cast<double>(bound));
      })) {
    double bytes = 4 * getVolume(result);
    getCounts(result).traffic += bytes * memoryWeight;
    getCounts(result).issued += getShare(result) * globalInstructions;
    getCounts(result).elsewhere += bytes * partialWeight / target.bytesPerCycle;
  }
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
  Counts &counts = getCounts(all);
  if (rows < 16 || columns < 8 || getVolume(gemm.summed) < 16) {
    // Its operands and its result leave the tensor cores' layouts.
    if (work.carriesGemms())
      counts.stalls += narrowGemmCycles;
    return add(Workload::Sum{all, gemm.summed});
  }

  bool byWarpgroups = schedule.wgmma && target.hasWarpgroupMma() &&
                      rows >= 64 && schedule.warps >= 4;
  double products = getVolume(all) * gemm.elementBytes / 2;
  counts.tensor += tensorCycles * products /
                   (byWarpgroups ? target.warpgroupProductsPerCycle
                                 : target.productsPerCycle);
  double warps = static_cast<double>(schedule.warps);
  usesWarpgroups |= byWarpgroups;
  counts.issued += gemmInstructions;
  counts.stalls +=
      (byWarpgroups ? gemmCycles : warpGemmCycles) +
      crowdedGemmCycles * std::log2(std::max(16 * warps / rows, 1.0));
  if (!byWarpgroups) {
    // Every warp along the rows loads all of the right operand.
    double warpsAlongRows = std::min(rows / 16, warps);
    double words = (getVolume(right) * warpsAlongRows +
                    getVolume(left) * warps / warpsAlongRows) *
                   gemm.elementBytes / 4 / threadCount;
    counts.issued +=
        products / (16 * 8 * 16) / warps +
        words * operandInstructions * (gemm.elementBytes == 2 ? 1 : 4);
    counts.shared += words * sharedCycles;
    resources.registers += words * operandRegisters;
  }
  // Warpgroups take tf32 only from a tile that threads have rounded.
  if (gemm.computesRight || (byWarpgroups && gemm.elementBytes == 4))
    exchange(right, 0, gemm.elementBytes);
  // Warps add to a state in place.
  AxisMask result = all & ~gemm.summed;
  bool isInPlace = !byWarpgroups && llvm::is_contained(work.states, result);
  gemmResults += getShare(result) / (isInPlace ? gemmRegisters : 1);
}

/// What later passes will add to a launch that still has its scans whole.
void CostEstimator::addStrategy() {
  if (work.chunk)
    return;
  // Checkpoints are written once and read once.
  for (const Workload::Scan &scan : work.scans)
    if (work.replays() && scan.along == work.walked && !scan.reverse) {
      double bytes =
          4 * scan.carried * getVolume(scan.axes) / sizes[scan.along];
      each.traffic += bytes * checkpointWeight;
      each.elsewhere += bytes * checkpointWeight / target.bytesPerCycle +
                        getVolume(scan.axes) * sweepCycles;
    }
  if (work.replays())
    each.elsewhere += each.prefetched * sweptShare / target.bytesPerCycle;
  if (!work.hasIndependentChunks)
    return;
  each.stalls += gradientCycles;
  for (AxisMask state : work.states) {
    double bytes = 2 * work.gemms.front().elementBytes * getVolume(state);
    each.traffic += 2 * bytes * memoryWeight;
    each.prefetched += bytes;
    resources.sharedBytes +=
        bytes * std::max(static_cast<double>(schedule.stages), 1.0);
  }
}

/// The larger of two times that overlap, and a little of the smaller.
static double overlap(double a, double b, double share = unitOverlap) {
  double most = std::max({a, b, 1.0}), least = std::min(a, b);
  return most + share * least * least / most;
}

double CostEstimator::getBusyCycles(const Counts &counts) const {
  double warps = static_cast<double>(schedule.warps);
  return slowdown * overlap(overlap(overlap(counts.issued, counts.sfu) * warps /
                                        schedulers,
                                    counts.shared * warps),
                            counts.tensor);
}

double CostEstimator::getLatencyCycles(const Counts &counts) const {
  auto getArrival = [](double bytes, double cycles) {
    return bytes ? cycles + bytes / fetchedBytesPerCycle : 0;
  };
  double barrier =
      barrierCycles + warpBarrierCycles * static_cast<double>(schedule.warps);
  double own =
      overlap(overlap(counts.issued *
                          (work.replays() ? replayCyclesAlone : cyclesAlone),
                      counts.sfu) +
                  counts.tensor,
              getBusyCycles(counts)) +
      counts.stalls + counts.barriers * barrier +
      getArrival(counts.awaited, awaitedCycles);
  double arrival = getArrival(counts.prefetched, memoryCycles) / depth;
  // A ring of one slot is refilled only once it has been read.
  if (schedule.stages == 1 && counts.prefetched)
    own += refillCycles * (schedule.stall ? 2 : 1);
  else if (usesWarpgroups && counts.prefetched && work.chunk != 1 &&
           !work.hasIndependentChunks)
    own += earlyIssueCycles;
  return overlap(own, arrival, arrivalOverlap);
}

LaunchCost CostEstimator::run(double sharedScale) {
  once.issued = blockInstructions;
  once.stalls = blockCycles;
  if (hasLoop) {
    each.issued = iterationInstructions;
    each.barriers = schedule.stages != 0;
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
  // A replay has no registers in which to start those early.
  if (hasNarrowCopies && work.replays())
    each.stalls += lateCopyCycles;
  // No ring hides the wait for its first copies.
  if (each.prefetched)
    once.stalls += firstCopyCycles * (1 - 1 / (depth + 1));

  // A few GEMMs' results are alive at once, the states' among them.
  double states = 0;
  for (AxisMask state : work.states)
    states += getHeld(state) * stateRegisters;
  resources.registers +=
      baseRegisters + partialSums * sumRegisters / 4 +
      std::max(states,
               gemmResults * gemmRegisters * liveGemms /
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
  // The assembler recomputes a few values, or reads them again, before it
  // spills.
  if (double spilled = resources.registers -
                       resources.registerLimit *
                           (work.replays() ? replaySpillOnset : spillOnset);
      spilled > 0) {
    Counts &counts = hasLoop ? each : once;
    counts.issued += spilled * spillInstructions;
    counts.shared += spilled * spillInstructions * sharedCycles;
  }

  each.issued *=
      1 + (work.replays() ? replaySlowdown : uncachedSlowdown) *
              std::log2(std::max(each.issued / cachedInstructions, 1.0));

  double wanted =
      resources.registers * generousRegisters +
      unrolledRegisters * std::sqrt(hasLoop ? each.issued : once.issued);
  resources.givenRegisters = std::min(wanted, resources.registerLimit);
  // With fewer, it computes values again and overlaps less.
  (hasLoop ? each : once).issued *=
      1 + cappedSlowdown * std::log2(wanted / resources.givenRegisters);
  each.issued += each.barriers * barrierInstructions;
  each.issued *= 1 + stageSlowdown * static_cast<double>(schedule.stages);
  // Small blocks spread unevenly over an SM's four schedulers.
  for (Counts *counts : {&once, &each})
    counts->issued *=
        1 + smallBlockSlowdown *
                std::max(schedulers * lanesInWarp / threadCount - 1, 0.0);
  double registers = resources.givenRegisters;
  constexpr double reserved = 1024;
  double resident =
      std::min({registerFile / threadCount / (8 * std::ceil(registers / 8)),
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
          {getPhases(
               [&](const Counts &c) {
                 return std::max(getBusyCycles(c),
                                 c.stored / storedBytesPerCycle);
               },
               dispatchCycles),
           getPhases([&](const Counts &c) { return getLatencyCycles(c); }),
           getPhases([&](const Counts &c) {
             return c.traffic / target.bytesPerCycle;
           }),
           std::max(std::floor(resident), 1.0)},
          getPhases([](const Counts &c) { return c.elsewhere; })};
}

LaunchCost ssm::estimateCost(const Workload &work, const Schedule &schedule,
                             const Target &target, double sharedScale) {
  if (schedule.roles && target.hasTensorCopies())
    return estimateRoles(work, schedule, target, sharedScale);
  return CostEstimator(work, schedule, target).run(sharedScale);
}
