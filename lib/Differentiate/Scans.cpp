// The rule for a scan.
//
// Write one step as s_t = f(p_t, x_t), where p_t = s_{t-1} is the previous
// state, and let J_t be the Jacobian of f in p. The adjoint m_t of p_t obeys
//
//   m_t = J_t' (m_{t+1} + adjoint given to s_t) + adjoint given to p_t
//
// which is an affine scan in the other direction. It starts from the adjoint of
// the final state and ends in that of the init. Run exclusively it has m_{t+1}
// at position t, so that nothing needs a value from a neighbouring position.

#include "Derivation.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Frontend/Rewrites.h"

#include <map>

using namespace mlir;
using namespace mlir::ssm;

namespace {
using Adjoints = llvm::MapVector<Value, Value>;

/// A scan's combiner, applied to the previous state and the input.
class Step {
public:
  Step(OpBuilder &builder, ScanOp scan, ArrayRef<Value> previous) {
    ValueRange arguments = scan.getBody()->getArguments();
    IRMapping mapping;
    mapping.map(arguments.take_front(previous.size()), previous);
    mapping.map(arguments.drop_front(previous.size()), scan.getInputs());
    for (Operation &op : scan.getBody()->without_terminator())
      ops.push_back(builder.clone(op, mapping));
    for (Value yielded : scan.getBody()->getTerminator()->getOperands())
      next.push_back(mapping.lookup(yielded));
  }

  ArrayRef<Value> getNext() const { return next; }

  /// The adjoints of the values that the step uses, given those of `getNext()`.
  Adjoints pullBack(AdjointBuilder &builder, ArrayRef<Value> seeds) const {
    Adjoints adjoints;
    auto give = [&](Value value, Value term) {
      if (term)
        adjoints[value] = builder.add(adjoints.lookup(value), term);
    };
    for (auto [value, seed] : llvm::zip(next, seeds))
      give(value, seed);
    for (Operation *op : llvm::reverse(ops))
      if (Value adjoint = adjoints.lookup(op->getResult(0)))
        pullBackElementwise(builder, op, adjoint, give);
    return adjoints;
  }

private:
  SmallVector<Operation *> ops;
  SmallVector<Value> next;
};

/// The map `m -> matrix m + offsets` on some components of a tuple.
struct AffineStep {
  using Entry = std::pair<unsigned, unsigned>;
  /// By row and column. The entries that are missing are zero.
  std::map<Entry, Value> matrix;
  std::map<unsigned, Value> offsets;
};
} // namespace

/// Adds the entries that products of such matrices have, as null values.
static void closeUnderProducts(AffineStep &step) {
  auto components = llvm::make_first_range(step.offsets);
  for (unsigned k : components)
    step.matrix.try_emplace({k, k});
  for (unsigned k : components)
    for (unsigned row : components)
      for (unsigned column : components)
        if (step.matrix.contains({row, k}) && step.matrix.contains({k, column}))
          step.matrix.try_emplace({row, column});
}

/// Whether `entry` is 1 in every product, as it is for a running sum.
static bool isAlwaysOne(const AffineStep &step, AffineStep::Entry entry) {
  unsigned row = entry.first;
  Value value = step.matrix.at(entry);
  return row == entry.second && value && matchPattern(value, m_OneFloat()) &&
         llvm::none_of(llvm::make_first_range(step.offsets), [&](unsigned k) {
           return k != row && step.matrix.contains({row, k}) &&
                  step.matrix.contains({k, row});
         });
}

/// Builds the combiner that applies `earlier` and then `later`. A tuple holds
/// the `stored` entries of the matrix and then the offsets.
static void buildComposition(AdjointBuilder &builder, const AffineStep &shape,
                             ArrayRef<AffineStep::Entry> stored,
                             ValueRange earlier, ValueRange later) {
  auto getEntry = [&](ValueRange tuple, AffineStep::Entry entry) -> Value {
    const auto *found = llvm::find(stored, entry);
    if (found != stored.end())
      return tuple[found - stored.begin()];
    return shape.matrix.contains(entry) ? builder.constant(1) : Value();
  };
  auto components = llvm::to_vector(llvm::make_first_range(shape.offsets));
  SmallVector<Value> composed;
  for (auto [row, column] : stored) {
    Value sum;
    for (unsigned k : components) {
      Value left = getEntry(later, {row, k});
      sum = builder.add(sum,
                        builder.multiply(left, getEntry(earlier, {k, column})));
    }
    composed.push_back(sum);
  }
  for (auto [place, row] : llvm::enumerate(components)) {
    Value sum;
    for (auto [other, k] : llvm::enumerate(components))
      sum = builder.add(sum, builder.multiply(getEntry(later, {row, k}),
                                              earlier[stored.size() + other]));
    // The offset is often `a * g`. This lets a serial walk compute
    // `a * m + a * g` as `a * (m + g)`, whose sum the gradients need anyway.
    composed.push_back(arith::AddFOp::create(
        builder, sum, later[stored.size() + place],
        arith::FastMathFlags::reassoc | arith::FastMathFlags::nsz));
  }
  YieldOp::create(builder, composed);
}

