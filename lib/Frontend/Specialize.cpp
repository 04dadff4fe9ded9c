#include "CheckExtents.h"
#include "Variant.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SPECIALIZEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// Whether a declaration derives the extent of `axis` from other axes.
static bool isDerived(KernelOp kernel, StringAttr axis) {
  if (SequencesOp sequences = findSequences(kernel);
      sequences && sequences.getSequenceAttr() == axis)
    return true;
  return llvm::any_of(kernel.getOps<FactorOp>(), [&](FactorOp factor) {
    return factor.getOuterAttr() == axis || factor.getInnerAttr() == axis;
  });
}

/// Gives static axes their extents. An axis that only absent inputs name is
/// empty; `sourceAxes` are those that any input names.
static LogicalResult bindExtents(KernelOp kernel, const Variant &variant,
                                 const AxisSet &sourceAxes) {
  auto builder = OpBuilder::atBlockBegin(kernel.getBody());
  AxisSet presentAxes = getInputAxes(kernel);
  for (StringAttr axis : sourceAxes) {
    AxisOp declaration = findDeclaration(kernel, axis);
    bool isNamed = presentAxes.contains(axis);
    if (declaration && !declaration.getExtent()) {
      if (isNamed && !variant.extents.contains(axis))
        return emitError(declaration.getLoc())
               << "axis '" << axis.getValue() << "' is static; bind it with "
               << axis.getValue() << "=EXTENT";
      declaration.getExtentMutable().assign(arith::ConstantIntOp::create(
          builder, declaration.getLoc(), isNamed ? variant.extents.at(axis) : 0,
          64));
    } else if (!declaration && !isNamed && !isDerived(kernel, axis)) {
      Location loc = kernel.getLoc();
      AxisOp::create(builder, loc, axis,
                     arith::ConstantIntOp::create(builder, loc, 0, 64),
                     IntegerAttr());
    }
  }
  return success();
}

static SmallVector<Value> buildLimits(OpBuilder &builder, Location loc,
                                      Type storage) {
  std::array<float, 3> limits = {INT8_MAX, 0, 1};
  if (auto type = dyn_cast<FloatType>(storage)) {
    const llvm::fltSemantics &format = type.getFloatSemantics();
    // The GPU's fast functions flush what is below the normal range of f32.
    limits = {APFloat::getLargest(format).convertToFloat(),
              std::ldexp(1.0F, 1 - static_cast<int>(type.getFPMantissaWidth())),
              std::max(APFloat::getSmallest(format).convertToFloat(),
                       std::numeric_limits<float>::min())};
  }
  return llvm::map_to_vector(limits, [&](float limit) -> Value {
    return arith::ConstantOp::create(builder, loc,
                                     builder.getF32FloatAttr(limit));
  });
}

static void bindBuffer(Value buffer, Type storage) {
  IRRewriter rewriter(buffer.getContext());
  for (Operation *user : llvm::make_early_inc_range(buffer.getUsers())) {
    rewriter.setInsertionPoint(user);
    auto createFlag = [&] {
      return arith::ConstantIntOp::create(rewriter, user->getLoc(),
                                          storage ? 1 : 0, 1);
    };
    llvm::TypeSwitch<Operation *>(user)
        .Case([&](PresentOp op) { rewriter.replaceOp(op, createFlag()); })
        .Case([&](LimitsOp op) {
          rewriter.replaceOp(
              op, buildLimits(rewriter, op.getLoc(),
                              storage ? storage : rewriter.getF32Type()));
        })
        .Case([&](AccessOpInterface access) {
          if (!storage)
            access.getConditionMutable().assign(createFlag());
        })
        .Case([&](GemmOpInterface gemm) {
          gemm.getLikeMutable().clear();
          if (storage && storage.getIntOrFloatBitWidth() == 8)
            gemm.setPrecision(rewriter.getBF16Type());
          else if (storage && !(storage.isF16() && gemm.getWide()))
            gemm.setPrecision(storage);
        });
  }
}

