// A GEMM reads an operand that is only loaded straight from the tile that TMA
// filled. One that is scaled first must pass through registers and a second
// tile, although a factor such as a norm could as well be applied elsewhere.

#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Support/FoldingBuilder.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_MOVESCALESPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// `loaded` times all of `factors`, which lack some of its static axes.
struct ScaledLoad {
  Value loaded;
  SmallVector<Value> factors;
  AxisSet factorAxes;
};

class ScaleMover {
public:
  explicit ScaleMover(KernelOp kernel) : kernel(kernel), analysis(kernel) {}

  /// Returns whether it has changed anything.
  bool visit(CarryOp carry, ContractOp contract, unsigned side);

private:
  bool collect(Value value, ScaledLoad &found) const;
  std::optional<ScaledLoad> match(Value value) const;
  OpOperand *findSmallFactor(Operation *op, const AxisSet &scaleAxes) const;
  void scaleResult(ContractOp contract, Value scale, const AxisSet &scaleAxes);

  KernelOp kernel;
  AxisAnalysis analysis;
};
} // namespace

/// Only bf16 has the range of f32, in which the products would have been.
static bool isLoadedBF16(Value value) {
  auto load = value.getDefiningOp<LoadOp>();
  ArgumentAttr info = load ? getArgumentInfo(load.getBuffer()) : nullptr;
  return info && isa_and_present<BFloat16Type>(info.getStorage());
}

static Value buildScale(FoldingBuilder &b, const ScaledLoad &found) {
  Value scale = found.factors.front();
  for (Value factor : drop_begin(found.factors))
    scale = b.mulF(scale, factor);
  return scale;
}

bool ScaleMover::collect(Value value, ScaledLoad &found) const {
  auto product = value.getDefiningOp<arith::MulFOp>();
  if (!product) {
    found.loaded = value;
    return isLoadedBF16(value);
  }
  Value large = product.getLhs(), small = product.getRhs();
  if (analysis.getAxes(large).size() < analysis.getAxes(small).size())
    std::swap(large, small);
  found.factors.push_back(small);
  found.factorAxes.set_union(analysis.getAxes(small));
  return collect(large, found);
}

std::optional<ScaledLoad> ScaleMover::match(Value value) const {
  ScaledLoad found;
  if (!collect(value, found) || found.factors.empty() ||
      llvm::any_of(found.factorAxes, [&](StringAttr axis) {
        return getStaticExtent(kernel, axis).has_value();
      }))
    return std::nullopt;
  return found;
}

/// What `outside` is within a chunk.
static Value passIn(CarryOp carry, Value outside) {
  for (auto [input, inside] :
       llvm::zip(carry.getInputs(), carry.getChunkInputs()))
    if (input == outside)
      return inside;
  carry.getInputsMutable().append(outside);
  return carry.getBody()->insertArgument(carry.getInputs().size(),
                                         outside.getType(), outside.getLoc());
}

/// If `op` is a product, a factor that costs less to scale than it does.
OpOperand *ScaleMover::findSmallFactor(Operation *op,
                                       const AxisSet &scaleAxes) const {
  if (!isa<arith::MulFOp>(op))
    return nullptr;
  for (OpOperand &factor : op->getOpOperands()) {
    AxisSet axes = analysis.getAxes(factor.get());
    axes.set_union(scaleAxes);
    if (axes.size() < analysis.getAxes(op->getResult(0)).size())
      return &factor;
  }
  return nullptr;
}

void ScaleMover::scaleResult(ContractOp contract, Value scale,
                             const AxisSet &scaleAxes) {
  if (contract->hasOneUse() && !contract.getInto())
    if (OpOperand *factor = findSmallFactor(*contract->user_begin(), scaleAxes))
      return factor->set(
          FoldingBuilder(factor->getOwner()).mulF(factor->get(), scale));
  FoldingBuilder b(contract->getNextNode());
  auto scaled = arith::MulFOp::create(b, contract, scale);
  Value result = scaled;
  if (Value into = contract.getInto()) {
    result = b.addF(result, into);
    contract.getIntoMutable().clear();
  }
  contract.getResult().replaceAllUsesExcept(result, scaled);
}

bool ScaleMover::visit(CarryOp carry, ContractOp contract, unsigned side) {
  Value operand = contract.getOperand(side);
  StringAttr steps = carry.getInnerAttr();
  if (auto take = operand.getDefiningOp<TakeOp>();
      take && isRename(take) && take.getAxisAttr() == steps) {
    steps = take.getIndex().getDefiningOp<IndexOp>().getAxisAttr();
    operand = take.getValue();
  }
  const auto *input = llvm::find(carry.getChunkInputs(), operand);
  if (input == carry.getChunkInputs().end())
    return false;
  std::optional<ScaledLoad> found =
      match(carry.getInputs()[input->getArgNumber() - 1]);
  if (!found)
    return false;
  AxisSet scaleAxes = found->factorAxes;
  if (scaleAxes.remove(carry.getAxisAttr()))
    scaleAxes.insert(steps);
  // A factor on the terms of the sum goes to the other operand, if that is
  // computed anyway.
  bool isSummed = llvm::any_of(getCrossedAxes(contract), [&](StringAttr axis) {
    return llvm::any_of(getLeafAxes(kernel, axis), [&](StringAttr leaf) {
      return scaleAxes.contains(leaf);
    });
  });
  auto other = contract.getOperand(1 - side).getDefiningOp<arith::MulFOp>();
  if (isSummed &&
      !(other && llvm::set_is_subset(scaleAxes, analysis.getAxes(other))))
    return false;

  FoldingBuilder outside(carry), b(contract);
  auto bringIn = [&](Value value) {
    value = passIn(carry, value);
    return steps == carry.getInnerAttr()
               ? value
               : createRename(b, value, carry.getInnerAttr(), steps);
  };
  contract.setOperand(side, bringIn(found->loaded));
  Value scale = bringIn(buildScale(outside, *found));
  if (!isSummed) {
    scaleResult(contract, scale, scaleAxes);
    return true;
  }
  OpOperand *factor = findSmallFactor(other, scaleAxes);
  unsigned number = factor ? factor->getOperandNumber() : 1;
  contract.setOperand(1 - side,
                      b.mulF(other.getOperand(1 - number),
                             b.mulF(other.getOperand(number), scale)));
  return true;
}

static LogicalResult moveScales(KernelOp kernel) {
  for (CarryOp carry : kernel.getOps<CarryOp>()) {
    if (carry.getChunk() == 1)
      continue;
    ScaleMover mover(kernel);
    for (ContractOp contract : llvm::to_vector(carry.getOps<ContractOp>()))
      for (unsigned side : {0, 1})
        if (isa_and_present<BFloat16Type>(
                contract.getPrecision().value_or(Type())) &&
            mover.visit(carry, contract, side))
          mover = ScaleMover(kernel);
  }
  return simplifyKernel(kernel);
}

namespace {
struct MoveScalesPass : ssm::impl::MoveScalesPassBase<MoveScalesPass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(requireForm(kernel, Form::Specialized, getArgument())) ||
          failed(moveScales(kernel)))
        return signalPassFailure();
  }
};
} // namespace
