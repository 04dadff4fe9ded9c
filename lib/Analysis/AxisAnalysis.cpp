#include "ssm/Analysis/AxisAnalysis.h"

#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// Walks a kernel in program order and fills in the axes of its values.
class AxisInference {
public:
  AxisInference(KernelOp kernel, DenseMap<Value, AxisSet> &axes) : axes(axes) {
    for (FactorOp factor : kernel.getOps<FactorOp>())
      leaves[factor.getAxisAttr()] = getLeafAxes(kernel, factor.getAxisAttr());
    if (SequencesOp sequences = findSequences(kernel)) {
      leaves[sequences.getSequenceAttr()].insert(sequences.getBatchAttr());
      extentAxes[sequences.getTimeAttr()].insert(sequences.getBatchAttr());
    }
  }

  void visitBlock(Block &block) {
    for (Value argument : block.getArguments())
      axes.try_emplace(argument);
    for (Operation &op : block)
      llvm::TypeSwitch<Operation *>(&op)
          .Case<AxisOp, ExtentOp, IndexOp, LoadOp, TakeOp, ReduceOp, ContractOp,
                SolveOp, ScanOp, RecurrenceOp, MimoChunkOp, MimoGradientOp,
                CarryOp>([&](auto typed) { visit(typed); })
          .Default([&](Operation *other) { visitElementwise(other); });
  }

private:
  /// The union of the axes of `values`, skipping null ones.
  AxisSet unite(ValueRange values) {
    AxisSet result;
    for (Value value : values)
      if (value)
        result.set_union(axes[value]);
    return result;
  }

  AxisSet getLeaves(StringAttr axis) {
    return leaves.lookup_or(axis, AxisSet(&axis, &axis + 1));
  }

  /// Adds what the position along `axis` varies over.
  void addPosition(AxisSet &set, StringAttr axis) {
    set.set_union(extentAxes[axis]);
    if (!unitAxes.contains(axis))
      set.set_union(getLeaves(axis));
  }

  AxisSet withPositions(AxisSet set, ArrayRef<ArrayAttr> groups) {
    for (ArrayAttr group : groups)
      for (StringAttr axis : getAxisNames(group))
        addPosition(set, axis);
    return set;
  }

  /// Makes `set` the axes of a value that sums up all positions of `crossed`.
  void cross(AxisSet &set, ArrayRef<StringAttr> crossed) {
    for (StringAttr axis : crossed)
      set.set_union(extentAxes[axis]);
    for (StringAttr axis : crossed)
      set.set_subtract(getLeaves(axis));
  }

  void assign(ValueRange values, const AxisSet &set) {
    for (Value value : values)
      axes[value] = set;
  }

  void visitElementwise(Operation *op) {
    assign(op->getResults(), unite(op->getOperands()));
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visitBlock(block);
  }

  void visit(AxisOp op) {
    extentAxes[op.getNameAttr()] = op.getModel()
                                       ? extentAxes.lookup(op.getModelAttr())
                                       : unite(op->getOperands());
  }

  void visit(ExtentOp op) { axes[op] = extentAxes[op.getAxisAttr()]; }

  void visit(IndexOp op) {
    AxisSet set;
    addPosition(set, op.getAxisAttr());
    axes[op] = set;
  }

  void visit(LoadOp op) {
    AxisSet set;
    for (StringAttr axis : op.getBuffer().getType().getAxes()) {
      if (Value index = op.getIndex(axis))
        set.set_union(axes[index]);
      else
        addPosition(set, axis);
    }
    set.set_union(unite(op->getOperands()));
    axes[op] = set;
  }

  void visit(TakeOp op) {
    AxisSet set = axes[op.getValue()];
    cross(set, op.getAxisAttr());
    set.set_union(unite({op.getIndex(), op.getFallback()}));
    axes[op] = set;
  }

  void visit(ReduceOp op) {
    AxisSet set = axes[op.getValue()];
    cross(set, getAxisNames(op.getAxes()));
    axes[op] = set;
  }

  void visit(ContractOp op) {
    AxisSet set = unite({op.getLhs(), op.getRhs()});
    cross(set, getAxisNames(op.getAxes()));
    set.set_union(unite({op.getInto()}));
    axes[op] = set;
  }

  void visit(SolveOp op) {
    AxisSet set = unite({op.getRhs(), op.getMatrix()});
    cross(set, op.getColumnsAttr());
    addPosition(set, op.getRowsAttr());
    axes[op] = set;
  }

