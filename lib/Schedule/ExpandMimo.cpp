// With cs the running sum of log_decay within a chunk, and i, j its steps:
//
//   M  = i after j ? exp(cs_i - cs_j) weight_j : i == j ? self_weight_j : 0
//   o  = exp(cs_i) (q S) + ((q k^T) * M) v
//   S' = exp(cs_last) S + k^T (v weight_j exp(cs_last - cs_j))
//
// The operand that varies over the value axes is on the left of each GEMM, so
// the state stays in the registers of the warps that own its rows.
//
// With an angle, S first turns by the whole chunk's, and q and k by that of the
// steps after theirs. No sum of angles is longer than a chunk.
//
// In f16, S is carried as the GEMMs take it, with its exponent and its size.

#include "Checkpoints.h"
#include "ChunkTerms.h"
#include "Scaling.h"
#include "Turns.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDMIMOPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// Makes the stores of the state before each chunk.
static void saveState(MimoChunkOp mimo, CarryOp carry, Scaled state,
                      FoldingBuilder &b) {
  for (Operation *user : llvm::to_vector(mimo.getLast().getUsers())) {
    auto store = dyn_cast<StoreOp>(user);
    if (!store || !store.getEachChunk())
      continue;
    bool isExponent =
        state.exponent &&
        !store.getBuffer().getDefiningOp<ScratchOp>().getStorage();
    storeChunkState(b, store, carry.getAxisAttr(), carry.getStart(),
                    isExponent ? state.exponent : state.value);
    store.erase();
  }
}

/// The values that a carry passes on for a state.
static SmallVector<Value> pack(Scaled state) {
  if (!state.exponent)
    return {state.value};
  return {state.value, state.exponent, state.size};
}

static Scaled unpack(ValueRange parts) {
  return parts.size() == 1 ? Scaled{parts[0]}
                           : Scaled{parts[0], parts[1], parts[2]};
}