/// Scans `step` exclusively against the direction of `forward`, from `starts`.
/// The offsets come last in the tuple.
static ScanOp createAdjointScan(AdjointBuilder &builder, ScanOp forward,
                                AffineStep step, ArrayRef<Value> starts) {
  closeUnderProducts(step);
  SmallVector<AffineStep::Entry> stored;
  SmallVector<Value> inputs;
  SmallVector<Value> inits;
  SmallVector<Attribute> identity;
  for (auto [entry, value] : step.matrix) {
    if (isAlwaysOne(step, entry))
      continue;
    float unit = entry.first == entry.second ? 1 : 0;
    stored.push_back(entry);
    inputs.push_back(builder.orZero(value));
    inits.push_back(builder.constant(unit));
    identity.push_back(builder.getF32FloatAttr(unit));
  }
  for (auto [component, offset] : step.offsets) {
    inputs.push_back(builder.orZero(offset));
    inits.push_back(builder.orZero(starts[component]));
    identity.push_back(builder.getF32FloatAttr(0));
  }

  size_t width = inputs.size();
  auto scan = ScanOp::create(
      builder, SmallVector<Type>(2 * width, builder.getF32Type()), inputs,
      inits, forward.getAxis(), builder.getArrayAttr(identity),
      !forward.getReverse(),
      /*exclusive=*/true);
  OpBuilder::InsertionGuard guard(builder);
  ValueRange both = createCombiner(builder, scan)->getArguments();
  buildComposition(builder, step, stored, both.take_front(width),
                   both.drop_front(width));
  return scan;
}

/// Reads a component's previous state from a saved output, if there is one.
Value Derivation::loadPreviousState(ScanOp op, unsigned component) {
  Value state = op.getPrefixes()[component];
  StringAttr axis = op.getAxisAttr();
  for (Operation *user : state.getUsers()) {
    auto store = dyn_cast<StoreOp>(user);
    if (op.getExclusive() || !store || store.getCondition() ||
        !store.getIndices().empty() || !isSavedOutput(store.getBuffer()) ||
        llvm::count_if(store.getBuffer().getUsers(), llvm::IsaPred<StoreOp>) >
            1)
      continue;
    ArrayRef<StringAttr> axes = store.getBuffer().getType().getAxes();
    if (!llvm::is_contained(axes, axis) ||
        getLeafAxes(kernel, axes).size() != analysis.getAxes(state).size() ||
        llvm::any_of(axes, [&](StringAttr a) { return isPadded(kernel, a); }))
      continue;
    Value now = IndexOp::create(builder, axis);
    Value before = arith::AddIOp::create(
        builder, now,
        arith::ConstantIntOp::create(builder, op.getReverse() ? 1 : -1, 64));
    return LoadOp::create(builder, store.getBuffer(), axis, before, Value(),
                          op.getInits()[component]);
  }
  return {};
}

void Derivation::pullBack(ScanOp op) {
  unsigned width = op.getInputs().size();
  AxisSet domain = getDomain(op.getPrefixes().front());
  auto getAdjoints = [&](ValueRange values) {
    return llvm::map_to_vector(values,
                               [&](Value value) { return getAdjoint(value); });
  };
  SmallVector<Value> ofNext = getAdjoints(op.getPrefixes());
  SmallVector<Value> ofPrevious(width);
  if (op.getExclusive())
    std::swap(ofNext, ofPrevious);
  SmallVector<Value> ofFinal = getAdjoints(op.getFinals());

  // One exclusive scan serves both sweeps: the states are a step away from it.
  OpBuilder::InsertPoint end = builder.saveInsertionPoint();
  builder.setInsertionPoint(op);
  auto exclusive = cast<ScanOp>(builder.clone(*op));
  exclusive.setExclusive(true);
  SmallVector<Value> previous(exclusive.getPrefixes());
  for (unsigned i = 0; i < width; ++i)
    if (Value saved = loadPreviousState(op, i))
      previous[i] = saved;
  Step step(builder, op, previous);
  for (unsigned i = 0; i < width; ++i) {
    recomputed.emplace_back(op.getPrefixes()[i], op.getExclusive()
                                                     ? previous[i]
                                                     : step.getNext()[i]);
    recomputed.emplace_back(op.getFinals()[i], exclusive.getFinals()[i]);
  }
  builder.restoreInsertionPoint(end);

  // Only components that can have an adjoint take part, which leaves out the
  // running product of a first-order recurrence's decays.
  llvm::SetVector<unsigned> live;
  for (unsigned i = 0; i < width; ++i)
    if (ofNext[i] || ofPrevious[i] || ofFinal[i])
      live.insert(i);
  AffineStep transposed;
  Adjoints fromNext = step.pullBack(builder, ofNext);
  for (unsigned done = 0; done < live.size(); ++done) {
    unsigned i = live[done];
    transposed.offsets[i] =
        builder.add(fromNext.lookup(previous[i]), ofPrevious[i]);
    SmallVector<Value> unit(width);
    unit[i] = builder.constant(1);
    Adjoints slopes = step.pullBack(builder, unit);
    for (unsigned j = 0; j < width; ++j) {
      if (Value slope = slopes.lookup(previous[j])) {
        transposed.matrix[{j, i}] = slope;
        live.insert(j);
      }
    }
  }

  ScanOp reversed = createAdjointScan(builder, op, transposed, ofFinal);
  for (auto [i, fromLater, ofInit] :
       llvm::zip(llvm::make_first_range(transposed.offsets),
                 reversed.getPrefixes().take_back(live.size()),
                 reversed.getFinals().take_back(live.size()))) {
    ofNext[i] = builder.add(fromLater, ofNext[i]);
    give(op.getInits()[i], ofInit, getDomain(op.getFinals()[i]));
  }
  // Values inside the step, and the previous state, are not active.
  for (auto [value, term] : step.pullBack(builder, ofNext))
    give(value, term, domain);
}
