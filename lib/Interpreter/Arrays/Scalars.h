// The interpreter's numbers, and the functions on them.

#ifndef SSM_LIB_INTERPRETER_ARRAYS_SCALARS_H
#define SSM_LIB_INTERPRETER_ARRAYS_SCALARS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace mlir::ssm::interpreter {

/// An `f32`, held as an f64; an `i64`; or an `i1`, which is 0 or 1.
class Scalar {
public:
  Scalar() = default;
  Scalar(double value) : bits(std::bit_cast<int64_t>(value)) {}
  Scalar(int64_t value) : bits(value) {}
  Scalar(uint64_t value) : bits(static_cast<int64_t>(value)) {}
  Scalar(bool value) : bits(value) {}

  explicit operator double() const { return std::bit_cast<double>(bits); }
  explicit operator int64_t() const { return bits; }
  explicit operator uint64_t() const { return bits; }
  explicit operator bool() const { return bits != 0; }

private:
  int64_t bits;
};

/// It ignores the operands that it has no use for.
using ScalarFunction = Scalar (*)(Scalar, Scalar, Scalar);

/// The function of an `arith` or `math` op on `f32` and `i64`, or null. The
/// name of a comparison ends in its predicate, as in `arith.cmpi.slt`.
ScalarFunction lookupScalarFunction(llvm::StringRef name);

/// Straight-line code on registers: the arguments, then one for each step.
struct ScalarProgram {
  struct Step {
    /// Null for a constant.
    ScalarFunction function = nullptr;
    std::array<unsigned, 3> operands{};
    Scalar constant = false;
  };

  /// Returns the step's register.
  unsigned append(const Step &step) {
    steps.push_back(step);
    return getRegisterCount() - 1;
  }
  unsigned getRegisterCount() const { return arguments + steps.size(); }
  /// `registers` starts with the arguments.
  void run(llvm::MutableArrayRef<Scalar> registers) const;

  unsigned arguments = 0;
  std::vector<Step> steps;
  std::vector<unsigned> results;
};

} // namespace mlir::ssm::interpreter

#endif // SSM_LIB_INTERPRETER_ARRAYS_SCALARS_H
