#include "Workload.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::ssm;

int64_t Workload::getVolume(AxisMask mask, llvm::ArrayRef<int64_t> sizes) {
  return llvm::product_of(
      llvm::map_range(list(mask), [&](int axis) { return sizes[axis]; }));
}

int64_t Workload::getChunk(const Schedule &schedule) const {
  if (isChunkFlexible)
    return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(schedule.chunk), 2,
                               chunk);
  return chunk ? chunk : schedule.chunk;
}

int64_t Workload::getStaticVolume(AxisMask mask) const {
  constexpr int64_t most = int64_t{1} << 30;
  int64_t volume = 1;
  for (int axis : list(mask))
    if (isStatic(axis))
      volume = std::min(volume * std::min(axes[axis].bound, most), most);
  return volume;
}

const Workload::Access *Workload::findHeaviestAccess() const {
  // A run-time axis is taken to be long, unless single steps walk it.
  auto weigh = [&](const Access &access) {
    double bytes = access.elementBytes;
    for (int axis : list(access.axes & ~access.window))
      if (axis != walked || chunk != 1)
        bytes *= isStatic(axis) ? static_cast<double>(axes[axis].bound) : 1024;
    return bytes;
  };
  const Access *heaviest = nullptr;
  for (const Access &access : accesses)
    if (!heaviest || weigh(access) > weigh(*heaviest))
      heaviest = &access;
  return heaviest;
}

bool Workload::isStreamed() const {
  const Access *heaviest = findHeaviestAccess();
  // A state that single steps update is moved once for all of them.
  AxisMask steps = chunk == 1 ? inLoop | getBit(walked) : 0;
  return heaviest && !(largest & ~heaviest->axes & ~steps);
}

bool Workload::isAlongWalk() const {
  const Access *heaviest = findHeaviestAccess();
  return heaviest && heaviest->contiguous == walked;
}

bool Workload::scansAlongWalk() const {
  return llvm::any_of(scans,
                      [&](const Scan &scan) { return scan.along == walked; });
}

bool Workload::replays() const {
  auto goes = [&](bool reverse) {
    return llvm::any_of(scans, [&](const Scan &scan) {
      return scan.along == walked && scan.reverse == reverse;
    });
  };
  return gemms.empty() && !savesAcrossDirections && goes(false) && goes(true);
}

bool Workload::carriesGemms() const {
  // A single step fills the tensor cores only with a product of large matrices.
  constexpr int64_t longSide = 64;
  return !states.empty() && llvm::any_of(gemms, [&](const Gemm &gemm) {
    return (gemm.left | gemm.right) & inLoop &&
           (chunk != 1 || std::min({getStaticVolume(gemm.left & ~gemm.right),
                                    getStaticVolume(gemm.right & ~gemm.left),
                                    getStaticVolume(gemm.summed)}) >= longSide);
  });
}

Workload::StateSides Workload::findStateSides() const {
  if (states.empty() || gemms.empty())
    return {};
  AxisMask state = *llvm::max_element(states, [&](AxisMask a, AxisMask b) {
    return getStaticVolume(a) < getStaticVolume(b);
  });
  // The state's rows are independent, so blocks can share them out.
  const Gemm &update =
      *llvm::max_element(gemms, [&](const Gemm &a, const Gemm &b) {
        auto rank = [&](const Gemm &gemm) {
          AxisMask result = (gemm.left | gemm.right) & ~gemm.summed;
          return std::pair(!((result ^ state) & ~inLoop),
                           getStaticVolume(gemm.left));
        };
        return rank(a) < rank(b);
      });
  AxisMask rows = state & update.left & ~update.right;
  AxisMask columns = state & update.right & ~update.left;
  auto findLongest = [&](AxisMask side) {
    int longest = noAxis;
    for (int axis : list(side))
      if (longest == noAxis || axes[axis].bound > axes[longest].bound)
        longest = axis;
    return longest;
  };
  int row = findLongest(rows), column = findLongest(columns);
  if (column != noAxis && isStatic(column) && axes[column].isTileable &&
      (row == noAxis || !axes[row].isTileable)) {
    std::swap(rows, columns);
    std::swap(row, column);
  }
  return {state, rows, columns, update.summed, row, column};
}
