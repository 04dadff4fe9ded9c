#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDSEQUENCESPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using Predicate = arith::CmpIPredicate;

template <typename AccessOp>
static bool hasAxis(AccessOp op, StringAttr axis) {
  return llvm::is_contained(op.getBuffer().getType().getAxes(), axis);
}

/// Gives `axis` an index that needs no check wherever the condition holds.
template <typename AccessOp>
static void setSafeIndex(AccessOp op, StringAttr axis, Value index) {
  auto with = [&](ArrayAttr axes) {
    AxisSet names(llvm::from_range, getAxisNames(axes));
    names.insert(axis);
    return getAxesAttr(op.getContext(), names.getArrayRef());
  };
  op.setIndexedAttr(with(op.getIndexed()));
  op.setInBoundsAttr(with(op.getInBoundsAttr()));
  SmallVector<Value> indices(op.getIndices());
  indices.resize(op.getIndexed().size());
  indices[llvm::find(op.getIndexed(), axis) - op.getIndexed().begin()] = index;
  op.getIndicesMutable().assign(indices);
}

namespace {
class SequenceExpander {
public:
  SequenceExpander(KernelOp kernel, SequencesOp declaration)
      : kernel(kernel), declaration(declaration),
        bounds(declaration.getBounds()),
        sequence(declaration.getSequenceAttr()),
        batch(declaration.getBatchAttr()), time(declaration.getTimeAttr()),
        boundsAxis(bounds.getType().getAxes().front()),
        builder(declaration.getLoc(), declaration) {}

  void run() {
    kernel.getBody()->walk([&](Operation *op) { original.push_back(op); });
    if (kernel.getInfo(bounds).getStorage())
      expandPacked();
    else
      expandDense();
    declaration.erase();
  }

private:
  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(builder, value, 64);
  }
  Value extent(StringAttr axis) { return ExtentOp::create(builder, axis); }
  Value compare(Predicate predicate, Value lhs, Value rhs) {
    return arith::CmpIOp::create(builder, predicate, lhs, rhs);
  }
  void require(Value condition, const Twine &message) {
    RequireOp::create(builder, condition, message.str());
  }

  void declareSequences(Value count, const Twine &meaning) {
    if (getInputAxes(kernel).contains(sequence))
      require(compare(Predicate::eq, extent(sequence), count),
              "the extent of '" + sequence.getValue() + "' must be " + meaning);
    else
      AxisOp::create(builder, sequence, count, IntegerAttr());
  }

  /// Renames an axis in all but the accesses, whose buffers keep their axes.
  void rename(StringAttr from, StringAttr to) {
    for (Operation *op : original)
      llvm::TypeSwitch<Operation *>(op)
          .Case<IndexOp, ExtentOp, TakeOp, WalkOpInterface>([&](auto along) {
            if (along.getAxisAttr() == from)
              along.setAxisAttr(to);
          })
          .Case([&](AxisOp twin) {
            if (twin.getModelAttr() == from)
              twin.setModelAttr(to);
          })
          .Case([&](SumOpInterface sum) {
            SmallVector<StringAttr> axes = getAxisNames(sum.getAxes());
            llvm::replace(axes, from, to);
            sum.setAxes(axes);
          });
  }

  void rewriteAccesses(StringAttr axis, auto rewrite) {
    for (Operation *op : original)
      llvm::TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp>([&](auto access) {
        builder.setInsertionPoint(op);
        builder.setLoc(op->getLoc());
        if (hasAxis(access, axis))
          rewrite(access);
      });
  }

  void expandDense() {
    declareSequences(extent(batch), "that of '" + batch.getValue() + "'");
    rename(sequence, batch);
    rewriteAccesses(sequence, [&](auto access) {
      setSafeIndex(access, sequence, IndexOp::create(builder, batch));
    });
  }