static void bindArguments(KernelOp kernel) {
  auto builder = OpBuilder::atBlockBegin(kernel.getBody());
  for (Value argument : kernel.getBody()->getArguments()) {
    ArgumentAttr info = kernel.getInfo(argument);
    if (info.isBuffer())
      bindBuffer(argument, info.getStorage());
    else if (info.getKind() == ArgumentKind::Option)
      argument.replaceAllUsesWith(arith::ConstantOp::create(
          builder, argument.getLoc(), info.getValue()));
  }
  kernel.walk([&](GemmOpInterface gemm) {
    if (!gemm.getPrecision())
      gemm.setPrecision(builder.getF32Type());
    gemm.setWide(false);
  });
}

// A static axis's twin goes out of its carry.
LogicalResult ssm::bindTwins(KernelOp kernel) {
  SmallVector<AxisOp> twins;
  kernel.walk([&](AxisOp axis) {
    if (axis.getModel() && !axis.getExtent())
      twins.push_back(axis);
  });
  for (AxisOp twin : twins) {
    if (CarryOp carry = findCarryOfChunk(twin, twin.getModelAttr()))
      twin.setLimitAttr(carry.getChunkAttr());
    else
      twin->moveAfter(findDeclaration(kernel, twin.getModelAttr()));
    OpBuilder builder(twin);
    twin.getExtentMutable().assign(
        ExtentOp::create(builder, twin.getLoc(), twin.getModelAttr()));
  }
  if (failed(simplifyKernel(kernel)))
    return failure();
  for (AxisOp twin : kernel.getOps<AxisOp>())
    if (twin.getModel() && !getStaticExtent(kernel, twin.getNameAttr()))
      return emitError(twin.getLoc(), "axis '")
             << *twin.getModel()
             << "' is not static in this variant, so it can have no twin";
  return success();
}

LogicalResult ssm::bindVariant(KernelOp kernel, ArrayRef<std::string> bindings,
                               bool exactStrides) {
  FailureOr<Variant> variant = resolveVariant(kernel, bindings);
  if (failed(variant))
    return failure();
  AxisSet sourceAxes = getInputAxes(kernel);
  kernel.setSignatureAttr(variant->signature);
  kernel.setSpecialized(true);
  kernel.setExactStrides(exactStrides);
  bindArguments(kernel);
  if (failed(bindExtents(kernel, *variant, sourceAxes)) ||
      failed(bindTwins(kernel)))
    return failure();
  limitRunTimeExtents(kernel);
  return success();
}

void ssm::dropDetaches(KernelOp kernel) {
  kernel.walk([](math::CopySignOp op) {
    if (op->hasAttr(SSMDialect::DetachedAttrHelper::getNameStr()))
      IRRewriter(op).replaceOp(op, op.getLhs());
  });
}

void ssm::dropUnstoredOutputs(KernelOp kernel) {
  SmallVector<Attribute> signature;
  for (Value argument : kernel.getBody()->getArguments()) {
    ArgumentAttr info = kernel.getInfo(argument);
    if (info.getKind() == ArgumentKind::Out && argument.use_empty())
      info =
          ArgumentAttr::get(kernel.getContext(), info.getName(), info.getKind(),
                            info.getOptional(), {}, {}, {}, {}, {});
    signature.push_back(info);
  }
  kernel.setSignatureAttr(ArrayAttr::get(kernel.getContext(), signature));
}

namespace {
struct SpecializePass : ssm::impl::SpecializePassBase<SpecializePass> {
  using Base::Base;

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      // Launches that are written out are past the rules of the language.
      bool isSource =
          kernel.getSpecialized() || kernel.getOps<LaunchOp>().empty();
      if ((isSource && failed(checkSource(kernel, getArgument()))) ||
          failed(bindVariant(kernel, *bindings, exactStrides)))
        return signalPassFailure();
      dropDetaches(kernel);
      dropUnstoredOutputs(kernel);
    }
  }
};
} // namespace
