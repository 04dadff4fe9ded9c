#include "MatrixRecurrence.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::raising;

/// Each pair of corrections takes GEMMs of its own.
constexpr int64_t mostCorrections = 4;

bool MatrixRecurrence::hasCorrections() const {
  return llvm::any_of(
      writes, [](const Write &write) { return !write.recalls.empty(); });
}

bool MatrixRecurrence::isShorthand() const {
  return step.allowsShorthand && !isKeyed() && !valueLogDecay &&
         !hasCorrections() && !step.reverse && writes.size() == 1 &&
         reads.size() == 1 && !reads.front().isEarly;
}

llvm::SetVector<Operation *> raising::findLiveOps(KernelOp kernel,
                                                  ValueRange cuts) {
  llvm::SetVector<Operation *> live;
  for (Operation &op : *kernel.getBody())
    if (op.getNumResults() == 0 || hasEffect<MemoryEffects::Write>(&op) ||
        op.walk([](StoreOp) {
            return WalkResult::interrupt();
          }).wasInterrupted())
      live.insert(&op);
  for (size_t i = 0; i < live.size(); ++i)
    live[i]->walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (Operation *op = operand.getDefiningOp();
            op && op->getBlock() == kernel.getBody() &&
            !llvm::is_contained(cuts, operand))
          live.insert(op);
    });
  return live;
}

/// The `x` for which `factor` is `exp(x)`, or null if its form does not show.
static Value buildLogarithm(FoldingBuilder &b, Value factor, int depth = 0) {
  constexpr int deepest = 8;
  Operation *op = factor.getDefiningOp();
  if (!op || depth > deepest)
    return {};
  if (FloatAttr constant; matchPattern(factor, m_Constant(&constant))) {
    double value = constant.getValueAsDouble();
    // A select's zero resets the state. Any lower and f32 would hold nothing.
    if (value == 0)
      return b.f32(-100);
    return value > 0 ? b.f32(static_cast<float>(std::log(value))) : Value();
  }
  if (isa<math::ExpOp>(op))
    return op->getOperand(0);
  if (op->hasAttr(SSMDialect::DetachedAttrHelper::getNameStr())) {
    Value inner = buildLogarithm(b, op->getOperand(0), depth + 1);
    if (!inner)
      return {};
    Operation *detach = b.clone(*op);
    detach->setOperands({inner, inner});
    return detach->getResult(0);
  }
  if (isa<math::Exp2Op>(op))
    return b.mulF(op->getOperand(0), b.f32(std::numbers::ln2_v<float>));
  if (!isa<arith::MulFOp, arith::DivFOp, arith::SelectOp>(op))
    return {};
  OperandRange operands = op->getOperands().take_back(2);
  Value first = buildLogarithm(b, operands[0], depth + 1);
  Value second = buildLogarithm(b, operands[1], depth + 1);
  if (!first || !second)
    return {};
  if (isa<arith::SelectOp>(op))
    return b.select(op->getOperand(0), first, second);
  return isa<arith::MulFOp>(op) ? b.addF(first, second) : b.subF(first, second);
}

static Value buildLogarithm(FoldingBuilder &b, const Factors &factors) {
  Value sum;
  for (Value factor : factors) {
    Value term = buildLogarithm(b, factor);
    if (!term)
      return {};
    sum = sum ? b.addF(sum, term) : term;
  }
  return sum ? sum : b.f32(0);
}

namespace {
class Matcher {
public:
  Matcher(FoldingBuilder &builder, const Step &step, std::string &obstacle)
      : b(builder), obstacle(obstacle), found{step}, kernel(step.kernel) {}

  FailureOr<MatrixRecurrence> run() {
    if (failed(matchUpdate()) || failed(matchReads()) || failed(checkLimits()))
      return failure();
    return found;
  }

private:
  LogicalResult refuse(const Twine &reason) {
    obstacle = reason.str();
    return failure();
  }

  LogicalResult matchUpdate();
  LogicalResult matchDecay(const Terms &decays);
  LogicalResult matchReads();
  LogicalResult rewriteRead(SumOpInterface sum, Expander &expander);
  Value getRead(const Term &term);
  LogicalResult checkLimits();

  FoldingBuilder &b;
  std::string &obstacle;
  MatrixRecurrence found;
  KernelOp kernel;
  /// For each of the reads.
  SmallVector<Value> placeholders;
  SmallVector<Factors> queries;
};
} // namespace

LogicalResult Matcher::matchDecay(const Terms &decays) {
  if (decays.empty())
    return refuse("the next state keeps nothing of the one before");
  const Term &decay = found.decay = decays.front();
  found.logDecay = buildLogarithm(b, join(decay.keys, decay.scalars));
  if (!decay.values.empty())
    found.valueLogDecay = buildLogarithm(b, decay.values);
  if (decays.size() > 1 || decay.isNegative || !found.logDecay ||
      (!decay.values.empty() && !found.valueLogDecay))
    return refuse("its decay is not of the form exp(x)");
  return success();
}

