#include "mlir/IR/Matchers.h"
#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Support/FoldingBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

#include <array>
#include <numbers>

namespace mlir::ssm {
#define GEN_PASS_DEF_APPROXIMATEMATHPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
// Minimax fits of f(x) / x = 1 + c[0] v + c[1] v^2 + ..., each with a relative
// error below 2.4e-7 on its range. v is x, except for tanh, where it is x^2.
constexpr std::array log1pFromZeroToOne{
    -0.499981791F, 0.332840621F,  -0.245368645F,  0.178472057F,
    -0.109022863F, 0.0449866094F, -0.00877894554F};
constexpr float log1pRange = 0.25F;
constexpr std::array log1pNearZero{-0.500003517F, 0.333339244F,  -0.249540567F,
                                   0.199452668F,  -0.181193486F, 0.157346338F};
constexpr float expm1Range = 0.5F;
constexpr std::array expm1NearZero{0.499999821F, 0.166661352F, 0.0416689701F,
                                   0.0084023932F, 0.00138757506F};
constexpr float tanhRange = 0.55F;
constexpr std::array tanhNearZero{-0.333329469F, 0.133207247F, -0.0526718125F,
                                  0.0164375808F};

constexpr auto approximate = arith::FastMathFlags::afn;
} // namespace

Value ssm::matchLogistic(Value value) {
  auto quotient = value.getDefiningOp<arith::DivFOp>();
  if (!quotient || !matchPattern(quotient.getLhs(), m_OneFloat()))
    return {};
  auto sum = quotient.getRhs().getDefiningOp<arith::AddFOp>();
  if (!sum || !matchPattern(sum.getRhs(), m_OneFloat()))
    return {};
  auto power = sum.getLhs().getDefiningOp<math::ExpOp>();
  return power ? power.getOperand() : Value();
}

Value ssm::reduceAngle(ImplicitLocOpBuilder &builder, Value angle) {
  FoldingBuilder b(builder.getLoc(), builder);
  auto fma = [&](Value x, double factor, Value term) -> Value {
    return math::FmaOp::create(b, x, b.f32(static_cast<float>(factor)), term);
  };
  constexpr double turn = 2 * std::numbers::pi;
  constexpr auto turnHigh = static_cast<float>(turn);
  // Adding this rounds to an integer, and leaves the SFU's pipe alone.
  constexpr float rounder = 0x1.8p23;
  Value shifted = fma(angle, 1 / turn, b.f32(rounder));
  Value turns = b.addF(shifted, b.f32(-rounder));
  return fma(turns, turnHigh - turn, fma(turns, -turnHigh, angle));
}

/// The `x` for which `op` selects on `x > 0`, or null.
static Value matchSelectOnPositive(arith::SelectOp op) {
  auto test = op.getCondition().getDefiningOp<arith::CmpFOp>();
  if (test && test.getPredicate() == arith::CmpFPredicate::OGT &&
      matchPattern(test.getRhs(), m_AnyZeroFloat()))
    return test.getLhs();
  return {};
}

static Value matchNegation(Value value) {
  auto negation = value.getDefiningOp<arith::NegFOp>();
  return negation ? negation.getOperand() : Value();
}

/// The `x` for which `value` is `-|x|`, or null.
static Value matchNegativeMagnitude(Value value) {
  if (Value negated = matchNegation(value))
    if (auto magnitude = negated.getDefiningOp<math::AbsFOp>())
      return magnitude.getOperand();
  auto select = value.getDefiningOp<arith::SelectOp>();
  Value x = select ? matchSelectOnPositive(select) : Value();
  if (x && select.getFalseValue() == x &&
      matchNegation(select.getTrueValue()) == x)
    return x;
  return {};
}

