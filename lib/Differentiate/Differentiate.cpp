// The derivative's signature, and the pass.

#include "Derivation.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

std::string ssm::getGradientName(StringRef name) { return ("d_" + name).str(); }

static bool isFloatBuffer(Value argument) {
  auto type = dyn_cast<BufferType>(argument.getType());
  return type && type.getElementType().isF32();
}

/// Whether some variant stores the states of an inclusive scan to `output`.
static bool mayHoldStates(Value output) {
  SmallVector<Value> worklist;
  for (Operation *user : output.getUsers())
    if (auto store = dyn_cast<StoreOp>(user))
      worklist.push_back(store.getValue());
  DenseSet<Value> seen;
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (!seen.insert(value).second)
      continue;
    if (auto select = value.getDefiningOp<arith::SelectOp>())
      worklist.append({select.getTrueValue(), select.getFalseValue()});
    if (auto recurrence = value.getDefiningOp<RecurrenceOp>();
        recurrence && recurrence.getStates() == value)
      return true;
    if (auto scan = value.getDefiningOp<ScanOp>();
        scan && !scan.getExclusive() &&
        llvm::is_contained(scan.getPrefixes(), value))
      return true;
  }
  return false;
}

/// `info` under another name and in another role. Its storage type defaults as
/// before, but by way of inputs only, since the outputs are going away.
static ArgumentAttr redeclare(KernelOp kernel, ArgumentAttr info,
                              StringRef name, ArgumentKind kind,
                              bool optional) {
  ArgumentAttr model = info;
  auto getLike = [&] {
    return kernel.getInfo(kernel.lookupArgument(model.getLike()));
  };
  // The count ends a cycle.
  for (size_t hops = kernel.getSignature().size();
       hops > 0 && model.getLike() && !model.getStorage() &&
       getLike().getKind() == ArgumentKind::Out;
       --hops)
    model = getLike();
  bool followsInput =
      model.getLike() && getLike().getKind() != ArgumentKind::Out;
  MLIRContext *context = kernel.getContext();
  return ArgumentAttr::get(context, StringAttr::get(context, name), kind,
                           optional,
                           followsInput ? model.getLike() : StringAttr(),
                           info.getValue(), model.getStorage(), {}, {});
}

/// Moves the stores of `output` to `seed`, which is null for integers.
static void markSeeds(Value output, Value seed, bool keepStores) {
  IRRewriter rewriter(output.getContext());
  for (Operation *user : llvm::to_vector(output.getUsers())) {
    rewriter.setInsertionPoint(user);
    llvm::TypeSwitch<Operation *>(user)
        .Case([&](StoreOp store) {
          if (seed)
            cast<StoreOp>(rewriter.clone(*store)).getBufferMutable().set(seed);
          if (!keepStores)
            rewriter.eraseOp(store);
        })
        .Case([&](PresentOp present) {
          rewriter.replaceOpWithNewOp<arith::ConstantIntOp>(present, 1, 1);
        })
        .Default(
            [&](Operation *gemm) { gemm->replaceUsesOfWith(output, seed); });
  }
}

static LogicalResult checkArguments(KernelOp kernel) {
  for (Value argument : kernel.getBody()->getArguments()) {
    ArgumentAttr info = kernel.getInfo(argument);
    StringRef name = info.getName();
    if (info.getKind() == ArgumentKind::InOut)
      return emitError(argument.getLoc())
             << "cannot differentiate a kernel that updates '" << name
             << "' in place";
    if (Value taken = kernel.lookupArgument(getGradientName(name));
        taken && isFloatBuffer(argument))
      return emitError(taken.getLoc())
             << "the gradient of '" << name << "' needs this argument's name";
  }
  return success();
}

