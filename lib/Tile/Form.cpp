#include "ssm/Tile/Form.h"

#include "SSM/SSMOps.h"

using namespace mlir;
using namespace mlir::ssm::tile;

namespace {
struct Step {
  StringRef pass, gives;
};
} // namespace

static Step describe(Form form) {
  switch (form) {
  case Form::Tiled:
    return {"ssm-tile", "tiles"};
  case Form::LaidOut:
    return {"tile-assign-layouts", "a layout for each tile"};
  case Form::Staged:
    return {"tile-stage-shared",
            "shared memory for what threads pass to each other"};
  case Form::Pipelined:
    return {"tile-pipeline", "a ring for each copy"};
  case Form::Connected:
    return {"tile-connect-roles", "a ring for each channel"};
  case Form::Allocated:
    return {"tile-allocate-shared", "an offset for each shared tile"};
  case Form::Swizzled:
    return {"tile-swizzle", "a layout for each shared tile"};
  case Form::Synchronized:
    return {"tile-place-barriers", "a barrier between accesses that conflict"};
  }
  llvm_unreachable("unknown form");
}

/// Whether the step to `form` still has to deal with `op`.
static bool lacks(const Launch &launch, Operation *op, Form form) {
  auto alloc = dyn_cast<AllocOp>(op);
  switch (form) {
  case Form::LaidOut:
    return llvm::any_of(op->getResultTypes(), [](Type type) {
      LayoutAttr layout = getLayout(type);
      return isa<RankedTensorType>(type) &&
             (!layout || layout.getBases().empty());
    });
  case Form::Staged:
    if (auto scan = dyn_cast<ScanOp>(op))
      return scan.getScratch().empty() && launch.getWarpsAlong(scan);
    return isa<ConvertOp, GatherOp>(op);
  case Form::Pipelined:
    if (auto copy = dyn_cast<CopyOp>(op))
      return !copy.getSlot() && !isChannel(copy.getBuffer());
    return false;
  case Form::Connected:
    return isa<RoleOp>(op) && op->getBlock()->getOps<InitSignalsOp>().empty();
  case Form::Allocated:
    return alloc && !alloc.getOffset();
  case Form::Swizzled:
    return alloc && launch.space.getBits(alloc.getType()) &&
           alloc.getType().getLayout().getBases().empty();
  default:
    return false;
  }
}

/// Whether `op` shows that the step to `form` has been taken.
static bool shows(Operation *op, Form form) {
  switch (form) {
  case Form::LaidOut:
    return llvm::any_of(op->getResultTypes(), [](Type type) {
      LayoutAttr layout = getLayout(type);
      return isa<RankedTensorType>(type) && layout &&
             !layout.getBases().empty();
    });
  case Form::Staged:
    return isa<ReadOp>(op) && !isChannel(op->getOperand(0));
  case Form::Pipelined:
    return isa<WaitOp>(op);
  case Form::Allocated:
    return isa<AllocOp>(op) && cast<AllocOp>(op).getOffset();
  case Form::Synchronized:
    return isa<BarrierOp>(op);
  default:
    return false;
  }
}

static Operation *findOp(LaunchOp root, function_ref<bool(Operation *)> is) {
  Operation *found = nullptr;
  root.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!is(op))
      return WalkResult::advance();
    found = op;
    return WalkResult::interrupt();
  });
  return found;
}

static auto listForms(Form first, Form last) {
  return llvm::enum_seq_inclusive(first, last,
                                  llvm::force_iteration_on_noniterable_enum);
}

static LogicalResult refuseEarly(Operation *op, StringRef pass, Form form) {
  Step step = describe(form);
  return emitError(op->getLoc()) << pass << " needs " << step.gives << "; run "
                                 << step.pass << " first";
}

static LogicalResult refuseLate(Operation *op, StringRef pass, Form form) {
  Step step = describe(form);
  InFlightDiagnostic error = emitError(op->getLoc())
                             << pass << " cannot take a launch that has "
                             << step.gives;
  if (pass == step.pass)
    return error << "; run " << pass << " only once";
  return error << "; run it before " << step.pass;
}

LogicalResult ssm::tile::requireForm(ModuleOp module, StringRef pass,
                                     Form needed, std::optional<Form> tooLate) {
  if (auto kernels = module.getOps<ssm::KernelOp>(); !kernels.empty())
    return refuseEarly(*kernels.begin(), pass, Form::Tiled);
  return forEachLaunch(module, [&](const Launch &launch) {
    for (Form form : listForms(Form::Tiled, needed))
      if (Operation *op = form == Form::Synchronized
                              ? findMissingBarrier(launch)
                              : findOp(launch.op, [&](Operation *op) {
                                  return lacks(launch, op, form);
                                }))
        return refuseEarly(op, pass, form);
    if (!tooLate)
      return success();
    for (Form form : listForms(*tooLate, Form::Synchronized))
      if (Operation *op =
              findOp(launch.op, [&](Operation *op) { return shows(op, form); }))
        return refuseLate(op, pass, form);
    return success();
  });
}
