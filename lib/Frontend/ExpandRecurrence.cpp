#include "GuardIdentity.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDRECURRENCEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

Block *ssm::createCombiner(OpBuilder &builder, ScanOp scan) {
  return builder.createBlock(
      &scan.getCombiner(), {}, scan.getResultTypes(),
      SmallVector<Location>(scan.getNumResults(), scan.getLoc()));
}

/// Scans the maps `state -> decay * state + input` under composition.
static void expandRecurrence(RecurrenceOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type f32 = builder.getF32Type();
  FloatAttr one = builder.getF32FloatAttr(1);
  FloatAttr zero = builder.getF32FloatAttr(0);
  SmallVector<Value> inits{arith::ConstantOp::create(builder, one),
                           op.getInit()};
  if (!op.getInit())
    inits.back() = arith::ConstantOp::create(builder, zero);
  SmallVector<Type> twoTuples(4, f32);
  auto scan = ScanOp::create(
      builder, twoTuples, ValueRange{op.getDecay(), op.getInput()}, inits,
      op.getAxisAttr(), builder.getArrayAttr({one, zero}), op.getReverseAttr(),
      UnitAttr());

  Block *combiner = createCombiner(builder, scan);
  ValueRange earlier = combiner->getArguments().take_front(2);
  ValueRange later = combiner->getArguments().take_back(2);
  Value decay = arith::MulFOp::create(builder, later[0], earlier[0]);
  Value kept = arith::MulFOp::create(builder, later[0], earlier[1]);
  Value state = arith::AddFOp::create(builder, kept, later[1]);
  YieldOp::create(builder, ValueRange{decay, state});

  op->replaceAllUsesWith(
      ValueRange{scan.getPrefixes()[1], scan.getFinals()[1]});
  op.erase();
}

static void startFromIdentity(ScanOp scan) {
  if (!scan.getInits().empty())
    return;
  OpBuilder builder(scan);
  for (auto element : scan.getIdentity().getAsRange<TypedAttr>())
    scan.getInitsMutable().append(
        arith::ConstantOp::create(builder, scan.getLoc(), element).getResult());
}

void ssm::expandRecurrences(KernelOp kernel) {
  kernel.walk(guardIdentity);
  kernel.walk(expandRecurrence);
  kernel.walk(startFromIdentity);
}

namespace {
struct ExpandRecurrencePass
    : ssm::impl::ExpandRecurrencePassBase<ExpandRecurrencePass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(requireForm(kernel, Form::Inlined, getArgument())))
        return signalPassFailure();
      expandRecurrences(kernel);
    }
  }
};
} // namespace
