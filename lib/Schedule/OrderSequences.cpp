#include "Rewriting.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ORDERSEQUENCESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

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

/// Computes `length` again, for another position along `sequence`.
static Value buildLengthAt(FoldingBuilder &b, Value length, StringAttr sequence,
                           Value position) {
  IRMapping copies;
  for (Operation *op :
       getCone(length.getParentBlock(), length.getDefiningOp())) {
    if (auto index = dyn_cast<IndexOp>(op);
        index && index.getAxisAttr() == sequence)
      copies.map(index.getResult(), position);
    else
      b.clone(*op, copies);
  }
  return copies.lookup(length);
}

static void orderSequences(LaunchOp launch, Value length, StringAttr sequence,
                           AxisTable &table) {
  FoldingBuilder onHost = table.getHostBuilder();
  Value count = ExtentOp::create(onHost, sequence);
  Value size = onHost.i64(windowSize);
  StringAttr places = table.declare(sequence.getValue() + ".place", count);

  FoldingBuilder b(&launch.getBody()->front());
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
  Value place = IndexOp::create(b, places);
  Value last = b.i64(windowSize - 1);
  Value rank =
      b.sub(last, b.bitAnd(b.sub(b.sub(count, b.i64(1)), place), last));
  Value start = b.sub(place, rank);

  auto buildWindow = [&](StringRef suffix) {
    StringAttr axis = table.declare(sequence.getValue() + suffix, size);
    Value slot = IndexOp::create(b, axis);
    Value member = b.add(start, slot);
    Value own = buildLengthAt(b, length, sequence, b.max(member, b.i64(0)));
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
  arith::AddIOp::create(b, start, b.resize(slot, 64))
      ->setAttr(positionAttrName, b.getArrayAttr({sequence, places}));
}

namespace {
struct OrderSequences : ssm::impl::OrderSequencesPassBase<OrderSequences> {
  void runOnOperation() override {
    AxisTable table(getOperation());
    for (LaunchOp launch : getOperation().getOps<LaunchOp>())
      for (CarryOp carry : launch.getOps<CarryOp>())
        if (std::optional<Packing> packing =
                table.getPacking(carry.getAxisAttr());
            packing && !table.numbersBlocks(carry.getAxisAttr()) &&
            !table.getBound(packing->sequence))
          orderSequences(launch, table.getDefinition(carry.getAxisAttr()),
                         packing->sequence, table);
  }
};
} // namespace
