// Which walks are raised, and the pass. Each try works on a copy of the kernel.

#include "MatrixRecurrence.h"
#include "Unrolling.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Frontend/Form.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Frontend/Rewrites.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_RAISEPASS
#include "ssm/Frontend/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::raising;

/// A shorter axis would leave most of a tensor core's tile empty.
constexpr int64_t shortestAxis = 8;

/// The extent of `axis`, or 0 unless it is static.
static int64_t getSize(KernelOp kernel, StringAttr axis) {
  int64_t size = 1;
  for (StringAttr leaf : getLeafAxes(kernel, axis))
    size *= getStaticExtent(kernel, leaf).value_or(0);
  return getStaticExtent(kernel, axis).value_or(size);
}

/// The state's axes in the first sum that it goes through.
static SmallVector<StringAttr> findKeyAxes(KernelOp kernel, const Step &step,
                                           const AxisSet &stateAxes) {
  DenseSet<Value> reached = {step.before};
  for (Operation &op : *kernel.getBody()) {
    if (llvm::none_of(op.getOperands(),
                      [&](Value value) { return reached.contains(value); }))
      continue;
    reached.insert_range(op.getResults());
    auto sum = dyn_cast<SumOpInterface>(op);
    if (!sum)
      continue;
    auto axes = llvm::filter_to_vector(
        getAxisNames(sum.getAxes()), [&](StringAttr axis) {
          return stateAxes.contains(getLeafAxes(kernel, axis).front());
        });
    // A sum over heads too is the sum of a read for each.
    auto isFree = [&](StringAttr axis) { return !getSize(kernel, axis); };
    if (!llvm::all_of(axes, isFree))
      llvm::erase_if(axes, isFree);
    if (!axes.empty())
      return axes;
  }
  return {};
}

/// The 16-bit type of a buffer over `axes` that `factors` come from, or null.
static Type findNarrowType(const Factors &factors, ArrayRef<StringAttr> axes) {
  llvm::SetVector<Value> sources(factors.begin(), factors.end());
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op)
      continue;
    sources.insert_range(op->getOperands());
    auto load = dyn_cast<LoadOp>(op);
    if (!load)
      continue;
    auto kernel = op->getParentOfType<KernelOp>();
    AxisSet own = getLeafAxes(kernel, load.getBuffer().getType().getAxes());
    Type storage = getArgumentInfo(load.getBuffer()).getStorage();
    if (isa_and_present<Float16Type, BFloat16Type>(storage) &&
        llvm::any_of(getLeafAxes(kernel, axes),
                     [&](StringAttr axis) { return own.contains(axis); }))
      return storage;
  }
  return {};
}

/// That of the values, or else of the keys.
static Type findNarrowType(const MatrixRecurrence &found) {
  Factors keys, values;
  for (const MatrixRecurrence::Write &write : found.writes) {
    keys.append(write.keys);
    for (const Term &term : write.values)
      values.append(term.values);
  }
  Type type = found.step.valueAxis
                  ? findNarrowType(values, found.step.valueAxis)
                  : Type();
  return type ? type : findNarrowType(keys, found.step.keyAxes);
}

namespace {
/// What a state may be raised to. The last is an `ssm.mimo_chunk` with no
/// values.
enum class Forms : uint8_t { Any, Shorthand, Carries, Vectors };

/// What became of one state of one walk.
struct Attempt {
  /// The kernel with that state raised, or null.
  OwningOpRef<KernelOp> raised;
  /// The algorithm's name, or the obstacle. It is empty if the state is not
  /// meant as a matrix.
  std::string remark;
  /// Whether the step has a chunk algorithm, whatever else is in the way.
  bool isMatched = false;
};
} // namespace

