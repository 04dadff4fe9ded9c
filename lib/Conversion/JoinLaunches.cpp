#include "Plan/PlanOps.h"
#include "SSM/SSMOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Support/FoldingBuilder.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_JOINLAUNCHESPASS
#include "ssm/Conversion/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// The function suits the code of both, and counts the conflicts of both.
static void joinAttributes(LLVM::LLVMFuncOp joined, LLVM::LLVMFuncOp other) {
  auto update = [&](StringRef name, auto combine) {
    auto a = joined->getAttrOfType<IntegerAttr>(name);
    auto b = other->getAttrOfType<IntegerAttr>(name);
    if (a && b)
      joined->setAttr(
          name, IntegerAttr::get(a.getType(), combine(a.getInt(), b.getInt())));
  };
  update(NVVM::NVVMDialect::getMinctasmAttrName(),
         [](int64_t a, int64_t b) { return std::min(a, b); });
  update(SSMDialect::BankConflictsAttrHelper::getNameStr(), std::plus());
}

/// Gives `function` a new start, from which the blocks from its last argument
/// on run `other` instead. The arguments of that come in between.
static void appendCode(LLVM::LLVMFuncOp function, LLVM::LLVMFuncOp other) {
  Block *own = &function.front(), *added = &other.front();
  function.getBlocks().splice(function.end(), other.getBlocks());
  FoldingBuilder b(function.getLoc(), function.getContext());
  SmallVector<Type> types(own->getArgumentTypes());
  llvm::append_range(types, added->getArgumentTypes());
  types.push_back(b.getI64Type());
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      function.getFunctionType().getReturnType(), types));

  Block *start = b.createBlock(own, types,
                               SmallVector<Location>(types.size(), b.getLoc()));
  ValueRange arguments = start->getArguments();
  Value first = LLVM::TruncOp::create(b, b.getI32Type(), arguments.back());
  Value block = NVVM::BlockIdXOp::create(b, b.getI32Type());
  Value number = LLVM::SubOp::create(b, block, first);
  LLVM::CondBrOp::create(
      b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ult, block, first), own,
      arguments.take_front(own->getNumArguments()), added,
      arguments.drop_front(own->getNumArguments()).drop_back());

  for (Block &each : llvm::make_range(added->getIterator(), function.end()))
    for (auto id :
         llvm::make_early_inc_range(each.getOps<NVVM::BlockIdXOp>())) {
      id.replaceAllUsesWith(number);
      id.erase();
    }
}

/// Makes `second` run the blocks of `first` ahead of its own.
static LogicalResult join(plan::LaunchOp first, plan::LaunchOp second) {
  auto lookUp = [](plan::LaunchOp launch) {
    return SymbolTable::lookupNearestSymbolFrom<LLVM::LLVMFuncOp>(
        launch, launch.getKernel());
  };
  LLVM::LLVMFuncOp function = lookUp(first), other = lookUp(second);
  auto hasMaps = [](plan::LaunchOp launch) {
    return llvm::any_of(launch.getArguments().getTypes(),
                        llvm::IsaPred<plan::TensorMapType>);
  };
  if (!function || !other || function == other || function.empty() ||
      other.empty() || first.getThreads() != second.getThreads() ||
      first.getOverlap() != second.getOverlap() || hasMaps(first) ||
      hasMaps(second))
    return second.emitError(
        "this can only join a launch of another function with the same threads "
        "and overlap, and neither may have tensor maps");

  joinAttributes(function, other);
  appendCode(function, other);
  other.erase();

  FoldingBuilder host(second);
  SmallVector<Value> arguments(first.getArguments());
  llvm::append_range(arguments, second.getArguments());
  Value earlier = host.max(first.getBlocks(), host.i64(0));
  arguments.push_back(earlier);
  second.getArgumentsMutable().assign(arguments);
  second.getBlocksMutable().set(
      host.add(earlier, host.max(second.getBlocks(), host.i64(0))));
  second.setKernelAttr(first.getKernel());
  second.setShared(std::max(first.getShared(), second.getShared()));
  first.erase();
  return success();
}

namespace {
struct JoinLaunches : ssm::impl::JoinLaunchesPassBase<JoinLaunches> {
  void runOnOperation() override {
    // The driver takes 4 KB of arguments.
    constexpr size_t mostArguments = 256;
    for (plan::FuncOp plan : getOperation().getOps<plan::FuncOp>()) {
      plan::LaunchOp previous;
      for (plan::LaunchOp launch :
           llvm::to_vector(plan.getOps<plan::LaunchOp>())) {
        bool joins =
            launch->removeAttr(SSMDialect::JoinsAttrHelper::getNameStr()) &&
            previous &&
            previous.getArguments().size() + launch.getArguments().size() <
                mostArguments;
        if (joins && failed(join(previous, launch)))
          return signalPassFailure();
        previous = launch;
      }
    }
  }
};
} // namespace
