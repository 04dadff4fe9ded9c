#include "mlir/IR/IRMapping.h"
#include "mlir/Parser/Parser.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_INLINEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static Block &getBody(Operation *function) {
  return function->getRegion(0).front();
}

DenseSet<StringAttr> ssm::collectNames(Operation *root) {
  DenseSet<StringAttr> names;
  root->walk([&](Operation *op) {
    for (NamedAttribute attribute : op->getAttrDictionary())
      attribute.getValue().walk([&](StringAttr name) { names.insert(name); });
  });
  for (Region &region : root->getRegions())
    for (Type type : region.getArgumentTypes())
      if (auto buffer = dyn_cast<BufferType>(type))
        names.insert_range(buffer.getAxes());
  return names;
}

/// The call's axes for the function's, and fresh names for those it declares.
static DenseMap<StringAttr, StringAttr>
nameAxes(FunctionCallOp call, FunctionOp callee, Operation *caller) {
  DenseMap<StringAttr, StringAttr> names;
  for (auto [own, given] :
       llvm::zip(getAxisNames(callee.getAxes()), getAxisNames(call.getAxes())))
    names[own] = given;
  DenseSet<StringAttr> taken = collectNames(caller);
  DenseSet<StringAttr> inCallee = collectNames(callee);
  callee.walk([&](Operation *op) {
    StringAttr own;
    if (auto axis = dyn_cast<AxisOp>(op);
        axis && (axis.getModel() || axis.getExtent()))
      own = axis.getNameAttr();
    else if (auto carry = dyn_cast<CarryOp>(op))
      own = carry.getInnerAttr();
    if (!own || names.contains(own))
      return;
    StringAttr fresh = own;
    for (int number = 2;
         taken.contains(fresh) || (fresh != own && inCallee.contains(fresh));
         ++number)
      fresh = StringAttr::get(own.getContext(),
                              own.getValue() + "_" + Twine(number));
    taken.insert(names[own] = fresh);
  });
  return names;
}

static void passRounding(FunctionCallOp call, Operation *root) {
  root->walk([&](GemmOpInterface gemm) {
    if (!gemm.getLikeMutable().empty())
      return;
    if (call.getLike())
      gemm.getLikeMutable().assign(call.getLike());
    gemm.setWide(gemm.getWide() || call.getWide());
  });
}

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
    SmallVector<Operation *> calls;
    root->walk([&](Operation *op) {
      if (isa<func::CallOp, FunctionCallOp>(op))
        calls.push_back(op);
    });
    for (Operation *call : calls) {
      FailureOr<Operation *> callee =
          isa<func::CallOp>(call) ? resolve(cast<func::CallOp>(call), scope)
                                  : resolve(cast<FunctionCallOp>(call), scope);
      if (failed(callee) || failed(flatten(*callee, call)) ||
          failed(replaceCall(call, *callee, root)))
        return failure();
    }
    return success();
  }

