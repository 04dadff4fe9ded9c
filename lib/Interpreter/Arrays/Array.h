// Immutable arrays over named axes, and the loops that make new ones.

#ifndef SSM_LIB_INTERPRETER_ARRAYS_ARRAY_H
#define SSM_LIB_INTERPRETER_ARRAYS_ARRAY_H

#include "Scalars.h"
#include "ssm/Interpreter/HostTensor.h"

#include <memory>

namespace mlir::ssm::interpreter {

struct Dimension {
  /// Any number that tells the axis from the others.
  unsigned axis;
  int64_t size;
  /// In elements. It means nothing outside an array.
  int64_t stride = 0;
};
using Dimensions = llvm::SmallVector<Dimension, 6>;

/// A strided view of shared elements. It is the same at every position of an
/// axis that it lacks.
struct Array {
  Array() = default;
  explicit Array(Scalar value) : elements(std::make_shared<Scalar>(value)) {}

  const Dimension *find(unsigned axis) const;
  /// The positions from `start` along `axis`, as the dimension `part`.
  Array slice(unsigned axis, int64_t start, Dimension part) const;
  /// One position of `axis`.
  Array at(unsigned axis, int64_t position) const;

  Dimensions dimensions;
  /// Points at the first element.
  std::shared_ptr<Scalar> elements;
};

/// A load or a store: where `condition` holds and each index is in bounds.
struct TensorAccess {
  const HostTensor &tensor;
  llvm::ArrayRef<Array> indices;
  Array condition;
};

/// A scan of tuples, along the first `length` positions of a dimension.
struct ArrayScan {
  const ScalarProgram &combiner;
  llvm::ArrayRef<Array> inputs;
  llvm::ArrayRef<Array> inits;
  Dimension along;
  Array length;
  bool reverse;
  bool exclusive;
};

/// Makes arrays within a memory budget. It must outlive them. Once the budget
/// is exhausted the results mean nothing, but are safe to use.
class ArrayFactory {
public:
  explicit ArrayFactory(uint64_t budgetBytes) : budget(budgetBytes) {}

  bool isExhausted() const { return exhausted; }
  uint64_t getBudget() const { return budget; }

  /// A dense array, with its last dimension contiguous.
  Array fill(Dimensions dimensions, Scalar value);
  /// 0, 1, 2 and so on.
  Array count(Dimension dimension);
  /// The first result of `program`, at each position.
  Array map(const ScalarProgram &program, llvm::ArrayRef<Array> operands);
  /// The same for the function of that name.
  Array map(llvm::StringRef function, llvm::ArrayRef<Array> operands);
  /// Folds `over` away, from `identity`, with the function of that name.
  Array reduce(llvm::StringRef function, Scalar identity, const Array &value,
               llvm::ArrayRef<Dimension> over);
  /// The sum of products, without an array of the products.
  Array contract(const Array &lhs, const Array &rhs,
                 llvm::ArrayRef<Dimension> over);
  /// The prefixes, and then the last tuple.
  llvm::SmallVector<Array> scan(const ArrayScan &scan);
  /// `value` at `index` along `axis` where `valid`, else `fallback`.
  Array take(const Array &value, unsigned axis, const Array &index,
             const Array &valid, const Array &fallback);
  /// Joins pieces, each as long as `part`, into the dimension `whole`.
  Array concatenate(llvm::ArrayRef<Array> pieces, Dimension part,
                    Dimension whole);

  Array load(const TensorAccess &access, const Array &fallback);
  static void store(const TensorAccess &access, const Array &value);

private:
  Array allocate(Dimensions dimensions);

  uint64_t budget;
  uint64_t used = 0;
  bool exhausted = false;
};

} // namespace mlir::ssm::interpreter

#endif // SSM_LIB_INTERPRETER_ARRAYS_ARRAY_H
