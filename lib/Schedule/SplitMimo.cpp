#include "SplitMimo.h"

#include "ChunkTerms.h"
#include "Cuts.h"
#include "Turns.h"
#include "ssm/Frontend/Rewrites.h"

using namespace mlir;
using namespace mlir::ssm;

/// The state at each cut, from the decay of the segment that ends there and the
/// state that it `adds`.
static Value carryStates(FoldingBuilder &builder, MimoChunkOp mimo,
                         StringAttr cuts, Value decay, Value adds, Value init) {
  return buildScan(builder, cuts, {decay, adds}, {builder.f32(1), init},
                   {1.0F, 0.0F}, mimo.getReverse(),
                   [](FoldingBuilder &b, ValueRange x, ValueRange y) {
                     return SmallVector<Value>{
                         b.mulF(x[0], y[0]), b.addF(b.mulF(x[1], y[0]), y[1])};
                   })
      .getPrefixes()[1];
}

/// The same, for a decay that is complex.
static Value carryTurningStates(FoldingBuilder &builder, MimoChunkOp mimo,
                                Cuts &cuts, Value decay, Value adds,
                                Value init) {
  // A plain sum over a whole segment would lose the angle's low digits.
  Value angle = cuts.fromSegments(
      buildScan(builder, mimo.getAxisAttr(),
                reduceAngle(builder, mimo.getAngle()), builder.f32(0), {0.0F},
                mimo.getReverse(),
                [](FoldingBuilder &b, ValueRange x, ValueRange y) {
                  return SmallVector<Value>{reduceAngle(b, b.addF(x[0], y[0]))};
                })
          .getFinals()[0]);
  Turns turns(builder, mimo);
  Pair rotation = turns.getRotation(angle);
  Pair added = turns.recompute(adds);
  Pair first = turns.recompute(init);
  ScanOp across = buildScan(
      builder, cuts.axis,
      {builder.mulF(decay, rotation.x), builder.mulF(decay, rotation.y),
       added.x, added.y},
      {builder.f32(1), builder.f32(0), first.x, first.y},
      {1.0F, 0.0F, 0.0F, 0.0F}, mimo.getReverse(),
      [](FoldingBuilder &b, ValueRange x, ValueRange y) {
        Pair both = Turns::multiply(b, {x[0], x[1]}, {y[0], y[1]});
        Pair kept = Turns::multiply(b, {x[2], x[3]}, {y[0], y[1]});
        return SmallVector<Value>{both.x, both.y, b.addF(kept.x, y[2]),
                                  b.addF(kept.y, y[3])};
      });
  return turns.join({across.getPrefixes()[2], across.getPrefixes()[3]});
}

void ssm::splitMimo(MimoChunkOp mimo, Split split, AxisTable &table) {
  FoldingBuilder builder(mimo);
  Value init = mimo.getInit() ? mimo.getInit() : builder.f32(0);
  mimo.setAxisAttr(split.tile);
  mimo.getInitMutable().clear();
  Cuts cuts(mimo, split, table);
  Value decay = cuts.fromSegments(buildExp2(
      builder,
      ReduceOp::create(builder, ReduceKind::Add,
                       buildLog2Decay(builder, mimo.getLogDecay()),
                       getAxesAttr(builder.getContext(), split.tile))));
  auto summary = cast<MimoChunkOp>(builder.clone(*mimo));
  summary.setSummary(true);
  Value adds = cuts.fromSegments(summary.getLast());
  Value states =
      mimo.getAngle()
          ? carryTurningStates(builder, mimo, cuts, decay, adds, init)
          : carryStates(builder, mimo, cuts.axis, decay, adds, init);
  mimo.getInitMutable().assign(cuts.toSegments(states, init));
}