private:
  template <typename Function>
  void listPrelude(InFlightDiagnostic &error) {
    error << "; the prelude has ";
    llvm::interleaveComma(
        prelude.getOps<Function>(), error,
        [&](Function function) { error << function.getSymName(); });
  }

  FailureOr<Operation *> resolve(func::CallOp call, ModuleOp scope) {
    auto declared = scope.lookupSymbol<func::FuncOp>(call.getCallee());
    if (!declared)
      return emitError(call.getLoc(), "expected a function of this file");
    if (!declared.isExternal())
      return declared.getOperation();
    auto linked = prelude.lookupSymbol<func::FuncOp>(call.getCallee());
    if (!linked) {
      InFlightDiagnostic error = emitError(declared.getLoc())
                                 << "function '" << call.getCallee()
                                 << "' has no body";
      listPrelude<func::FuncOp>(error);
      return error;
    }
    if (linked.getFunctionType() != declared.getFunctionType())
      return emitError(declared.getLoc())
             << "the prelude's '" << call.getCallee() << "' has type "
             << linked.getFunctionType();
    return linked.getOperation();
  }

  FailureOr<Operation *> resolve(FunctionCallOp call, ModuleOp scope) {
    auto callee = scope.lookupSymbol<FunctionOp>(call.getCallee());
    if (!callee)
      callee = prelude.lookupSymbol<FunctionOp>(call.getCallee());
    if (!callee) {
      InFlightDiagnostic error = emitError(call.getLoc())
                                 << "this file has no ssm.func '"
                                 << call.getCallee() << "'";
      listPrelude<FunctionOp>(error);
      return error;
    }
    if (callee.getAxes().size() != call.getAxes().size())
      return emitError(call.getLoc())
             << "'" << call.getCallee() << "' takes the axes "
             << callee.getAxes();
    auto type = FunctionType::get(call.getContext(),
                                  callee.getBody()->getArgumentTypes(),
                                  callee.getBody()->back().getOperandTypes());
    if (type != FunctionType::get(call.getContext(),
                                  call.getValues().getTypes(),
                                  call.getResultTypes()))
      return emitError(call.getLoc())
             << "'" << call.getCallee() << "' has type " << type;
    return callee.getOperation();
  }

  /// Leaves `callee` without calls of its own.
  LogicalResult flatten(Operation *callee, Operation *call) {
    if (!callee->getRegion(0).hasOneBlock() ||
        !isa<func::ReturnOp, YieldOp>(getBody(callee).back()))
      return emitError(callee->getLoc(),
                       "expected one block that ends in a return");
    if (!active.insert(callee))
      return emitError(call->getLoc())
             << "function '" << SymbolTable::getSymbolName(callee).getValue()
             << "' is recursive";
    if (active.size() > maxCallDepth)
      return emitError(call->getLoc())
             << "calls nest deeper than the limit of " << maxCallDepth;
    LogicalResult result =
        inlineCalls(callee, callee->getParentOfType<ModuleOp>());
    active.pop_back();
    return result;
  }

  LogicalResult replaceCall(Operation *call, Operation *callee,
                            Operation *caller) {
    // Users have no file to look at for the prelude's lines.
    bool hasSource = source->isAncestor(callee);
    auto withAxes = dyn_cast<FunctionCallOp>(call);
    DenseMap<StringAttr, StringAttr> names;
    if (withAxes)
      names = nameAxes(withAxes, cast<FunctionOp>(callee), caller);
    Block &body = getBody(callee);
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(body.getArguments(), call->getOperands());
    for (Operation &op : body.without_terminator()) {
      Operation *copy = builder.clone(op, mapping);
      copy->walk([&](Operation *clone) {
        ++inlinedOps;
        clone->setLoc(hasSource
                          ? CallSiteLoc::get(clone->getLoc(), call->getLoc())
                          : LocationAttr(call->getLoc()));
      });
      if (withAxes) {
        renameAxes(copy, names);
        passRounding(withAxes, copy);
      }
    }
    if (inlinedOps > maxInlinedOps)
      return emitError(call->getLoc())
             << "inlining makes more ops than the limit of " << maxInlinedOps;
    for (auto [result, returned] :
         llvm::zip(call->getResults(), body.back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call->erase();
    return success();
  }

  ModuleOp source;
  ModuleOp prelude;
  llvm::SetVector<Operation *> active;
  int inlinedOps = 0;
};

OwningOpRef<ModuleOp> parsePrelude(MLIRContext *context) {
  return parseSourceString<ModuleOp>(preludeText, ParserConfig(context),
                                     "prelude.mlir");
}

struct InlinePass : ssm::impl::InlinePassBase<InlinePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    OwningOpRef<ModuleOp> prelude = parsePrelude(&getContext());
    if (!prelude)
      return signalPassFailure();
    Inliner inliner(module, *prelude);
    for (KernelOp kernel : module.getOps<KernelOp>())
      if (failed(inliner.inlineCalls(kernel, module)))
        return signalPassFailure();
    for (Operation &op : llvm::make_early_inc_range(module.getOps()))
      if (isa<func::FuncOp, FunctionOp>(op))
        op.erase();
  }
};
} // namespace

LogicalResult ssm::inlinePrelude(KernelOp kernel) {
  OwningOpRef<ModuleOp> prelude = parsePrelude(kernel.getContext());
  OwningOpRef<ModuleOp> nothing = ModuleOp::create(kernel.getLoc());
  return prelude ? Inliner(*nothing, *prelude).inlineCalls(kernel, *nothing)
                 : failure();
}