/// The values that only scale what is stored to 16-bit outputs, or the terms of
/// a sum that is. An error of 2^-11 in them is like a rounding of each term,
/// and cannot compound.
static DenseSet<Value> findCoarseValues(ArrayRef<Operation *> usersFirst) {
  DenseSet<Value> coarse;
  auto isCoarseUser = [&](Operation *user) {
    if (auto store = dyn_cast<StoreOp>(user)) {
      ArgumentAttr info = getArgumentInfo(store.getBuffer());
      return info && info.getKind() == ArgumentKind::Out &&
             isa_and_present<Float16Type, BFloat16Type>(info.getStorage());
    }
    auto reduce = dyn_cast<ReduceOp>(user);
    return (isa<arith::MulFOp, arith::NegFOp, arith::SelectOp>(user) ||
            (reduce && reduce.getKind() == ReduceKind::Add)) &&
           coarse.contains(user->getResult(0));
  };
  for (Operation *op : usersFirst)
    if (op->getNumResults() == 1 && llvm::all_of(op->getUsers(), isCoarseUser))
      coarse.insert(op->getResult(0));
  return coarse;
}

namespace {
class MathApproximator {
public:
  explicit MathApproximator(KernelOp kernel)
      : analysis(kernel), builder(kernel.getLoc(), kernel.getContext()) {
    kernel.walk([&](Operation *op) { usersFirst.push_back(op); });
    std::ranges::reverse(usersFirst);
    coarse = findCoarseValues(usersFirst);
  }

