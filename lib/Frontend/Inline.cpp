#include "mlir/IR/IRMapping.h"
#include "mlir/Parser/Parser.h"
#include "ssm/Frontend/Passes.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_INLINEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
constexpr const char *preludeText =
#include "ssm/Frontend/Prelude.inc"
    ;

// A few functions that each call the next twice would fill the memory.
constexpr int maxInlinedOps = 50000;
constexpr size_t maxCallDepth = 64;

class Inliner {
public:
  Inliner(ModuleOp source, ModuleOp prelude)
      : source(source), prelude(prelude) {}

  /// Inlines the calls in `root`, whose names are those of `scope`.
  LogicalResult inlineCalls(Operation *root, ModuleOp scope) {
    SmallVector<func::CallOp> calls;
    root->walk([&](func::CallOp call) { calls.push_back(call); });
    for (func::CallOp call : calls) {
      FailureOr<func::FuncOp> callee = resolve(call, scope);
      if (failed(callee) || failed(flatten(*callee, call)) ||
          failed(replaceCall(call, *callee)))
        return failure();
    }
    return success();
  }

private:
  FailureOr<func::FuncOp> resolve(func::CallOp call, ModuleOp scope) {
    auto declared = scope.lookupSymbol<func::FuncOp>(call.getCallee());
    if (!declared)
      return emitError(call.getLoc(), "expected a function of this file");
    if (!declared.isExternal())
      return declared;
    auto linked = prelude.lookupSymbol<func::FuncOp>(call.getCallee());
    if (!linked) {
      InFlightDiagnostic error = emitError(declared.getLoc())
                                 << "function '" << call.getCallee()
                                 << "' has no body; the prelude has ";
      llvm::interleaveComma(
          prelude.getOps<func::FuncOp>(), error,
          [&](func::FuncOp function) { error << function.getName(); });
      return error;
    }
    if (linked.getFunctionType() != declared.getFunctionType())
      return emitError(declared.getLoc())
             << "the prelude's '" << call.getCallee() << "' has type "
             << linked.getFunctionType();
    return linked;
  }

  /// Leaves `callee` without calls of its own.
  LogicalResult flatten(func::FuncOp callee, func::CallOp call) {
    if (!callee.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(callee.front().back()))
      return emitError(callee.getLoc(),
                       "expected one block that ends in a return");
    if (!active.insert(callee))
      return emitError(call.getLoc())
             << "function '" << callee.getName() << "' is recursive";
    if (active.size() > maxCallDepth)
      return emitError(call.getLoc())
             << "calls nest deeper than the limit of " << maxCallDepth;
    LogicalResult result =
        inlineCalls(callee, callee->getParentOfType<ModuleOp>());
    active.pop_back();
    return result;
  }

  LogicalResult replaceCall(func::CallOp call, func::FuncOp callee) {
    // Users have no file to look at for the prelude's lines.
    bool hasSource = source->isAncestor(callee);
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      builder.clone(op, mapping)->walk([&](Operation *clone) {
        ++inlinedOps;
        clone->setLoc(hasSource
                          ? CallSiteLoc::get(clone->getLoc(), call.getLoc())
                          : LocationAttr(call.getLoc()));
      });
    if (inlinedOps > maxInlinedOps)
      return emitError(call.getLoc())
             << "inlining makes more ops than the limit of " << maxInlinedOps;
    for (auto [result, returned] :
         llvm::zip(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call.erase();
    return success();
  }

  ModuleOp source;
  ModuleOp prelude;
  llvm::SetVector<Operation *> active;
  int inlinedOps = 0;
};

struct InlinePass : ssm::impl::InlinePassBase<InlinePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    OwningOpRef<ModuleOp> prelude = parseSourceString<ModuleOp>(
        preludeText, ParserConfig(&getContext()), "prelude.mlir");
    if (!prelude)
      return signalPassFailure();
    Inliner inliner(module, *prelude);
    for (KernelOp kernel : module.getOps<KernelOp>())
      if (failed(inliner.inlineCalls(kernel, module)))
        return signalPassFailure();
    for (auto function :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      function.erase();
  }
};
} // namespace
