#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Analysis/Rounding.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDTAKEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// Each position of a shift costs a scan.
constexpr int64_t maxShift = 4;

/// The constant that the index adds to the axis's own position.
static std::optional<int64_t> matchShortShift(TakeOp take) {
  Operation *sum = take.getIndex().getDefiningOp();
  if (!take.getType().isF32() ||
      !isa_and_present<arith::AddIOp, arith::SubIOp>(sum))
    return std::nullopt;
  auto position = sum->getOperand(0).getDefiningOp<IndexOp>();
  APInt offset;
  if (!position || position.getAxisAttr() != take.getAxisAttr() ||
      !matchPattern(sum->getOperand(1), m_ConstantInt(&offset)) ||
      offset.abs().ugt(maxShift))
    return std::nullopt;
  return (isa<arith::AddIOp>(sum) ? offset : -offset).getSExtValue();
}

namespace {
/// Recomputes the operand of one take, with its index for the axis's position.
class TakeExpander {
public:
  /// A tap of a convolution is one of too many shifts for scans.
  TakeExpander(KernelOp kernel, TakeOp take, bool isTap = false)
      : kernel(kernel), take(take), result(take), axis(take.getAxisAttr()),
        isTap(isTap), analysis(kernel) {}

  /// What replaces the take, which is itself if it stays.
  Value getResult() const { return result; }

  LogicalResult run() {
    if (isRename(take) && (getStaticExtent(kernel, axis) || isChunkAxis()) &&
        analysis.variesOver(take.getValue(), axis))
      return success();
    Operation *obstacle = collectSlice();
    while (obstacle && renameCapturedAxis(obstacle)) {
      analysis = AxisAnalysis(kernel);
      slice.clear();
      obstacle = collectSlice();
    }
    if (!obstacle) {
      recompute(IRMapping());
      return success();
    }
    // A block holds the whole of such an axis, so it can exchange the values.
    if (getStaticExtent(kernel, axis) || isChunkAxis())
      return success();
    bool isInCarry = !isa<KernelOp, LaunchOp>(take->getParentOp());
    bool canWait = !isInCarry && !hasInPlaceBuffer();
    if (std::optional<int64_t> distance = matchShortShift(take);
        distance && !(canWait && isTap)) {
      shiftByScans(*distance);
      return success();
    }
    // Otherwise the values go through memory, to a later launch.
    if (canWait) {
      takeFewerValues();
      return success();
    }
    InFlightDiagnostic error =
        emitError(take.getLoc())
        << "this value cannot be recomputed at another position of the "
           "run-time axis '"
        << axis.getValue() << "', and "
        << (isInCarry ? "a carry" : "a kernel with an in-place buffer")
        << " cannot wait for another launch; shift it by at most " << maxShift
        << " positions, use the final state, or make the axis static";
    error.attachNote(obstacle->getLoc()) << "it depends on this";
    return error;
  }

private:
  bool isChunkAxis() { return findCarryOfChunk(take, axis) != nullptr; }

  bool hasInPlaceBuffer() {
    return llvm::any_of(kernel.getBody()->getArguments(), [&](Value argument) {
      return kernel.getInfo(argument).getKind() == ArgumentKind::InOut &&
             !argument.use_empty();
    });
  }

  /// Moves the take ahead of arithmetic that spreads one value over more axes,
  /// as the weights of a convolution do.
  void takeFewerValues() {
    slice.clear();
    Value source = take.getValue();
    SmallVector<Operation *> chain;
    for (Value value = source;
         value.getDefiningOp() &&
         value.getDefiningOp()->hasTrait<OpTrait::Elementwise>();) {
      Operation *op = value.getDefiningOp();
      auto varying = llvm::filter_to_vector(op->getOperands(), [&](Value v) {
        return analysis.variesOver(v, axis);
      });
      if (!llvm::all_equal(varying))
        break;
      chain.push_back(op);
      value = varying.front();
      // The taps of a convolution differ in their weights alone.
      if (analysis.getAxes(value).size() < analysis.getAxes(source).size() ||
          (isTap && chain.size() == 1)) {
        source = value;
        slice.insert_range(chain);
      }
    }
    if (slice.empty())
      return;
    ImplicitLocOpBuilder builder(take.getLoc(), take);
    IRMapping mapping;
    mapping.map(source,
                TakeOp::create(builder, source, axis, take.getIndex(), Value())
                    .getResult());
    recompute(mapping);
  }

