#include "ssm/Frontend/Rewrites.h"

#include "Requirements.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "ssm/Analysis/Axes.h"

using namespace mlir;
using namespace mlir::ssm;

static LogicalResult foldStaticExtent(ExtentOp op, PatternRewriter &rewriter) {
  std::optional<int64_t> extent =
      getStaticExtent(op->getParentOfType<KernelOp>(), op.getAxisAttr());
  if (!extent)
    return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantIntOp>(op, *extent, 64);
  return success();
}

static LogicalResult eraseMetRequirement(RequireOp op,
                                         PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

static LogicalResult checkExtent(KernelOp kernel, AxisOp op) {
  std::optional<int64_t> extent = getStaticExtent(kernel, op.getNameAttr());
  IntegerAttr limit = op.getLimitAttr();
  auto emitAxisError = [&] {
    return emitError(op.getLoc(), "axis '") << op.getName() << "' ";
  };
  if (extent && *extent < 0)
    return emitAxisError() << "has the negative extent " << *extent;
  if (limit && op.getExtent() && !extent)
    return emitAxisError() << "has a limit, so its extent must be a constant "
                              "in each variant";
  if (limit && extent && *extent > limit.getInt())
    return emitAxisError() << "has extent " << *extent << ", past the limit of "
                           << limit.getInt();
  return success();
}

LogicalResult ssm::simplifyKernel(KernelOp kernel) {
  describeStaticExtents(kernel);
  MLIRContext *context = kernel.getContext();
  RewritePatternSet patterns(context);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    name.getCanonicalizationPatterns(patterns, context);
  patterns.add(foldStaticExtent);
  patterns.add(eraseMetRequirement);
  FrozenRewritePatternSet frozen(std::move(patterns));

  // Each sweep may fold one more extent that depends on another.
  auto config = GreedyRewriteConfig().setUseTopDownTraversal().setMaxIterations(
      GreedyRewriteConfig::kNoLimit);
  for (bool merged = true; merged;) {
    if (failed(applyPatternsGreedily(kernel, frozen, config)))
      return emitError(kernel.getLoc(), "simplification did not converge");
    IRRewriter rewriter(context);
    DominanceInfo dominance(kernel);
    merged = false;
    eliminateCommonSubExpressions(rewriter, dominance, kernel, &merged);
  }

  for (Operation &op : *kernel.getBody()) {
    if (auto require = dyn_cast<RequireOp>(op);
        require && matchPattern(require.getCondition(), m_Zero()))
      return emitError(op.getLoc(), require.getMessage());
    if (auto axis = dyn_cast<AxisOp>(op);
        axis && failed(checkExtent(kernel, axis)))
      return failure();
    if (auto mimo = dyn_cast<MimoChunkOp>(op);
        mimo && mimo.getAngle() &&
        getStaticExtent(kernel, mimo.getHalvesAttr()).value_or(2) != 2)
      return emitError(op.getLoc(), "axis '")
             << *mimo.getHalves() << "' must have extent 2, to make pairs";
  }
  return success();
}
