// The rule for a carry.
//
// The forward walk also gives out its states before each chunk. A walk in the
// other direction runs the body again from those, pulls it back, and carries
// the states' adjoints. What is the same in every chunk gets its adjoint from a
// further state, which sums up the chunks' terms.

#include "Derivation.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ssm;

/// A carry like `model` with these operands and results, and no body yet.
static CarryOp createLike(AdjointBuilder &builder, CarryOp model, bool reverse,
                          ValueRange inputs, ValueRange inits,
                          ValueRange yielded) {
  return CarryOp::create(builder, yielded.getTypes(), inputs, inits,
                         model.getAxis(), model.getInner(), model.getChunk(),
                         reverse, model.getFlexible());
}

class Derivation::ReverseWalk {
public:
  ReverseWalk(Derivation &derivation, CarryOp forward)
      : d(derivation), b(derivation.builder), forward(forward),
        axis(forward.getAxisAttr()), inner(forward.getInnerAttr()) {}

  LogicalResult run();

private:
  /// A value from outside, and what stands for it in the body.
  struct Source {
    Value outside, inside;
  };
  /// A value of the reverse walk, and where its result goes.
  struct Result {
    Value yielded, receiver;
    AxisSet domain;
  };

  ValueRange giveOutStates();
  Value addInput(Value outside);
  void copyBody(ValueRange states);
  AxisSet findAmbient(ArrayRef<Value> results);
  Value buildSeed(Value result, const AxisSet &ambient);
  Value countOnce(Value value, StringAttr along);
  LogicalResult giveOutLoads();
  Value lift(Value inside);
  CarryOp finish();

  Derivation &d;
  AdjointBuilder &b;
  CarryOp forward;
  StringAttr axis, inner;

  /// It holds the body until the walk's operands and results are known.
  CarryOp draft;
  IRMapping copies;
  SmallVector<Operation *> ops;
  SmallVector<Source> sources;
  SmallVector<Value> inputs, inits;
  SmallVector<Result> outputs, states;
};

/// Makes the forward walk give out its states, the same at each step of a
/// chunk.
ValueRange Derivation::ReverseWalk::giveOutStates() {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(forward);
  size_t count = forward.getInits().size();
  SmallVector<Value> types(forward.getStates());
  llvm::append_range(types, forward.getResults());
  CarryOp copy = createLike(b, forward, forward.getReverse(),
                            forward.getInputs(), forward.getInits(), types);
  IRMapping mapping;
  forward.getRegion().cloneInto(&copy.getRegion(), mapping);
  copy.getBody()->getTerminator()->insertOperands(0, copy.getStates());
  for (auto [old, result] :
       llvm::zip(forward.getResults(), copy.getResults().drop_front(count)))
    d.recomputed.emplace_back(old, result);
  return copy.getResults().take_front(count);
}

Value Derivation::ReverseWalk::addInput(Value outside) {
  inputs.push_back(outside);
  draft.getInputsMutable().append(outside);
  return draft.getBody()->addArgument(outside.getType(), outside.getLoc());
}

void Derivation::ReverseWalk::copyBody(ValueRange before) {
  draft = createLike(b, forward, !forward.getReverse(), {}, {}, {});
  OpBuilder::InsertionGuard guard(b);
  Block *body =
      b.createBlock(&draft.getRegion(), {}, b.getI64Type(), b.getLoc());
  copies.map(forward.getStart(), body->getArgument(0));
  auto addSource = [&](Value outside) {
    Value inside = addInput(outside);
    if (outside.getType().isF32() && d.active.contains(outside)) {
      sources.push_back({outside, inside});
      d.active.insert(inside);
    }
    return inside;
  };
  for (auto [argument, input] :
       llvm::zip(forward.getChunkInputs(), forward.getInputs()))
    copies.map(argument, addSource(input));
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(forward.getRegion(), captured);
  for (Value value : captured)
    if (value.getType().isF32() && d.active.contains(value))
      copies.map(value, addSource(value));

  for (auto [state, saved] : llvm::zip(forward.getStates(), before)) {
    Value copy = addInput(saved);
    if (forward.getChunk() > 1)
      copy = TakeOp::create(b, copy, inner,
                            arith::ConstantIntOp::create(b, 0, 64), Value());
    copies.map(state, copy);
    if (copy.getType().isF32())
      d.active.insert(copy);
  }
  for (Operation &op : forward.getBody()->without_terminator())
    ops.push_back(b.clone(op, copies));
  YieldOp::create(b, ValueRange());
  d.findActiveValues(ops);
}