/// Tries to raise a state whose values lie along `valueAxis`.
static Attempt tryRaising(WalkOpInterface walk, unsigned state,
                          const AxisSet &stateAxes, StringAttr valueAxis,
                          Forms forms, bool unrollsRanks = false) {
  auto choice =
      walk->getAttrOfType<BoolAttr>(SSMDialect::RaiseAttrHelper::getNameStr());
  IRMapping copies;
  OwningOpRef<KernelOp> kernel =
      cast<KernelOp>(walk->getParentOp()->clone(copies));
  std::string obstacle;
  FailureOr<Step> step =
      unrollStep(cast<WalkOpInterface>(copies.lookup(walk.getOperation())),
                 state, obstacle);
  if (failed(step))
    return {nullptr, obstacle};
  step->keyAxes = findKeyAxes(*kernel, *step, stateAxes);
  step->valueAxis = valueAxis;
  step->unrollsRanks = unrollsRanks;
  step->allowsShorthand = forms != Forms::Carries;
  step->allowsCarry = forms == Forms::Any || forms == Forms::Carries;
  if (step->keyAxes.empty() ||
      getLeafAxes(*kernel, step->keyAxes).contains(valueAxis))
    return {};

  FoldingBuilder b(walk.getLoc(), walk.getContext());
  b.setInsertionPointToEnd(kernel->getBody());
  FailureOr<MatrixRecurrence> found = matchRecurrence(b, *step, obstacle);
  if (failed(found) && !unrollsRanks)
    return tryRaising(walk, state, stateAxes, valueAxis, forms, true);
  if (failed(found))
    return {nullptr, obstacle};
  int64_t keys = 1;
  for (StringAttr axis : step->keyAxes)
    keys *= getSize(*kernel, axis);
  int64_t values = valueAxis ? getSize(*kernel, valueAxis) : keys;
  if (keys == 0 || values == 0)
    return {nullptr,
            (Twine("axis '") +
             (keys ? valueAxis : step->keyAxes.front()).getValue() +
             "' is not static; declare it with ssm.axis and max")
                .str(),
            true};
  if (!choice && std::min(keys, values) < shortestAxis)
    return {nullptr,
            ("an axis of its state has fewer than " + Twine(shortestAxis) +
             " positions")
                .str(),
            true};
  Type precision = findNarrowType(*found);
  if (!precision && !choice)
    return {nullptr,
            "its keys and values are f32, and GEMMs would round them to tf32; "
            "to allow that, pass chunked=True to ssm_kernels.language.kernel, "
            "or mark the op {ssm.raise = true}",
            true};
  StringRef name =
      buildChunks(b, *found, precision ? precision : b.getF32Type());
  if (failed(restoreOrder(*kernel)))
    return {nullptr, "a query depends on the state, or on a buffer that is "
                     "updated in place"};
  return {std::move(kernel), name.str()};
}

/// Tries each static axis of the state for its values, the longest first.
static Attempt tryRaising(WalkOpInterface walk, unsigned state,
                          const AxisAnalysis &analysis, Forms forms) {
  auto kernel = cast<KernelOp>(walk->getParentOp());
  Value last = getLastStates(walk)[state];
  const AxisSet &stateAxes = analysis.getAxes(last);
  auto axes = llvm::filter_to_vector(
      stateAxes, [&](StringAttr axis) { return getSize(kernel, axis) > 1; });
  if (!last.getType().isF32() || axes.empty() ||
      (forms == Forms::Vectors && axes.size() > 1))
    return {};
  if (forms == Forms::Vectors)
    return tryRaising(walk, state, stateAxes, StringAttr(), forms);
  llvm::stable_sort(axes, [&](StringAttr first, StringAttr second) {
    return getSize(kernel, first) > getSize(kernel, second);
  });
  // With fewer static axes, it is a matrix only if its step shows that.
  bool isMatrix = axes.size() > 1 && getSize(kernel, axes[1]) >= shortestAxis;
  if (axes.size() == 1)
    axes.assign(stateAxes.rbegin(), stateAxes.rend());
  std::string obstacle;
  for (StringAttr axis : axes) {
    Attempt attempt = tryRaising(walk, state, stateAxes, axis, forms);
    if (attempt.raised || attempt.isMatched)
      return attempt;
    if (obstacle.empty() && isMatrix)
      obstacle = attempt.remark;
  }
  return {nullptr, obstacle};
}

/// Such a kernel decodes a few steps at a time.
static bool updatesInPlace(KernelOp kernel) {
  return llvm::any_of(kernel.getBody()->getArguments(), [&](Value argument) {
    return kernel.getInfo(argument).getKind() == ArgumentKind::InOut;
  });
}

using Remarks = SmallVector<std::pair<Location, std::string>>;