  bool canRecompute(Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op);
        load && load.getBuffer().getDefiningOp<ScratchOp>())
      return true;
    if (isa<CarryOp, MimoGradientOp>(op) || !isMemoryEffectFree(op))
      return false;
    // A copy of the value might not equal the extreme anywhere.
    if (ReduceOp extreme = findFragileExtreme(op);
        extreme && !analysis.variesOver(extreme, axis))
      return false;
    // Exchanging a scan's results costs less than scanning again.
    if (isa<ScanOp, SolveOp>(op) && getStaticExtent(kernel, axis))
      return false;
    SmallVector<StringAttr> crossed = getCrossedAxes(op);
    // An op that crosses one of the index's axes would capture it.
    return crossed.empty() ||
           (op->getBlock() == take->getBlock() &&
            llvm::none_of(crossed, [&](StringAttr other) {
              return other == axis ||
                     analysis.variesOver(take.getIndex(), other);
            }));
  }

  /// Makes a sum over one of the index's axes run over a twin of that axis
  /// instead, as the gradient of a convolution needs. Returns whether it did.
  bool renameCapturedAxis(Operation *sum) {
    SmallVector<StringAttr> axes = getCrossedAxes(sum);
    auto *captured = llvm::find_if(axes, [&](StringAttr other) {
      return analysis.variesOver(take.getIndex(), other);
    });
    if (!isa<SumOpInterface>(sum) || getStaticExtent(kernel, axis) ||
        sum->getBlock() != take->getBlock() || captured == axes.end() ||
        llvm::is_contained(axes, axis) || !getStaticExtent(kernel, *captured))
      return false;

    StringAttr original = std::exchange(*captured, declareTwin(*captured));
    ImplicitLocOpBuilder builder(sum->getLoc(), sum);
    cast<SumOpInterface>(sum).setAxes(axes);
    for (OpOperand &operand :
         sum->getOpOperands().take_front(isa<ContractOp>(sum) ? 2 : 1)) {
      auto moved = TakeOp::create(builder, operand.get().getType(),
                                  operand.get(), original,
                                  IndexOp::create(builder, *captured), Value());
      operand.set(moved);
      // It cannot fail along a static axis.
      (void)TakeExpander(kernel, moved).run();
    }
    return true;
  }

  StringAttr declareTwin(StringAttr model) {
    AxisSet taken;
    kernel.walk([&](AxisOp known) { taken.insert(known.getNameAttr()); });
    auto builder =
        ImplicitLocOpBuilder::atBlockBegin(take.getLoc(), kernel.getBody());
    StringAttr twin = model;
    for (int number = 1; twin == model || taken.contains(twin); ++number)
      twin = builder.getStringAttr(model.getValue() + ".twin" + Twine(number));
    int64_t extent = *getStaticExtent(kernel, model);
    AxisOp::create(builder, twin,
                   arith::ConstantIntOp::create(builder, extent, 64),
                   IntegerAttr());
    return twin;
  }

  /// Finds the ops to recompute, or returns one that cannot be.
  Operation *collectSlice() {
    SmallVector<Value> worklist{take.getValue()};
    while (!worklist.empty()) {
      Value value = worklist.pop_back_val();
      if (!analysis.variesOver(value, axis))
        continue;
      Operation *op = value.getDefiningOp();
      if (!op)
        return value.getParentBlock()->getParentOp();
      if (!canRecompute(op))
        return op;
      if (slice.insert(op).second)
        llvm::append_range(worklist, op->getOperands());
    }
    return nullptr;
  }

  bool isIndexInBounds() {
    std::optional<int64_t> extent = getStaticExtent(kernel, axis);
    if (auto position = take.getIndex().getDefiningOp<IndexOp>())
      return position.getAxisAttr() == axis || isRename(take) ||
             (extent &&
              extent == getStaticExtent(kernel, position.getAxisAttr()));
    APInt index;
    return extent && matchPattern(take.getIndex(), m_ConstantInt(&index)) &&
           index.ult(*extent);
  }

  void forgetBounds(LoadOp original, LoadOp clone) {
    SmallVector<StringAttr> inBounds = getAxisNames(original.getInBoundsAttr());
    llvm::erase_if(inBounds, [&](StringAttr indexed) {
      Value index = original.getIndex(indexed);
      return index && analysis.variesOver(index, axis);
    });
    clone.setInBoundsAttr(inBounds.empty()
                              ? ArrayAttr()
                              : getAxesAttr(clone.getContext(), inBounds));
  }

  void recompute(IRMapping mapping) {
    SmallVector<Operation *> ordered;
    kernel.walk([&](Operation *op) {
      if (slice.contains(op))
        ordered.push_back(op);
    });

    OpBuilder builder(take);
    bool inBounds = isIndexInBounds();
    for (Operation *op : ordered) {
      if (isa<IndexOp>(op)) {
        mapping.map(op->getResult(0), take.getIndex());
        continue;
      }
      Operation *clone = builder.clone(*op, mapping);
      if (auto load = dyn_cast<LoadOp>(op); load && !inBounds)
        forgetBounds(load, cast<LoadOp>(clone));
    }

    replaceTake(mapping.lookupOrDefault(take.getValue()));
  }

  /// An exclusive sum that restarts at every position is a shift by one.
  void shiftByScans(int64_t distance) {
    ImplicitLocOpBuilder builder(take.getLoc(), take);
    TypedAttr zero = builder.getF32FloatAttr(0);
    // The flag is a float, since every schedule can carry those.
    Value restart =
        arith::ConstantOp::create(builder, builder.getF32FloatAttr(1));
    SmallVector<Value> inits(2, arith::ConstantOp::create(builder, zero));
    Value value = take.getValue();
    for (int64_t step = 0; step < std::abs(distance); ++step) {
      auto scan = ScanOp::create(builder, SmallVector<Type>(4, zero.getType()),
                                 ValueRange{restart, value}, inits, axis,
                                 builder.getArrayAttr({zero, zero}),
                                 /*reverse=*/distance > 0,
                                 /*exclusive=*/true);
      OpBuilder::InsertionGuard guard(builder);
      ValueRange both = createCombiner(builder, scan)->getArguments();
      Value restarts =
          arith::CmpFOp::create(builder, arith::CmpFPredicate::ONE, both[2],
                                arith::ConstantOp::create(builder, zero));
      Value restarted =
          arith::SelectOp::create(builder, restarts, both[2], both[0]);
      Value sum = arith::AddFOp::create(builder, both[1], both[3]);
      Value kept = arith::SelectOp::create(builder, restarts, both[3], sum);
      YieldOp::create(builder, ValueRange{restarted, kept});
      value = scan.getPrefixes()[1];
    }
    replaceTake(value);
  }

  /// Whether `value` is a load that gives the take's zero where that is out of
  /// bounds.
  bool checksBounds(Value value) {
    auto load = value.getDefiningOp<LoadOp>();
    return load && getArgumentInfo(load.getBuffer()) && !load.getFallback() &&
           !take.getFallback() && load.getIndex(axis) == take.getIndex() &&
           !load.isInBounds(axis);
  }

  /// `value` is right wherever the index is in bounds.
  void replaceTake(Value value) {
    ImplicitLocOpBuilder builder(take.getLoc(), take);
    if (!isIndexInBounds() && !(isTap && checksBounds(value))) {
      Value fallback = take.getFallback();
      if (!fallback)
        fallback = arith::ConstantOp::create(
            builder, builder.getZeroAttr(take.getType()));
      value = arith::SelectOp::create(
          builder,
          createInBounds(builder, take.getLoc(), take.getIndex(), axis), value,
          fallback);
    }
    take.replaceAllUsesWith(result = value);
    take.erase();
  }

  KernelOp kernel;
  TakeOp take;
  Value result;
  StringAttr axis;
  bool isTap;
  AxisAnalysis analysis;
  DenseSet<Operation *> slice;
};