static void expandMimo(MimoChunkOp mimo, int64_t chunk, AxisTable &table) {
  FoldingBuilder b(mimo);
  Value init = mimo.getInit() ? mimo.getInit() : b.f32(0);
  SmallVector<Value> operands = {mimo.getQ(),      mimo.getK(),
                                 mimo.getV(),      mimo.getLogDecay(),
                                 mimo.getWeight(), mimo.getSelfWeight()};
  Turns turns(b, mimo);
  if (mimo.getAngle()) {
    Pair q = turns.recompute(mimo.getQ());
    Pair k = turns.recompute(mimo.getK());
    std::tie(operands[0], operands[1]) = std::pair(q.x, k.x);
    operands.append({q.y, k.y, reduceAngle(b, mimo.getAngle())});
  }
  Scaling scaling(b, mimo);
  Value qRoom = scaling.getHeadroom(mimo.getQ());
  Value kRoom = scaling.getHeadroom(mimo.getK());
  operands[0] = scaling.makeRoom(operands[0], qRoom);
  operands[1] = scaling.makeRoom(operands[1], kRoom);
  if (mimo.getAngle()) {
    operands[6] = scaling.makeRoom(operands[6], qRoom);
    operands[7] = scaling.makeRoom(operands[7], kRoom);
  }
  // Without an output, a walk has the time to find the sizes itself.
  bool hasSizes = !mimo.getOutput().use_empty() && scaling.sharesKeys(table);
  if (hasSizes)
    for (Value key : {mimo.getQ(), mimo.getK()})
      operands.push_back(scaling.saveSize(key, table));
  CarryOp carry =
      buildCarry(b, mimo.getAxisAttr(), chunk, mimo.getReverse(), operands,
                 pack(scaling.fitState(init)), b.getF32Type());
  b.setInsertionPointToStart(carry.getBody());
  auto inputs = carry.getChunkInputs();
  auto [q, k, v, logDecay, weight, selfWeight] =
      std::tuple<Value, Value, Value, Value, Value, Value>(
          inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], inputs[5]);
  Scaled state = unpack(carry.getStates());
  Scaled saved = state;
  if (mimo.getAngle()) {
    bool turnsKeys = mimo.getTurnsKeys();
    ScanOp rest = buildSumScan(b, carry.getInnerAttr(), inputs.back(),
                               !mimo.getReverse());
    rest.setExclusive(!turnsKeys);
    Pair rotation = turns.getRotation(rest.getPrefixes().front());
    q = turns.turnOperand({q, inputs[6]}, rotation);
    k = turns.turnOperand({k, inputs[7]}, rotation);
    state.value = turns.turnState(
        state.value,
        turns.getRotation(reduceAngle(b, rest.getFinals().front())));
    if (turnsKeys)
      saved = state;
  }

  // The steps and ranks of the keys need names of their own.
  SmallVector<StringAttr> rows = {carry.getInnerAttr()};
  rows.append(getAxisNames(mimo.getRanks()));
  SmallVector<StringAttr> columns;
  for (StringAttr row : rows) {
    int64_t bound = table.getBound(row).value_or(chunk);
    columns.push_back(b.getStringAttr(row.getValue() + ".key"));
    // Another launch may walk the same axis in other chunks.
    if (table.getBound(columns.back()).value_or(bound) != bound)
      columns.back() = b.getStringAttr(row.getValue() + ".key" + Twine(bound));
    AxisOp::create(b, columns.back(), ExtentOp::create(b, row),
                   b.getI64IntegerAttr(bound));
  }
  ChunkTerms terms(b, mimo, rows, columns, logDecay, weight, selfWeight);
  Scaled queries =
      scaling.measureKeys(q, qRoom, terms, hasSizes ? inputs[6] : Value());
  Scaled keys =
      scaling.measureKeys(k, kRoom, terms, hasSizes ? inputs[7] : Value());
  Scaled values = scaling.fitValues(v, mimo.getV(), terms);
  WeightSizes weights = scaling.measureWeights(terms);
  Scaled scores = scaling.fitScores(
      scaling.multiply(queries, {terms.atColumn(k), kRoom, keys.size},
                       terms.keys, terms),
      weights, terms);
  Value exponent = scaling.add(scores.exponent, values.exponent);
  Scaled read = scaling.multiply(state, queries, terms.keys, terms);
  Value fromState = b.mulF(
      read.value, scaling.apply(terms.sinceStart,
                                scaling.subtract(read.exponent, exponent)));
  Value output = scaling.apply(terms.contract(terms.atColumn(values.value),
                                              scores.value, columns, fromState),
                               exponent);

  Scaled next = scaling.boundNextState(state, keys, values, weights, terms);
  Value kept = arith::MulFOp::create(
      b, v,
      scaling.apply(b.mulF(weight, terms.untilEnd),
                    scaling.subtract(kRoom, next.exponent)),
      arith::FastMathFlags::afn);
  next.value = terms.contract(
      kept, k, rows, b.mulF(state.value, scaling.getDecay(state, next, terms)));
  saveState(mimo, carry, saved, b);
  SmallVector<Value> yielded = {output};
  yielded.append(pack(next));
  YieldOp::create(b, yielded);

  b.setInsertionPointAfter(carry);
  Scaled last = unpack(carry.getFinals());
  mimo->replaceAllUsesWith(ValueRange{
      carry.getOutputs().front(), scaling.apply(last.value, last.exponent)});
  mimo.erase();
}

/// A summary holds no queries or scores, so it has room for twice the steps,
/// unless its keys are wide or computed, or another walk shares its loop.
static int64_t chooseChunk(MimoChunkOp mimo, const Schedule &schedule) {
  constexpr int64_t longest = 128;
  auto walks = [&](Operation *op) {
    return op != mimo && isa<WalkOpInterface>(op);
  };
  bool hasRoom =
      mimo.getSummary() && schedule.wgmma && 2 * schedule.chunk <= longest &&
      mimo.getRanks().empty() && !computesKeys(mimo) &&
      hasNarrowOperands(mimo) &&
      llvm::none_of(getCone(mimo->getBlock(), mimo.getOperation()), walks);
  return hasRoom ? 2 * schedule.chunk : schedule.chunk;
}

namespace {
struct ExpandMimo : ssm::impl::ExpandMimoPassBase<ExpandMimo> {
  void runOnOperation() override {
    if (failed(requireLaunches(
            getOperation(),
            {LaunchForm::GradientsExpanded, LaunchForm::WalkSplit},
            getArgument())))
      return signalPassFailure();
    auto rewrite = [&](LaunchOp launch, Schedule &schedule) -> LogicalResult {
      AxisTable table(getOperation());
      for (MimoChunkOp mimo : llvm::to_vector(launch.getOps<MimoChunkOp>())) {
        if (failed(checkStaticAxes(mimo, table)))
          return failure();
        // A sweep saves a state for each chunk of the launch that reads them,
        // even if a carry along another axis has set its own chunk.
        Schedule own = schedule;
        if (launch.getSweep())
          own.chunk = launch.getSweepAttr().getValue().chunk;
        expandMimo(mimo, chooseChunk(mimo, own), table);
      }
      return success();
    };
    if (failed(forEachScheduled(getOperation(), rewrite)))
      signalPassFailure();
  }
};
} // namespace
