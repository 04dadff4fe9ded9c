// Any value can be recomputed where it is needed, and by default it is. This
// pass finds where a trip through memory is far cheaper, and cuts there:
//
//   conv -> | -> loop of GEMMs -> gate -> | -> norm over heads
//
// A loop of GEMMs has no registers for a convolution, and its blocks would each
// repeat that of the keys they share. The norm needs the gated value before and
// after a sum across blocks, and would run the loop twice.

#include "Rewriting.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Analysis/Rounding.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Windows.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SAVESTAGESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// What goes into a value since the last trip through memory.
struct Origin {
  bool recurrence = false, gemms = false, window = false;
  /// Whether a sum across blocks does, and the axes of those behind a
  /// recurrence.
  bool distantSum = false;
  AxisSet summed;
  /// Whether it must be computed after the launch of a recurrence behind it.
  bool isLate = false;
};

/// A value to save, and the uses that are to load it.
struct Cut {
  Value value;
  SmallVector<OpOperand *> uses;
  /// An access to an argument with the axes of the value, and maybe more.
  Operation *stream = nullptr;
};

/// Finds the next value of a block to save.
class CutFinder {
public:
  CutFinder(KernelOp kernel, Block *body, bool isUnaligned)
      : body(body), isUnaligned(isUnaligned), table(kernel), analysis(kernel),
        time(table.getWalkedAxis(body)),
        windows(findWindows(body, table, analysis)) {}

  std::optional<Cut> find();

private:
  std::optional<Cut> cutBeforeGemms();
  std::optional<Cut> cutAfterRecurrence();
  Cut cut(Value value, bool onlyLateUses) const;
  Operation *findStream(Value value) const;
  bool isBehind(Value value) const;
  bool isLate(OpOperand &use) const;
  bool meetsOthers(Value value) const;
  void traceBack(Operation *op);
  void trace(Operation *op);
  bool canSave(Value value) const;
  bool spreads(Operation *op) const;
  bool fitsBlock(MimoChunkOp mimo) const;
  bool isWorthAligning(Value operand, Operation *loop) const;

  Block *body;
  bool isUnaligned;
  AxisTable table;
  AxisAnalysis analysis;
  StringAttr time;
  bool hasGemms = false;
  /// The value axes of states that several blocks must share out, and the ranks
  /// of their outputs.
  AxisSet sharedOut, ranks;
  Windows windows;
  DenseMap<Operation *, Origin> origins;
};
} // namespace

static bool loopsOverGemms(Operation *op) {
  auto carry = dyn_cast<CarryOp>(op);
  return carry ? !carry.getOps<ContractOp>().empty()
               : isa<MimoChunkOp, MimoGradientOp>(op);
}

/// Whether `use` names the op that a gradient is of, and needs no value.
static bool namesForward(OpOperand &use) {
  return isa<MimoGradientOp>(use.getOwner()) && !use.getOperandNumber();
}

/// Whether `use` compares a maximum or a minimum. Its gradient needs it to
/// equal one of its operands bit for bit, which a saved copy may not.
static bool comparesExtreme(OpOperand &use) {
  return isa<arith::CmpFOp>(use.getOwner()) &&
         isa_and_nonnull<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                         arith::MinNumFOp>(use.get().getDefiningOp());
}

static bool isShift(Operation *op, StringAttr time, const AxisTable &table) {
  auto take = dyn_cast<TakeOp>(op);
  if (!take || take.getAxisAttr() != time || !table.needsWalk(time))
    return false;
  std::optional<Window> window = matchWindow(take.getIndex(), table);
  return window && window->along == time;
}

static Value getBuffer(Operation *access) {
  auto load = dyn_cast<LoadOp>(access);
  return load ? load.getBuffer() : cast<StoreOp>(access).getBuffer();
}

static AxisSet getIndexAxes(Operation *access, const AxisAnalysis &analysis) {
  auto load = dyn_cast<LoadOp>(access);
  AxisSet axes;
  for (Value index :
       load ? load.getIndices() : cast<StoreOp>(access).getIndices())
    axes.set_union(analysis.getAxes(index));
  return axes;
}

Operation *CutFinder::findStream(Value value) const {
  for (Operation &op : *body) {
    if (!isa<LoadOp, StoreOp>(op) || !getArgumentInfo(getBuffer(&op)))
      continue;
    AxisSet axes = getIndexAxes(&op, analysis);
    if (auto window = windows.find(&op); window != windows.end())
      for (auto [tap, step] : window->second.taps)
        axes.remove(tap);
    axes.set_union(ranks);
    if (llvm::all_of(analysis.getAxes(value),
                     [&](StringAttr axis) { return axes.contains(axis); }))
      return &op;
  }
  return nullptr;
}