  void visitScan(Operation *op, StringAttr axis) {
    size_t width = op->getNumResults() / 2;
    AxisSet set = unite(op->getOperands());
    addPosition(set, axis);
    assign(op->getResults().take_front(width), set);
    cross(set, axis);
    assign(op->getResults().drop_front(width), set);
  }

  void visit(ScanOp op) {
    visitScan(op, op.getAxisAttr());
    visitBlock(*op.getBody());
  }

  void visit(RecurrenceOp op) { visitScan(op, op.getAxisAttr()); }

  void visit(MimoChunkOp op) {
    AxisSet output = unite(op->getOperands());
    AxisSet last = unite({op.getK(), op.getV(), op.getLogDecay(),
                          op.getWeight(), op.getAngle(), op.getInit()});
    if (op.getAngle()) {
      cross(output, op.getAnglesAttr());
      cross(last, op.getAnglesAttr());
    }
    addPosition(output, op.getAxisAttr());
    cross(output, getAxisNames(op.getKeys()));
    axes[op.getOutput()] =
        withPositions(output, {op.getValues(), op.getRanks()});

    cross(last, op.getAxisAttr());
    cross(last, getAxisNames(op.getRanks()));
    axes[op.getLast()] = withPositions(last, {op.getKeys(), op.getValues()});
  }

  void visit(MimoGradientOp op) {
    MimoChunkOp forward = op.getForward();
    AxisSet set = unite(op->getOperands());
    cross(set, getCrossedAxes(forward));
    axes[op.getDInit()] =
        withPositions(set, {forward.getKeys(), forward.getValues()});
    addPosition(set, forward.getAxisAttr());
    assign({op.getDLogDecay(), op.getDWeight(), op.getDSelfWeight()}, set);
    assign({op.getDQ(), op.getDK()},
           withPositions(set, {forward.getRanks(), forward.getKeys()}));
    axes[op.getDV()] =
        withPositions(set, {forward.getRanks(), forward.getValues()});
    if (forward.getAngle())
      addPosition(set, forward.getAnglesAttr());
    axes[op.getDAngle()] = set;
  }

  void visit(CarryOp op) {
    assert(op.getBody()->mightHaveTerminator() && "the carry is half built");
    StringAttr axis = op.getAxisAttr();
    StringAttr inner = op.getInnerAttr();
    AxisSet lengthAxes = extentAxes[axis];
    extentAxes[inner] = lengthAxes;
    if (op.getChunk() == 1)
      unitAxes.insert(inner);
    else
      unitAxes.erase(inner);

    axes[op.getStart()] = lengthAxes;
    for (auto [argument, input] :
         llvm::zip(op.getChunkInputs(), op.getInputs())) {
      AxisSet set;
      for (StringAttr inputAxis : unite(input)) {
        if (inputAxis == axis)
          addPosition(set, inner);
        else
          set.insert(inputAxis);
      }
      axes[argument] = set;
    }
    for (auto [state, init] : llvm::zip(op.getStates(), op.getInits()))
      assign(state, unite(init));

    for (bool grew = true; grew;) {
      visitBlock(*op.getBody());
      grew = false;
      for (auto [state, next] : llvm::zip(op.getStates(), op.getNextStates())) {
        AxisSet nextAxes = axes[next];
        grew |= axes[state].set_union(nextAxes);
      }
    }

    for (auto [output, yielded] :
         llvm::zip(op.getOutputs(), op.getYieldedOutputs())) {
      AxisSet set = axes[yielded];
      set.remove(inner);
      addPosition(set, axis);
      axes[output] = set;
    }
    for (auto [last, state] : llvm::zip(op.getFinals(), op.getStates())) {
      AxisSet set = axes[state];
      set.set_union(lengthAxes);
      axes[last] = set;
    }
    unitAxes.erase(inner);
  }

  DenseMap<Value, AxisSet> &axes;
  /// The axes that stand for others, and those others.
  DenseMap<StringAttr, AxisSet> leaves;
  /// What the extent of each declared axis varies over.
  DenseMap<StringAttr, AxisSet> extentAxes;
  /// The fresh axes of the enclosing carries that have chunks of 1.
  DenseSet<StringAttr> unitAxes;
};
} // namespace

AxisAnalysis::AxisAnalysis(KernelOp kernel) {
  AxisInference(kernel, axes).visitBlock(*kernel.getBody());
}

const AxisSet &AxisAnalysis::getAxes(Value value) const {
  auto found = axes.find(value);
  assert(found != axes.end() && "the value is newer than the analysis");
  return found->second;
}
