#include "CheckAxes.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_CHECKPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// The ops that a launch plan can run.
static bool isHostArithmetic(Operation *op) {
  return isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp,
             arith::DivSIOp, arith::RemSIOp, arith::CeilDivSIOp, arith::MinSIOp,
             arith::MaxSIOp, arith::CmpIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp, arith::SelectOp, arith::ExtUIOp>(op);
}

static bool isArithmetic(Operation *op) {
  return isHostArithmetic(op) ||
         isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp, arith::AddFOp,
             arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp,
             arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
             arith::MinNumFOp, arith::CmpFOp, arith::SIToFPOp, arith::UIToFPOp,
             arith::FPToSIOp, math::AbsFOp, math::CopySignOp, math::FmaOp,
             math::FloorOp, math::RoundEvenOp, math::ExpOp, math::Exp2Op,
             math::ExpM1Op, math::LogOp, math::Log2Op, math::Log1pOp,
             math::SinOp, math::CosOp, math::TanhOp, math::SqrtOp,
             math::RsqrtOp>(op);
}

static bool isScalar(Type type) {
  return type.isF32() || type.isSignlessInteger(64) ||
         type.isSignlessInteger(1);
}

/// Names become parameters of generated C and words on a command line.
static LogicalResult checkName(Location loc, StringRef name) {
  auto isPart = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!name.empty() && llvm::isAlpha(name.front()) &&
      llvm::all_of(name, isPart))
    return success();
  return emitError(loc) << "the name '" << name
                        << "' must be a letter followed by letters, digits or "
                           "underscores";
}

static LogicalResult checkNames(Location loc, ArrayRef<StringAttr> names) {
  return success(llvm::all_of(
      names, [&](StringAttr name) { return succeeded(checkName(loc, name)); }));
}

static LogicalResult checkSignature(KernelOp kernel) {
  if (failed(checkName(kernel.getLoc(), kernel.getSymName())))
    return failure();
  for (Value argument : kernel.getBody()->getArguments()) {
    ArgumentAttr info = kernel.getInfo(argument);
    auto type = dyn_cast<BufferType>(argument.getType());
    if (failed(checkName(argument.getLoc(), info.getName())) ||
        (type && failed(checkNames(argument.getLoc(), type.getAxes()))))
      return failure();
    if (info.getContiguous() || info.getBroadcast())
      return emitError(argument.getLoc(), "strides belong to a variant; give "
                                          "them as bindings");
  }
  return success();
}

static LogicalResult checkPlacement(Operation *op) {
  Location loc = op->getLoc();
  if (isArithmetic(op) || isa<YieldOp>(op)) {
    for (Type type : op->getResultTypes())
      if (!isScalar(type))
        return emitError(loc, "expected a value of type f32, i64 or i1, not ")
               << type;
    return success();
  }
  if (!isa_and_present<SSMDialect>(op->getDialect()) ||
      isa<KernelOp, InternalOpInterface>(op))
    return emitError(loc) << "'" << op->getName()
                          << "' is not part of the kernel language";
  if (isa<ScanOp>(op->getParentOp()))
    return emitError(loc, "a combiner may hold only arith and math ops");
  auto axis = dyn_cast<AxisOp>(op);
  if (axis && axis.getModel())
    return success();
  if (isa<AxisOp, FactorOp, RequireOp>(op) && !isa<KernelOp>(op->getParentOp()))
    return emitError(loc) << op->getName() << " must not be inside a carry";
  return success();
}

static LogicalResult checkAttributes(Operation *op) {
  SmallVector<StringAttr> internal;
  if (auto marked = dyn_cast<InternalAttrsOpInterface>(op))
    internal = marked.getInternalAttrNames();
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (isa_and_present<SSMDialect>(attribute.getNameDialect()) &&
        attribute.getName() != SSMDialect::RaiseAttrHelper::getNameStr() &&
        attribute.getName() != SSMDialect::DetachedAttrHelper::getNameStr())
      internal.push_back(attribute.getName());
  for (StringAttr name : internal)
    if (op->getAttr(name))
      return emitError(op->getLoc())
             << "only the compiler may write '" << name.getValue() << "'";
  return success();
}

static LogicalResult checkAccess(AccessOpInterface op, ArgumentKind refused) {
  ArgumentAttr info = getArgumentInfo(op.getBuffer());
  if (info.getKind() == refused)
    return emitError(op.getLoc())
           << op->getName() << " cannot use the '"
           << stringifyArgumentKind(refused) << "' buffer '"
           << info.getName().getValue() << "'; declare it 'inout'";
  if (op.getInBoundsAttr())
    return emitError(op.getLoc(), "only the compiler may write 'in_bounds'");
  return success();
}