/// But for those ranks, no saved value is larger than an argument, as a state
/// at each step would be. What passes between mimo_chunks may be.
bool CutFinder::canSave(Value value) const {
  auto hasRoom = [&](MimoChunkOp mimo) {
    return llvm::set_is_subset(analysis.getAxes(value),
                               analysis.getAxes(mimo.getOutput()));
  };
  auto mimos = body->getOps<MimoChunkOp>();
  return value.getType().isF32() && analysis.variesOver(value, time) &&
         (findStream(value) ||
          (llvm::range_size(mimos) > 1 && llvm::any_of(mimos, hasRoom)));
}

/// Whether `op` has more axes than each operand that is behind a recurrence.
bool CutFinder::spreads(Operation *op) const {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return !isBehind(operand) || analysis.getAxes(operand).size() <
                                     analysis.getAxes(op->getResult(0)).size();
  });
}

/// Whether the smallest GPU's blocks can hold the state, with its gradient if
/// it has one.
bool CutFinder::fitsBlock(MimoChunkOp mimo) const {
  constexpr int64_t mostElements = 8192;
  int64_t volume = 1;
  for (StringAttr axis : analysis.getAxes(mimo.getLast()))
    volume =
        std::min(volume * table.getBound(axis).value_or(1), mostElements + 1);
  return volume <= mostElements ||
         llvm::none_of(mimo->getUsers(), llvm::IsaPred<MimoGradientOp>);
}

void CutFinder::trace(Operation *op) {
  Origin own{.window = windows.contains(op)};
  for (OpOperand *use : getAllOperands(op)) {
    Origin source = origins.lookup(use->get().getDefiningOp());
    own.recurrence |= source.recurrence;
    own.gemms |= source.gemms;
    own.window |= source.window;
    own.distantSum |= source.distantSum;
    own.isLate |= source.isLate;
    own.summed.set_union(source.summed);
  }
  auto variesOver = [&](StringAttr axis) {
    return llvm::any_of(op->getResults(), [&](Value result) {
      return analysis.variesOver(result, axis);
    });
  };
  own.isLate |= (own.recurrence && isShift(op, time, table)) ||
                (own.gemms && own.window) ||
                llvm::any_of(own.summed, variesOver);
  // The sweep of a gradient would have to run the GEMMs behind its input again.
  if (auto gradient = dyn_cast<MimoGradientOp>(op))
    own.isLate |= origins.lookup(gradient.getDOutput().getDefiningOp()).gemms;
  if (isa<ReduceOp, ContractOp>(op) && variesOver(time)) {
    SmallVector<StringAttr> axes = table.getWalkedAxes(op);
    for (StringAttr axis : getCombinedAxes(op))
      if (sharedOut.contains(axis))
        axes.push_back(axis);
    own.distantSum |= !axes.empty();
    if (own.recurrence)
      own.summed.insert_range(axes);
  }
  if (isRecurrence(op, table)) {
    own.recurrence = true;
    own.gemms |= loopsOverGemms(op);
    own.window = own.distantSum = false;
  }
  if (auto mimo = dyn_cast<MimoChunkOp>(op); mimo && !fitsBlock(mimo)) {
    sharedOut.insert_range(getAxisNames(mimo.getValues()));
    ranks.insert_range(getAxisNames(mimo.getRanks()));
  }
  origins[op] = own;
}

/// Whether `value` depends on a recurrence that is worth not repeating. Beside
/// GEMMs, a scan is not.
bool CutFinder::isBehind(Value value) const {
  Origin origin = origins.lookup(value.getDefiningOp());
  return hasGemms ? origin.gemms : origin.recurrence;
}

bool CutFinder::isLate(OpOperand &use) const {
  return !namesForward(use) &&
         origins.lookup(body->findAncestorOpInBlock(*use.getOwner())).isLate;
}

/// Moves `op` after the cut with its user, if its operands are better to save.
void CutFinder::traceBack(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
    return;
  Value result = op->getResult(0);
  bool moves = !result.getType().isF32() || spreads(op);
  origins[op].isLate |= llvm::any_of(result.getUses(), [&](OpOperand &use) {
    return isLate(use) && (moves || comparesExtreme(use));
  });
}

/// Whether what follows from `value` before the cut also needs other values of
/// a recurrence, and so must stay in its launch.
bool CutFinder::meetsOthers(Value value) const {
  DenseSet<Value> derived = {value};
  for (Operation &op : *body) {
    auto isDerived = [&](Value operand) { return derived.contains(operand); };
    if (origins.lookup(&op).isLate || isa<MimoGradientOp>(op) ||
        llvm::none_of(op.getOperands(), isDerived))
      continue;
    if (llvm::any_of(op.getOperands(), [&](Value operand) {
          return isBehind(operand) && !isDerived(operand);
        }))
      return true;
    derived.insert_range(op.getResults());
  }
  return false;
}

