#include "FindSequence.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ssm;
using Predicate = FoldingBuilder::Predicate;

/// How many neighbours a sequence is ranked among. Only the last to start can
/// leave the GPU idle, so windows are counted from the end.
constexpr int64_t windowSize = 32;

namespace {
/// The sequences of a window, along one axis.
struct Window {
  StringAttr axis;
  Value slot, length;
};
} // namespace

static Value buildAt(FoldingBuilder &b, Value value, const Positions &positions,
                     const AxisTable &table, IRMapping &copies) {
  if (copies.contains(value) || isa<BufferType>(value.getType()) ||
      isHostValue(value))
    return copies.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  if (auto extent = dyn_cast<ExtentOp>(op))
    return buildAt(b, table.getDefinition(extent.getAxisAttr()), positions,
                   table, copies);
  if (auto index = dyn_cast<IndexOp>(op);
      index && positions.contains(index.getAxisAttr()))
    return positions.lookup(index.getAxisAttr());
  for (Value operand : op->getOperands())
    copies.map(operand, buildAt(b, operand, positions, table, copies));
  return b.clone(*op, copies)->getResult(0);
}

Value ssm::buildAt(FoldingBuilder &b, Value value, const Positions &positions,
                   const AxisTable &table) {
  IRMapping copies;
  return ::buildAt(b, value, positions, table, copies);
}

/// At least the logarithm of `count`, in what the host can compute.
static Value buildSearchDepth(FoldingBuilder &host, Value count) {
  Value depth = host.i64(31);
  for (int64_t bits : {15, 10, 7, 5, 3})
    depth = host.select(
        host.compare(Predicate::sle, count, host.i64(int64_t{1} << bits)),
        host.i64(bits), depth);
  return depth;
}

Value ssm::searchSequence(FoldingBuilder &b, const Packing &packing, Value slot,
                          Value isNeeded, AxisTable &table) {
  FoldingBuilder host = table.getHostBuilder();
  Value count = ExtentOp::create(host, packing.sequence);
  StringAttr probes = table.declare(
      packing.sequence.getValue() + ".probe",
      host.select(isNeeded, buildSearchDepth(host, count), host.i64(0)));

  // One product here saves a division in each probe.
  Value one = b.i64(1);
  Value first = packing.first;
  Value past = b.add(slot, one);
  while (auto quotient = first.getDefiningOp<arith::DivSIOp>()) {
    first = quotient.getLhs();
    past = b.mul(past, quotient.getRhs());
  }

  // The answer is at least `low` and below `high`.
  CarryOp search = buildCarry(b, probes, 1, false, {}, {b.i64(0), count}, {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(search.getBody());
  Value low = search.getStates()[0];
  Value high = search.getStates()[1];
  Positions at;
  Value middle = at[packing.sequence] =
      arith::DivUIOp::create(b, b.add(low, high), b.i64(2));
  Value hasStarted =
      b.compare(Predicate::slt, buildAt(b, first, at, table), past);
  YieldOp::create(b, ValueRange{b.select(hasStarted, middle, low),
                                b.select(hasStarted, high, middle)});
  return search.getFinals()[0];
}

Value ssm::rankSequence(FoldingBuilder &b, const Packing &packing, Value place,
                        Value length, AxisTable &table) {
  StringAttr sequence = packing.sequence;
  FoldingBuilder host = table.getHostBuilder();
  Value count = ExtentOp::create(host, sequence);
  Value size = host.i64(windowSize);
  Positions at;
  if (packing.segment)
    at[packing.segment] = b.i64(0);

  auto toFloat = [&](Value value) -> Value {
    return arith::SIToFPOp::create(b, b.getF32Type(), b.resize(value, 32));
  };
  auto compare = [&](arith::CmpFPredicate predicate, Value x, Value y) {
    return arith::CmpFOp::create(b, predicate, x, y);
  };
  auto sum = [&](Value condition, Value term, StringAttr axis) -> Value {
    return ReduceOp::create(b, ReduceKind::Add,
                            b.select(condition, term, b.f32(0)),
                            b.getArrayAttr(axis));
  };
  Value last = b.i64(windowSize - 1);
  Value rank =
      b.sub(last, b.bitAnd(b.sub(b.sub(count, b.i64(1)), place), last));
  Value start = b.sub(place, rank);

  auto buildWindow = [&](StringRef suffix) {
    StringAttr axis = table.declare(sequence.getValue() + suffix, size);
    Value slot = IndexOp::create(b, axis);
    Value member = b.add(start, slot);
    at[sequence] = b.max(member, b.i64(0));
    Value own = buildAt(b, length, at, table);
    // The slots before the first sequence take the ranks that no block has.
    return Window{axis, slot,
                  b.select(b.compare(Predicate::slt, member, b.i64(0)),
                           b.f32(INFINITY), toFloat(own))};
  };
  Window own = buildWindow(".slot");
  Window other = buildWindow(".rival");
  Value isAhead =
      b.select(b.compare(Predicate::slt, other.slot, own.slot),
               compare(arith::CmpFPredicate::OGE, other.length, own.length),
               compare(arith::CmpFPredicate::OGT, other.length, own.length));
  Value isChosen = compare(arith::CmpFPredicate::OEQ,
                           sum(isAhead, b.f32(1), other.axis), toFloat(rank));
  Value slot = arith::FPToSIOp::create(
      b, b.getI32Type(), sum(isChosen, toFloat(own.slot), own.axis));
  return b.add(start, b.resize(slot, 64));
}