struct ExpandTakePass : ssm::impl::ExpandTakePassBase<ExpandTakePass> {
  /// A take of a take of a take... doubles the code each time.
  static constexpr size_t maxOps = 50000;

  static LogicalResult expandTakes(KernelOp kernel) {
    constexpr size_t fewestTaps = 2;
    DenseMap<StringAttr, llvm::SmallDenseSet<int64_t>> shifts[2];
    kernel.walk([&](TakeOp take) {
      if (std::optional<int64_t> distance = matchShortShift(take))
        shifts[*distance > 0][take.getAxisAttr()].insert(*distance);
    });
    auto expand = [&](TakeOp take) -> WalkResult {
      if (take->getBlock()->getOperations().size() > maxOps)
        return emitError(take.getLoc())
               << "recomputing takes makes more ops than the limit of "
               << maxOps;
      bool isAhead = matchShortShift(take).value_or(0) > 0;
      return TakeExpander(kernel, take,
                          shifts[isAhead][take.getAxisAttr()].size() >=
                              fewestTaps)
          .run();
    };
    return failure(kernel.walk(expand).wasInterrupted() ||
                   failed(simplifyKernel(kernel)));
  }

  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(requireForm(kernel, Form::AxesExpanded, getArgument())) ||
          failed(expandTakes(kernel)))
        return signalPassFailure();
  }
};
} // namespace

Value ssm::recomputeAt(ImplicitLocOpBuilder &builder, Value value,
                       StringAttr axis, Value index, Value fallback) {
  auto take = TakeOp::create(builder, value, axis, index, fallback);
  TakeExpander expander(take->getParentOfType<KernelOp>(), take, true);
  // It cannot fail along a static axis, or where a later launch can follow.
  (void)expander.run();
  return expander.getResult();
}
