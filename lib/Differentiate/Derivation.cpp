// The backward sweep, and the rules for sums.

#include "Derivation.h"

#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

Derivation::Derivation(KernelOp kernel)
    : kernel(kernel), analysis(kernel),
      builder(kernel.getLoc(), kernel.getContext()) {
  builder.setInsertionPointToEnd(kernel.getBody());
}

LogicalResult Derivation::run() {
  SmallVector<Operation *> forward(llvm::make_pointer_range(*kernel.getBody()));
  for (Value argument : kernel.getBody()->getArguments())
    if (getWantedGradient(argument))
      active.insert(argument);
  findActiveValues(forward);
  SmallVector<StoreOp> markers;
  kernel.walk([&](StoreOp store) { markers.push_back(store); });
  for (StoreOp marker : markers)
    if (failed(seed(marker)))
      return failure();
  if (failed(pullBack(forward)))
    return failure();

  for (Value input : kernel.getBody()->getArguments()) {
    if (!active.contains(input))
      continue;
    builder.setLoc(input.getLoc());
    ArrayRef<StringAttr> axes = cast<BufferType>(input.getType()).getAxes();
    Value gradient = builder.orZero(sumTerms(input, getLeafAxes(kernel, axes)));
    StoreOp::create(builder, gradient, getWantedGradient(input));
  }

  for (StoreOp marker : markers)
    marker.erase();
  for (auto [original, equal] : recomputed)
    original.replaceAllUsesWith(equal);
  return success();
}

BlockArgument Derivation::getWantedGradient(Value buffer) {
  ArgumentAttr info = kernel.getInfo(buffer);
  BlockArgument gradient =
      kernel.lookupArgument(getGradientName(info.getName()));
  if (!info.getStorage() || !gradient)
    return {};
  ArgumentAttr gradientInfo = kernel.getInfo(gradient);
  bool isWanted =
      gradientInfo.getKind() == ArgumentKind::Out && gradientInfo.getStorage();
  return isWanted ? gradient : BlockArgument();
}

/// Of the buffers that are stored to, only a saved output has a gradient.
bool Derivation::isSavedOutput(Value buffer) {
  return kernel.lookupArgument(
             getGradientName(kernel.getInfo(buffer).getName())) != nullptr;
}

void Derivation::findActiveValues(ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    bool usesActive = false;
    op->walk([&](Operation *nested) {
      usesActive |= llvm::any_of(nested->getOperands(), [&](Value operand) {
        return active.contains(operand);
      });
    });
    for (Value result : op->getResults())
      if (usesActive && result.getType().isF32())
        active.insert(result);
  }
}

void Derivation::give(Value value, Value term, const AxisSet &domain) {
  if (!term || !active.contains(value))
    return;
  // Terms over the same axes share one reduction.
  for (Term &other : terms[value]) {
    if (other.domain.size() == domain.size() &&
        llvm::set_is_subset(domain, other.domain)) {
      other.value = builder.add(other.value, term);
      return;
    }
  }
  terms[value].push_back({term, domain});
}

Value Derivation::sumTerms(Value value, const AxisSet &axes) {
  Value sum;
  for (Term term : terms.lookup(value)) {
    term.domain.set_subtract(axes);
    if (!term.domain.empty())
      term.value = ReduceOp::create(
          builder, ReduceKind::Add, term.value,
          getAxesAttr(kernel.getContext(), term.domain.getArrayRef()));
    sum = builder.add(sum, term.value);
  }
  return sum;
}

AxisSet Derivation::getDomain(Value value) const {
  AxisSet domain = analysis.getAxes(value);
  domain.set_union(ambient);
  return domain;
}

Value Derivation::getAdjoint(Value value) {
  return sumTerms(value, getDomain(value));
}

LogicalResult Derivation::pullBack(ArrayRef<Operation *> ops) {
  return success(llvm::all_of(llvm::reverse(ops), [&](Operation *op) {
    return succeeded(pullBack(op));
  }));
}

