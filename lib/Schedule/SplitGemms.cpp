#include "Rewriting.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SPLITGEMMSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// The bits of `value` that tf32 holds, and what they leave of it.
static std::pair<Value, Value> split(FoldingBuilder &b, Value value) {
  constexpr int64_t droppedBits = 13;
  Value word = arith::BitcastOp::create(b, b.getI32Type(), value);
  Value high = arith::BitcastOp::create(
      b, b.getF32Type(), b.bitAnd(word, b.i32(-(1 << droppedBits))));
  return {high, b.subF(value, high)};
}

static void splitGemm(ContractOp contract) {
  if (!isa_and_present<Float32Type>(contract.getPrecision().value_or(Type())))
    return;
  FoldingBuilder b(contract);
  auto [leftHigh, leftLow] = split(b, contract.getLhs());
  auto [rightHigh, rightLow] = split(b, contract.getRhs());
  // The product of the low parts is below f32's last bit.
  Value sum = contract.getInto();
  for (auto [left, right] : {std::pair(leftLow, rightHigh),
                             {leftHigh, rightLow},
                             {leftHigh, rightHigh}})
    sum = ContractOp::create(b, left, right, sum, Value(), contract.getAxes(),
                             contract.getPrecisionAttr());
  contract.replaceAllUsesWith(sum);
  contract.erase();
}

namespace {
struct SplitGemms : ssm::impl::SplitGemmsPassBase<SplitGemms> {
  void runOnOperation() override { getOperation().walk(splitGemm); }
};
} // namespace