static LogicalResult checkOp(Operation *op) {
  if (failed(checkPlacement(op)) || failed(checkAttributes(op)))
    return failure();
  if (auto load = dyn_cast<LoadOp>(op))
    return checkAccess(load, ArgumentKind::Out);
  if (auto store = dyn_cast<StoreOp>(op))
    return checkAccess(store, ArgumentKind::In);
  if (auto axis = dyn_cast<AxisOp>(op))
    return checkName(op->getLoc(), axis.getName());
  if (auto carry = dyn_cast<CarryOp>(op))
    return checkName(op->getLoc(), carry.getInner());
  if (auto sequences = dyn_cast<SequencesOp>(op))
    return checkName(op->getLoc(), sequences.getSequence());
  if (auto factor = dyn_cast<FactorOp>(op))
    return checkNames(op->getLoc(),
                      {factor.getOuterAttr(), factor.getInnerAttr()});
  return success();
}

/// Whether `op` is an extent, and not the length of a sequence.
static bool isHostExtent(Operation *op, SequencesOp sequences) {
  auto extent = dyn_cast<ExtentOp>(op);
  return extent &&
         !(sequences && extent.getAxisAttr() == sequences.getTimeAttr());
}

/// Checks that extents and requirements are known before a launch.
static LogicalResult checkHostValues(KernelOp kernel) {
  DenseSet<Value> constants;
  // For each value that only the GPU can compute, the reason.
  DenseMap<Value, Location> obstacles;
  for (Value argument : kernel.getBody()->getArguments()) {
    if (kernel.getInfo(argument).getKind() != ArgumentKind::Scalar)
      constants.insert(argument);
    else if (argument.getType().isF32())
      obstacles.try_emplace(argument, argument.getLoc());
  }

  SequencesOp sequences = findSequences(kernel);
  for (Operation &op : *kernel.getBody()) {
    if (auto factor = dyn_cast<FactorOp>(op);
        factor && factor.getSwapped() &&
        !constants.contains(factor.getSwapped()))
      return emitError(op.getLoc(), "the order of factors must be a constant "
                                    "in each variant");
    std::optional<Location> obstacle;
    for (Value operand : op.getOperands())
      if (auto found = obstacles.find(operand); found != obstacles.end())
        obstacle = found->second;
    if (obstacle && isa<AxisOp, RequireOp>(op)) {
      InFlightDiagnostic error =
          emitError(op.getLoc())
          << "the operand of " << op.getName()
          << " must be integer arithmetic on extents, options, scalars and the "
             "presence of buffers";
      error.attachNote(obstacle) << "the host cannot compute this";
      return error;
    }
    if ((isArithmetic(&op) || isa<PresentOp, LimitsOp>(op)) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return constants.contains(operand);
        }))
      constants.insert_range(op.getResults());
    else if (obstacle ||
             !(isHostArithmetic(&op) || isHostExtent(&op, sequences)))
      for (Value result : op.getResults())
        obstacles.try_emplace(result, obstacle.value_or(op.getLoc()));
  }
  return success();
}

LogicalResult ssm::checkSource(KernelOp kernel, StringRef pass) {
  if (kernel.getSpecialized() || kernel.getExactStrides())
    return emitError(kernel.getLoc())
           << "expected a source kernel for " << pass
           << ", but the kernel is already specialised, as ssm-specialize and "
              "ssm-differentiate leave it";
  auto check = [](Operation *op) -> WalkResult { return checkOp(op); };
  return failure(
      failed(requireNoCalls(kernel, pass)) || failed(checkSignature(kernel)) ||
      kernel.getRegion().walk<WalkOrder::PreOrder>(check).wasInterrupted() ||
      failed(checkHostValues(kernel)) || failed(checkAxes(kernel)) ||
      failed(checkSequences(kernel)));
}

namespace {
struct CheckPass : ssm::impl::CheckPassBase<CheckPass> {
  void runOnOperation() override {
    for (Operation &op : getOperation().getOps()) {
      auto kernel = dyn_cast<KernelOp>(op);
      if (kernel && failed(checkSource(kernel, getArgument())))
        signalPassFailure();
      if (!kernel && !isa<func::FuncOp, FunctionOp>(op)) {
        emitError(op.getLoc(), "expected an ssm.kernel or a function");
        signalPassFailure();
      }
    }
    markAllAnalysesPreserved();
  }
};
} // namespace
