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
#include "Sweeps.h"
#include "Turns.h"
#include "ssm/Frontend/Rewrites.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_EXPANDMIMOGRADIENTPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// What the forward formulas of a chunk leave for its gradients.
struct Forward {
  Scaled q, k, v, state;
  /// `q k^T`, and the output's term from the state.
  Scaled scores;
  Value fromState;
  WeightSizes weights;
};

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
  void cut(StringAttr axis, Split split);
  void expand(MimoChunkOp mimo);
  void expand(MimoGradientOp gradient, const ChunkTerms &terms,
              FoldingBuilder &b, const Forward &forward);
  Scaled getSaved(Operation *op, MimoChunkOp mimo, FoldingBuilder &b);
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
  DenseMap<Operation *, Swept> swept;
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
        (isa<CarryOp>(op) && getCombinedAxes(&op).front() == time))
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

/// Makes every op of the launch work on tiles of `axis`.
void GradientExpander::cut(StringAttr axis, Split split) {
  applySplit(launch, axis, split);
  for (Operation &op : *launch.getBody()) {
    SmallVector<StringAttr> axes = getCombinedAxes(&op);
    if (!isa<SumOpInterface>(op) || !llvm::is_contained(axes, axis))
      continue;
    llvm::replace(axes, axis, split.tile);
    axes.push_back(split.block);
    cast<SumOpInterface>(op).setAxes(axes);
  }
}

StringAttr GradientExpander::getColumnAxis(StringAttr row) {
  StringAttr &column = columnAxes[row];
  if (!column)
    column = table.declare(row.getValue() + ".column", table.getDefinition(row),
                           table.getBound(row));
  return column;
}

/// What the sweep of `op` has saved. Every row of a tile has the same exponent.
Scaled GradientExpander::getSaved(Operation *op, MimoChunkOp mimo,
                                  FoldingBuilder &b) {
  Scaled saved = swept[op].saved;
  if (saved.exponent)
    for (StringAttr axis : getAxisNames(mimo.getValues()))
      saved.exponent = recomputeAt(b, saved.exponent, axis, b.i64(0));
  return saved;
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
  Scaling scaling(b, mimo);
  Scaled q{mimo.getQ(), scaling.getHeadroom(mimo.getQ())};
  Scaled k{mimo.getK(), scaling.getHeadroom(mimo.getK())};
  if (mimo.getAngle()) {
    Turns turns(b, mimo);
    Value sums = terms.buildRunningSum(reduceAngle(b, mimo.getAngle()), false)
                     .getPrefixes()[0];
    Pair back = turns.getRotation(arith::NegFOp::create(b, sums));
    rotations[mimo] = turns.invert(back);
    for (Scaled *key : {&q, &k}) {
      auto [x, y] = turns.recompute(key->value);
      key->value = turns.turnOperand({scaling.makeRoom(x, key->exponent),
                                      scaling.makeRoom(y, key->exponent)},
                                     back);
    }
  } else {
    for (Scaled *key : {&q, &k})
      key->value = scaling.makeRoom(key->value, key->exponent);
  }
  for (Scaled *key : {&q, &k})
    *key = scaling.measureKeys(key->value, key->exponent, terms);
  Scaled v = scaling.fitValues(mimo.getV(), mimo.getV(), terms);
  WeightSizes weights = scaling.measureWeights(terms);
  Scaled state = getSaved(mimo, mimo, b);
  Scaled scores = scaling.multiply(
      q, {terms.atColumn(k.value), k.exponent, k.size}, terms.keys, terms);
  Scaled read = scaling.multiply(q, state, terms.keys, terms);
  Value fromState =
      b.mulF(read.value, scaling.apply(terms.sinceStart, read.exponent));
  Scaled masked = scaling.fitScores(scores, weights, terms);
  Value exponent = scaling.add(masked.exponent, v.exponent);
  Value output = scaling.apply(
      terms.contract(masked.value, terms.atColumn(v.value), terms.columns,
                     scaling.apply(fromState, scaling.subtract({}, exponent))),
      exponent);
  for (Operation *user : llvm::to_vector(mimo.getOutput().getUsers()))
    if (auto gradient = dyn_cast<MimoGradientOp>(user);
        gradient && gradient.getForward() == mimo) {
      b.setInsertionPoint(gradient);
      expand(gradient, terms, b, {q, k, v, state, scores, fromState, weights});
    }
  mimo->replaceAllUsesWith(ValueRange{output, swept[mimo].last});
  mimo.erase();
}

