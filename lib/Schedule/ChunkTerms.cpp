#include "ChunkTerms.h"

using namespace mlir;
using namespace mlir::ssm;

bool ssm::computesKeys(MimoChunkOp mimo) {
  return mimo.getAngle() || !mimo.getK().getDefiningOp<LoadOp>();
}

bool ssm::hasNarrowOperands(MimoChunkOp mimo) {
  std::optional<Type> precision = mimo.getPrecision();
  return precision && precision->getIntOrFloatBitWidth() == 16;
}

LogicalResult ssm::checkStaticAxes(MimoChunkOp mimo, const AxisTable &table) {
  for (StringAttr axis : llvm::drop_begin(getCombinedAxes(mimo)))
    if (!table.getBound(axis))
      return mimo.emitError()
             << "expected the keys, ranks and angles to be static axes, but "
             << axis << " has no `ssm.axis` with a `max`";
  return success();
}

SmallVector<StringAttr> ssm::joinAxes(ArrayRef<StringAttr> x,
                                      ArrayRef<StringAttr> y) {
  return llvm::to_vector(llvm::concat<const StringAttr>(x, y));
}

ChunkTerms::ChunkTerms(FoldingBuilder &builder, MimoChunkOp mimo,
                       ArrayRef<StringAttr> rows, ArrayRef<StringAttr> columns,
                       Value logDecay, Value weight, Value selfWeight)
    : rows(rows), columns(columns), keys(getAxisNames(mimo.getKeys())),
      log2Decay(buildLog2Decay(builder, logDecay)), weight(weight),
      selfWeight(selfWeight), b(builder), precision(mimo.getPrecisionAttr()),
      reverse(mimo.getReverse()) {
  ScanOp sums = buildRunningSum(log2Decay, false);
  Value sum = sums.getPrefixes().front();
  Value total = sums.getFinals().front();
  Value row = IndexOp::create(b, rows.front());
  Value column = IndexOp::create(b, columns.front());
  using Predicate = FoldingBuilder::Predicate;
  isAfter = b.compare(reverse ? Predicate::slt : Predicate::sgt, row, column);
  isSame = b.compare(Predicate::eq, row, column);
  between = buildExp2(b, b.subF(sum, atColumnStep(sum)));
  sinceStart = buildExp2(b, sum);
  untilEnd = buildExp2(b, b.subF(total, sum));
  throughout = buildExp2(b, total);
  mask = b.select(isAfter, b.mulF(between, atColumnStep(weight)),
                  b.select(isSame, selfWeight, b.f32(0)));
}

Value ChunkTerms::rename(Value value, ArrayRef<StringAttr> from,
                         ArrayRef<StringAttr> to) const {
  for (auto [old, name] : llvm::zip(from, to))
    value = TakeOp::create(b, value, old, IndexOp::create(b, name), Value());
  return value;
}

Value ChunkTerms::contract(Value lhs, Value rhs, ArrayRef<StringAttr> axes,
                           Value into) const {
  return ContractOp::create(b, lhs, rhs, into, Value(),
                            getAxesAttr(b.getContext(), axes), precision);
}

Value ChunkTerms::sum(Value value, ArrayRef<StringAttr> axes) const {
  if (axes.empty())
    return value;
  return ReduceOp::create(b, ReduceKind::Add, value,
                          getAxesAttr(b.getContext(), axes));
}

ScanOp ChunkTerms::buildRunningSum(Value value, bool backwards) const {
  return buildSumScan(b, rows.front(), value, reverse != backwards);
}

ScanOp ssm::buildSumScan(FoldingBuilder &b, StringAttr axis, Value value,
                         bool reverse) {
  return buildScan(b, axis, value, b.f32(0), {0.0F}, reverse,
                   [](FoldingBuilder &in, ValueRange x, ValueRange y) {
                     return SmallVector<Value>{in.addF(x[0], y[0])};
                   });
}
