// From the cost of one block to the time of a sample call.

#include "CostModel.h"
#include "CostWeights.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::weights;

namespace {
/// Arithmetic for a call that stands for its neighbours too.
struct SmoothMath {
  static double constant(double a) { return a; }
  static double add(double a, double b) { return a + b; }
  static double mul(double a, double b) { return a * b; }
  static double div(double a, double b) { return a / b; }
  static double ceilDiv(double a, double b) { return std::ceil(a / b); }
  static double min(double a, double b) { return std::min(a, b); }
  static double max(double a, double b) { return std::max(a, b); }
  static double bound(double a) { return a; }
  /// Rounding up adds about a half, once there are enough to go round.
  double share(double a, double b) const {
    double share = a / b;
    if (roundsUp)
      return std::max(std::ceil(share), 1.0);
    return std::max(share + std::min(share * share / 4, 0.5) * (1 - 1 / b),
                    1.0);
  }

  bool roundsUp;
};
} // namespace

Estimate ssm::estimateTime(const Workload &work, const Schedule &schedule,
                           const LaunchCost &cost, ArrayRef<int64_t> tiles,
                           ArrayRef<double> extents, const Target &target,
                           bool isSplit) {
  const BlockTimes<double> &block = cost.times;
  auto processors = static_cast<double>(target.processors);
  LaunchSize<double> size{1, processors, 0, 1, 0, schedule.persist != 0};
  for (int axis : Workload::list(work.largest))
    if (axis != work.walked && work.axes[axis].twin == Workload::noAxis)
      size.blocks *=
          std::ceil(extents[axis] / static_cast<double>(tiles[axis]));
  if (work.walked != Workload::noAxis) {
    size.length = extents[work.walked];
    size.chunk = static_cast<double>(tiles[work.walked]);
  }

  constexpr double independentChunks = 8;
  double chunks = std::ceil(size.length / size.chunk);
  double parts = 1, factor = 1, extra = 0;
  if (work.hasIndependentChunks) {
    parts = std::ceil(chunks / independentChunks);
    // A walk in each direction saves the states, and segments share those out.
    double waves = size.blocks / (2 * processors);
    extra = 2 * (schedule.strategy == Strategy::Chunked
                     ? chunks * savingNanoseconds * waves * (1 + summaryShare) +
                           scanNanoseconds
                     : chunks * savingNanoseconds * std::max(waves, 0.7));
  } else if (isSplit || !(work.chunk || work.scansAlongWalk())) {
    if (work.walked != Workload::noAxis)
      if (auto segment = schedule.tiles.find(work.axes[work.walked].name);
          segment != schedule.tiles.end())
        parts = std::ceil(size.length / static_cast<double>(segment->second));
  } else if (schedule.strategy == Strategy::Chunked) {
    parts = std::clamp(std::floor(processors * block.resident / size.blocks),
                       1.0, chunks);
    // A matrix of decays takes a walk of its own, and neither walk is light.
    factor += summaryShare * (work.mixesState ? 3 : 1);
    extra = scanNanoseconds + parts * segmentNanoseconds;
  } else if (schedule.strategy == Strategy::LookBack) {
    std::tie(parts, extra) = std::pair(chunks, clearNanoseconds);
  }
  extra += size.blocks / processors *
           (parts * cost.elsewhere.once + chunks * cost.elsewhere.each);
  size.blocks *= parts;
  size.length /= parts;
  // Where arithmetic is the limit, an SM with a block more holds up the rest,
  // and candidates with blocks of other sizes are the remedy.
  SmoothMath math{.roundsUp = schedule.strategy == Strategy::Serial &&
                              work.scansAlongWalk() && work.gemms.empty() &&
                              !work.isStreamed()};
  Limits<double> limits = getLimits(math, block, size);
  return {factor * getLaunchTime(math, limits) + extra, limits};
}
