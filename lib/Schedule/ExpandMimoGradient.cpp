// With S the state before a chunk, G the gradient of the state after it, and
// the names of ExpandMimo.cpp, a chunk's gradients need no other chunk:
//
//   dq = ((do v^T) * M) k   + exp(cs_i) (do S^T)
//   dk = ((do v^T) * M)^T q + weight_j exp(cs_last - cs_j) (v G^T)
//   dv = ((q k^T) * M)^T do + weight_j exp(cs_last - cs_j) (k G)
//
// The decay of step t is in every term that passes over t. With
// P = (q k^T) * (do v^T) * M below the diagonal,
//
//   d log_decay_t = sum over i >= t of (rowsum P - colsum P + do . o_from_S)_i
//                 + sum over j < t of (v . dv_from_G)_j + exp(cs_last) <G, S>
//
// One sum over the whole sequence would be shorter, but cancels badly.
//
// With an angle, q, k and G are first turned back to the start of the chunk.
// With J a turn by a right angle, and dq and dk the gradients of those q and k,
//
//   d angle_t = sum over i >= t of (q . J dq + k . J dk)_i
//             - sum over all j of (k . J dk_from_G)_j - exp(cs_last) <S, J G>

#include "ChunkTerms.h"
#include "Splitting.h"
#include "Turns.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDMIMOGRADIENTPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
class GradientExpander {
public:
  GradientExpander(LaunchOp launch, Schedule &schedule, StringAttr time)
      : launch(launch), kernel(launch.getParentOp()), schedule(schedule),
        table(kernel), time(time),
        steps(declareSplit(table, time,
                           table.getHostBuilder().i64(schedule.chunk),
                           schedule.chunk)) {}

  LogicalResult run();

private:
  LogicalResult check();
  void buildSweep(Operation *op);
  void cut(StringAttr axis, Split split);
  void expand(MimoChunkOp mimo);
  void expand(MimoGradientOp gradient, const ChunkTerms &terms,
              FoldingBuilder &b, Value scores, Value fromState);
  StringAttr getColumnAxis(StringAttr row);
  void chooseWalk();

  LaunchOp launch;
  KernelOp kernel;
  Schedule &schedule;
  AxisTable table;
  StringAttr time;
  Split steps;
  /// The tiles of value axes, which are so many independent recurrences.
  DenseMap<StringAttr, Split> tiles;
  DenseMap<StringAttr, StringAttr> columnAxes;
  /// What each op's sweep has saved for the chunk, and its state at the end.
  DenseMap<Operation *, std::pair<Value, Value>> swept;
  /// How far each mimo_chunk with an angle has turned since the chunk's start.
  DenseMap<Operation *, Pair> rotations;
};
} // namespace

LogicalResult GradientExpander::check() {
  for (Operation &op : *launch.getBody()) {
    auto mimo = dyn_cast<MimoChunkOp>(op);
    if (mimo && failed(checkStaticAxes(mimo, table)))
      return failure();
    if ((mimo && mimo.getAxisAttr() != time) ||
        (isa<CarryOp, TakeOp>(op) && getCombinedAxes(&op).front() == time))
      return op.emitError() << "this op cannot be in the backward pass of an "
                               "ssm.mimo_chunk along "
                            << time;
    for (StringAttr axis :
         mimo ? getAxisNames(mimo.getValues()) : SmallVector<StringAttr>())
      if (!table.getBound(axis) && !schedule.tiles.contains(axis.str()))
        return op.emitError() << "expected the values to be static axes, but "
                              << axis << " has no `ssm.axis` with a `max`";
    if (isa<MimoGradientOp>(op) &&
        llvm::count_if(getCone(launch.getBody(), &op),
                       llvm::IsaPred<MimoGradientOp>) > 1)
      return op.emitError("a gradient cannot pass through one ssm.mimo_chunk "
                          "and then another; make them two kernels");
  }
  return success();
}

