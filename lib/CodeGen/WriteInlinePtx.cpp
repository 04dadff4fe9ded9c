#include "PTX/PTXOps.h"
#include "SSM/SSMOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/CodeGen/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm {

#define GEN_PASS_DEF_WRITEINLINEPTXPASS
#include "ssm/CodeGen/Passes.h.inc"

namespace {

std::string listRegisters(unsigned first, unsigned count) {
  auto names = llvm::map_range(llvm::seq(first, first + count), [](unsigned i) {
    return "$" + std::to_string(i);
  });
  return "{" + llvm::join(names, ", ") + "}";
}

SmallVector<Value> write(ImplicitLocOpBuilder &b, ptx::WgmmaOp op) {
  unsigned tied = op.getAccumulators().size();
  unsigned firstA = op.getNumResults() + tied;
  std::string a = op.hasRegisterA() ? listRegisters(firstA, 4)
                                    : "$" + std::to_string(firstA);
  // The immediates: whether to add C, the signs of A and B, their transposes.
  std::string types = "k8.f32.tf32.tf32", transposes;
  if (!op.getElement().isF32()) {
    types = llvm::formatv("k16.f32.{0}.{0}", op.getElement());
    if (!op.hasRegisterA())
      transposes = op.getTransposeA() ? ", 1" : ", 0";
    transposes += op.getTransposeB() ? ", 1" : ", 0";
  }
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}{1} {2}, {3}, ${4}, {5}, 1, 1{6};",
      op.getN(), types, listRegisters(0, op.getNumResults()), a,
      firstA + op.getA().size(), tied ? 1 : 0, transposes);
  return ptx::buildAssembly(b, text, op.getResultTypes(), op.getOperands(),
                            tied);
}

SmallVector<Value> passThrough(ImplicitLocOpBuilder &b, const Twine &text,
                               ValueRange values) {
  return ptx::buildAssembly(b, text.str(), values.getTypes(), values,
                            values.size());
}

SmallVector<Value> write(ImplicitLocOpBuilder &b, ptx::WgmmaFenceOp op) {
  return passThrough(b, "wgmma.fence.sync.aligned;", op.getValues());
}

SmallVector<Value> write(ImplicitLocOpBuilder &b, ptx::WgmmaWaitOp op) {
  return passThrough(
      b, "wgmma.wait_group.sync.aligned " + Twine(op.getPending()) + ";",
      op.getValues());
}

// The assembler cannot decide this condition, and branches around a sleep.
SmallVector<Value> write(ImplicitLocOpBuilder &b, ptx::SettleOp op) {
  return passThrough(
      b,
      "{ .reg .b32 word; .reg .pred odd; mov.u32 word, "
      "%envreg3; setp.eq.u32 odd, word, -1; @odd nanosleep.u32 0; }",
      op.getValues());
}

// The braces keep the label local. The hardware picks its own time limit.
SmallVector<Value> write(ImplicitLocOpBuilder &b,
                         NVVM::MBarrierTryWaitParityOp op) {
  Value address = LLVM::PtrToIntOp::create(b, b.getI32Type(), op.getAddr());
  return ptx::buildAssembly(
      b,
      "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 "
      "done, [$0], $1; @!done bra retry; }",
      {}, {address, op.getPhase()});
}

SmallVector<Value> write(ImplicitLocOpBuilder &b, NVVM::BarrierArriveOp op) {
  Value id = op.getBarrierId();
  if (!id)
    id = LLVM::ConstantOp::create(b, b.getI32Type(), 0);
  return ptx::buildAssembly(b, "barrier.arrive.aligned $0, $1;", {},
                            {id, op.getNumberOfThreads()});
}

SmallVector<Value> write(ImplicitLocOpBuilder &b, NVVM::CpAsyncOp op) {
  SmallVector<Value> operands = {
      LLVM::PtrToIntOp::create(b, b.getI32Type(), op.getDst()),
      LLVM::PtrToIntOp::create(b, b.getI64Type(), op.getSrc())};
  if (op.getCpSize())
    operands.push_back(op.getCpSize());
  std::string text =
      llvm::formatv("cp.async.{0}.shared.global.L2::128B [$0], [$1], {1}{2};",
                    stringifyEnum(op.getModifier()), op.getSize(),
                    op.getCpSize() ? ", $2" : "");
  return ptx::buildAssembly(b, text, {}, operands);
}

struct WriteInlinePtxPass : impl::WriteInlinePtxPassBase<WriteInlinePtxPass> {
  void runOnOperation() override {
    getOperation()->walk([](Operation *any) {
      if (isa<NVVM::CpAsyncOp>(any) &&
          !any->hasAttr(SSMDialect::WholeLineAttrHelper::getNameStr()))
        return;
      llvm::TypeSwitch<Operation *>(any)
          .Case<ptx::WgmmaOp, ptx::WgmmaFenceOp, ptx::WgmmaWaitOp,
                ptx::SettleOp, NVVM::CpAsyncOp, NVVM::MBarrierTryWaitParityOp,
                NVVM::BarrierArriveOp>([](auto op) {
            ImplicitLocOpBuilder builder(op.getLoc(), op);
            op->replaceAllUsesWith(write(builder, op));
            op->erase();
          });
    });
  }
};

} // namespace
} // namespace mlir::ssm