LogicalResult ssm::declareGradients(KernelOp kernel) {
  if (failed(checkArguments(kernel)))
    return failure();
  MLIRContext *context = kernel.getContext();
  Block *body = kernel.getBody();
  SmallVector<BlockArgument> originals(body->getArguments());
  SmallVector<Attribute> signature;
  SmallVector<Attribute> gradients;
  auto addGradient = [&](Value argument, ArgumentAttr info) -> Value {
    gradients.push_back(info);
    return body->addArgument(argument.getType(), argument.getLoc());
  };

  llvm::BitVector dropped(originals.size());
  for (BlockArgument argument : originals) {
    ArgumentAttr info = kernel.getInfo(argument);
    if (info.getKind() != ArgumentKind::Out) {
      signature.push_back(redeclare(kernel, info, info.getName(),
                                    info.getKind(), info.getOptional()));
      continue;
    }
    Value seed;
    if (isFloatBuffer(argument))
      seed = addGradient(
          argument, redeclare(kernel, info, getGradientName(info.getName()),
                              ArgumentKind::In, /*optional=*/true));
    bool canBeSaved = seed && mayHoldStates(argument);
    markSeeds(argument, seed, canBeSaved);
    if (canBeSaved)
      signature.push_back(redeclare(kernel, info, info.getName(),
                                    ArgumentKind::In, /*optional=*/true));
    else
      dropped.set(argument.getArgNumber());
  }

  for (BlockArgument argument : originals) {
    ArgumentAttr info = kernel.getInfo(argument);
    if (info.getKind() == ArgumentKind::In && isFloatBuffer(argument))
      addGradient(argument,
                  ArgumentAttr::get(
                      context,
                      StringAttr::get(context, getGradientName(info.getName())),
                      ArgumentKind::Out, false, info.getName(), {}, {}, {},
                      {}));
  }

  dropped.resize(body->getNumArguments());
  body->eraseArguments(dropped);
  llvm::append_range(signature, gradients);
  kernel.setSignatureAttr(ArrayAttr::get(context, signature));
  kernel.setSymName((kernel.getSymName() + "_backward").str());
  return success();
}

static void setInfo(KernelOp kernel, BlockArgument argument,
                    ArgumentAttr info) {
  SmallVector<Attribute> signature(kernel.getSignature().getValue());
  signature[argument.getArgNumber()] = info;
  kernel.setSignatureAttr(ArrayAttr::get(kernel.getContext(), signature));
}

static void setOptional(KernelOp kernel, BlockArgument buffer, bool optional) {
  ArgumentAttr info = kernel.getInfo(buffer);
  setInfo(kernel, buffer,
          ArgumentAttr::get(kernel.getContext(), info.getName(), info.getKind(),
                            optional, info.getLike(), {}, info.getStorage(),
                            info.getContiguous(), info.getBroadcast()));
}

/// Binds a variant that has the gradient of the first output that it stores.
static LogicalResult bindWithFirstSeed(KernelOp kernel,
                                       ArrayRef<BlockArgument> seeds,
                                       ArrayRef<std::string> bindings,
                                       bool exactStrides) {
  for (BlockArgument seed : seeds)
    setOptional(kernel, seed, false);
  if (failed(bindVariant(kernel, bindings, exactStrides)))
    return failure();
  bool found = false;
  for (BlockArgument seed : seeds) {
    if (!found && !seed.use_empty()) {
      found = true;
      setOptional(kernel, seed, true);
      continue;
    }
    for (Operation *store : llvm::make_early_inc_range(seed.getUsers()))
      store->erase();
    setInfo(kernel, seed,
            ArgumentAttr::get(kernel.getContext(),
                              kernel.getInfo(seed).getName(), ArgumentKind::In,
                              true, {}, {}, {}, {}, {}));
  }
  return success();
}

static LogicalResult differentiate(KernelOp kernel,
                                   ArrayRef<std::string> bindings,
                                   bool exactStrides, bool raise) {
  SmallVector<std::string> seedNames;
  for (Value argument : kernel.getBody()->getArguments())
    if (ArgumentAttr info = kernel.getInfo(argument);
        info.getKind() == ArgumentKind::Out && isFloatBuffer(argument))
      seedNames.push_back(getGradientName(info.getName()));
  if (failed(declareGradients(kernel)))
    return failure();
  SmallVector<BlockArgument> seeds = llvm::map_to_vector(
      seedNames, [&](StringRef name) { return kernel.lookupArgument(name); });

  bool bindsSeed = llvm::any_of(bindings, [&](StringRef word) {
    return llvm::is_contained(seedNames, word.split('=').first);
  });
  if (failed(bindsSeed
                 ? bindVariant(kernel, bindings, exactStrides)
                 : bindWithFirstSeed(kernel, seeds, bindings, exactStrides)))
    return failure();
  for (auto [seed, name] : llvm::zip(seeds, seedNames))
    if (kernel.getInfo(seed).getStorage() && seed.use_empty())
      return emitError(seed.getLoc())
             << "'" << name
             << "' is given, but this variant does not have that output";

  if (raise && failed(raiseRecurrences(kernel)))
    return failure();
  if (raise)
    groupSteps(kernel);
  expandRecurrences(kernel);
  if (failed(Derivation(kernel).run()) || failed(simplifyKernel(kernel)))
    return failure();
  dropDetaches(kernel);
  dropUnstoredOutputs(kernel);
  return success();
}

namespace {
struct DifferentiatePass : ssm::impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(checkSource(kernel, getArgument())) ||
          failed(differentiate(kernel, *bindings, exactStrides, raise)))
        return signalPassFailure();
  }
};
} // namespace
