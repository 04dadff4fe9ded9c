#include "Scalars.h"

#include "llvm/ADT/StringMap.h"

#include <cmath>
#include <functional>
#include <limits>

namespace mlir::ssm::interpreter {

void ScalarProgram::run(llvm::MutableArrayRef<Scalar> registers) const {
  Scalar *next = registers.data() + arguments;
  for (const auto &[function, operands, constant] : steps)
    *next++ = function
                  ? function(registers[operands[0]], registers[operands[1]],
                             registers[operands[2]])
                  : constant;
}

/// Wraps a lambda without captures that takes up to three values of type `T`.
template <typename T, typename Function>
static ScalarFunction on(Function) {
  return [](Scalar a, Scalar b, Scalar c) -> Scalar {
    if constexpr (std::is_invocable_v<Function, T>)
      return Function()(T(a));
    else if constexpr (std::is_invocable_v<Function, T, T>)
      return Function()(T(a), T(b));
    else
      return Function()(T(a), T(b), T(c));
  };
}

template <double (*function)(double)>
static Scalar unary(Scalar value, Scalar, Scalar) {
  return function(double(value));
}

template <double (*function)(double, double)>
static Scalar binary(Scalar lhs, Scalar rhs, Scalar) {
  return function(double(lhs), double(rhs));
}

// A masked-out position may divide by anything, so no division traps.
static int64_t divide(int64_t a, int64_t b) {
  if (b == -1)
    return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return b ? a / b : 0;
}

static int64_t getRemainder(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

static int64_t divideUp(int64_t a, int64_t b) {
  return divide(a, b) + (getRemainder(a, b) != 0 && (a < 0) == (b < 0));
}

static int64_t divideDown(int64_t a, int64_t b) {
  return divide(a, b) - (getRemainder(a, b) != 0 && (a < 0) != (b < 0));
}

static double getMinimum(double a, double b) {
  if (std::isunordered(a, b))
    return a + b;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

static double getMaximum(double a, double b) { return -getMinimum(-a, -b); }

/// As on a GPU, it saturates, and NaN gives 0.
template <typename Integer>
static Scalar convertToInteger(Scalar operand, Scalar, Scalar) {
  using Limits = std::numeric_limits<Integer>;
  auto value = double(operand);
  if (std::isnan(value))
    return Integer{0};
  if (value <= static_cast<double>(Limits::min()))
    return Limits::min();
  return value >= static_cast<double>(Limits::max())
             ? Limits::max()
             : static_cast<Integer>(value);
}

ScalarFunction lookupScalarFunction(llvm::StringRef name) {
  using F = double;
  using S = int64_t;
  using U = uint64_t;
  static const llvm::StringMap<ScalarFunction> functions = {
      {"arith.select",
       [](Scalar a, Scalar b, Scalar c) { return bool(a) ? b : c; }},

      {"arith.addi", on<U>(std::plus<U>())},
      {"arith.subi", on<U>(std::minus<U>())},
      {"arith.muli", on<U>(std::multiplies<U>())},
      {"arith.andi", on<U>(std::bit_and<U>())},
      {"arith.ori", on<U>(std::bit_or<U>())},
      {"arith.xori", on<U>(std::bit_xor<U>())},
      {"arith.divsi", on<S>([](S a, S b) { return divide(a, b); })},
      {"arith.remsi", on<S>([](S a, S b) { return getRemainder(a, b); })},
      {"arith.ceildivsi", on<S>([](S a, S b) { return divideUp(a, b); })},
      {"arith.floordivsi", on<S>([](S a, S b) { return divideDown(a, b); })},
      {"arith.divui", on<U>([](U a, U b) { return b ? a / b : 0; })},
      {"arith.remui", on<U>([](U a, U b) { return b ? a % b : 0; })},
      {"arith.ceildivui",
       on<U>([](U a, U b) { return a && b ? (a - 1) / b + 1 : 0; })},
      {"arith.minsi", on<S>([](S a, S b) { return std::min(a, b); })},
      {"arith.maxsi", on<S>([](S a, S b) { return std::max(a, b); })},
      {"arith.minui", on<U>([](U a, U b) { return std::min(a, b); })},
      {"arith.maxui", on<U>([](U a, U b) { return std::max(a, b); })},
      {"arith.shli", on<U>([](U a, U b) { return b < 64 ? a << b : 0; })},
      {"arith.shrui", on<U>([](U a, U b) { return b < 64 ? a >> b : 0; })},
      {"arith.shrsi", on<S>([](S a, S b) { return a >> std::min<U>(b, 63); })},
      {"math.absi", on<S>([](S a) { return divide(a, a < 0 ? -1 : 1); })},
      {"math.ctlz", on<U>([](U a) { return S{std::countl_zero(a)}; })},
      {"math.cttz", on<U>([](U a) { return S{std::countr_zero(a)}; })},
      {"math.ctpop", on<U>([](U a) { return S{std::popcount(a)}; })},

      {"arith.cmpi.eq", on<S>(std::equal_to<S>())},
      {"arith.cmpi.ne", on<S>(std::not_equal_to<S>())},
      {"arith.cmpi.slt", on<S>(std::less<S>())},
      {"arith.cmpi.sle", on<S>(std::less_equal<S>())},
      {"arith.cmpi.sgt", on<S>(std::greater<S>())},
      {"arith.cmpi.sge", on<S>(std::greater_equal<S>())},
      {"arith.cmpi.ult", on<U>(std::less<U>())},
      {"arith.cmpi.ule", on<U>(std::less_equal<U>())},
      {"arith.cmpi.ugt", on<U>(std::greater<U>())},
      {"arith.cmpi.uge", on<U>(std::greater_equal<U>())},

      {"arith.cmpf.false", on<F>([](F) { return false; })},
      {"arith.cmpf.true", on<F>([](F) { return true; })},
      {"arith.cmpf.oeq", on<F>(std::equal_to<F>())},
      {"arith.cmpf.olt", on<F>(std::less<F>())},
      {"arith.cmpf.ole", on<F>(std::less_equal<F>())},
      {"arith.cmpf.ogt", on<F>(std::greater<F>())},
      {"arith.cmpf.oge", on<F>(std::greater_equal<F>())},
      {"arith.cmpf.one", on<F>([](F a, F b) { return a < b || a > b; })},
      {"arith.cmpf.ord",
       on<F>([](F a, F b) { return !std::isunordered(a, b); })},
      {"arith.cmpf.ueq", on<F>([](F a, F b) { return !(a < b) && !(a > b); })},
      {"arith.cmpf.ult", on<F>([](F a, F b) { return !(a >= b); })},
      {"arith.cmpf.ule", on<F>([](F a, F b) { return !(a > b); })},
      {"arith.cmpf.ugt", on<F>([](F a, F b) { return !(a <= b); })},
      {"arith.cmpf.uge", on<F>([](F a, F b) { return !(a < b); })},
      {"arith.cmpf.une", on<F>(std::not_equal_to<F>())},
      {"arith.cmpf.uno",
       on<F>([](F a, F b) { return std::isunordered(a, b); })},
      {"math.isnan", on<F>([](F a) { return std::isnan(a); })},
      {"math.isinf", on<F>([](F a) { return std::isinf(a); })},
      {"math.isfinite", on<F>([](F a) { return std::isfinite(a); })},
      {"math.isnormal",
       on<F>([](F a) { return std::isnormal(static_cast<float>(a)); })},

      {"arith.extui", on<U>([](U a) { return a; })},
      {"arith.extsi", on<U>([](U a) { return -a; })},
      {"arith.trunci", on<U>([](U a) { return a & 1; })},
      {"arith.sitofp", on<S>([](S a) { return static_cast<F>(a); })},
      {"arith.uitofp", on<U>([](U a) { return static_cast<F>(a); })},
      {"arith.fptosi", convertToInteger<S>},
      {"arith.fptoui", convertToInteger<U>},

      {"arith.addf", on<F>(std::plus<F>())},
      {"arith.subf", on<F>(std::minus<F>())},
      {"arith.mulf", on<F>(std::multiplies<F>())},
      {"arith.divf", on<F>(std::divides<F>())},
      {"arith.negf", on<F>(std::negate<F>())},
      {"arith.remf", binary<std::fmod>},
      {"arith.minimumf", binary<getMinimum>},
      {"arith.maximumf", binary<getMaximum>},
      {"arith.minnumf", binary<std::fmin>},
      {"arith.maxnumf", binary<std::fmax>},
      {"math.fma", on<F>([](F a, F b, F c) { return a * b + c; })},
      {"math.clampf",
       on<F>([](F a, F b, F c) { return getMaximum(getMinimum(a, c), b); })},
      {"math.rsqrt", on<F>([](F a) { return 1 / std::sqrt(a); })},
      {"math.fpowi",
       [](Scalar a, Scalar b,
          Scalar) -> Scalar { return std::pow(F(a), S(b)); }},
      {"math.atan2", binary<std::atan2>},
      {"math.copysign", binary<std::copysign>},
      {"math.powf", binary<std::pow>},
      {"math.absf", unary<std::fabs>},
      {"math.acos", unary<std::acos>},
      {"math.acosh", unary<std::acosh>},
      {"math.asin", unary<std::asin>},
      {"math.asinh", unary<std::asinh>},
      {"math.atan", unary<std::atan>},
      {"math.atanh", unary<std::atanh>},
      {"math.cbrt", unary<std::cbrt>},
      {"math.ceil", unary<std::ceil>},
      {"math.cos", unary<std::cos>},
      {"math.cosh", unary<std::cosh>},
      {"math.erf", unary<std::erf>},
      {"math.erfc", unary<std::erfc>},
      {"math.exp", unary<std::exp>},
      {"math.exp2", unary<std::exp2>},
      {"math.expm1", unary<std::expm1>},
      {"math.floor", unary<std::floor>},
      {"math.log", unary<std::log>},
      {"math.log10", unary<std::log10>},
      {"math.log1p", unary<std::log1p>},
      {"math.log2", unary<std::log2>},
      {"math.round", unary<std::round>},
      {"math.roundeven", unary<std::nearbyint>},
      {"math.sin", unary<std::sin>},
      {"math.sinh", unary<std::sinh>},
      {"math.sqrt", unary<std::sqrt>},
      {"math.tan", unary<std::tan>},
      {"math.tanh", unary<std::tanh>},
      {"math.trunc", unary<std::trunc>},
  };
  return functions.lookup(name);
}

} // namespace mlir::ssm::interpreter