/// Builds the launch that walks the axis for a mimo_chunk's state, or against
/// it for that state's gradient.
void GradientExpander::buildSweep(Operation *op) {
  auto gradient = dyn_cast<MimoGradientOp>(op);
  MimoChunkOp forward =
      gradient ? gradient.getForward() : cast<MimoChunkOp>(op);
  Value atEnd = gradient ? gradient.getDInit() : forward.getLast();
  AxisSet axes = AxisAnalysis(kernel).getAxes(atEnd);
  // The longest key axis is the contiguous one.
  SmallVector<StringAttr> keys = getAxisNames(forward.getKeys());
  llvm::stable_sort(keys, [&](StringAttr x, StringAttr y) {
    return table.getBound(x) < table.getBound(y);
  });
  for (StringAttr axis : keys) {
    axes.remove(axis);
    axes.insert(axis);
  }
  FoldingBuilder b(op);
  Scratch saved(table, b.getF32Type(), axes, {}, steps.block);
  saved.setStorage(forward.getPrecision());
  Scratch last(table, b.getF32Type(), axes, {});
  swept[op] = {saved.load(b, IndexOp::create(b, steps.block)), last.load(b)};

  b.setInsertionPoint(launch);
  auto sweep = LaunchOp::create(b, StringAttr());
  std::string words = llvm::formatv(
      "{0} chunk={1} fill={2} segment={3} overlap={4} wgmma={5} tma={6}",
      getStrategyName(schedule.strategy), schedule.chunk, schedule.fill,
      schedule.segment, schedule.overlap, schedule.wgmma, schedule.tma);
  sweep->setAttr(wordsAttrName, b.getStringAttr(words));
  b.createBlock(&sweep.getRegion());
  IRMapping copies;
  for (Operation *source : getCone(launch.getBody(), op))
    if (!isa<MimoGradientOp>(source))
      b.clone(*source, copies);
  Value decay = buildExp2(
      b, buildLog2Decay(b, copies.lookupOrDefault(forward.getLogDecay())));
  auto walk = cast<MimoChunkOp>(b.clone(*forward, copies));
  if (gradient) {
    walk.setReverse(!forward.getReverse());
    walk.getKMutable().set(walk.getQ());
    walk.getVMutable().set(copies.lookupOrDefault(gradient.getDOutput()));
    walk.getWeightMutable().set(decay);
    walk.getInitMutable().assign(copies.lookupOrDefault(gradient.getDLast()));
  }
  if (gradient && walk.getAngle()) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(walk);
    walk.getAngleMutable().assign(arith::NegFOp::create(b, walk.getAngle()));
    walk->setAttr(turnsKeysAttrName, b.getUnitAttr());
  }
  walk.getQMutable().set(walk.getK());
  walk.getSelfWeightMutable().set(walk.getWeight());
  saved
      .store(b, walk.getLast(),
             arith::DivUIOp::create(b, IndexOp::create(b, time),
                                    b.i64(schedule.chunk)))
      ->setAttr(eachChunkAttrName, b.getUnitAttr());
  if (!atEnd.use_empty())
    last.store(b, walk.getLast());
  eraseUnused(sweep.getBody());
}

/// Makes every op of the launch work on tiles of `axis`.
void GradientExpander::cut(StringAttr axis, Split split) {
  applySplit(launch, axis, split);
  for (Operation &op : *launch.getBody()) {
    SmallVector<StringAttr> axes = getCombinedAxes(&op);
    if (!isa<ReduceOp, ContractOp>(op) || !llvm::is_contained(axes, axis))
      continue;
    llvm::replace(axes, axis, split.tile);
    axes.push_back(split.block);
    op.setAttr("axes", getAxesAttr(op.getContext(), axes));
  }
}

StringAttr GradientExpander::getColumnAxis(StringAttr row) {
  StringAttr &column = columnAxes[row];
  if (!column)
    column = table.declare(row.getValue() + ".column", table.getDefinition(row),
                           table.getBound(row));
  return column;
}

void GradientExpander::expand(MimoChunkOp mimo) {
  FoldingBuilder b(mimo);
  SmallVector<StringAttr> rows = {steps.tile};
  rows.append(getAxisNames(mimo.getRanks()));
  ChunkTerms terms(
      b, mimo, rows,
      llvm::map_to_vector(rows,
                          [&](StringAttr row) { return getColumnAxis(row); }),
      mimo.getLogDecay(), mimo.getWeight(), mimo.getSelfWeight());
  auto [state, last] = swept[mimo];
  if (mimo.getAngle()) {
    Turns turns(b, mimo);
    Value sums = terms.buildRunningSum(reduceAngle(b, mimo.getAngle()), false)
                     .getPrefixes()[0];
    Pair back = turns.getRotation(arith::NegFOp::create(b, sums));
    rotations[mimo] = turns.invert(back);
    for (OpOperand *use : {&mimo.getQMutable(), &mimo.getKMutable()})
      use->set(turns.turnOperand(turns.recompute(use->get()), back));
  }
  Value scores =
      terms.contract(mimo.getQ(), terms.atColumn(mimo.getK()), terms.keys);
  Value fromState =
      b.mulF(terms.contract(mimo.getQ(), state, terms.keys), terms.sinceStart);
  Value output =
      terms.contract(b.mulF(scores, terms.mask), terms.atColumn(mimo.getV()),
                     terms.columns, fromState);
  for (Operation *user : llvm::to_vector(mimo.getOutput().getUsers()))
    if (auto gradient = dyn_cast<MimoGradientOp>(user);
        gradient && gradient.getForward() == mimo) {
      b.setInsertionPoint(gradient);
      expand(gradient, terms, b, scores, fromState);
    }
  mimo->replaceAllUsesWith(ValueRange{output, last});
  mimo.erase();
}

