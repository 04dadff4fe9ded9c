// Decides whether a strided view overlaps itself or another.

#include "ssm/Runtime/Call.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace ssm::runtime {
namespace {

/// Searches for a number of steps along each dimension, largest stride first,
/// that together move by a given distance. The problem is NP-hard, so the
/// answer is empty when a budget of trials runs out.
class StepSearch {
public:
  void addDimension(int64_t stride, int64_t steps) {
    int at = count++;
    for (; at > 0 && dimensions[at - 1].stride > stride; --at)
      dimensions[at] = dimensions[at - 1];
    dimensions[at] = {stride, steps, 0};
  }

  /// Whether steps in either direction, not all zero, can cancel.
  std::optional<bool> canCancel() {
    if (measureReach())
      return false;
    bothWays = true;
    budget = 1 << 20;
    return answer(search(count - 1, 0, false));
  }

  /// Whether steps forward can cover `distance`.
  std::optional<bool> canCover(int64_t distance) {
    mergeRuns();
    measureReach();
    budget = 1 << 16;
    return answer(search(count - 1, distance, true));
  }

private:
  /// Returns whether each stride is beyond the reach of the smaller ones.
  bool measureReach() {
    int64_t reach = 0;
    bool nested = true;
    for (int d = 0; d < count; ++d) {
      dimensions[d].reachBelow = reach;
      nested &= dimensions[d].stride > reach;
      reach += dimensions[d].stride * dimensions[d].steps;
    }
    return nested;
  }

  /// Joins dimensions that together take every multiple of the smaller stride.
  /// Slices of one tensor then need a trial or two, however long they are.
  void mergeRuns() {
    int kept = 0;
    for (int d = 1; d < count; ++d) {
      Dimension &run = dimensions[kept];
      int64_t ratio = dimensions[d].stride / run.stride;
      if (dimensions[d].stride % run.stride == 0 && ratio <= run.steps + 1)
        run.steps += ratio * dimensions[d].steps;
      else
        dimensions[++kept] = dimensions[d];
    }
    count = std::min(count, kept + 1);
  }

  bool search(int d, int64_t rest, bool moved) {
    if (d < 0)
      return moved && rest == 0;
    // Only steps whose rest the smaller strides can cover are worth taking.
    // By symmetry, the first one that moves may as well go forward.
    auto [stride, steps, reachBelow] = dimensions[d];
    int64_t first =
        std::max(bothWays && moved ? -steps : 0, (rest - reachBelow) / stride);
    int64_t last =
        std::min(steps, (bothWays ? rest + reachBelow : rest) / stride);
    for (int64_t step = first; step <= last; ++step)
      if (--budget < 0 ||
          search(d - 1, rest - step * stride, moved || step != 0))
        return true;
    return false;
  }

  std::optional<bool> answer(bool found) const {
    return budget < 0 ? std::nullopt : std::optional(found);
  }

  struct Dimension {
    int64_t stride, steps, reachBelow;
  };
  /// Enough for two views, and the bytes of an element of each.
  std::array<Dimension, 2 * SSM_MAX_RANK + 2> dimensions;
  int count = 0, budget = 0;
  bool bothWays = false;
};

} // namespace

bool surelyOverlap(const Argument &left, const Argument &right) {
  // The right one's address, from the left one's.
  auto distance = static_cast<int64_t>(static_cast<uint64_t>(right.value) -
                                       static_cast<uint64_t>(left.value));
  if (!left.end || !right.end || distance >= left.end - right.begin ||
      distance <= left.begin - right.end)
    return false;
  // The search below may give up, but must not miss these.
  if (!distance || distance + right.begin == left.begin ||
      distance + right.end == left.end)
    return true;

  // A shared byte is some steps up from the left one's first byte, and some
  // steps down from the right one's last.
  StepSearch search;
  for (const Argument *argument : {&left, &right}) {
    const DLTensor &tensor = *argument->tensor;
    int64_t width = tensor.dtype.bits / 8;
    search.addDimension(1, width - 1);
    for (int d = 0; d < tensor.ndim; ++d)
      if (int64_t stride = std::abs(argument->strides[d]))
        search.addDimension(stride * width, tensor.shape[d] - 1);
  }
  return search.canCover(distance + right.end - 1 - left.begin).value_or(false);
}

bool overlapsItself(const int64_t *shape, const int64_t *strides, size_t rank) {
  StepSearch search;
  for (size_t d = rank; d-- > 0;) {
    if (shape[d] <= 1)
      continue;
    if (strides[d] == 0)
      return true;
    search.addDimension(std::abs(strides[d]), shape[d] - 1);
  }
  return search.canCancel().value_or(true);
}

} // namespace ssm::runtime