Cut CutFinder::cut(Value value, bool onlyLateUses) const {
  Cut found{value, {}, findStream(value)};
  for (OpOperand &use : value.getUses())
    if (!namesForward(use) && !comparesExtreme(use) &&
        (!onlyLateUses || isLate(use)))
      found.uses.push_back(&use);
  return found;
}

/// Whether the blocks of several heads would each copy the same tiles of
/// `operand`, an element at a time.
bool CutFinder::isWorthAligning(Value operand, Operation *loop) const {
  auto load = operand.getDefiningOp<LoadOp>();
  ArgumentAttr info = load ? getArgumentInfo(load.getBuffer()) : nullptr;
  if (!isUnaligned || !info || !info.getContiguous() || !time ||
      load.getFallback() || info.getContiguous() != getSourceAxis(time) ||
      llvm::none_of(analysis.getAxes(operand),
                    [&](StringAttr axis) { return table.getBound(axis); }))
    return false;
  return llvm::any_of(loop->getOperands(), [&](Value other) {
    return llvm::any_of(analysis.getAxes(other), [&](StringAttr axis) {
      return !table.getBound(axis) && !analysis.variesOver(operand, axis);
    });
  });
}

std::optional<Cut> CutFinder::cutBeforeGemms() {
  for (Operation &op : llvm::make_filter_range(
           *body, [](Operation &each) { return loopsOverGemms(&each); }))
    for (Value operand : op.getOperands())
      if (Origin source = origins.lookup(operand.getDefiningOp());
          (source.window || source.distantSum) && !source.gemms &&
          canSave(operand)) {
        return cut(operand, /*onlyLateUses=*/false);
      } else if (isWorthAligning(operand, &op) && canSave(operand)) {
        Cut copy = cut(operand, /*onlyLateUses=*/false);
        copy.stream = operand.getDefiningOp();
        return copy;
      }
  return std::nullopt;
}

/// Takes the earliest value, since the later ones may follow from it.
std::optional<Cut> CutFinder::cutAfterRecurrence() {
  for (Operation &op : *body)
    for (Value result : op.getResults())
      if (isBehind(result) && !origins.lookup(&op).isLate &&
          llvm::any_of(result.getUses(),
                       [&](OpOperand &use) { return isLate(use); }) &&
          canSave(result))
        return cut(result, meetsOthers(result));
  return std::nullopt;
}

std::optional<Cut> CutFinder::find() {
  // A value that is compared with its own extreme is saved later, with it.
  if (llvm::none_of(*body,
                    [&](Operation &op) { return isRecurrence(&op, table); }) ||
      llvm::any_of(*body,
                   [](Operation &op) { return findFragileExtreme(&op); }))
    return std::nullopt;
  for (Operation &op : *body) {
    trace(&op);
    hasGemms |= loopsOverGemms(&op);
  }
  for (Operation &op : llvm::reverse(*body))
    traceBack(&op);
  std::optional<Cut> before = cutBeforeGemms();
  return before ? before : cutAfterRecurrence();
}

/// The buffer is laid out like the stream's, if there is one.
static void save(const Cut &cut, KernelOp kernel) {
  auto [value, uses, stream] = cut;
  AxisTable table(kernel);
  if (!stream) {
    Value saved = passThroughScratch(value, table);
    for (OpOperand *use : uses)
      use->set(saved);
    return;
  }
  AxisAnalysis analysis(kernel);
  AxisSet axes = getIndexAxes(stream, analysis);
  bool isWhole = axes.size() == analysis.getAxes(value).size();
  isWhole &= !axes.set_union(analysis.getAxes(value));
  axes.remove_if(
      [&](StringAttr axis) { return !analysis.variesOver(value, axis); });
  Scratch scratch(table, value.getType(), axes,
                  getArgumentInfo(getBuffer(stream)).getContiguous());
  // What is stored more exactly, such as a step size, stays so.
  if (value.getDefiningOp() == stream)
    scratch.setStorage(getArgumentInfo(getBuffer(stream)).getStorage());
  else if (isWhole &&
           getArgumentInfo(getBuffer(stream)).getStorage().isBF16() &&
           llvm::all_of(value.getUses(), [](OpOperand &use) {
             constexpr unsigned gemmOperands = 3;
             return !isa<MimoChunkOp>(use.getOwner()) ||
                    use.getOperandNumber() < gemmOperands;
           }))
    scratch.narrowLikeOutput();
  FoldingBuilder builder(value.getDefiningOp());
  builder.setInsertionPointAfterValue(value);
  scratch.store(builder, value);
  Value saved = scratch.load(builder);
  for (OpOperand *use : uses)
    use->set(saved);
}

