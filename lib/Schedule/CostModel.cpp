// The model counts what one warp issues and what one block moves, before the
// loop and in each iteration.

#include "CostModel.h"

#include "CostEstimator.h"
#include "CostWeights.h"
#include "Roles.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::costing;
using namespace mlir::ssm::weights;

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
          getPhases([](const Counts &c) { return c.elsewhere; }),
          each.stored / storedBytesPerCycle * nanoseconds};
}

LaunchCost ssm::estimateCost(const Workload &work, const Schedule &schedule,
                             const Target &target, double sharedScale) {
  if (schedule.roles && target.hasTensorCopies())
    return estimateRoles(work, schedule, target, sharedScale);
  return CostEstimator(work, schedule, target).run(sharedScale);
}
