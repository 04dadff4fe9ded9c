#ifndef SSM_LIB_INTERPRETER_ARRAYS_LOOPS_H
#define SSM_LIB_INTERPRETER_ARRAYS_LOOPS_H

#include "Array.h"
#include "llvm/ADT/STLExtras.h"

namespace mlir::ssm::interpreter {

/// Every dimension that one of `arrays` has.
Dimensions uniteDimensions(llvm::ArrayRef<Array> arrays);

inline int64_t getStride(const Array &array, unsigned axis) {
  const Dimension *dimension = array.find(axis);
  return dimension ? dimension->stride : 0;
}

/// Calls `body` at each position of `dimensions`, with a pointer to the element
/// of each array there. The last dimension is the innermost loop.
template <typename Body>
void forEach(Dimensions dimensions, llvm::ArrayRef<Array> arrays, Body body) {
  if (llvm::any_of(dimensions, [](Dimension d) { return d.size == 0; }))
    return;
  llvm::erase_if(dimensions, [](Dimension d) { return d.size == 1; });
  std::reverse(dimensions.begin(), dimensions.end());

  size_t count = arrays.size();
  llvm::SmallVector<Scalar *, 8> pointers;
  for (const Array &array : arrays)
    pointers.push_back(array.elements.get());
  llvm::SmallVector<int64_t, 48> strides;
  for (Dimension dimension : dimensions)
    for (const Array &array : arrays)
      strides.push_back(getStride(array, dimension.axis));
  llvm::SmallVector<int64_t, 6> positions(dimensions.size());

  Scalar **at = pointers.data();
  auto move = [&, strides = strides.data()](size_t loop, int64_t steps) {
    for (size_t index = 0; index < count; ++index)
      at[index] += steps * strides[loop * count + index];
  };
  for (size_t loop = 0;; loop = 0) {
    body(at);
    for (;
         loop < positions.size() && ++positions[loop] == dimensions[loop].size;
         ++loop)
      move(loop, 1 - std::exchange(positions[loop], 0));
    if (loop == positions.size())
      return;
    move(loop, 1);
  }
}

} // namespace mlir::ssm::interpreter

#endif // SSM_LIB_INTERPRETER_ARRAYS_LOOPS_H