/// Makes each shift of what follows from saved values read those instead.
static void recomputeShifts(KernelOp kernel, Block *body) {
  AxisTable table(kernel);
  StringAttr time = table.getWalkedAxis(body);
  for (TakeOp take : llvm::to_vector(body->getOps<TakeOp>())) {
    if (!isShift(take, time, table))
      continue;
    ImplicitLocOpBuilder builder(take.getLoc(), take);
    take.replaceAllUsesWith(recomputeAt(builder, take.getValue(), time,
                                        take.getIndex(), take.getFallback()));
    take.erase();
  }
}

namespace {
/// A store, or a carry with stores, and the longest chain of launches before
/// it.
struct Sink {
  Operation *op;
  SmallVector<Operation *> cone;
  unsigned stage = 0;
};
} // namespace

static SmallVector<Sink> findSinks(Block *body) {
  SmallVector<Sink> sinks;
  DenseMap<Value, unsigned> written;
  for (Operation &op : *body) {
    if (!op.walk([](StoreOp) {
             return WalkResult::interrupt();
           }).wasInterrupted())
      continue;
    Sink &sink = sinks.emplace_back(Sink{&op, getCone(body, &op)});
    for (Operation *source : sink.cone)
      if (auto load = dyn_cast<LoadOp>(source);
          load && written.contains(load.getBuffer()))
        sink.stage = std::max(sink.stage, written[load.getBuffer()] + 1);
    // The stores to one buffer keep their order.
    op.walk([&](StoreOp store) {
      sink.stage = std::max(sink.stage, written.lookup(store.getBuffer()));
    });
    op.walk([&](StoreOp store) { written[store.getBuffer()] = sink.stage; });
  }
  return sinks;
}

/// Makes a launch for each set of stores of one stage that have work in common.
static void separateStages(KernelOp kernel, LaunchOp launch) {
  AxisTable table(kernel);
  AxisAnalysis analysis(kernel);
  StringAttr time = table.getWalkedAxis(launch.getBody());
  SmallVector<Sink> sinks = findSinks(launch.getBody());
  llvm::stable_sort(
      sinks, [](const Sink &a, const Sink &b) { return a.stage < b.stage; });

  llvm::IntEqClasses groups(sinks.size());
  DenseMap<std::pair<const void *, unsigned>, unsigned> firstUsers;
  for (auto [number, sink] : llvm::enumerate(sinks)) {
    auto share = [&](const void *what) {
      groups.join(
          number,
          firstUsers.try_emplace({what, sink.stage}, number).first->second);
    };
    for (Operation *op : sink.cone)
      if (isRecurrence(op, table) ||
          (op->getNumResults() && op->getResult(0).getType().isF32() &&
           analysis.variesOver(op->getResult(0), time)))
        share(op);
    sink.op->walk(
        [&](StoreOp store) { share(store.getBuffer().getAsOpaquePointer()); });
  }
  groups.compress();

  SmallVector<SmallVector<Operation *>> members(groups.getNumClasses());
  for (auto [number, sink] : llvm::enumerate(sinks))
    members[groups[number]].push_back(sink.op);
  for (ArrayRef<Operation *> roots : members) {
    FoldingBuilder builder(launch);
    builder.setInsertionPointToStart(
        LaunchOp::create(builder, ScheduleAttr()).getBody());
    IRMapping mapping;
    for (Operation *op : getCone(launch.getBody(), roots)) {
      Operation *copy = builder.clone(*op, mapping);
      if (!llvm::is_contained(roots, op))
        copy->walk([](StoreOp store) { store.erase(); });
    }
  }
  launch.erase();
}

namespace {
struct SaveStages : ssm::impl::SaveStagesPassBase<SaveStages> {
  using Base::Base;

  void runOnOperation() override {
    KernelOp kernel = getOperation();
    // The work on an in-place buffer must stay one launch.
    if (!kernel.getOps<LaunchOp>().empty() ||
        llvm::any_of(kernel.getBody()->getArguments(), isUpdatedInPlace) ||
        !CutFinder(kernel, kernel.getBody(), unaligned).find())
      return;
    LaunchOp launch = createLaunch(kernel);
    while (std::optional<Cut> cut =
               CutFinder(kernel, launch.getBody(), unaligned).find())
      save(*cut, kernel);
    recomputeShifts(kernel, launch.getBody());
    separateStages(kernel, launch);
    if (failed(simplifyKernel(kernel)))
      signalPassFailure();
  }
};
} // namespace