LogicalResult Derivation::pullBack(Operation *op) {
  if (llvm::none_of(op->getResults(),
                    [&](Value result) { return terms.contains(result); }))
    return success();
  builder.setLoc(op->getLoc());
  if (auto scan = dyn_cast<ScanOp>(op)) {
    pullBack(scan);
    return success();
  }
  if (auto mimo = dyn_cast<MimoChunkOp>(op)) {
    pullBack(mimo);
    return success();
  }
  if (auto carry = dyn_cast<CarryOp>(op))
    return pullBack(carry);

  Value result = op->getResult(0);
  Value adjoint = getAdjoint(result);
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<LoadOp, TakeOp>([&](auto read) { return pullBack(read, adjoint); })
      .Case<ReduceOp, ContractOp, SolveOp>([&](auto sum) {
        pullBack(sum, adjoint);
        return success();
      })
      .Default([&](Operation *) {
        pullBackElementwise(builder, op, adjoint,
                            [&](Value operand, Value term) {
                              give(operand, term, getDomain(result));
                            });
        return success();
      });
}

void Derivation::pullBack(ReduceOp op, Value adjoint) {
  SmallVector<StringAttr> axes = getAxisNames(op.getAxes());
  AxisSet domain = getDomain(op);
  domain.set_union(getLeafAxes(kernel, axes));
  Value counts = createIsNotPadding(builder, op.getLoc(), kernel, axes);
  if (op.getKind() != ReduceKind::Add) {
    // Positions that tie share the gradient equally.
    counts = createConjunction(builder, op.getLoc(), counts,
                               arith::CmpFOp::create(builder,
                                                     arith::CmpFPredicate::OEQ,
                                                     op.getValue(), op));
    Value ties = ReduceOp::create(builder, ReduceKind::Add,
                                  builder.keepIf(counts, builder.constant(1)),
                                  op.getAxes());
    adjoint = arith::DivFOp::create(builder, adjoint, ties);
  }
  give(op.getValue(), builder.keepIf(counts, adjoint), domain);
}

void Derivation::pullBack(ContractOp op, Value adjoint) {
  AxisSet resultAxes = getDomain(op);
  if (op.getInto())
    give(op.getInto(), adjoint, resultAxes);

  SmallVector<StringAttr> axes = getAxisNames(op.getAxes());
  Value counts = createIsNotPadding(builder, op.getLoc(), kernel, axes);
  AxisSet summed = getLeafAxes(kernel, axes);
  // `into` may vary over a summed axis, but the sum does not.
  AxisSet sumAxes = resultAxes;
  sumAxes.set_subtract(summed);
  auto overlap = llvm::filter_to_vector(
      summed, [&](StringAttr axis) { return resultAxes.contains(axis); });
  if (!overlap.empty())
    adjoint = ReduceOp::create(builder, ReduceKind::Add, adjoint,
                               getAxesAttr(op.getContext(), overlap));

  auto giveFactor = [&](Value factor, Value other) {
    auto shared = llvm::filter_to_vector(sumAxes, [&](StringAttr axis) {
      return analysis.variesOver(other, axis) &&
             !analysis.variesOver(factor, axis) && !ambient.contains(axis);
    });
    // Sequences differ in length, so they cannot be summed before their steps.
    if (SequencesOp sequences = findSequences(kernel)) {
      StringAttr time = sequences.getTimeAttr();
      if ((summed.contains(time) || sumAxes.contains(time)) &&
          !llvm::is_contained(shared, time))
        llvm::erase(shared, sequences.getBatchAttr());
    }
    Value term = shared.empty()
                     ? builder.multiply(adjoint, other)
                     : ContractOp::create(builder, builder.getF32Type(),
                                          adjoint, other, Value(), Value(),
                                          getAxesAttr(op.getContext(), shared),
                                          op.getPrecisionAttr());
    AxisSet domain = sumAxes;
    domain.set_subtract(shared);
    domain.set_union(summed);
    give(factor, builder.keepIf(counts, term), domain);
  };
  giveFactor(op.getLhs(), op.getRhs());
  giveFactor(op.getRhs(), op.getLhs());
}

