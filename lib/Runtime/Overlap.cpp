// Decides whether a strided view overlaps itself or another.

#include "ssm/Runtime/Call.h"

#include <algorithm>
#include <cstdlib>

namespace ssm::runtime {
namespace {

/// Two positions coincide when their difference, a nonzero vector of steps,
/// moves by no elements. This searches for one, largest stride first.
class CollisionSearch {
public:
  void addDimension(int64_t extent, int64_t stride) {
    int at = count++;
    for (; at > 0 && dimensions[at - 1].stride > stride; --at)
      dimensions[at] = dimensions[at - 1];
    dimensions[at] = {stride, extent - 1, 0};
  }

  bool run() {
    int64_t reach = 0;
    bool nested = true;
    for (int d = 0; d < count; ++d) {
      dimensions[d].reachBelow = reach;
      nested &= dimensions[d].stride > reach;
      reach += dimensions[d].stride * dimensions[d].steps;
    }
    return !nested && search(count - 1, 0, false);
  }

private:
  bool search(int d, int64_t offset, bool moved) {
    if (d < 0)
      return moved && offset == 0;
    // Only steps that the smaller strides can undo are worth taking.
    auto [stride, steps, reachBelow] = dimensions[d];
    int64_t first = std::max(-steps, (-reachBelow - offset) / stride);
    int64_t last = std::min(steps, (reachBelow - offset) / stride);
    for (int64_t step = moved ? first : 0; step <= last; ++step)
      if (--budget < 0 ||
          search(d - 1, offset + step * stride, moved || step != 0))
        return true;
    return false;
  }

  struct Dimension {
    int64_t stride, steps, reachBelow;
  };
  std::array<Dimension, SSM_MAX_RANK> dimensions;
  int count = 0;
  /// The problem is NP-hard; a view that exhausts this counts as overlapping.
  int budget = 1 << 20;
};

/// Whether every byte that a buffer spans belongs to it.
bool isSolid(const Argument &argument) {
  const DLTensor &tensor = *argument.tensor;
  std::array<int64_t, SSM_MAX_RANK> shape{};
  int64_t bytes = tensor.dtype.bits / 8;
  for (int d = 0; d < tensor.ndim; ++d) {
    shape[d] = argument.strides[d] ? tensor.shape[d] : 1;
    if (__builtin_mul_overflow(bytes, shape[d], &bytes))
      return false;
  }
  return bytes == argument.end - argument.begin &&
         !overlapsItself(shape.data(), argument.strides.data(), tensor.ndim);
}

} // namespace

bool surelyOverlap(const Argument &left, const Argument &right) {
  // The right one's span, from the left one's address.
  auto distance = static_cast<int64_t>(static_cast<uint64_t>(right.value) -
                                       static_cast<uint64_t>(left.value));
  if (!left.end || !right.end || distance >= left.end - right.begin ||
      distance <= left.begin - right.end)
    return false;
  int64_t begin = distance + right.begin, end = distance + right.end;
  return !distance || begin == left.begin || end == left.end ||
         ((begin > left.begin || end < left.end) && isSolid(left)) ||
         ((begin < left.begin || end > left.end) && isSolid(right));
}

bool overlapsItself(const int64_t *shape, const int64_t *strides, size_t rank) {
  CollisionSearch search;
  for (size_t d = rank; d-- > 0;) {
    if (shape[d] <= 1)
      continue;
    if (strides[d] == 0)
      return true;
    search.addDimension(shape[d], std::abs(strides[d]));
  }
  return search.run();
}

} // namespace ssm::runtime
