// The schedules of a launch that sums each row and then uses the sum all along
// it, as a norm does. A block that holds whole rows reads them only once.

#include "ScheduleLister.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::listing;

constexpr int64_t mostRowThreads = 1024, vectorBytes = 16;

bool ScheduleLister::holdsRows() const {
  if (!heaviest || !work.gemms.empty() || !work.scans.empty() || work.chunk ||
      work.taps || !work.exchanges.empty())
    return false;
  int row = heaviest->contiguous;
  if (row == Workload::noAxis || !work.isStatic(row) ||
      work.axes[row].bound != work.getStaticVolume(work.largest) ||
      work.axes[row].bound > mostRowThreads * mostElements / 2 ||
      work.axes[row].bound < lanesInWarp)
    return false;
  return llvm::any_of(work.sums,
                      [&](const Workload::Sum &sum) {
                        return sum.summed == Workload::getBit(row) &&
                               sum.axes == work.largest;
                      }) &&
         llvm::any_of(work.accesses, [&](const Workload::Access &access) {
           return access.isStore && access.axes == work.largest;
         });
}

/// `across` threads share each row, and each of `along` such teams has `run`
/// positions of `axis`.
void ScheduleLister::addRows(int axis, int64_t across, int64_t along,
                             int64_t run) {
  current.tiles.clear();
  current.threads = {{work.axes[heaviest->contiguous].name, across}};
  if (along > 1)
    current.threads.emplace_back(work.axes[axis].name, along);
  current.warps = across * along / lanesInWarp;
  current.stages = 0;
  if (work.walked == Workload::noAxis) {
    if (along * run > 1)
      current.tiles[work.axes[axis].name] = along * run;
    return listed.push_back(current);
  }
  // Sums over the rows stay in registers throughout a segment.
  current.chunk = along * run;
  for (int64_t chunks : {8, 32})
    for (int64_t stages : {0, 2, 3}) {
      current.tiles[work.axes[axis].name] = chunks * current.chunk;
      current.stages = stages;
      listed.push_back(current);
    }
}

void ScheduleLister::listRows() {
  int64_t length = work.axes[heaviest->contiguous].bound;
  int64_t vector = vectorBytes / heaviest->elementBytes;
  SmallVector<int> others;
  for (int axis : ArrayRef(heaviest->order).drop_front())
    if (work.walked == Workload::noAxis
            ? work.axes[axis].isTileable && others.size() < 2
            : axis == work.walked)
      others.push_back(axis);
  // A thread holds two vectors of each value. Of a long row it holds four, so
  // that more blocks share an SM, unless it also keeps sums.
  bool isLong =
      work.walked == Workload::noAxis && length > 2 * vector * mostThreads;
  int64_t held = std::max((isLong ? 4 : 2) * vector, length / mostRowThreads);
  constexpr int64_t fewestThreads = 4 * lanesInWarp;
  for (int64_t across :
       powers(std::max<int64_t>(length / held, 1),
              std::clamp<int64_t>(length / (isLong ? held : vector), 1,
                                  mostRowThreads / 2))) {
    int64_t along = std::max<int64_t>(fewestThreads / across, 1);
    for (int axis : others)
      addRows(axis, across, along,
              std::max<int64_t>(held * across / length, 1));
  }
  if (listed.empty() && !others.empty())
    addRows(others.front(), mostRowThreads, 1, 1);
}
