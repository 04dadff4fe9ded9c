// What loads and stores cost.

#include "CostEstimator.h"
#include "CostWeights.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::costing;
using namespace mlir::ssm::weights;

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
  // Neighbours that look back start together, so their runs join. Those that
  // loop drift apart.
  constexpr double burst = 64, joined = 512;
  if (schedule.strategy == Strategy::LookBack && !hasLoop && run >= burst &&
      !work.isAlongWalk())
    run = std::max(run, joined);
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
