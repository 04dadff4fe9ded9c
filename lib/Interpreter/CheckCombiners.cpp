// A parallel scan regroups its combiner and pads with its identity. If either
// breaks its law, the result depends on the schedule.

#include "ScalarCode.h"
#include "ssm/Interpreter/Combiners.h"
#include "ssm/Interpreter/Interpreter.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <random>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::interpreter;

namespace {

constexpr unsigned trials = 200;
/// Far above f64 rounding, and above that of the combiner's f32 constants.
constexpr double tolerance = 1e-5;

using Tuple = SmallVector<Scalar>;

class CombinerCheck {
public:
  CombinerCheck(ScanOp scan, const ScalarProgram &program)
      : scan(scan), program(program), types(scan.getInputs().getTypes()),
        identity(llvm::map_to_vector(scan.getIdentity(), getScalar)) {}

  llvm::Error run() {
    for (unsigned trial = 0; trial < trials; ++trial) {
      Tuple a = draw(), b = draw(), c = draw();
      Tuple left = combine(combine(a, b), c), right = combine(a, combine(b, c));
      if (differ(left, right))
        return makeError(
            scan, llvm::formatv("the combiner is not associative: for a = {0}, "
                                "b = {1} and c = {2}, (a b) c is {3} but "
                                "a (b c) is {4}",
                                format(a), format(b), format(c), format(left),
                                format(right)));
      // A combiner may work in part of the numbers, as a modular sum does.
      a = left;
      for (const Tuple &result : {combine(identity, a), combine(a, identity)})
        if (differ(result, a))
          return makeError(
              scan,
              llvm::formatv("{0} is not the combiner's identity: combined "
                            "with {1} it gives {2}",
                            format(identity), format(a), format(result)));
    }
    if (Tuple twice = combine(identity, identity);
        hasNaN(twice) || differ(twice, identity))
      return makeError(scan,
                       llvm::formatv("{0} is not the combiner's identity: "
                                     "combined with itself it gives {1}",
                                     format(identity), format(twice)));
    return llvm::Error::success();
  }

  IdentityFaults findFaults() {
    IdentityFaults faults{.withItself = hasNaN(combine(identity, identity))};
    Tuple ordinary = identity;
    for (unsigned trial = 0; trial < trials; ++trial) {
      Tuple a = draw();
      if (hasNaN(combine(a, a)))
        continue;
      faults.asEarlier |= hasNaN(combine(identity, a));
      faults.asLater |= hasNaN(combine(a, identity));
      ordinary = a;
    }
    for (auto [type, member] : llvm::zip(types, ordinary))
      faults.ordinary.push_back(
          type.isF32() ? Attribute(FloatAttr::get(type, double(member)))
                       : IntegerAttr::get(type, int64_t(member)));
    return faults;
  }

private:
  bool hasNaN(const Tuple &tuple) const {
    return llvm::any_of(llvm::zip(types, tuple), [](auto member) {
      auto [type, value] = member;
      return type.isF32() && std::isnan(double(value));
    });
  }

  /// Integers are small, so that equal ones are common, and not negative, as
  /// they are usually counts, positions or keys.
  Tuple draw() {
    return llvm::map_to_vector(types, [&](Type type) -> Scalar {
      if (type.isF32())
        return std::ldexp(static_cast<double>(random() >> 11), -51) - 2;
      return uint64_t{random() % (type.isInteger(1) ? 2 : 8)};
    });
  }

  Tuple combine(const Tuple &earlier, const Tuple &later) const {
    Tuple registers = earlier;
    registers.append(later);
    registers.resize(program.getRegisterCount());
    program.run(registers);
    return llvm::map_to_vector(
        program.results, [&](unsigned result) { return registers[result]; });
  }

  /// NaN is taken to mean that the tuple was outside the combiner's domain.
  bool differ(const Tuple &lhs, const Tuple &rhs) const {
    return llvm::any_of(llvm::zip(types, lhs, rhs), [](auto members) {
      auto [type, a, b] = members;
      if (!type.isF32())
        return int64_t(a) != int64_t(b);
      double scale = 1 + std::min(std::abs(double(a)), std::abs(double(b)));
      return std::abs(double(a) - double(b)) > tolerance * scale;
    });
  }

  std::string format(const Tuple &tuple) const {
    std::string text;
    llvm::raw_string_ostream stream(text);
    llvm::interleaveComma(llvm::zip(types, tuple), stream, [&](auto member) {
      auto [type, value] = member;
      if (type.isF32())
        stream << llvm::format("%g", double(value));
      else
        stream << int64_t(value);
    });
    return "(" + text + ")";
  }

  ScanOp scan;
  const ScalarProgram &program;
  SmallVector<Type> types;
  Tuple identity;
  std::mt19937_64 random;
};

} // namespace

IdentityFaults ssm::findIdentityFaults(ScanOp scan) {
  auto isScalarOp = [](Operation &op) {
    return op.getNumResults() == 1 && op.getNumRegions() == 0;
  };
  if (!llvm::all_of(scan.getBody()->without_terminator(), isScalarOp))
    return {};
  std::optional<ScalarProgram> program =
      llvm::expectedToOptional(compileBlock(*scan.getBody()));
  return program ? CombinerCheck(scan, *program).findFaults()
                 : IdentityFaults();
}

llvm::Error ssm::checkCombiners(ModuleOp module) {
  SmallVector<ScanOp> scans;
  module.walk([&](ScanOp scan) { scans.push_back(scan); });
  for (ScanOp scan : scans) {
    llvm::Expected<ScalarProgram> program = compileBlock(*scan.getBody());
    if (!program)
      return program.takeError();
    if (llvm::Error error = CombinerCheck(scan, *program).run())
      return error;
  }
  return llvm::Error::success();
}
