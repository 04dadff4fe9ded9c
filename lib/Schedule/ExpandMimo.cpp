// With cs the running sum of log_decay within a chunk, and i, j its steps:
//
//   M  = i after j ? exp(cs_i - cs_j) weight_j : i == j ? self_weight_j : 0
//   o  = exp(cs_i) (q S) + ((q k^T) * M) v
//   S' = exp(cs_last) S + k^T (v weight_j exp(cs_last - cs_j))
//
// The operand that varies over the value axes is on the left of each GEMM, so
// the state stays in the registers of the warps that own its rows.

#include "Rewriting.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDMIMOPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

static void expandMimo(MimoChunkOp mimo, int64_t chunk,
                       const AxisTable &table) {
  FoldingBuilder b(mimo);
  Value init = mimo.getInit() ? mimo.getInit() : b.f32(0);
  CarryOp carry =
      buildCarry(b, mimo.getAxisAttr(), chunk, mimo.getReverse(),
                 {mimo.getQ(), mimo.getK(), mimo.getV(), mimo.getLogDecay(),
                  mimo.getWeight(), mimo.getSelfWeight()},
                 init, b.getF32Type());
  b.setInsertionPointToStart(carry.getBody());
  auto inputs = carry.getChunkInputs();
  auto [q, k, v, logDecay, weight, selfWeight] = std::tuple(
      inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], inputs[5]);
  Value state = carry.getStates().front();

  // The steps and ranks of the keys need names of their own.
  SmallVector<StringAttr> rows = {carry.getInnerAttr()};
  rows.append(getAxisNames(mimo.getRanks()));
  SmallVector<StringAttr> columns;
  for (StringAttr row : rows) {
    columns.push_back(b.getStringAttr(row.getValue() + ".key"));
    AxisOp::create(b, columns.back(), ExtentOp::create(b, row),
                   b.getI64IntegerAttr(table.getBound(row).value_or(chunk)));
  }
  auto atKey = [&](Value value, size_t axisCount = 1) {
    for (size_t i = 0; i < axisCount; ++i)
      value = TakeOp::create(b, value, rows[i], IndexOp::create(b, columns[i]),
                             Value());
    return value;
  };
  auto contract = [&](Value lhs, Value rhs, ArrayRef<StringAttr> axes,
                      Value into = {}) -> Value {
    return ContractOp::create(b, lhs, rhs, into, Value(),
                              getAxesAttr(b.getContext(), axes),
                              mimo.getPrecisionAttr());
  };

  ScanOp sums = buildScan(b, rows.front(), buildLog2Decay(b, logDecay),
                          b.f32(0), {0.0F}, mimo.getReverse(),
                          [](FoldingBuilder &in, ValueRange x, ValueRange y) {
                            return SmallVector<Value>{in.addF(x[0], y[0])};
                          });
  Value sum = sums.getPrefixes().front();
  Value total = sums.getFinals().front();

  Value i = IndexOp::create(b, rows.front());
  Value j = IndexOp::create(b, columns.front());
  using Predicate = FoldingBuilder::Predicate;
  Value after =
      b.compare(mimo.getReverse() ? Predicate::slt : Predicate::sgt, i, j);
  Value mask = b.select(
      after, b.mulF(buildExp2(b, b.subF(sum, atKey(sum))), atKey(weight)),
      b.select(b.compare(Predicate::eq, i, j), selfWeight, b.f32(0)));

  SmallVector<StringAttr> keys = getAxisNames(mimo.getKeys());
  Value scores = b.mulF(contract(q, atKey(k, rows.size()), keys), mask);
  Value fromState = b.mulF(contract(state, q, keys), buildExp2(b, sum));
  Value output = contract(atKey(v, rows.size()), scores, columns, fromState);
  Value kept = b.mulF(weight, buildExp2(b, b.subF(total, sum)));
  Value next =
      contract(arith::MulFOp::create(b, v, kept, arith::FastMathFlags::afn), k,
               rows, b.mulF(state, buildExp2(b, total)));
  YieldOp::create(b, ValueRange{output, next});

  mimo->replaceAllUsesWith(carry);
  mimo.erase();
}

namespace {
struct ExpandMimo : ssm::impl::ExpandMimoPassBase<ExpandMimo> {
  void runOnOperation() override {
    AxisTable table(getOperation());
    auto rewrite = [&](LaunchOp launch, Schedule &schedule) -> LogicalResult {
      for (MimoChunkOp mimo : llvm::to_vector(launch.getOps<MimoChunkOp>())) {
        for (StringAttr axis : llvm::drop_begin(getCombinedAxes(mimo)))
          if (!table.getBound(axis))
            return mimo.emitError()
                   << "expected the keys and ranks to be static axes, but "
                   << axis << " has no `ssm.axis` with a `max`";
        expandMimo(mimo, schedule.chunk, table);
      }
      return success();
    };
    if (failed(forEachScheduled(getOperation(), rewrite)))
      signalPassFailure();
  }
};
} // namespace
