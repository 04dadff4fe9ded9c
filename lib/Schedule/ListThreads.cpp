// The schedules of scans and of single steps, which give each axis its threads.

#include "ScheduleLister.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::listing;

/// Whether a block reads a state of 16 bits, takes single steps on it and
/// writes it back. It takes many such blocks to keep memory busy.
bool ScheduleLister::updatesNarrowState() const {
  return work.chunk == 1 && exactStrides && work.isStreamed() &&
         heaviest->elementBytes == 2 &&
         llvm::none_of(work.accesses, [&](const Workload::Access &access) {
           return access.axes & Workload::inLoop &&
                  !(work.largest & ~access.axes);
         });
}

/// The most elements of the largest value that a thread may have at one step.
int64_t ScheduleLister::getMostAtStep() const {
  // A scan unrolls its steps. A replay holds them too, with their inputs.
  if (!work.chunk)
    return work.replays() && !work.isStreamed() &&
                   (!current.aligned ||
                    (heaviest && heaviest->elementBytes == 4))
               ? 4
               : mostElements / 4;
  // The terms of a product of matrices are added up as they come.
  auto isSmaller = [&](AxisMask axes) {
    return work.getStaticVolume(axes) < work.getStaticVolume(work.largest);
  };
  if (work.chunk == 1 && llvm::all_of(work.states, isSmaller) &&
      llvm::all_of(work.accesses,
                   [&](const auto &access) { return isSmaller(access.axes); }))
    return 8 * mostElements;
  return mostElements / (updatesNarrowState() ? 2 : 1);
}

/// The most elements that a thread's steps in a chunk may add up to. The
/// assembler works ahead on all of them, and runs out of registers.
int64_t ScheduleLister::getMostUnrolled() const {
  constexpr double mostInstructions = 1024, mostWithSfu = 32;
  double each = 1, most = mostInChunk;
  for (const Workload::Arithmetic &group : work.arithmetic)
    if (!(work.largest & ~group.axes)) {
      each += group.instructions + 3 * group.special;
      most = group.special ? mostWithSfu : most;
    }
  return static_cast<int64_t>(llvm::bit_floor(
      static_cast<uint64_t>(std::clamp(mostInstructions / each, 4.0, most))));
}

bool ScheduleLister::isInState(int axis) const {
  AxisMask axes = 0;
  for (AxisMask state : work.states)
    axes |= state;
  for (const Workload::Scan &scan : work.scans)
    axes |= scan.axes;
  return axes & Workload::getBit(axis);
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
                  std::max<int64_t>(
                      std::max(mostElements, getMostAtStep()) / elements, 1)});
    for (int64_t held :
         isWhole ? powers(bound / count, bound / count) : powers(1, mostHeld)) {
      std::tie(share.size, share.threads) = std::pair(count * held, count);
      // A static row is not worth cutting into less than lines.
      constexpr int64_t line = 128;
      if (work.isStreamed() && share.axis == heaviest->contiguous &&
          share.size < std::min(bound, line / heaviest->elementBytes))
        continue;
      // Other strategies have threads to spare, so each moves whole vectors.
      constexpr int64_t vector = 16;
      if (work.isStreamed() && share.axis == heaviest->contiguous &&
          !work.chunk && current.strategy != Strategy::Serial && exactStrides &&
          held < std::min(bound, vector / heaviest->elementBytes))
        continue;
      // A block that looks back has nothing to hide narrow loads behind.
      if (!hasLoop() && current.aligned && !bound && held < 4 &&
          share.axis == heaviest->contiguous)
        continue;
      // Four lanes side by side fill a burst from memory.
      if (work.chunk == 1 && work.isStreamed() &&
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
  if (elements > std::max(getMostAtStep(), fixedVolume / mostThreads))
    return;
  // Nor does it keep memory busy with fewer.
  if (updatesNarrowState() &&
      elements < std::min(getMostAtStep(), work.getStaticVolume(work.largest) /
                                               (4 * lanesInWarp)))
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
  } else if ((work.isStreamed() && work.isAlongWalk()) ||
             (work.chunk == 1 &&
              fixedVolume == work.getStaticVolume(work.largest))) {
    fewestThreads = lanesInWarp;
  } else if (work.chunk == 1 || (!work.isStreamed() && current.aligned)) {
    // The threads of a block share the inputs that lack one of its axes.
    fewestThreads = 4 * lanesInWarp;
  }
  setTiles();
  for (int64_t along : powers(1, isSerial ? 1 : mostThreads / threads)) {
    if ((along * threads < fewestThreads && !(isSerial && isExhausted)) ||
        (work.chunk && along > work.chunk))
      continue;
    if (scansSegments() && along < lanesInWarp)
      continue;
    // Lanes go first where memory is contiguous, and then along sums.
    SmallVector<Share> order = shares;
    order.push_back({work.walked, 1, along});
    auto rank = [&](const Share &share) {
      return std::pair(work.isStreamed() && share.axis == heaviest->contiguous,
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
    if (work.isStreamed())
      longest = std::clamp<int64_t>(getMostUnrolled() / elements, 1, longest);
    int64_t shortest = std::max<int64_t>(longest / 4, 1);
    // Where arithmetic is the limit, a chunk is just long enough to pay for its
    // copies and barriers. A longer one outgrows the registers.
    if (!work.isStreamed() && along == 1)
      shortest = longest = std::min<int64_t>(
          longest, work.replays()
                       ? (elements <= 2 ? 16 : 8)
                       : (elements <= 4 ? 32 : 16) >>
                             (copiesHalfWords() ||
                              (heaviest && heaviest->elementBytes == 4)));
    if (scansSegments())
      shortest = longest = 4;
    if (work.chunk)
      shortest = longest = 1;
    for (int64_t steps : powers(shortest, longest)) {
      current.chunk = work.chunk ? work.chunk : steps * along;
      constexpr int64_t shortRow = 256;
      if (current.warps < 4 && current.chunk > shortRow)
        break;
      // A block that looks back waits for all of its loads, and across channels
      // it has one for each step.
      constexpr int64_t mostAwaited = 8;
      if (!hasLoop() && !work.isAlongWalk() && !work.chunk &&
          (steps > mostAwaited || current.chunk > shortestChunk))
        break;
      if (work.chunk || current.chunk >= shortestChunk)
        addPipelines();
    }
  }
}