  /// Users go first, so that each op still sees its operands as written.
  void run() {
    for (Operation *op : usersFirst) {
      builder.setInsertionPoint(op);
      builder.setLoc(op->getLoc());
      if (Value replacement = rewrite(op))
        op->getResult(0).replaceAllUsesWith(replacement);
    }
  }

private:
  /// The value that replaces `op`'s, or null if it stays.
  Value rewrite(Operation *op) {
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](math::ExpOp op) { return exp(op.getOperand()); })
        .Case([&](math::ExpM1Op op) { return expm1(op.getOperand()); })
        .Case([&](math::LogOp op) { return log(op.getOperand()); })
        .Case([&](math::Log1pOp op) { return log1p(op.getOperand()); })
        .Case([&](math::TanhOp op) { return rewriteTanh(op); })
        .Case([&](arith::DivFOp op) { return rewriteDivision(op); })
        .Case([&](arith::MulFOp op) { return rewriteSilu(op); })
        .Case([&](arith::SelectOp op) { return rewritePositivePart(op); })
        .Case<math::SinOp, math::CosOp>([&](auto op) {
          return instruction<decltype(op)>(
              reduceAngle(builder, op.getOperand()));
        })
        .Case<math::Exp2Op, math::Log2Op, math::SqrtOp, math::RsqrtOp>(
            [&](auto op) { return instruction<decltype(op)>(op.getOperand()); })
        .Default([](Operation *) { return Value(); });
  }

  Value constant(double value) {
    return arith::ConstantOp::create(
        builder, builder.getF32FloatAttr(static_cast<float>(value)));
  }
  Value add(Value a, Value b) { return arith::AddFOp::create(builder, a, b); }
  Value mul(Value a, Value b) { return arith::MulFOp::create(builder, a, b); }
  Value fma(Value a, Value b, Value c) {
    return math::FmaOp::create(builder, a, b, c);
  }
  Value reciprocal(Value x) {
    return arith::DivFOp::create(builder, constant(1), x, approximate);
  }
  template <typename Op>
  Value instruction(Value x) {
    return Op::create(builder, x, approximate);
  }

  size_t countAxes(Value value) { return analysis.getAxes(value).size(); }

  /// `x * factor`, with the constant moved to where it is applied least often.
  Value scale(Value x, double factor) {
    if (Value signless = matchNegativeMagnitude(x))
      return mul(math::AbsFOp::create(builder, signless), constant(-factor));
    if (Value negated = matchNegation(x))
      return scale(negated, -factor);
    if (auto product = x.getDefiningOp<arith::MulFOp>()) {
      Value wide = product.getLhs();
      Value narrow = product.getRhs();
      if (countAxes(wide) < countAxes(narrow))
        std::swap(wide, narrow);
      if (countAxes(narrow) < countAxes(x))
        return mul(wide, scale(narrow, factor));
    }
    return mul(x, constant(factor));
  }

  /// `x * (1 + c[0] v + c[1] v^2 + ...)`
  Value series(Value x, Value v, ArrayRef<float> coefficients) {
    Value sum = constant(coefficients.back());
    for (float coefficient : llvm::reverse(coefficients.drop_back()))
      sum = fma(sum, v, constant(coefficient));
    return mul(x, fma(sum, v, constant(1)));
  }

  Value selectNearZero(Value x, float range, Value near, Value far) {
    Value isNear = arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT,
                                         math::AbsFOp::create(builder, x),
                                         constant(range));
    return arith::SelectOp::create(builder, isNear, near, far);
  }

  Value exp(Value x) {
    return instruction<math::Exp2Op>(scale(x, std::numbers::log2e));
  }

  Value expm1(Value x) {
    Value near = series(x, x, expm1NearZero);
    return selectNearZero(x, expm1Range, near, add(exp(x), constant(-1)));
  }

  Value log(Value x) {
    Value binary = instruction<math::Log2Op>(x);
    return mul(binary, constant(std::numbers::ln2));
  }

  Value log1p(Value x) {
    // In softplus the argument lies in [0, 1], which one series covers.
    if (auto power = x.getDefiningOp<math::ExpOp>();
        power && matchNegativeMagnitude(power.getOperand()))
      return series(x, x, log1pFromZeroToOne);
    Value near = series(x, x, log1pNearZero);
    return selectNearZero(x, log1pRange, near, log(add(x, constant(1))));
  }

  Value rewriteTanh(math::TanhOp op) {
    Value x = op.getOperand();
    if (coarse.contains(op))
      return instruction<math::TanhOp>(x);
    Value near = series(x, mul(x, x), tanhNearZero);
    Value power = instruction<math::Exp2Op>(scale(x, 2 * std::numbers::log2e));
    Value share = reciprocal(add(power, constant(1)));
    return selectNearZero(x, tanhRange, near,
                          fma(share, constant(-2), constant(1)));
  }

  Value rewriteDivision(arith::DivFOp op) {
    if (Value x = matchLogistic(op); x && coarse.contains(op)) {
      Value centred = instruction<math::TanhOp>(scale(x, -0.5));
      return fma(centred, constant(0.5), constant(0.5));
    }
    return mul(op.getLhs(), reciprocal(op.getRhs()));
  }

  /// With `h = x / 2`, `x * sigmoid(x)` is `h * tanh(h) + h`.
  Value rewriteSilu(arith::MulFOp op) {
    for (auto [x, sigmoid] :
         {std::pair<Value, Value>(op.getLhs(), op.getRhs()),
          std::pair<Value, Value>(op.getRhs(), op.getLhs())}) {
      Value negated = matchLogistic(sigmoid);
      if (!negated || matchNegation(negated) != x || !coarse.contains(sigmoid))
        continue;
      Value half = scale(x, 0.5);
      return fma(half, instruction<math::TanhOp>(half), half);
    }
    return {};
  }

  /// `x > 0 ? x : 0` is one instruction as a maximum that ignores NaN.
  Value rewritePositivePart(arith::SelectOp op) {
    Value x = matchSelectOnPositive(op);
    if (x != op.getTrueValue() ||
        !matchPattern(op.getFalseValue(), m_PosZeroFloat()))
      return {};
    return arith::MaxNumFOp::create(builder, x, op.getFalseValue());
  }

  AxisAnalysis analysis;
  ImplicitLocOpBuilder builder;
  SmallVector<Operation *> usersFirst;
  DenseSet<Value> coarse;
};

struct ApproximateMathPass
    : ssm::impl::ApproximateMathPassBase<ApproximateMathPass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(requireForm(kernel, Form::Specialized, getArgument())))
        return signalPassFailure();
      MathApproximator(kernel).run();
      if (failed(simplifyKernel(kernel)))
        return signalPassFailure();
    }
  }
};
} // namespace