LogicalResult Matcher::matchUpdate() {
  const Step &step = found.step;
  FailureOr<Terms> terms = Expander(b, step, {}, obstacle).expand(step.next);
  if (failed(terms))
    return failure();
  Terms decays;
  for (const Term &term : *terms) {
    if (term.isWhole)
      return failure();
    if (term.state && !term.isRead) {
      decays.push_back(term);
      continue;
    }
    if (term.state && !term.values.empty())
      return refuse("the weight of a correction varies over the values");
    auto write = llvm::find_if(found.writes, [&](const auto &each) {
      return std::ranges::is_permutation(each.keys, term.keys);
    });
    if (write == found.writes.end())
      write = found.writes.insert(write, {term.keys});
    (term.state ? write->recalls : write->values).push_back(term);
  }
  if (found.writes.empty())
    return refuse("nothing is added to the state");
  return matchDecay(decays);
}

Value Matcher::getRead(const Term &term) {
  bool isEarly = term.state == found.step.before;
  for (auto [read, keys] : llvm::zip(found.reads, queries))
    if (read.isEarly == isEarly &&
        std::ranges::is_permutation(keys, term.readKeys))
      return read.placeholder;
  Value query = buildProduct(b, term.readKeys);
  Value sum = ReduceOp::create(b, ReduceKind::Add,
                               arith::MulFOp::create(b, query, term.state),
                               getAxesAttr(b.getContext(), found.step.keyAxes));
  found.reads.push_back({query, isEarly, sum});
  queries.push_back(term.readKeys);
  return placeholders.emplace_back(sum);
}

LogicalResult Matcher::rewriteRead(SumOpInterface sum, Expander &expander) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(sum);
  FailureOr<Terms> terms = expander.expandRead(sum);
  if (failed(terms))
    return failure();
  auto addUp = [&](Value value, ArrayRef<StringAttr> axes) -> Value {
    if (axes.empty())
      return value;
    return ReduceOp::create(b, ReduceKind::Add, value,
                            getAxesAttr(b.getContext(), axes));
  };
  Value total;
  for (const Term &term : *terms) {
    Factors factors = join(join(term.scalars, term.readScalars), term.values);
    if (term.state)
      factors.push_back(getRead(term));
    Value product =
        addUp(buildProduct(b, factors, term.isNegative), term.ranks);
    total = total ? b.addF(total, product) : product;
  }
  SmallVector<StringAttr> others = getAxisNames(sum.getAxes());
  for (StringAttr axis : found.step.keyAxes)
    llvm::erase(others, axis);
  total = addUp(total ? total : b.f32(0), others);
  if (auto contract = dyn_cast<ContractOp>(*sum);
      contract && contract.getInto())
    total = b.addF(total, contract.getInto());
  sum->getResult(0).replaceAllUsesWith(total);
  return success();
}

LogicalResult Matcher::matchReads() {
  const Step &step = found.step;
  Value(step.next).replaceAllUsesWith(step.after);
  auto sumsKeys = [&](SumOpInterface sum) {
    return llvm::all_of(step.keyAxes, [&](StringAttr axis) {
      return llvm::is_contained(sum.getAxes(), axis);
    });
  };
  while (true) {
    Expander expander(b, step, placeholders, obstacle);
    llvm::SetVector<Operation *> live = findLiveOps(kernel, placeholders);
    if (!live.contains(step.before.getDefiningOp()) &&
        !live.contains(step.after.getDefiningOp()))
      return success();
    auto sums = kernel.getOps<SumOpInterface>();
    auto first = llvm::find_if(sums, [&](SumOpInterface sum) {
      return live.contains(sum) && sumsKeys(sum) &&
             expander.dependsOnState(sum->getResult(0)) &&
             llvm::any_of(sum->getOperands().take_front(2), [&](Value operand) {
               return expander.dependsOnState(operand);
             });
    });
    if (first == sums.end())
      return refuse("each step's state is used whole, and not only in sums "
                    "over '" +
                    step.keyAxes.front().getValue() + "'");
    if (failed(rewriteRead(*first, expander)))
      return failure();
  }
}

LogicalResult Matcher::checkLimits() {
  if (!found.step.allowsCarry && !found.isShorthand())
    return refuse(
        "its chunk algorithm could not share a backward pass with the "
        "kernel's ssm.mimo_chunk");
  auto corrects = [](const auto &write) { return !write.recalls.empty(); };
  if (llvm::count_if(found.writes, corrects) > mostCorrections)
    return refuse("it has more than " + Twine(mostCorrections) +
                  " corrections");
  if (found.valueLogDecay && found.hasCorrections())
    return refuse("it has both a correction and a decay for each value");

  if (found.step.keyAxes.size() > 1 && !found.isShorthand())
    return refuse(
        "its keys have several axes, which needs one outer product, one "
        "read after it, and a decay that all keys share");
  bool isSingle = found.isShorthand() && found.writes[0].values.size() == 1;
  for (const MatrixRecurrence::Write &write : found.writes)
    for (const Term &term : write.values)
      if (!term.ranks.empty() && !isSingle)
        return refuse("it sums its updates over ranks");
  return success();
}

FailureOr<MatrixRecurrence> raising::matchRecurrence(FoldingBuilder &b,
                                                     const Step &step,
                                                     std::string &obstacle) {
  return Matcher(b, step, obstacle).run();
}
