#include "ssm/Analysis/Axes.h"

#include "mlir/IR/AttrTypeSubElements.h"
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

AxisOp ssm::findTwin(Operation *user, StringAttr axis) {
  for (Operation *scope = user; scope->getBlock() && !isa<KernelOp>(scope);
       scope = scope->getParentOp())
    for (AxisOp declaration : scope->getBlock()->getOps<AxisOp>())
      if (declaration.getNameAttr() == axis && declaration.getModel())
        return declaration;
  return {};
}

StringAttr ssm::getModelAxis(Operation *user, StringAttr axis) {
  AxisOp twin = findTwin(user, axis);
  return twin ? twin.getModelAttr() : axis;
}

CarryOp ssm::findCarryOfChunk(Operation *user, StringAttr axis) {
  axis = getModelAxis(user, axis);
  auto carry = user->getParentOfType<CarryOp>();
  while (carry && carry.getInnerAttr() != axis)
    carry = carry->getParentOfType<CarryOp>();
  return carry;
}

bool ssm::isRename(TakeOp take) {
  auto index = take.getIndex().getDefiningOp<IndexOp>();
  return index && index.getAxisAttr() != take.getAxisAttr() &&
         getModelAxis(take, index.getAxisAttr()) ==
             getModelAxis(take, take.getAxisAttr());
}

Value ssm::createRename(ImplicitLocOpBuilder &builder, Value value,
                        StringAttr from, StringAttr to) {
  return TakeOp::create(builder, value, from, IndexOp::create(builder, to),
                        Value());
}

StringAttr ssm::getOrCreateTwin(Operation *user, StringAttr axis,
                                StringRef suffix) {
  axis = getModelAxis(user, axis);
  auto twin = StringAttr::get(axis.getContext(), axis.getValue() + suffix);
  if (findTwin(user, twin))
    return twin;
  auto kernel = user->getParentOfType<KernelOp>();
  ImplicitLocOpBuilder b(user->getLoc(), user->getContext());
  IntegerAttr limit;
  Value extent;
  if (CarryOp carry = findCarryOfChunk(user, axis)) {
    b.setInsertionPointToStart(carry.getBody());
    limit = carry.getChunkAttr();
  } else if (AxisOp model = findDeclaration(kernel, axis)) {
    b.setInsertionPointAfter(model);
    std::tie(extent, limit) =
        std::pair(model.getExtent(), model.getLimitAttr());
  } else {
    // Whatever else gives the axis its extent comes before its first use.
    b.setInsertionPoint(kernel.getBody()->findAncestorOpInBlock(*user));
  }
  AxisOp::create(b, twin, extent ? extent : ExtentOp::create(b, axis), limit,
                 axis);
  return twin;
}

void ssm::renameAxes(Operation *root,
                     const DenseMap<StringAttr, StringAttr> &names) {
  AttrTypeReplacer renamer;
  renamer.addReplacement(
      [&](StringAttr name) { return names.lookup_or(name, name); });
  // Every string of these ops names an axis, but for a requirement's message.
  root->walk([&](Operation *op) {
    if (isa_and_present<SSMDialect>(op->getDialect()) && !isa<RequireOp>(op))
      for (NamedAttribute attribute : op->getAttrDictionary())
        op->setAttr(attribute.getName(), renamer.replace(attribute.getValue()));
  });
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
