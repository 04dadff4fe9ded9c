#include "Linearity.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/Passes.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ARRANGEGEMMSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// The tile axes of a carry, those best suited to be a GEMM's rows first.
static AxisSet rankAxes(CarryOp carry, const AxisTable &table,
                        const AxisAnalysis &analysis) {
  DenseMap<StringAttr, int> sums;
  AxisSet found;
  for (Value state : carry.getStates())
    found.set_union(analysis.getAxes(state));
  AxisSet inStates = found, mixed = findMixedAxes(carry, analysis);
  for (ContractOp contract : carry.getOps<ContractOp>()) {
    found.set_union(analysis.getAxes(contract));
    for (StringAttr axis : getCombinedAxes(contract))
      ++sums[axis];
  }
  StringAttr inner = carry.getInnerAttr();
  found.remove_if([&](StringAttr axis) {
    return axis != inner && table.getModel(axis) != inner &&
           table.getBound(axis).value_or(1) == 1;
  });
  auto rank = [&](StringAttr axis) {
    return std::tuple(table.getModel(axis) == inner,
                      table.getModel(axis) != axis, !inStates.contains(axis),
                      mixed.contains(axis), sums.contains(axis));
  };
  SmallVector<StringAttr> axes = llvm::to_vector(found);
  llvm::stable_sort(
      axes, [&](StringAttr a, StringAttr b) { return rank(a) < rank(b); });
  return {llvm::from_range, axes};
}

static void orderOperands(ContractOp contract, const AxisSet &ranked,
                          const AxisAnalysis &analysis) {
  Value lhs = contract.getLhs(), rhs = contract.getRhs();
  const auto *rows = llvm::find_if(ranked, [&](StringAttr axis) {
    return analysis.variesOver(lhs, axis) != analysis.variesOver(rhs, axis);
  });
  if (rows == ranked.end() || analysis.variesOver(lhs, *rows))
    return;
  contract.getLhsMutable().set(rhs);
  contract.getRhsMutable().set(lhs);
}

/// Whether `value` is a contraction, under whatever names, with one use.
static bool canAccumulate(Value value, Block *block) {
  if (!value.hasOneUse() || value.getParentBlock() != block)
    return false;
  auto take = value.getDefiningOp<TakeOp>();
  return take ? isRename(take) && canAccumulate(take.getValue(), block)
              : value.getDefiningOp<ContractOp>() != nullptr;
}

/// Builds `value + term`, from the first accumulator that leads to `value`.
static Value accumulate(FoldingBuilder &b, Value value, Value term) {
  if (!canAccumulate(value, b.getBlock()))
    return b.addF(value, term);
  Operation *op = value.getDefiningOp();
  if (auto take = dyn_cast<TakeOp>(op)) {
    StringAttr name = take.getIndex().getDefiningOp<IndexOp>().getAxisAttr();
    take.getValueMutable().set(accumulate(
        b, take.getValue(), createRename(b, term, name, take.getAxisAttr())));
  } else {
    auto contract = cast<ContractOp>(op);
    contract.getIntoMutable().assign(
        contract.getInto() ? accumulate(b, contract.getInto(), term) : term);
  }
  op->moveBefore(b.getBlock(), b.getInsertionPoint());
  return value;
}

/// Returns whether it has replaced `add`.
static bool chain(arith::AddFOp add, const AxisAnalysis &analysis) {
  for (int side : {1, 0}) {
    Value value = add.getOperand(side), term = add.getOperand(1 - side);
    if (!canAccumulate(value, add->getBlock()) ||
        !llvm::set_is_subset(analysis.getAxes(term), analysis.getAxes(value)))
      continue;
    FoldingBuilder b(add);
    add.replaceAllUsesWith(accumulate(b, value, term));
    add.erase();
    return true;
  }
  return false;
}

namespace {
struct ArrangeGemms : ssm::impl::ArrangeGemmsPassBase<ArrangeGemms> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    AxisTable table(kernel);
    kernel.walk([&](CarryOp carry) {
      if (carry.getOps<ContractOp>().empty())
        return;
      AxisAnalysis analysis(kernel);
      AxisSet ranked = rankAxes(carry, table, analysis);
      for (ContractOp contract : carry.getOps<ContractOp>())
        orderOperands(contract, ranked, analysis);
      for (arith::AddFOp add : llvm::to_vector(carry.getOps<arith::AddFOp>()))
        if (chain(add, analysis))
          analysis = AxisAnalysis(kernel);
    });
  }
};
} // namespace
