#include "SampleCalls.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Analysis/AxisAnalysis.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ssm;

std::vector<SampleCall> ssm::listSampleCalls(KernelOp kernel,
                                             const Workload &work) {
  constexpr int64_t narrow = 384, wide = 2048;
  bool isInPlace =
      llvm::any_of(kernel.getBody()->getArguments(), isUpdatedInPlace);
  // Single steps on a state that lives in memory are a model's decoding.
  if (isInPlace && (work.chunk == 1 || (work.walked == Workload::noAxis &&
                                        work.slid == Workload::noAxis)))
    return {{2 * wide, 2 * wide, 1},
            {32 * wide, 2 * wide, 1},
            {128 * wide, 2 * wide, 1},
            {512 * wide, wide, 1},
            {128 * wide, 2 * wide, 4}};
  // Lengths are not round, since a real one need not fill its last chunk.
  return {{16, 16, 500000},
          {128, 128, 60000},
          {512, 128, 4000},
          {wide / 2, wide / 2, 60000},
          {wide, wide, 1000},
          {wide, wide, 30000},
          {2 * wide, wide / 2, 4000},
          {16 * narrow, narrow, 200},
          {32 * narrow, narrow, 3000},
          {32 * narrow, 4 * narrow, 1000},
          {10 * wide, wide, 4000},
          {16 * wide, 2 * wide, 2000},
          {16 * wide, wide, 20},
          {64 * narrow, 2 * narrow, 200},
          {128 * narrow, narrow, 200},
          {128 * wide, wide, 50},
          {96 * wide, 4 * wide, 2000}};
}

/// The buffer that most of a call's elements are in. An axis that ops do not
/// index directly has factors, such as groups, and so is the longer.
static ArrayRef<StringAttr> findMainAxes(KernelOp kernel,
                                         const AxisTable &table) {
  AxisSet indexed;
  kernel.walk([&](IndexOp index) { indexed.insert(index.getAxisAttr()); });
  ArrayRef<StringAttr> main;
  std::tuple<bool, int, int, double> best;
  for (Value argument : kernel.getBody()->getArguments()) {
    if (!getArgumentInfo(argument).getStorage())
      continue;
    ArrayRef<StringAttr> axes = cast<BufferType>(argument.getType()).getAxes();
    auto [runTime, factored, volume] = std::tuple(0, 0, 1.0);
    for (StringAttr axis : axes) {
      std::optional<int64_t> bound = table.getBound(axis);
      volume *= static_cast<double>(bound.value_or(1));
      runTime += !bound && !table.getDefinition(axis);
      factored += !bound && !indexed.contains(axis);
    }
    // A pool has slots that no call touches.
    bool isPool = getArgumentInfo(argument).getKind() == ArgumentKind::InOut;
    if (std::tuple rank(!isPool && runTime, runTime, factored, volume);
        rank > best)
      std::tie(best, main) = std::pair(rank, axes);
  }
  return main;
}

SampleSizes::SampleSizes(KernelOp kernel, const Workload &work,
                         const SampleCall &call)
    : weight(call.getWeight()), context(kernel.getContext()) {
  AxisTable table(kernel);
  StringRef walked;
  if (work.chunk || work.scansAlongWalk())
    walked = work.axes[work.walked].name;
  int64_t volume = 1;
  SmallVector<StringAttr> axes;
  StringAttr time;
  for (StringAttr axis : findMainAxes(kernel, table)) {
    if (std::optional<int64_t> bound = table.getBound(axis))
      volume = std::min<int64_t>(
          volume * std::clamp<int64_t>(*bound, 1, 1 << 20), 1 << 20);
    else if (axis == getSourceAxis(walked))
      time = axis;
    else if (!table.getDefinition(axis))
      axes.push_back(axis);
  }
  // With no walk to go by, time lies between the batch and the channels.
  if (!time && axes.size() > 2) {
    time = axes[1];
    axes.erase(axes.begin() + 1);
  }
  int64_t rows = std::max<int64_t>(call.channels / volume, 1);
  if (!time && call.length > 4)
    rows *= call.length;
  int64_t inner = std::clamp<int64_t>(call.width / volume, 1, rows);
  if (axes.size() > 1)
    given[axes.front()] = rows / inner;
  if (time)
    given[time] = call.length;
  if (!axes.empty())
    given[axes.back()] = axes.size() > 1 ? inner : rows;
  if (!walked.empty() && axes.size() > 1)
    if (auto packing = table.getPacking(StringAttr::get(context, walked)))
      given[packing->sequence] = std::exchange(given[axes.front()], 1);
}

/// That of the first block. What is loaded is not known.
std::optional<double> SampleSizes::evaluate(Value value, const AxisTable &table,
                                            const Target &target) const {
  Operation *op = value.getDefiningOp();
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return static_cast<double>(*constant);
  if (auto extent = dyn_cast_if_present<ExtentOp>(op))
    return evaluate(extent.getAxisAttr(), table, target);
  if (isa_and_present<IndexOp, ProcessorsOp>(op))
    return isa<IndexOp>(op) ? 0 : target.processors;
  if (!op || op->getNumOperands() != 2 || isa<LoadOp>(op))
    return std::nullopt;
  std::optional<double> a = evaluate(op->getOperand(0), table, target);
  std::optional<double> b = evaluate(op->getOperand(1), table, target);
  if (!a || !b)
    return isa<arith::MinSIOp>(op) ? (a ? a : b) : std::nullopt;
  double quotient = *a / std::max(*b, 1.0);
  return TypeSwitch<Operation *, std::optional<double>>(op)
      .Case([&](arith::AddIOp) { return *a + *b; })
      .Case([&](arith::SubIOp) { return *a - *b; })
      .Case([&](arith::MulIOp) { return *a * *b; })
      .Case([&](arith::DivSIOp) { return std::floor(quotient); })
      .Case([&](arith::CeilDivSIOp) { return std::ceil(quotient); })
      .Case([&](arith::MinSIOp) { return std::min(*a, *b); })
      .Case([&](arith::MaxSIOp) { return std::max(*a, *b); })
      .Default(std::nullopt);
}

double SampleSizes::evaluate(StringAttr axis, const AxisTable &table,
                             const Target &target) const {
  if (int64_t extent = given.lookup(axis))
    return static_cast<double>(extent);
  // Bounds are clamped to the row, so a sequence is as long as that.
  if (std::optional<Packing> packing = table.getPacking(axis);
      packing && !packing->segment && !table.numbersBlocks(axis))
    return evaluate(packing->total, table, target).value_or(1);
  Value definition = table.getDefinition(axis);
  return definition ? evaluate(definition, table, target).value_or(1) : 1;
}

SmallVector<double> SampleSizes::getExtents(const Workload &work,
                                            const AxisTable &table,
                                            const Target &target) const {
  return llvm::map_to_vector(work.axes, [&](const Workload::Axis &axis) {
    return std::max(
        evaluate(StringAttr::get(context, axis.name), table, target), 1.0);
  });
}

std::string SampleSizes::str() const {
  std::string text;
  for (auto [axis, extent] : given)
    text +=
        (text.empty() ? "" : " ") + axis.str() + "=" + std::to_string(extent);
  return text;
}
