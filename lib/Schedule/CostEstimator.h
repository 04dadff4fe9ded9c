// The cost model's running counts, which its three source files add to.

#ifndef SSM_LIB_SCHEDULE_COSTESTIMATOR_H
#define SSM_LIB_SCHEDULE_COSTESTIMATOR_H

#include "CostModel.h"

namespace mlir::ssm::costing {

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

} // namespace mlir::ssm::costing

#endif // SSM_LIB_SCHEDULE_COSTESTIMATOR_H