void GradientExpander::expand(MimoGradientOp gradient, const ChunkTerms &terms,
                              FoldingBuilder &b, const Forward &forward) {
  MimoChunkOp mimo = gradient.getForward();
  auto [q, k, v, state, scores, fromState, weights] = forward;
  Value weight = mimo.getWeight();
  Scaling scaling(b, mimo);
  Scaled dOutput =
      scaling.fitValues(gradient.getDOutput(), gradient.getDOutput(), terms);
  Scaled dState = getSaved(gradient, mimo, b);
  SmallVector<StringAttr> values, blocks;
  for (StringAttr axis : getAxisNames(mimo.getValues())) {
    values.push_back(axis);
    for (auto [whole, split] : tiles)
      if (split.tile == axis)
        blocks.push_back(split.block);
  }
  ArrayRef<StringAttr> ranks = ArrayRef(terms.rows).drop_front();
  ArrayRef<StringAttr> columnRanks = ArrayRef(terms.columns).drop_front();
  auto getExponent = [&](Scaled x, Scaled y) {
    return scaling.add(x.exponent, y.exponent);
  };
  auto multiply = [&](Scaled x, Scaled y, ArrayRef<StringAttr> axes) {
    return scaling.multiply(x, y, axes, terms);
  };
  // A GEMM's result times a factor for each step, at another's exponent.
  auto weigh = [&](Scaled x, Value factor, Value exponent = {}) {
    return b.mulF(
        x.value, scaling.apply(factor, scaling.subtract(x.exponent, exponent)));
  };

  Scaled dScores =
      multiply(dOutput, {terms.atColumn(v.value), v.exponent, v.size}, values);
  Scaled maskedDScores = scaling.fitScores(dScores, weights, terms);
  Value kept = b.mulF(weight, terms.untilEnd);
  Scaled intoState = multiply(k, dState, terms.keys);
  // With its operand scaled, a GEMM can add straight into a sum over heads.
  bool isSummed =
      !mimo.getAngle() && !scaling.isNeeded() &&
      llvm::all_of(gradient.getDQ().getUsers(), llvm::IsaPred<ReduceOp>) &&
      llvm::all_of(gradient.getDK().getUsers(), llvm::IsaPred<ReduceOp>);
  auto scale = [&](Scaled operand, Value factor) -> Value {
    return arith::MulFOp::create(b, operand.value, factor,
                                 arith::FastMathFlags::afn);
  };
  Value ofDQ = getExponent(maskedDScores, k);
  Value dQ = scaling.apply(
      terms.contract(maskedDScores.value, terms.atColumn(k.value),
                     terms.columns,
                     isSummed ? terms.contract(scale(dOutput, terms.sinceStart),
                                               state.value, values)
                              : weigh(multiply(dOutput, state, values),
                                      terms.sinceStart, ofDQ)),
      ofDQ);
  Value ofDK = getExponent(maskedDScores, q);
  Value dKFromState = weigh(multiply(v, dState, values), kept, ofDK);
  Value dK = terms.atRow(scaling.apply(
      terms.contract(maskedDScores.value, q.value, terms.rows,
                     isSummed ? terms.contract(terms.atColumn(scale(v, kept)),
                                               dState.value, values)
                              : terms.atColumn(dKFromState)),
      ofDK));
  Scaled masked = scaling.fitScores(scores, weights, terms);
  Value ofDV = getExponent(masked, dOutput);
  Value dV = terms.atRow(scaling.apply(
      terms.contract(masked.value, dOutput.value, terms.rows,
                     terms.atColumn(weigh(intoState, kept, ofDV))),
      ofDV));

  Value zero = b.f32(0);
  Value both = b.mulF(scores.value, dScores.value);
  auto sumBoth = [&](Value term, ArrayRef<StringAttr> axes) {
    return scaling.apply(terms.sum(term, axes), getExponent(scores, dScores));
  };
  Value passed = b.select(terms.isAfter, b.mulF(both, terms.between), zero);
  Value ofColumn =
      terms.atRowStep(sumBoth(passed, joinAxes(terms.rows, columnRanks)));
  Value ofRow = sumBoth(b.mulF(passed, terms.atColumnStep(weight)),
                        joinAxes(terms.columns, ranks));
  Value dSelf = sumBoth(b.select(terms.isSame, both, zero),
                        joinAxes(terms.columns, ranks));
  Value fromStart = scaling.apply(
      terms.sum(b.mulF(dOutput.value, fromState), joinAxes(values, ranks)),
      dOutput.exponent);
  Value toEnd = weigh(
      {terms.sum(b.mulF(v.value, intoState.value), joinAxes(values, ranks)),
       getExponent(v, intoState)},
      terms.untilEnd);
  Value later =
      terms
          .buildRunningSum(
              b.addF(b.subF(ofRow, b.mulF(ofColumn, weight)), fromStart), true)
          .getPrefixes()[0];
  ScanOp earlier = terms.buildRunningSum(b.mulF(toEnd, weight), false);
  earlier.setExclusive(true);
  Value over = weigh({terms.sum(b.mulF(state.value, dState.value),
                                joinAxes(terms.keys, values)),
                      getExponent(state, dState)},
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
    auto cross = [&](Scaled of, Scaled with, ArrayRef<StringAttr> axes) {
      return scaling.apply(terms.contract(turns.turnByRightAngle(of.value),
                                          with.value, joinAxes(others, axes)),
                           getExponent(of, with));
    };
    Value ofEnd = b.addF(
        turns.atAngles(cross({dKFromState, ofDK}, k, terms.rows)),
        b.mulF(turns.atAngles(cross(dState, state, values)), terms.throughout));
    Value ofStep = b.addF(cross({dK}, k, ranks), cross({dQ}, q, ranks));
    results.push_back(b.subF(
        terms.buildRunningSum(turns.atAngles(ofStep), true).getPrefixes()[0],
        ofEnd));
    results[0] = turns.turn(dQ, rotations[mimo]);
    results[1] = turns.turn(dK, rotations[mimo]);
  }
  for (Value &result : results) {
    SSMDialect::CostlyAttrHelper(b.getContext())
        .setAttr(result.getDefiningOp(), b.getUnitAttr());
    if (result != dV)
      result = terms.sum(result, blocks);
  }
  results.resize(gradient->getNumResults() - 1, zero);
  results.insert(results.end() - 1, swept[gradient].last);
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
  launch.setWalkAttr(walked);
}

LogicalResult GradientExpander::run() {
  if (failed(check()))
    return failure();
  auto mimos = llvm::to_vector(launch.getOps<MimoChunkOp>());
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(*launch.getBody())))
    if (isa<MimoChunkOp, MimoGradientOp>(op))
      swept[op] = buildSweep(op, schedule, steps.block, table);
  for (TakeOp take : llvm::to_vector(launch.getOps<TakeOp>()))
    if (table.needsWalk(take.getAxisAttr()))
      splitTake(take, table);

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
  setSchedule(launch, schedule);
  return success();
}

namespace {
struct ExpandMimoGradient
    : ssm::impl::ExpandMimoGradientPassBase<ExpandMimoGradient> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(), {}, getArgument())))
      return signalPassFailure();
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
