// Schedules pad with a scan's identity and start segments from it, so they
// combine it with itself and on either side, whatever the inputs are.

#include "GuardIdentity.h"

#include "ssm/Analysis/Axes.h"
#include "ssm/Interpreter/Combiners.h"
#include "ssm/Support/FoldingBuilder.h"

using namespace mlir;
using namespace mlir::ssm;

static Value buildIsIdentity(FoldingBuilder &b, ScanOp scan, ValueRange tuple) {
  Value all;
  for (auto [member, identity] : llvm::zip(tuple, scan.getIdentity())) {
    Value one = b.constant(identity);
    all = createConjunction(
        b, b.getLoc(), all,
        member.getType().isF32()
            ? arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, member, one)
            : b.compare(FoldingBuilder::Predicate::eq, member, one));
  }
  return all;
}

void ssm::guardIdentity(ScanOp scan) {
  IdentityFaults faults = findIdentityFaults(scan);
  if (!faults.withItself && !faults.asEarlier && !faults.asLater)
    return;
  Block *body = scan.getBody();
  size_t width = scan.getInputs().size();
  ValueRange earlier = body->getArguments().take_front(width);
  ValueRange later = body->getArguments().take_back(width);
  Operation *end = body->getTerminator();
  SmallVector<OpOperand *> uses;
  for (Value argument : body->getArguments())
    llvm::append_range(uses, llvm::make_pointer_range(argument.getUses()));

  FoldingBuilder b(&body->front());
  Value isEarlier = buildIsIdentity(b, scan, earlier);
  Value isLater = buildIsIdentity(b, scan, later);
  Value skipsEarlier = faults.asEarlier ? isEarlier : b.i1(false);
  Value skipsLater = faults.asLater ? isLater : b.bitAnd(isEarlier, isLater);
  // The arithmetic gets harmless operands then, or its gradient would be NaN.
  auto harmless =
      llvm::map_to_vector(body->getArguments(), [&](BlockArgument argument) {
        size_t number = argument.getArgNumber();
        return b.select(number < width ? skipsEarlier : skipsLater,
                        b.constant(faults.ordinary[number % width]), argument);
      });
  for (OpOperand *use : uses)
    use->set(harmless[cast<BlockArgument>(use->get()).getArgNumber()]);

  b.setInsertionPoint(end);
  for (auto [result, first, second] :
       llvm::zip(end->getOpOperands(), earlier, later))
    result.set(b.select(skipsLater, first,
                        b.select(skipsEarlier, second, result.get())));
}
