#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDAXESPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
class AxisExpander {
public:
  explicit AxisExpander(KernelOp kernel)
      : kernel(kernel), builder(kernel.getLoc(), kernel.getContext()) {}

  LogicalResult run() {
    AxisSet sized = getInputAxes(kernel);
    for (Operation &op : *kernel.getBody()) {
      if (auto axis = dyn_cast<AxisOp>(op))
        sized.insert(axis.getNameAttr());
      if (auto factor = dyn_cast<FactorOp>(op);
          factor && failed(declareFactors(factor, sized)))
        return failure();
    }

    rewriteEach<LoadOp, StoreOp>([&](auto access) { spellOutIndices(access); });
    rewriteEach<ReduceOp, ContractOp, MimoChunkOp>(
        [&](auto op) { expand(op); });
    rewriteEach<IndexOp>([&](IndexOp op) { expand(op); });
    for (FactorOp factor :
         llvm::make_early_inc_range(kernel.getOps<FactorOp>()))
      factor.erase();
    return simplifyKernel(kernel);
  }

private:
  void moveTo(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
  }

  template <typename... Ops>
  void rewriteEach(auto rewrite) {
    kernel.walk([&](Operation *op) {
      moveTo(op);
      llvm::TypeSwitch<Operation *>(op).Case<Ops...>(rewrite);
    });
  }

  Value createConstant(int64_t value) {
    return arith::ConstantIntOp::create(builder, value, 64);
  }

  Value createExtent(StringAttr axis) {
    return ExtentOp::create(builder, axis);
  }

  /// Declares the factor whose extent nothing gives, and requires that the
  /// extents fit.
  LogicalResult declareFactors(FactorOp op, AxisSet &sized) {
    moveTo(op);
    bool padded = op.getPadded();
    StringAttr divisor = op.getInnerAttr();
    StringAttr quotient = op.getOuterAttr();
    if (!sized.contains(divisor) && !padded)
      std::swap(divisor, quotient);
    if (!sized.contains(divisor))
      return emitError(op.getLoc())
             << "in this variant nothing gives the extent of axis '"
             << divisor.getValue() << "'";

    Value whole = createExtent(op.getAxisAttr());
    Value part = createExtent(divisor);
    Value nonzero = arith::MaxSIOp::create(builder, part, createConstant(1));
    Value count =
        padded ? Value(arith::CeilDivSIOp::create(builder, whole, nonzero))
               : Value(arith::DivSIOp::create(builder, whole, nonzero));
    auto require = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs,
                       const char *format) {
      RequireOp::create(builder,
                        arith::CmpIOp::create(builder, predicate, lhs, rhs),
                        llvm::formatv(/*Validate=*/false, format, op.getAxis(),
                                      divisor.getValue(), quotient.getValue())
                            .str());
    };
    auto multiply = [&](Value parts) -> Value {
      return arith::MulIOp::create(builder, parts, part);
    };