void GradientExpander::expand(MimoGradientOp gradient, const ChunkTerms &terms,
                              FoldingBuilder &b, Value scores,
                              Value fromState) {
  MimoChunkOp mimo = gradient.getForward();
  auto [q, k, v, weight] =
      std::tuple(mimo.getQ(), mimo.getK(), mimo.getV(), mimo.getWeight());
  Value dOutput = gradient.getDOutput();
  Value state = swept[mimo].first;
  auto [dState, dInit] = swept[gradient];
  SmallVector<StringAttr> values, blocks;
  for (StringAttr axis : getAxisNames(mimo.getValues())) {
    values.push_back(axis);
    for (auto [whole, split] : tiles)
      if (split.tile == axis)
        blocks.push_back(split.block);
  }
  auto join = [](ArrayRef<StringAttr> x, ArrayRef<StringAttr> y) {
    return llvm::to_vector(llvm::concat<const StringAttr>(x, y));
  };
  ArrayRef<StringAttr> ranks = ArrayRef(terms.rows).drop_front();
  ArrayRef<StringAttr> columnRanks = ArrayRef(terms.columns).drop_front();

  Value dScores = terms.contract(dOutput, terms.atColumn(v), values);
  Value maskedDScores = b.mulF(dScores, terms.mask);
  Value kept = b.mulF(weight, terms.untilEnd);
  Value intoState = terms.contract(k, dState, terms.keys);
  // With its operand scaled, a GEMM can add straight into a sum over heads.
  bool isSummed =
      !mimo.getAngle() &&
      llvm::all_of(gradient.getDQ().getUsers(), llvm::IsaPred<ReduceOp>) &&
      llvm::all_of(gradient.getDK().getUsers(), llvm::IsaPred<ReduceOp>);
  auto scale = [&](Value operand, Value factor) -> Value {
    return arith::MulFOp::create(b, operand, factor, arith::FastMathFlags::afn);
  };
  Value dQ = terms.contract(
      maskedDScores, terms.atColumn(k), terms.columns,
      isSummed
          ? terms.contract(scale(dOutput, terms.sinceStart), state, values)
          : b.mulF(terms.contract(dOutput, state, values), terms.sinceStart));
  Value dKFromState = b.mulF(terms.contract(v, dState, values), kept);
  Value dK = terms.atRow(terms.contract(
      maskedDScores, q, terms.rows,
      isSummed ? terms.contract(terms.atColumn(scale(v, kept)), dState, values)
               : terms.atColumn(dKFromState)));
  Value dV = terms.atRow(
      terms.contract(b.mulF(scores, terms.mask), dOutput, terms.rows,
                     terms.atColumn(b.mulF(intoState, kept))));

  Value zero = b.f32(0);
  Value both = b.mulF(scores, dScores);
  Value passed = b.select(terms.isAfter, b.mulF(both, terms.between), zero);
  Value ofColumn =
      terms.atRowStep(terms.sum(passed, join(terms.rows, columnRanks)));
  Value ofRow = terms.sum(b.mulF(passed, terms.atColumnStep(weight)),
                          join(terms.columns, ranks));
  Value dSelf =
      terms.sum(b.select(terms.isSame, both, zero), join(terms.columns, ranks));
  Value fromStart = terms.sum(b.mulF(dOutput, fromState), join(values, ranks));
  Value toEnd = b.mulF(terms.sum(b.mulF(v, intoState), join(values, ranks)),
                       terms.untilEnd);
  Value later =
      terms
          .buildRunningSum(
              b.addF(b.subF(ofRow, b.mulF(ofColumn, weight)), fromStart), true)
          .getPrefixes()[0];
  ScanOp earlier = terms.buildRunningSum(b.mulF(toEnd, weight), false);
  earlier.setExclusive(true);
  Value over =
      b.mulF(terms.sum(b.mulF(state, dState), join(terms.keys, values)),
             terms.throughout);
  Value isClamped =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, mimo.getLogDecay(),
                            b.f32(MimoChunkOp::lowestLogDecay));
  Value dLogDecay = b.select(
      isClamped, zero, b.addF(b.addF(later, earlier.getPrefixes()[0]), over));

  SmallVector<Value> results = {
      dQ, dK, dV, dLogDecay, b.addF(ofColumn, toEnd), dSelf};
  if (mimo.getAngle()) {
    Turns turns(b, mimo);
    SmallVector<StringAttr> others = terms.keys;
    llvm::erase(others, mimo.getPairsAttr());
    // A contraction sees q and k rounded as the GEMMs saw them, so the terms
    // that cancel do so exactly.
    auto cross = [&](Value of, Value value, ArrayRef<StringAttr> axes) {
      return terms.contract(turns.turnByRightAngle(of), value,
                            join(others, axes));
    };
    Value ofEnd = b.addF(
        turns.atAngles(cross(dKFromState, k, terms.rows)),
        b.mulF(turns.atAngles(cross(dState, state, values)), terms.throughout));
    Value ofStep = b.addF(cross(dK, k, ranks), cross(dQ, q, ranks));
    results.push_back(b.subF(
        terms.buildRunningSum(turns.atAngles(ofStep), true).getPrefixes()[0],
        ofEnd));
    results[0] = turns.turn(dQ, rotations[mimo]);
    results[1] = turns.turn(dK, rotations[mimo]);
  }
  for (Value &result : results) {
    result.getDefiningOp()->setAttr(costlyAttrName, b.getUnitAttr());
    if (result != dV)
      result = terms.sum(result, blocks);
  }
  results.resize(gradient->getNumResults() - 1, zero);
  results.insert(results.end() - 1, dInit);
  gradient->replaceAllUsesWith(results);
  gradient.erase();
}

