#include "ssm/Frontend/Rewrites.h"

#include "CheckExtents.h"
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

LogicalResult ssm::simplifyKernel(KernelOp kernel) {
  describeStaticExtents(kernel);
  if (failed(checkExtentArithmetic(kernel)))
    return failure();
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

  if (failed(checkStaticExtents(kernel)))
    return failure();
  for (Operation &op : *kernel.getBody()) {
    if (auto require = dyn_cast<RequireOp>(op);
        require && matchPattern(require.getCondition(), m_Zero()))
      return emitError(op.getLoc(), require.getMessage());
    if (auto mimo = dyn_cast<MimoChunkOp>(op);
        mimo && mimo.getAngle() &&
        getStaticExtent(kernel, mimo.getHalvesAttr()).value_or(2) != 2)
      return emitError(op.getLoc(), "axis '")
             << *mimo.getHalves() << "' must have extent 2, to make pairs";
  }
  return success();
}