  /// The bound at `place`, moved into the row if the data is bad.
  Value loadBound(Value place) {
    auto bound = LoadOp::create(builder, bounds, boundsAxis, place);
    bound.setInBoundsAttr(bound.getIndexed());
    Value floored = arith::MaxSIOp::create(builder, bound, constant(0));
    return arith::MinSIOp::create(builder, floored, extent(time));
  }

  void expandPacked() {
    std::string name =
        llvm::formatv("'{0}'", kernel.getInfo(bounds).getName().getValue());
    Value one = constant(1);
    require(compare(Predicate::eq, extent(batch), one),
            "with " + name + ", the extent of '" + batch.getValue() +
                "' must be 1");
    require(compare(Predicate::sge, extent(boundsAxis), one),
            name + " must not be empty");
    Value count = arith::SubIOp::create(builder, extent(boundsAxis), one);
    declareSequences(count, "one less than the length of " + name);

    Value number = IndexOp::create(builder, sequence);
    Value start = loadBound(number);
    Value end = loadBound(arith::AddIOp::create(builder, number, one));
    Value length = arith::MaxSIOp::create(
        builder, arith::SubIOp::create(builder, end, start), constant(0));
    // The minimum changes nothing, but tells the schedules how long it can be.
    StringAttr step = builder.getStringAttr(time.getValue() + ".packed");
    AxisOp::create(builder, step,
                   arith::MinSIOp::create(builder, length, extent(time)),
                   IntegerAttr());
    // These let scratch buffers be packed as the row is.
    AxisOp::create(builder, builder.getStringAttr(step.getValue() + ".first"),
                   start, IntegerAttr());
    AxisOp::create(builder, builder.getStringAttr(step.getValue() + ".total"),
                   extent(time), IntegerAttr());
    rename(batch, sequence);
    rename(time, step);

    llvm::SetVector<Value> outputs;
    rewriteAccesses(time, [&](auto access) {
      Value position = access.getIndex(time);
      if (position)
        access.getConditionMutable().assign(createConjunction(
            builder, access.getLoc(), access.getCondition(),
            createInBounds(builder, access.getLoc(), position, step)));
      else
        position = IndexOp::create(builder, step);
      setSafeIndex(access, batch, constant(0));
      setSafeIndex(access, time,
                   arith::AddIOp::create(builder, start, position));
      if (kernel.getInfo(access.getBuffer()).getKind() == ArgumentKind::Out)
        outputs.insert(access.getBuffer());
    });
    zeroUncoveredSteps(outputs.getArrayRef(), count);
  }

  /// Whatever the bounds between, the sequences cover every step from the first
  /// bound up to the last.
  void zeroUncoveredSteps(ArrayRef<Value> outputs, Value count) {
    builder.setInsertionPointToEnd(kernel.getBody());
    builder.setLoc(declaration.getLoc());
    Value now = IndexOp::create(builder, time);
    Value before = compare(Predicate::slt, now, loadBound(constant(0)));
    Value after = compare(Predicate::sge, now, loadBound(count));
    Value uncovered = arith::OrIOp::create(builder, before, after);
    for (Value output : outputs) {
      Type type = cast<BufferType>(output.getType()).getElementType();
      Value zero =
          arith::ConstantOp::create(builder, builder.getZeroAttr(type));
      auto store =
          StoreOp::create(builder, zero, output, batch, constant(0), uncovered);
      store.setInBoundsAttr(store.getIndexed());
    }
  }

  KernelOp kernel;
  SequencesOp declaration;
  TypedValue<BufferType> bounds;
  StringAttr sequence, batch, time, boundsAxis;
  ImplicitLocOpBuilder builder;
  SmallVector<Operation *> original;
};

struct ExpandSequencesPass
    : ssm::impl::ExpandSequencesPassBase<ExpandSequencesPass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(requireForm(kernel, Form::Specialized, getArgument())))
        return signalPassFailure();
      if (SequencesOp declaration = findSequences(kernel))
        SequenceExpander(kernel, declaration).run();
    }
  }
};
} // namespace