/// A block walks the axis that the largest sum runs along, such as the heads
/// that share their keys, so that its partial sums never reach memory.
void GradientExpander::chooseWalk() {
  auto sums = llvm::to_vector(launch.getOps<ReduceOp>());
  for (ReduceOp sum : sums) {
    auto inner = sum.getValue().getDefiningOp<ReduceOp>();
    if (!inner || !inner->hasOneUse() || inner.getKind() != sum.getKind() ||
        !llvm::all_of(getCombinedAxes(inner), [&](StringAttr axis) {
          return table.numbersBlocks(axis) &&
                 !llvm::is_contained(getCombinedAxes(sum), axis);
        }))
      continue;
    SmallVector<StringAttr> axes = getCombinedAxes(sum);
    axes.append(getCombinedAxes(inner));
    sum.setAxesAttr(getAxesAttr(sum.getContext(), axes));
    sum.getValueMutable().set(inner.getValue());
  }
  eraseUnused(launch.getBody());

  AxisAnalysis analysis(kernel);
  StringAttr walked = StringAttr::get(launch.getContext());
  int64_t largest = schedule.chunk;
  for (ReduceOp sum : launch.getOps<ReduceOp>()) {
    int64_t volume = 1;
    for (StringAttr axis : analysis.getAxes(sum))
      volume *= table.getBound(axis).value_or(1);
    for (StringAttr axis : table.getWalkedAxes(sum))
      if (volume > largest && analysis.variesOver(sum, steps.tile) &&
          !table.numbersBlocks(axis) && !table.sizesOthers(axis))
        std::tie(walked, largest) = std::pair(axis, volume);
  }
  launch->setAttr(walkAttrName, walked);
}

LogicalResult GradientExpander::run() {
  if (failed(check()))
    return failure();
  auto mimos = llvm::to_vector(launch.getOps<MimoChunkOp>());
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(*launch.getBody())))
    if (isa<MimoChunkOp, MimoGradientOp>(op))
      buildSweep(op);

  for (MimoChunkOp mimo : mimos) {
    for (StringAttr axis : getAxisNames(mimo.getValues())) {
      auto size = schedule.tiles.find(axis.str());
      if (size == schedule.tiles.end() ||
          size->second >= table.getBound(axis).value_or(INT64_MAX))
        continue;
      tiles[axis] = declareSplit(
          table, axis, table.getHostBuilder().i64(size->second), size->second);
      schedule.tiles.erase(size);
      cut(axis, tiles[axis]);
    }
  }
  cut(time, steps);
  for (MimoChunkOp mimo : mimos)
    expand(mimo);
  for (ScanOp scan : llvm::to_vector(launch.getOps<ScanOp>()))
    if (scan.getAxisAttr() == time)
      splitScan(scan, steps, /*lookBack=*/false, table);
  chooseWalk();

  schedule.chunk = 1;
  schedule.segment = 0;
  launch.setSchedule(schedule.str());
  return success();
}

namespace {
struct ExpandMimoGradient
    : ssm::impl::ExpandMimoGradientPassBase<ExpandMimoGradient> {
  void runOnOperation() override {
    auto rewrite = [](LaunchOp launch, Schedule &schedule) -> LogicalResult {
      auto gradients = launch.getOps<MimoGradientOp>();
      if (gradients.empty())
        return success();
      StringAttr time = (*gradients.begin()).getForward().getAxisAttr();
      return GradientExpander(launch, schedule, time).run();
    };
    if (failed(forEachScheduled(getOperation(), rewrite)))
      signalPassFailure();
  }
};
} // namespace