/// The run-time axes that the body varies over and does not work across.
AxisSet Derivation::ReverseWalk::findAmbient(ArrayRef<Value> results) {
  AxisSet found, local;
  local.insert_range(std::array{axis, inner});
  for (Value value : llvm::concat<const Value>(results, ArrayRef(inputs)))
    found.set_union(d.analysis.getAxes(value));
  for (Operation *op : ops) {
    local.set_union(getLeafAxes(d.kernel, getCrossedAxes(op)));
    if (auto twin = dyn_cast<AxisOp>(op))
      local.insert(twin.getNameAttr());
    for (Value value : op->getResults())
      found.set_union(d.analysis.getAxes(value));
  }
  found.remove_if([&](StringAttr each) {
    return local.contains(each) || getStaticExtent(d.kernel, each);
  });
  return found;
}

Value Derivation::ReverseWalk::countOnce(Value value, StringAttr along) {
  return b.keepIf(arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                        IndexOp::create(b, along),
                                        arith::ConstantIntOp::create(b, 0, 64)),
                  value);
}

/// The adjoint of one of the forward's results, over the ambient axes too.
Value Derivation::ReverseWalk::buildSeed(Value result, const AxisSet &ambient) {
  Value seed = d.getAdjoint(result);
  for (StringAttr each : ambient)
    if (seed && !d.analysis.variesOver(result, each))
      seed = countOnce(seed, each);
  return seed;
}

/// Gives out each load's term, and then its indices.
LogicalResult Derivation::ReverseWalk::giveOutLoads() {
  for (auto &[load, term] : d.loadsInCarry) {
    SmallVector<Value> values = {term.value};
    llvm::append_range(values, load.getIndices());
    for (StringAttr twin : llvm::to_vector(term.domain)) {
      if (twin == inner || !findCarryOfChunk(load, twin))
        continue;
      if (!term.domain.insert(inner))
        return emitError(load.getLoc(),
                         "cannot differentiate a load at two positions of a "
                         "chunk; pass the values in as inputs");
      term.domain.remove(twin);
      for (Value &value : values)
        value = createRename(b, value, twin, inner);
    }
    if (!term.domain.remove(inner) && forward.getChunk() > 1)
      values.front() = countOnce(values.front(), inner);
    term.domain.insert(axis);
    for (Value value : values)
      outputs.push_back({value});
  }
  return success();
}

/// An index as arithmetic on the walked axis, where a shift shows; or null.
Value Derivation::ReverseWalk::lift(Value inside) {
  Block *body = inside.getParentBlock();
  if (body == d.kernel.getBody())
    return inside;
  Value start = body->getArgument(0);
  auto isStep = [&](Value value) {
    auto index = value.getDefiningOp<IndexOp>();
    return index && index.getAxisAttr() == inner;
  };
  auto sum = inside.getDefiningOp<arith::AddIOp>();
  if ((inside == start && forward.getChunk() == 1) ||
      (sum && llvm::is_contained(sum->getOperands(), start) &&
       llvm::any_of(sum->getOperands(), isStep)))
    return IndexOp::create(b, axis);
  Operation *op = inside.getDefiningOp();
  if (auto index = dyn_cast_if_present<IndexOp>(op))
    return findCarryOfChunk(op, index.getAxisAttr())
               ? Value()
               : b.clone(*op)->getResult(0);
  if (!op || !op->hasTrait<OpTrait::Elementwise>())
    return isa_and_present<arith::ConstantOp>(op) ? b.clone(*op)->getResult(0)
                                                  : Value();
  IRMapping lifted;
  for (Value operand : op->getOperands()) {
    Value outside = lift(operand);
    if (!outside)
      return {};
    lifted.map(operand, outside);
  }
  return b.clone(*op, lifted)->getResult(0);
}

