// The backward of a carry saves its states before each chunk, so with chunks of
// 1 it would save them at every step. Where they are large, a few steps become
// one chunk, and the walk back finds the states within it again.

#include "Derivation.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ssm;

static int64_t getLargestVolume(ValueRange values, KernelOp kernel,
                                const AxisAnalysis &analysis) {
  int64_t largest = 1;
  for (Value value : values) {
    int64_t volume = 1;
    for (StringAttr axis : analysis.getAxes(value))
      volume *= getStaticExtent(kernel, axis).value_or(1);
    largest = std::max(largest, volume);
  }
  return largest;
}

/// Whether a step is the same code wherever it is in a chunk.
static bool canRepeat(CarryOp carry) {
  StringAttr inner = carry.getInnerAttr();
  WalkResult result = carry.getRegion().walk([&](Operation *op) -> WalkResult {
    auto twin = dyn_cast<AxisOp>(op);
    return success(!isa<StoreOp, CarryOp, MimoChunkOp>(op) &&
                   op->getAttr("axis") != inner &&
                   !llvm::is_contained(getCrossedAxes(op), inner) &&
                   !(twin && twin.getModelAttr() == inner));
  });
  return carry.getStart().use_empty() && !result.wasInterrupted();
}

/// The steps of a chunk, or 1 to leave `carry` as it is.
static int64_t chooseSteps(CarryOp carry, KernelOp kernel) {
  constexpr int64_t fewestElements = 256, leastRatio = 16;
  // A thread holds a state for each step, and has the code of each.
  constexpr int64_t mostSteps = 8, mostOps = 256;
  if (carry.getChunk() != 1 || !canRepeat(carry))
    return 1;
  AxisAnalysis analysis(kernel);
  int64_t state = getLargestVolume(carry.getStates(), kernel, analysis);
  int64_t streamed =
      std::max(getLargestVolume(carry.getChunkInputs(), kernel, analysis),
               getLargestVolume(carry.getOutputs(), kernel, analysis));
  if (state < std::max(fewestElements, leastRatio * streamed))
    return 1;
  auto ops = static_cast<int64_t>(carry.getBody()->getOperations().size());
  return llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(mostOps / ops, 1, mostSteps));
}

static void groupSteps(CarryOp carry, int64_t steps) {
  Block *body = carry.getBody();
  StringAttr inner = carry.getInnerAttr();
  Operation *yield = body->getTerminator();
  SmallVector<Operation *> ops;
  for (Operation &op : body->without_terminator())
    if (!isa<AxisOp>(op))
      ops.push_back(&op);
  carry.setChunk(steps);

  ImplicitLocOpBuilder b(carry.getLoc(), yield);
  auto getNumber = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(b, number, 64);
  };
  // A step past the end repeats the first, so its values and slopes are finite.
  auto firsts =
      llvm::map_to_vector(carry.getChunkInputs(), [&](Value input) -> Value {
        return TakeOp::create(b, input, inner, getNumber(0), Value());
      });
  SmallVector<Value> states(carry.getStates());
  SmallVector<Value> outputs(carry.getOutputs().size());
  for (int64_t done = 0; done < steps; ++done) {
    int64_t step = carry.getReverse() ? steps - 1 - done : done;
    Value position = getNumber(step);
    IRMapping copies;
    copies.map(carry.getStates(), states);
    for (auto [input, first] : llvm::zip(carry.getChunkInputs(), firsts))
      copies.map(input, step ? TakeOp::create(b, input, inner, position, first)
                             : first);
    for (Operation *op : ops)
      b.clone(*op, copies);

    Value isHere = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                         IndexOp::create(b, inner), position);
    for (auto [output, own] : llvm::zip(outputs, carry.getYieldedOutputs()))
      output = arith::SelectOp::create(
          b, isHere, copies.lookupOrDefault(own),
          output ? output
                 : arith::ConstantOp::create(b, b.getZeroAttr(own.getType())));
    Value exists = createInBounds(b, b.getLoc(), position, inner);
    for (auto [state, next] : llvm::zip(states, carry.getNextStates()))
      state = step ? arith::SelectOp::create(
                         b, exists, copies.lookupOrDefault(next), state)
                   : copies.lookupOrDefault(next);
  }
  outputs.append(states);
  yield->setOperands(outputs);
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
}

void ssm::groupSteps(KernelOp kernel) {
  for (CarryOp carry : kernel.getOps<CarryOp>())
    if (int64_t steps = chooseSteps(carry, kernel); steps > 1)
      ::groupSteps(carry, steps);
}
