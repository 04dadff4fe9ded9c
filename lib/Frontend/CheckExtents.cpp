#include "CheckExtents.h"

#include "ssm/Analysis/Axes.h"
#include "ssm/Support/FoldingBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

/// A block counts positions in 32 bits.
constexpr int64_t maxExtent = INT32_MAX;
/// The bits of a position along all the static axes of one op.
constexpr unsigned maxVolumeBits = 40;

static bool overflows(Operation *op, ArrayRef<Attribute> operands) {
  if (operands.size() != 2 || !op->getResult(0).getType().isInteger(64) ||
      !llvm::all_of(operands, [](Attribute operand) {
        return isa_and_present<IntegerAttr>(operand);
      }))
    return false;
  APInt a = cast<IntegerAttr>(operands[0]).getValue();
  APInt b = cast<IntegerAttr>(operands[1]).getValue();
  bool overflow = false;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::AddIOp) { (void)a.sadd_ov(b, overflow); })
      .Case([&](arith::SubIOp) { (void)a.ssub_ov(b, overflow); })
      .Case([&](arith::MulIOp) { (void)a.smul_ov(b, overflow); })
      .Case([&](arith::ShLIOp) { (void)a.sshl_ov(b, overflow); })
      .Case<arith::DivSIOp, arith::CeilDivSIOp>(
          [&](auto) { overflow = a.isMinSignedValue() && b.isAllOnes(); });
  return overflow;
}

LogicalResult ssm::checkExtentArithmetic(KernelOp kernel) {
  DenseMap<Value, Attribute> constants;
  DenseMap<StringAttr, Attribute> extents;
  // For each value, an op on constants that overflowed on the way to it.
  DenseMap<Value, Operation *> culprits;
  for (Operation &op : *kernel.getBody()) {
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value operand) {
      return constants.lookup(operand);
    });
    SmallVector<Value> sources(op.getOperands());
    if (isa<arith::SelectOp>(op))
      if (auto choice = dyn_cast_if_present<BoolAttr>(operands[0]))
        sources.erase(sources.begin() + (choice.getValue() ? 2 : 1));
    Operation *culprit = nullptr;
    for (Value source : sources)
      culprit = culprits.lookup_or(source, culprit);

    if (culprit && isa<AxisOp, RequireOp>(op)) {
      InFlightDiagnostic error = emitError(op.getLoc())
                                 << "the operand of " << op.getName()
                                 << " overflows 64-bit arithmetic";
      error.attachNote(culprit->getLoc()) << "it overflows here";
      return error;
    }
    if (auto axis = dyn_cast<AxisOp>(op); axis && axis.getExtent())
      extents[axis.getNameAttr()] = operands.front();
    if (auto extent = dyn_cast<ExtentOp>(op))
      constants[extent] = extents.lookup(extent.getAxisAttr());
    if (!isa<arith::ArithDialect>(op.getDialect()))
      continue;
    Value result = op.getResult(0);
    if (culprit || overflows(&op, operands))
      culprits[result] = culprit ? culprit : &op;
    // With other operands, a fold may change the op in place.
    SmallVector<OpFoldResult> folded;
    if (!llvm::is_contained(operands, Attribute()) &&
        succeeded(op.fold(operands, folded)) && !folded.empty())
      constants[result] = isa<Value>(folded[0])
                              ? constants.lookup(cast<Value>(folded[0]))
                              : cast<Attribute>(folded[0]);
  }
  return success();
}

static LogicalResult checkExtent(KernelOp kernel, AxisOp op) {
  std::optional<int64_t> extent = getStaticExtent(kernel, op.getNameAttr());
  IntegerAttr declared = op.getLimitAttr();
  int64_t limit = declared ? std::min(declared.getInt(), maxExtent) : maxExtent;
  auto emitAxisError = [&] {
    return emitError(op.getLoc(), "axis '") << op.getName() << "' ";
  };
  if (extent && *extent < 0)
    return emitAxisError() << "has the negative extent " << *extent;
  if (declared && op.getExtent() && !extent)
    return emitAxisError() << "has a limit, so its extent must be a constant "
                              "in each variant";
  if (extent && *extent > limit)
    return emitAxisError() << "has extent " << *extent << ", past the limit of "
                           << limit;
  return success();
}

static LogicalResult checkVolumes(KernelOp kernel) {
  DenseMap<StringAttr, unsigned> bits;
  for (AxisOp axis : kernel.getOps<AxisOp>())
    if (int64_t extent =
            getStaticExtent(kernel, axis.getNameAttr()).value_or(0))
      bits[axis.getNameAttr()] = llvm::Log2_64_Ceil(extent);
  kernel.walk([&](CarryOp carry) {
    unsigned &own = bits[carry.getInnerAttr()];
    own = std::max(own, llvm::Log2_64_Ceil(carry.getChunk()));
  });
  if (llvm::sum_of(llvm::make_second_range(bits)) <= maxVolumeBits)
    return success();

  AxisAnalysis analysis(kernel);
  auto check = [&](Operation *op) -> WalkResult {
    AxisSet axes = getLeafAxes(kernel, getCrossedAxes(op));
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      axes.set_union(analysis.getAxes(value));
    axes.remove_if([&](StringAttr axis) { return !bits.lookup(axis); });
    unsigned total = 0;
    for (StringAttr axis : axes)
      total += bits.at(axis);
    if (total <= maxVolumeBits)
      return success();
    InFlightDiagnostic error = emitError(op->getLoc(), "the static axes ");
    llvm::interleaveComma(axes, error, [&](StringAttr axis) {
      error << "'" << axis.getValue() << "'";
    });
    error << " have 2^" << total
          << " positions together, with each rounded up to a power of "
             "two; the limit is 2^"
          << maxVolumeBits;
    return failure();
  };
  return failure(kernel.walk(check).wasInterrupted());
}

LogicalResult ssm::checkStaticExtents(KernelOp kernel) {
  for (AxisOp axis : kernel.getOps<AxisOp>())
    if (failed(checkExtent(kernel, axis)))
      return failure();
  auto checkChunk = [](CarryOp carry) -> WalkResult {
    if (carry.getChunk() <= maxExtent)
      return success();
    return emitError(carry.getLoc(), "a chunk of ")
           << carry.getChunk() << " is past the limit of " << maxExtent;
  };
  return failure(kernel.walk(checkChunk).wasInterrupted() ||
                 failed(checkVolumes(kernel)));
}

void ssm::limitRunTimeExtents(KernelOp kernel) {
  for (AxisOp axis : kernel.getOps<AxisOp>()) {
    if (!axis.getExtent() || getStaticExtent(kernel, axis.getNameAttr()))
      continue;
    FoldingBuilder b(axis);
    using Predicate = FoldingBuilder::Predicate;
    Value extent = axis.getExtent();
    Value isBelow = b.compare(Predicate::sle, extent, b.i64(maxExtent));
    Value isAbove = b.compare(Predicate::sge, extent, b.i64(-maxExtent));
    RequireOp::create(
        b, b.bitAnd(isBelow, isAbove),
        ("the extent of '" + axis.getName() + "' must fit 32 bits").str());
  }
}
