// The rules for arith and math ops.

#include "Derivation.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "ssm/Frontend/Rewrites.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::ssm;

Value AdjointBuilder::constant(double value) {
  return arith::ConstantOp::create(*this,
                                   getF32FloatAttr(static_cast<float>(value)));
}

Value AdjointBuilder::add(Value lhs, Value rhs) {
  if (lhs && rhs)
    return arith::AddFOp::create(*this, lhs, rhs);
  return lhs ? lhs : rhs;
}

Value AdjointBuilder::multiply(Value lhs, Value rhs) {
  return lhs && rhs ? arith::MulFOp::create(*this, lhs, rhs) : Value();
}

Value AdjointBuilder::negate(Value value) {
  return arith::NegFOp::create(*this, value);
}

Value AdjointBuilder::keepIf(Value condition, Value adjoint) {
  if (!condition)
    return adjoint;
  return arith::SelectOp::create(*this, condition, adjoint, constant(0));
}

Value AdjointBuilder::keepUnless(Value condition, Value adjoint) {
  if (!condition)
    return {};
  return arith::SelectOp::create(*this, condition, constant(0), adjoint);
}

/// `adjoint * factor`, as `(a * factor) * b` if the adjoint is `a * b` and the
/// kernel has `b * factor`. For `decay * previous state`, the inner product is
/// what the reverse scan carries anyway.
static Value multiplySharing(AdjointBuilder &builder, Value adjoint,
                             Value factor) {
  if (auto product = adjoint.getDefiningOp<arith::MulFOp>())
    for (Operation *user : factor.getUsers())
      if (isa<arith::MulFOp>(user) && user != product &&
          product.getRhs() != factor &&
          llvm::is_contained(user->getOperands(), product.getRhs()))
        return builder.multiply(builder.multiply(product.getLhs(), factor),
                                product.getRhs());
  return builder.multiply(adjoint, factor);
}

/// The operand that a tie goes to in the kernel's maximum of `a` and `b`, or
/// null if it takes none.
static Value findTieWinner(Value a, Value b) {
  Operation *first = nullptr;
  for (Operation *user : a.getUsers())
    if (isa<arith::MaximumFOp, arith::MaxNumFOp>(user) && a != b &&
        llvm::is_contained(user->getOperands(), b) &&
        (!first || (user->getBlock() == first->getBlock() &&
                    user->isBeforeInBlock(first))))
      first = user;
  return first ? first->getOperand(0) : Value();
}

/// The adjoint of the only operand of `op`. It is null for a step function.
static Value pullBackUnary(AdjointBuilder &b, Operation *op, Value adjoint) {
  Value x = op->getOperand(0);
  Value y = op->getResult(0);
  auto times = [&](Value slope) { return b.multiply(adjoint, slope); };
  auto over = [&](Value divisor) -> Value {
    return arith::DivFOp::create(b, adjoint, divisor);
  };
  auto scaled = [&](Value value, double factor) {
    return b.multiply(value, b.constant(factor));
  };
  auto compare = [&](arith::CmpFPredicate predicate) -> Value {
    return arith::CmpFOp::create(b, predicate, x, b.constant(0));
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::NegFOp) { return b.negate(adjoint); })
      .Case([&](math::ExpOp) { return multiplySharing(b, adjoint, y); })
      .Case([&](math::Exp2Op) {
        return scaled(multiplySharing(b, adjoint, y), std::numbers::ln2);
      })
      .Case([&](math::ExpM1Op) { return times(math::ExpOp::create(b, x)); })
      .Case([&](math::LogOp) { return over(x); })
      .Case([&](math::Log2Op) { return scaled(over(x), std::numbers::log2e); })
      .Case([&](math::Log1pOp) { return over(b.add(x, b.constant(1))); })
      .Case([&](math::SinOp) { return times(math::CosOp::create(b, x)); })
      .Case([&](math::CosOp) {
        return b.negate(times(math::SinOp::create(b, x)));
      })
      .Case([&](math::TanhOp) {
        Value square = b.multiply(y, y);
        return times(arith::SubFOp::create(b, b.constant(1), square));
      })
      .Case([&](math::SqrtOp) { return scaled(over(y), 0.5); })
      .Case([&](math::RsqrtOp) {
        return scaled(times(b.multiply(b.multiply(y, y), y)), -0.5);
      })
      .Case([&](math::AbsFOp) {
        // Beside max(a, b), |a - b| is the larger less the smaller.
        auto gap = x.getDefiningOp<arith::SubFOp>();
        if (Value larger =
                gap ? findTieWinner(gap.getLhs(), gap.getRhs()) : Value()) {
          Value falls =
              compare(larger == gap.getLhs() ? arith::CmpFPredicate::OLT
                                             : arith::CmpFPredicate::OLE);
          return Value(
              arith::SelectOp::create(b, falls, b.negate(adjoint), adjoint));
        }
        Value rising = b.keepIf(compare(arith::CmpFPredicate::OGT), adjoint);
        Value falling = b.negate(adjoint);
        return Value(arith::SelectOp::create(
            b, compare(arith::CmpFPredicate::OLT), falling, rising));
      })
      .Default([](Operation *) { return Value(); });
}