/// Raises the first state that can be. If none can, `obstacles` says why.
static Attempt raiseOne(KernelOp kernel, Forms forms, Remarks &raised,
                        Remarks &obstacles) {
  obstacles.clear();
  AxisAnalysis analysis(kernel);
  for (WalkOpInterface walk : kernel.getOps<WalkOpInterface>()) {
    auto choice = walk->getAttrOfType<BoolAttr>(
        SSMDialect::RaiseAttrHelper::getNameStr());
    if (choice ? !choice.getValue() : updatesInPlace(kernel))
      continue;
    std::string obstacle;
    for (unsigned state = 0; state < getLastStates(walk).size(); ++state) {
      Attempt attempt = tryRaising(walk, state, analysis, forms);
      if (attempt.raised) {
        raised.emplace_back(walk.getLoc(), attempt.remark);
        return attempt;
      }
      // A scan's matrix comes after its decay, which has the same axes.
      if (!attempt.remark.empty())
        obstacle = attempt.remark;
    }
    if (!obstacle.empty())
      obstacles.emplace_back(walk.getLoc(), obstacle);
  }
  return {};
}

static LogicalResult raiseAll(KernelOp kernel, Forms forms, Remarks &raised,
                              Remarks &obstacles) {
  raised.clear();
  while (OwningOpRef<KernelOp> copy =
             raiseOne(kernel, forms, raised, obstacles).raised) {
    kernel.getRegion().takeBody(copy->getRegion());
    if (failed(requireNoCalls(kernel, "ssm-raise")) ||
        failed(bindTwins(kernel)))
      return failure();
  }
  return success();
}

/// The backward pass of an `ssm.mimo_chunk` can hold no carry, and no other
/// such op that it feeds or that walks another axis.
static bool hindersShorthand(KernelOp kernel) {
  auto mimos = llvm::to_vector(kernel.getOps<MimoChunkOp>());
  if (mimos.empty())
    return false;
  DenseSet<Value> fed;
  for (Operation &op : *kernel.getBody()) {
    bool isFed = llvm::any_of(op.getOperands(),
                              [&](Value value) { return fed.contains(value); });
    auto mimo = dyn_cast<MimoChunkOp>(op);
    if (isa<CarryOp>(op) ||
        (mimo && (isFed || mimo.getAxis() != mimos.front().getAxis())))
      return true;
    if (isFed || mimo)
      fed.insert_range(op.getResults());
  }
  return false;
}

/// A normaliser, which sums the keys alone, is cheapest in the matrix's own
/// loop.
static LogicalResult raiseVectors(KernelOp kernel) {
  OwningOpRef<KernelOp> copy = kernel.clone();
  Remarks raised, obstacles;
  if (failed(raiseAll(*copy, Forms::Vectors, raised, obstacles)))
    return failure();
  if (!hindersShorthand(*copy))
    kernel.getRegion().takeBody(copy->getRegion());
  return success();
}

LogicalResult ssm::raiseRecurrences(KernelOp kernel) {
  Remarks raised, obstacles;
  OwningOpRef<KernelOp> original = kernel.clone();
  auto hasShorthand = [&] { return !kernel.getOps<MimoChunkOp>().empty(); };
  Forms forms = hasShorthand() ? Forms::Shorthand : Forms::Any;
  if (failed(raiseAll(kernel, forms, raised, obstacles)))
    return failure();
  if (forms == Forms::Any && hindersShorthand(kernel)) {
    kernel.getRegion().takeBody(original->getRegion());
    if (failed(raiseAll(kernel, Forms::Carries, raised, obstacles)))
      return failure();
  }
  if (!raised.empty() && hasShorthand() && failed(raiseVectors(kernel)))
    return failure();
  for (auto &[location, name] : raised)
    emitRemark(location) << "this recurrence runs in chunks, as " << name;
  for (auto &[location, obstacle] : obstacles)
    emitRemark(location) << "this recurrence runs step by step: " << obstacle;
  kernel.walk([](WalkOpInterface walk) {
    walk->removeAttr(SSMDialect::RaiseAttrHelper::getNameStr());
  });
  return success();
}

namespace {
struct RaisePass : ssm::impl::RaisePassBase<RaisePass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>())
      if (failed(requireForm(kernel, Form::Specialized, getArgument())) ||
          failed(raiseRecurrences(kernel)))
        return signalPassFailure();
  }
};
} // namespace
