// There are four kinds of block. In a loop of GEMMs, the tensor cores fix the
// layouts. In one of scans or single steps, the schedule gives each axis its
// threads, as it does where windows slide or rows are normalised. Anything else
// needs only its tiles, since the layouts follow memory.

#ifndef SSM_LIB_SCHEDULE_SCHEDULELISTER_H
#define SSM_LIB_SCHEDULE_SCHEDULELISTER_H

#include "ListSchedules.h"
#include "llvm/ADT/STLExtras.h"

namespace mlir::ssm::listing {

constexpr int64_t lanesInWarp = 32, mostThreads = 256;
/// A thread's elements of the largest value: at one step, and in one chunk.
constexpr int64_t mostElements = 64, mostInChunk = 256;
/// The sides of a GEMM that one warpgroup's instruction has, and one warp's.
constexpr int64_t groupRows = 64, warpRows = 16;

/// The powers of two from `first` up to `last`.
inline SmallVector<int64_t, 16> powers(int64_t first, int64_t last) {
  SmallVector<int64_t, 16> values;
  for (int64_t value = first; value <= last; value *= 2)
    values.push_back(value);
  return values;
}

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

  /// Whether it scans the small states that an earlier launch's segments have
  /// left. The smaller they are, the more segments there may be.
  bool scansSegments() const {
    constexpr int64_t largeState = 2048;
    int64_t state = work.getStaticVolume(work.largest);
    return work.scansAlongWalk() && !work.isMostlyIdle && work.isStreamed() &&
           heaviest->isAligned && state > 1 && state < largeState &&
           current.strategy == Strategy::Parallel;
  }
  /// Whether rows along the walk are copied two bytes at a time.
  bool copiesHalfWords() const {
    return !current.aligned && exactStrides && work.isAlongWalk() &&
           heaviest->elementBytes < 4;
  }
  bool updatesNarrowState() const;
  int64_t getMostAtStep() const;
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
  void addFixedLayout();
  void listThreads(size_t next, int64_t threads, int64_t elements);
  void listSteps(int64_t threads, int64_t elements);
  bool canSlide() const;
  void listWindows();
  void addWindow(int channel, int64_t held, int64_t across, int64_t run,
                 int64_t along);
  bool holdsRows() const;
  void listRows();
  void addRows(int axis, int64_t across, int64_t along, int64_t run);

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

} // namespace mlir::ssm::listing

#endif // SSM_LIB_SCHEDULE_SCHEDULELISTER_H