void ssm::pullBackElementwise(AdjointBuilder &b, Operation *op, Value adjoint,
                              function_ref<void(Value, Value)> give) {
  if (op->getNumOperands() == 0 ||
      op->hasAttr(SSMDialect::DetachedAttrHelper::getNameStr()))
    return;
  Value result = op->getResult(0);
  // The chain rule would multiply 0 by an exponential that has overflowed.
  if (Value x = matchLogistic(result)) {
    Value rest = arith::SubFOp::create(b, b.constant(1), result);
    give(x, b.negate(b.multiply(adjoint, b.multiply(result, rest))));
    return;
  }

  OperandRange operands = op->getOperands();
  auto giveProduct = [&] {
    give(operands[0], b.multiply(adjoint, operands[1]));
    give(operands[1], b.multiply(adjoint, operands[0]));
  };
  auto giveChoice = [&](Value isFirst, Value first, Value second) {
    give(first, b.keepIf(isFirst, adjoint));
    give(second, b.keepUnless(isFirst, adjoint));
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::AddFOp) {
        give(operands[0], adjoint);
        give(operands[1], adjoint);
      })
      .Case([&](arith::SubFOp) {
        give(operands[0], adjoint);
        give(operands[1], b.negate(adjoint));
      })
      .Case([&](arith::MulFOp) { giveProduct(); })
      .Case([&](math::FmaOp) {
        giveProduct();
        give(operands[2], adjoint);
      })
      .Case([&](arith::DivFOp) {
        Value share = arith::DivFOp::create(b, adjoint, operands[1]);
        give(operands[0], share);
        give(operands[1], b.negate(b.multiply(share, result)));
      })
      .Case([&](arith::SelectOp) {
        giveChoice(operands[0], operands[1], operands[2]);
      })
      .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
            arith::MinNumFOp>([&](auto) {
        // A tie goes to the first operand: a clamp passes its bound's gradient.
        Value first = operands[0], second = operands[1];
        // A maximum and a minimum of one pair sort it, so each takes one.
        if (isa<arith::MinimumFOp, arith::MinNumFOp>(op) &&
            findTieWinner(first, second) == first)
          std::swap(first, second);
        giveChoice(
            arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, result, first),
            first, second);
      })
      .Case([&](math::CopySignOp) {
        Value term = adjoint;
        for (Value operand : operands)
          term = b.multiply(
              term, math::CopySignOp::create(b, b.constant(1), operand));
        give(operands[0], term);
      })
      .Default([&](Operation *) {
        if (Value term = pullBackUnary(b, op, adjoint))
          give(operands[0], term);
      });
}
