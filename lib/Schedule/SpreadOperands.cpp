#include "Rewriting.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SPREADOPERANDSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
class OperandSpreader {
public:
  explicit OperandSpreader(KernelOp kernel) : table(kernel), analysis(kernel) {}

  void visit(ContractOp contract);
  void visit(MimoChunkOp mimo);
  void visit(MimoGradientOp gradient);
  void visit(CarryOp carry);

private:
  bool isSide(ArrayRef<StringAttr> axes) const;
  void spread(OpOperand &operand, ArrayRef<StringAttr> axes);
  void spread(OpOperand &operand, MimoChunkOp mimo, ArrayAttr own);

  AxisTable table;
  AxisAnalysis analysis;
};
} // namespace

/// Whether `axes` may have enough positions for a side of a GEMM.
bool OperandSpreader::isSide(ArrayRef<StringAttr> axes) const {
  constexpr int64_t shortest = 8;
  int64_t volume = 1;
  for (StringAttr axis : axes)
    volume =
        std::min(volume * table.getBound(axis).value_or(shortest), shortest);
  return 2 * volume > shortest;
}

void OperandSpreader::spread(OpOperand &operand, ArrayRef<StringAttr> axes) {
  FoldingBuilder b(operand.getOwner());
  Value value = operand.get();
  for (StringAttr axis : axes)
    if (!analysis.variesOver(value, axis) &&
        table.getBound(axis).value_or(2) > 1)
      operand.set(b.select(
          createInBounds(b, b.getLoc(), IndexOp::create(b, axis), axis),
          operand.get(), b.f32(0)));
}

void OperandSpreader::spread(OpOperand &operand, MimoChunkOp mimo,
                             ArrayAttr own) {
  if (!isSide(getAxisNames(mimo.getKeys())) ||
      !isSide(getAxisNames(mimo.getValues())))
    return;
  SmallVector<StringAttr> axes = getAxisNames(own);
  axes.append(getAxisNames(mimo.getRanks()));
  axes.push_back(mimo.getAxisAttr());
  spread(operand, axes);
}

void OperandSpreader::visit(ContractOp contract) {
  SmallVector<StringAttr> summed = getAxisNames(contract.getAxes());
  auto hasSide = [&](Value own, Value other) {
    AxisSet axes = analysis.getAxes(own);
    axes.set_subtract(analysis.getAxes(other));
    axes.set_subtract(summed);
    return isSide(axes.getArrayRef());
  };
  if (!hasSide(contract.getLhs(), contract.getRhs()) ||
      !hasSide(contract.getRhs(), contract.getLhs()))
    return;
  spread(contract.getLhsMutable(), summed);
  spread(contract.getRhsMutable(), summed);
}

void OperandSpreader::visit(MimoChunkOp mimo) {
  spread(mimo.getQMutable(), mimo, mimo.getKeys());
  spread(mimo.getKMutable(), mimo, mimo.getKeys());
  spread(mimo.getVMutable(), mimo, mimo.getValues());
}

void OperandSpreader::visit(MimoGradientOp gradient) {
  MimoChunkOp mimo = gradient.getForward();
  spread(gradient.getDOutputMutable(), mimo, mimo.getValues());
}

/// The axes that the buffers behind `value` have stride 0 along.
static AxisSet findBroadcastAxes(Value value) {
  AxisSet axes;
  Operation *op = value.getDefiningOp();
  for (Operation *source :
       op ? getCone(op->getBlock(), op) : SmallVector<Operation *>())
    if (auto load = dyn_cast<LoadOp>(source))
      if (ArgumentAttr info = getArgumentInfo(load.getBuffer()))
        axes.insert_range(llvm::make_filter_range(
            load.getBuffer().getType().getAxes(),
            [&](StringAttr axis) { return info.isBroadcast(axis); }));
  return axes;
}

/// Which side of a GEMM an input reaches no longer shows, so it gets back every
/// tile axis that it had in the source.
void OperandSpreader::visit(CarryOp carry) {
  if (carry.getOps<ContractOp>().empty())
    return;
  for (OpOperand &input : carry.getInputsMutable()) {
    SmallVector<StringAttr> axes;
    for (StringAttr axis : findBroadcastAxes(input.get()))
      if (table.getBound(axis))
        axes.push_back(axis);
      else if (axis == getSourceAxis(carry.getAxis()))
        axes.push_back(carry.getAxisAttr());
    if (input.get().getType().isF32())
      spread(input, axes);
  }
}

namespace {
struct SpreadOperands : ssm::impl::SpreadOperandsPassBase<SpreadOperands> {
  void runOnOperation() override {
    OperandSpreader spreader(getOperation());
    getOperation().walk([&](CarryOp carry) { spreader.visit(carry); });
    spreader = OperandSpreader(getOperation());
    getOperation().walk([&](Operation *op) {
      TypeSwitch<Operation *>(op).Case<ContractOp, MimoChunkOp, MimoGradientOp>(
          [&](auto gemm) { spreader.visit(gemm); });
    });
  }
};
} // namespace