void Derivation::pullBack(SolveOp op, Value adjoint) {
  StringAttr rows = op.getRowsAttr(), columns = op.getColumnsAttr();
  auto transposed = SolveOp::create(
      builder, builder.getF32Type(), op.getMatrix(),
      createRename(builder, adjoint, rows, columns), Value(), columns, rows,
      op.getReverse() ? UnitAttr() : builder.getUnitAttr(),
      op.getPrecisionAttr(), UnitAttr());
  Value ofRhs = createRename(builder, transposed, columns, rows);
  AxisSet domain = getDomain(op);
  give(op.getRhs(), ofRhs, domain);

  AxisSet shared = domain;
  shared.set_subtract(getDomain(op.getMatrix()));
  shared.remove(rows);
  Value solved = createRename(builder, op, rows, columns);
  Value product =
      shared.empty()
          ? builder.multiply(ofRhs, solved)
          : ContractOp::create(
                builder, builder.getF32Type(), ofRhs, solved, Value(), Value(),
                getAxesAttr(op.getContext(), shared.getArrayRef()),
                op.getPrecisionAttr());
  Value counts = arith::CmpIOp::create(
      builder,
      op.getReverse() ? arith::CmpIPredicate::slt : arith::CmpIPredicate::sgt,
      IndexOp::create(builder, rows), IndexOp::create(builder, columns));
  domain.set_subtract(shared);
  domain.insert(columns);
  give(op.getMatrix(), builder.keepIf(counts, builder.negate(product)), domain);
}

void Derivation::pullBack(MimoChunkOp op) {
  auto getLeaves = [&](ArrayAttr axes) {
    return getLeafAxes(kernel, getAxisNames(axes));
  };
  AxisSet time = getLeafAxes(kernel, op.getAxisAttr());
  AxisSet keys = getLeaves(op.getKeys());
  AxisSet values = getLeaves(op.getValues());
  AxisSet ranks = getLeaves(op.getRanks());
  // The axes along which there are independent recurrences.
  auto getBatchAxes = [&](Value result) {
    AxisSet axes = analysis.getAxes(result);
    axes.set_subtract(getLeafAxes(kernel, getCrossedAxes(op)));
    return axes;
  };
  auto giveAll = [&](MimoChunkOp forward, Value ofOutput, Value ofLast,
                     const AxisSet &batch) {
    auto gradient = MimoGradientOp::create(builder, forward.getOutput(),
                                           builder.orZero(ofOutput),
                                           builder.orZero(ofLast));
    auto over = [&](ArrayRef<AxisSet> groups) {
      AxisSet domain = batch;
      for (const AxisSet &group : groups)
        domain.set_union(group);
      return domain;
    };
    give(forward.getQ(), gradient.getDQ(), over({time, ranks, keys}));
    give(forward.getK(), gradient.getDK(), over({time, ranks, keys}));
    give(forward.getV(), gradient.getDV(), over({time, ranks, values}));
    give(forward.getLogDecay(), gradient.getDLogDecay(), over(time));
    give(forward.getWeight(), gradient.getDWeight(), over(time));
    give(forward.getSelfWeight(), gradient.getDSelfWeight(), over(time));
    if (forward.getInit())
      give(forward.getInit(), gradient.getDInit(), over({keys, values}));
    if (forward.getAngle())
      give(forward.getAngle(), gradient.getDAngle(),
           over({time, getLeafAxes(kernel, forward.getAnglesAttr())}));
  };

  Value ofOutput = getAdjoint(op.getOutput());
  Value ofLast = getAdjoint(op.getLast());
  AxisSet batch = getBatchAxes(op.getOutput());
  // Where several queries share a state, its gradient must count only once.
  if (AxisSet states = getBatchAxes(op.getLast());
      ofLast && states.size() != batch.size()) {
    Value zero = builder.constant(0);
    auto unread = cast<MimoChunkOp>(builder.clone(*op));
    unread.getQMutable().set(zero);
    unread.getSelfWeightMutable().set(zero);
    giveAll(unread, Value(), std::exchange(ofLast, Value()), states);
  }
  if (ofOutput || ofLast)
    giveAll(op, ofOutput, ofLast, batch);
}
