// What scans, sums and GEMMs cost.

#include "CostEstimator.h"
#include "CostWeights.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::costing;
using namespace mlir::ssm::weights;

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