    bool isDerived = sized.insert(quotient);
    if (padded)
      require(arith::CmpIPredicate::sge, multiply(count), whole,
              "axis '{0}' cannot be cut into parts along the empty axis '{1}'");
    if (padded && !isDerived)
      require(arith::CmpIPredicate::eq, createExtent(quotient), count,
              "the extent of '{2}' must be that of '{0}' over that of '{1}', "
              "rounded up");
    if (!padded && isDerived)
      require(arith::CmpIPredicate::eq, multiply(count), whole,
              "the extent of '{0}' must be a multiple of that of '{1}'");
    if (!padded && !isDerived)
      require(arith::CmpIPredicate::eq, multiply(createExtent(quotient)), whole,
              "the extent of '{0}' must be that of '{2}' times that of '{1}'");
    if (isDerived)
      AxisOp::create(builder, quotient, count, IntegerAttr());
    return success();
  }

  Value createPosition(StringAttr axis) {
    FactorOp factor = findFactoring(kernel, axis);
    if (!factor)
      return IndexOp::create(builder, axis);
    Value outer = createPosition(factor.getOuterAttr());
    Value start = arith::MulIOp::create(builder, outer,
                                        createExtent(factor.getInnerAttr()));
    return arith::AddIOp::create(builder, start,
                                 createPosition(factor.getInnerAttr()));
  }

  /// The bounds check of an access covers `axis`, but not padded factors of it.
  Value createFactorsAreNotPadding(StringAttr axis) {
    FactorOp factor = findFactoring(kernel, axis);
    if (!factor)
      return {};
    return createIsNotPadding(builder, builder.getLoc(), kernel,
                              {factor.getOuterAttr(), factor.getInnerAttr()});
  }

  Value conjoin(Value condition, Value more) {
    return createConjunction(builder, builder.getLoc(), condition, more);
  }

  template <typename AccessOp>
  void spellOutIndices(AccessOp op) {
    ArgumentAttr info = getArgumentInfo(op.getBuffer());
    ArrayRef<StringAttr> axes = op.getBuffer().getType().getAxes();
    Value condition = op.getCondition();
    SmallVector<Value> indices;
    SmallVector<StringAttr> inBounds;
    for (StringAttr axis : axes) {
      Value index = op.getIndex(axis);
      auto position = index ? index.getDefiningOp<IndexOp>() : IndexOp();
      bool isSafe = op.isInBounds(axis);
      if (!index || (position && position.getAxisAttr() == axis)) {
        index = createPosition(axis);
        isSafe = !isPadded(kernel, axis);
        condition = conjoin(condition, createFactorsAreNotPadding(axis));
      }
      if (kernel.getExactStrides() && info && info.isBroadcast(axis)) {
        if (!isSafe)
          condition = conjoin(
              condition, createInBounds(builder, op.getLoc(), index, axis));
        index = createConstant(0);
        // The load no longer varies over the axis, so it runs even if that is
        // empty.
        isSafe = getStaticExtent(kernel, axis).value_or(0) > 0;
      }
      indices.push_back(index);
      if (isSafe)
        inBounds.push_back(axis);
    }
    op.getIndicesMutable().assign(indices);
    if (condition)
      op.getConditionMutable().assign(condition);
    op.setIndexedAttr(getAxesAttr(op.getContext(), axes));
    op.setInBoundsAttr(inBounds.empty()
                           ? ArrayAttr()
                           : getAxesAttr(op.getContext(), inBounds));
  }

  ArrayAttr getFactors(ArrayAttr axes) {
    return getAxesAttr(kernel.getContext(),
                       getLeafAxes(kernel, getAxisNames(axes)).getArrayRef());
  }

  /// Makes `operand` neutral at the padding of `axes`.
  void maskPadding(OpOperand &operand, ArrayAttr axes, float neutral) {
    Value isReal = createIsNotPadding(builder, builder.getLoc(), kernel,
                                      getAxisNames(axes));
    if (isReal)
      operand.set(arith::SelectOp::create(
          builder, isReal, operand.get(),
          arith::ConstantOp::create(builder,
                                    builder.getF32FloatAttr(neutral))));
  }

  void expand(ReduceOp op) {
    float neutral = 0;
    if (op.getKind() != ReduceKind::Add)
      neutral = op.getKind() == ReduceKind::Min ? INFINITY : -INFINITY;
    maskPadding(op.getValueMutable(), op.getAxes(), neutral);
    op.setAxesAttr(getFactors(op.getAxes()));
  }

  void expand(ContractOp op) {
    maskPadding(op.getLhsMutable(), op.getAxes(), 0);
    maskPadding(op.getRhsMutable(), op.getAxes(), 0);
    op.setAxesAttr(getFactors(op.getAxes()));
  }

  void expand(MimoChunkOp op) {
    op.setKeysAttr(getFactors(op.getKeys()));
    op.setValuesAttr(getFactors(op.getValues()));
    op.setRanksAttr(getFactors(op.getRanks()));
  }

  void expand(IndexOp op) {
    if (findFactoring(kernel, op.getAxisAttr()))
      op.replaceAllUsesWith(createPosition(op.getAxisAttr()));
  }

  KernelOp kernel;
  ImplicitLocOpBuilder builder;
};

struct ExpandAxesPass : ssm::impl::ExpandAxesPassBase<ExpandAxesPass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(requireForm(kernel, Form::SequencesExpanded, getArgument())) ||
          failed(AxisExpander(kernel).run()))
        return signalPassFailure();
  }
};
} // namespace
