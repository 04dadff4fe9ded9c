// What a framework needs to know of a variant, short of compiling it.

#include "Describe.h"

#include "Session.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Frontend/Passes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace mlir::ssm {
namespace {

namespace json = llvm::json;

/// Counts the arithmetic of a kernel that takes one step at a time.
class FlopCounter {
public:
  explicit FlopCounter(KernelOp kernel)
      : kernel(kernel), analysis(kernel), inputAxes(getInputAxes(kernel)) {
    kernel.walk([&](Operation *op) { visit(op); });
  }

  json::Array getTerms() const {
    json::Array terms;
    for (const auto &[powers, count] : counts) {
      json::Object named;
      for (const auto &[axis, power] : powers)
        named[axis] = power;
      terms.push_back(
          json::Object{{"count", count}, {"powers", std::move(named)}});
    }
    return terms;
  }

private:
  /// A number times powers of run-time extents.
  struct Monomial {
    double count;
    std::map<std::string, int> powers;
  };

  void multiply(Monomial &product, StringAttr axis, int power = 1) {
    if (std::optional<int64_t> extent = getStaticExtent(kernel, axis)) {
      product.count *= *extent ? std::pow(*extent, power) : 0;
      return;
    }
    if (!inputAxes.contains(axis) && !findDeclaration(kernel, axis))
      for (FactorOp factor : kernel.getOps<FactorOp>()) {
        StringAttr outer = factor.getOuterAttr(), inner = factor.getInnerAttr();
        if (axis != outer && axis != inner)
          continue;
        multiply(product, factor.getAxisAttr(), power);
        multiply(product, axis == outer ? inner : outer, -power);
        return;
      }
    product.powers[axis.str()] += power;
  }

  /// Adds `count` operations for each position of `values` and of `more`.
  void add(Operation *op, double count, ValueRange values,
           ArrayRef<StringAttr> more = {}) {
    AxisSet axes = getLeafAxes(kernel, more);
    for (Value value : values)
      axes.set_union(analysis.getAxes(value));
    Monomial product{count};
    for (auto carry = op->getParentOfType<CarryOp>(); carry;
         carry = carry->getParentOfType<CarryOp>()) {
      axes.insert(carry.getAxisAttr());
      if (!carry.getFlexible())
        product.count /= static_cast<double>(carry.getChunk());
    }
    for (StringAttr axis : axes)
      if (CarryOp carry = findCarryOfChunk(op, axis))
        product.count *=
            carry.getFlexible() ? 1 : static_cast<double>(carry.getChunk());
      else
        multiply(product, axis);
    counts[product.powers] += product.count;
  }

  void addMimo(MimoChunkOp mimo, double times) {
    StringAttr axis = mimo.getAxisAttr();
    SmallVector<StringAttr> steps = getAxisNames(mimo.getRanks());
    steps.push_back(axis);
    add(mimo, times, mimo.getLast(), axis);
    add(mimo, 2 * times, mimo.getLast(), steps);
    add(mimo, 2 * times, mimo.getOutput(), getAxisNames(mimo.getKeys()));
  }

  void visit(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ContractOp contract) {
          add(op, 2, {contract.getLhs(), contract.getRhs()});
        })
        .Case([&](ReduceOp reduce) { add(op, 1, reduce.getValue()); })
        .Case([&](RecurrenceOp walk) { add(op, 2, walk.getStates()); })
        .Case([&](MimoChunkOp mimo) { addMimo(mimo, 1); })
        .Case(
            [&](MimoGradientOp gradient) { addMimo(gradient.getForward(), 2); })
        .Default([&](Operation *) {
          if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(
                  op) &&
              !isa_and_present<math::MathDialect>(op->getDialect()))
            return;
          // A combiner runs once for each of the scan's results.
          Operation *sized =
              isa<ScanOp>(op->getParentOp()) ? op->getParentOp() : op;
          add(op, isa<math::FmaOp>(op) ? 2 : 1, sized->getResult(0));
        });
  }

  KernelOp kernel;
  AxisAnalysis analysis;
  AxisSet inputAxes;
  std::map<std::map<std::string, int>, double> counts;
};

/// The run-time axes that no op names, each with its other names.
json::Array listIndependentAxes(KernelOp kernel) {
  DenseSet<StringAttr> named;
  for (Operation &op : *kernel.getBody())
    if (!isa<SequencesOp>(op))
      named.insert_range(collectNames(&op));
  SequencesOp sequences = findSequences(kernel);
  json::Array groups;
  for (StringAttr axis : getInputAxes(kernel)) {
    SmallVector<StringAttr> names = {axis};
    if (sequences && llvm::is_contained(collectNames(sequences), axis)) {
      if (axis != sequences.getBatchAttr() ||
          getArgumentInfo(sequences.getBounds()).getStorage())
        continue;
      names.push_back(sequences.getSequenceAttr());
    }
    if (llvm::none_of(names,
                      [&](StringAttr name) { return named.contains(name); }))
      groups.push_back(json::Array(llvm::map_to_vector(
          names, [](StringAttr name) { return name.str(); })));
  }
  return groups;
}

KernelOp bind(Session &session, const Source &source, const Words &bindings,
              bool raise) {
  PassManager passes(session.getModule().getContext());
  passes.addPass(createInlinePass());
  addVariantPasses(passes, bindings, source.signature.backward,
                   /*exactStrides=*/false, raise);
  session.require(passes.run(session.getModule()));
  return *getOnlyKernel(session.getModule());
}

} // namespace

std::string describe(const Source &source, const Words &bindings) {
  if (source.isLowered)
    runtime::fail(SSM_COMPILE_ERROR,
                  "a kernel that is already lowered cannot be described");
  Session plain(source), raised(source);
  LLVMScope scope;
  KernelOp kernel = bind(plain, source, bindings, /*raise=*/false);
  bind(raised, source, bindings, /*raise=*/true);
  json::Array remarks;
  for (const std::string &remark : raised.getRemarks())
    remarks.push_back(json::isUTF8(remark) ? remark : json::fixUTF8(remark));
  return llvm::formatv("{0}", json::Value(json::Object{
                                  {"flops", FlopCounter(kernel).getTerms()},
                                  {"independent", listIndependentAxes(kernel)},
                                  {"remarks", std::move(remarks)}}));
}

} // namespace mlir::ssm