/// Replaces the draft, and hands each result to its receiver.
CarryOp Derivation::ReverseWalk::finish() {
  SmallVector<Value> yielded;
  for (const Result &result : llvm::concat<Result>(outputs, states))
    yielded.push_back(result.yielded);
  draft.getBody()->getTerminator()->setOperands(yielded);
  CarryOp walk =
      createLike(b, forward, !forward.getReverse(), inputs, inits, yielded);
  walk.getRegion().takeBody(draft.getRegion());
  draft.erase();
  for (auto [result, value] :
       llvm::zip(llvm::concat<Result>(outputs, states), walk.getResults()))
    if (result.receiver)
      d.give(result.receiver, value, result.domain);
  return walk;
}

LogicalResult Derivation::ReverseWalk::run() {
  copyBody(giveOutStates());
  d.analysis = AxisAnalysis(d.kernel);
  SmallVector<Value> results(forward.getResults());
  AxisSet ambient = findAmbient(results);
  auto seeds = llvm::map_to_vector(
      results, [&](Value result) { return buildSeed(result, ambient); });
  size_t outputCount = forward.getOutputs().size();

  OpBuilder::InsertPoint outside = b.saveInsertionPoint();
  b.setInsertionPoint(draft.getBody()->getTerminator());
  d.ambient = ambient;
  for (auto [yielded, seed] : llvm::zip(forward.getYieldedOutputs(), seeds)) {
    if (!seed)
      continue;
    Value inside = copies.lookupOrDefault(yielded);
    AxisSet domain = d.getDomain(inside);
    if (forward.getChunk() > 1)
      domain.insert(inner);
    d.give(inside, addInput(seed), domain);
  }
  auto addState = [&](Value init) {
    OpBuilder::InsertionGuard guard(b);
    b.restoreInsertionPoint(outside);
    inits.push_back(b.orZero(init));
    return draft.getBody()->addArgument(b.getF32Type(), b.getLoc());
  };
  SmallVector<unsigned> floats;
  for (auto [number, next] : llvm::enumerate(forward.getNextStates())) {
    if (!next.getType().isF32())
      continue;
    floats.push_back(number);
    d.give(copies.lookupOrDefault(next), addState(seeds[outputCount + number]),
           d.getDomain(forward.getStates()[number]));
  }

  if (failed(d.pullBack(ops)) || failed(giveOutLoads()))
    return failure();
  size_t loadOutputs = outputs.size();
  for (unsigned number : floats) {
    AxisSet domain = d.getDomain(forward.getStates()[number]);
    Value adjoint =
        d.sumTerms(copies.lookup(forward.getStates()[number]), domain);
    states.push_back({b.orZero(adjoint), forward.getInits()[number], domain});
  }
  for (auto [source, inside] : sources) {
    Value adjoint = d.getAdjoint(inside);
    if (adjoint && d.analysis.variesOver(source, axis))
      outputs.push_back({adjoint, source, d.getDomain(source)});
    else if (adjoint)
      states.push_back(
          {b.add(addState(Value()), adjoint), source, d.getDomain(source)});
  }
  d.ambient.clear();
  b.restoreInsertionPoint(outside);
  ValueRange fromLoads = finish().getResults().take_front(loadOutputs);

  for (auto [load, term] : std::exchange(d.loadsInCarry, {})) {
    term.value = fromLoads.front();
    SmallVector<Value> indices = fromLoads.slice(1, load.getIndices().size());
    fromLoads = fromLoads.drop_front(1 + indices.size());
    for (auto [index, inside] : llvm::zip(indices, load.getIndices()))
      if (Value lifted = lift(inside))
        index = lifted;
    d.analysis = AxisAnalysis(d.kernel);
    d.giveToBuffer(load, term, indices);
  }
  return success();
}

LogicalResult Derivation::pullBack(CarryOp op) {
  WalkResult nested = op.getRegion().walk([](Operation *each) -> WalkResult {
    if (!isa<CarryOp, MimoChunkOp, StoreOp>(each))
      return success();
    return emitError(each->getLoc(), "cannot differentiate ")
           << each->getName() << " inside a carry";
  });
  return nested.wasInterrupted() ? failure() : ReverseWalk(*this, op).run();
}
