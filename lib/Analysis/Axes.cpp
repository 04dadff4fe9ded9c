#include "ssm/Analysis/Axes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;

AxisSet ssm::getInputAxes(KernelOp kernel) {
  AxisSet axes;
  for (Value argument : kernel.getBody()->getArguments()) {
    ArgumentAttr info = kernel.getInfo(argument);
    if (info.isBuffer() && info.getKind() != ArgumentKind::Out &&
        (info.getStorage() || !kernel.getSpecialized()))
      axes.insert_range(cast<BufferType>(argument.getType()).getAxes());
  }
  return axes;
}

AxisOp ssm::findDeclaration(KernelOp kernel, StringAttr axis) {
  for (AxisOp declaration : kernel.getOps<AxisOp>())
    if (declaration.getNameAttr() == axis)
      return declaration;
  return {};
}

std::optional<int64_t> ssm::getStaticExtent(KernelOp kernel, StringAttr axis) {
  AxisOp declaration = findDeclaration(kernel, axis);
  APInt extent;
  if (declaration && declaration.getExtent() &&
      matchPattern(declaration.getExtent(), m_ConstantInt(&extent)))
    return extent.getSExtValue();
  return std::nullopt;
}

FactorOp ssm::findFactoring(KernelOp kernel, StringAttr axis) {
  for (FactorOp factor : kernel.getOps<FactorOp>())
    if (factor.getAxisAttr() == axis)
      return factor;
  return {};
}

SequencesOp ssm::findSequences(KernelOp kernel) {
  auto declarations = kernel.getOps<SequencesOp>();
  return declarations.empty() ? SequencesOp() : *declarations.begin();
}

/// `axes` and, depth first, their factors.
static AxisSet getFactorTree(KernelOp kernel, ArrayRef<StringAttr> axes) {
  AxisSet tree;
  SmallVector<StringAttr> stack(llvm::reverse(axes));
  SequencesOp sequences = findSequences(kernel);
  while (!stack.empty()) {
    StringAttr axis = stack.pop_back_val();
    if (sequences && axis == sequences.getSequenceAttr())
      axis = sequences.getBatchAttr();
    if (!tree.insert(axis))
      continue;
    if (FactorOp factor = findFactoring(kernel, axis))
      stack.append({factor.getInnerAttr(), factor.getOuterAttr()});
  }
  return tree;
}

AxisSet ssm::getLeafAxes(KernelOp kernel, ArrayRef<StringAttr> axes) {
  AxisSet leaves = getFactorTree(kernel, axes);
  leaves.remove_if(
      [&](StringAttr axis) { return findFactoring(kernel, axis) != nullptr; });
  return leaves;
}

bool ssm::isPadded(KernelOp kernel, StringAttr axis) {
  return llvm::any_of(getFactorTree(kernel, axis), [&](StringAttr part) {
    FactorOp factor = findFactoring(kernel, part);
    return factor && factor.getPadded();
  });
}

SmallVector<StringAttr> ssm::getCrossedAxes(Operation *op) {
  auto crossing = dyn_cast<CrossAxisOpInterface>(op);
  return crossing ? crossing.getCrossedAxes() : SmallVector<StringAttr>();
}

Value ssm::createInBounds(OpBuilder &builder, Location loc, Value index,
                          StringAttr axis) {
  // As an unsigned number, a negative index is past any extent.
  return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ult, index,
                               ExtentOp::create(builder, loc, axis));
}

Value ssm::createConjunction(OpBuilder &builder, Location loc, Value condition,
                             Value more) {
  if (condition && more)
    return arith::AndIOp::create(builder, loc, condition, more);
  return condition ? condition : more;
}

Value ssm::createIsNotPadding(OpBuilder &builder, Location loc, KernelOp kernel,
                              ArrayRef<StringAttr> axes) {
  Value condition;
  for (StringAttr axis : getFactorTree(kernel, axes))
    if (FactorOp factor = findFactoring(kernel, axis);
        factor && factor.getPadded())
      condition = createConjunction(
          builder, loc, condition,
          createInBounds(builder, loc, IndexOp::create(builder, loc, axis),
                         axis));
  return condition;
}
