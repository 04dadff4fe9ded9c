// Reductions within a thread, and then across the lanes of a warp.

#include "ssm/Schedule/Reductions.h"
#include "LaunchEmitter.h"

using namespace mlir;
using namespace mlir::ssm;
using tile::LaunchEmitter;

static Value combinePartials(ThreadBuilder &b, tile::ReduceOp reduce, Value sum,
                             Value term) {
  return sum ? buildCombination(b, *symbolizeReduceKind(reduce.getKind()), sum,
                                term)
             : term;
}

/// Adds one step of the chunk to every sum in progress.
void LaunchEmitter::accumulateStep(ReduceOp reduce, Coord step) {
  Coord registers = space.getRegisters(reduce.getSource());
  Coord kept = space.getBits(reduce.getResult());
  for (Coord coord : enumeratePositions(registers & ~walked)) {
    Value term = get(reduce.getSource(), step | coord);
    Value &sum = partialSums[{reduce, coord & kept}];
    sum = combinePartials(b, reduce, sum, term);
  }
}

Value LaunchEmitter::reduceRegisters(ReduceOp reduce, Coord coord) {
  if (Value sum = partialSums.lookup({reduce, coord}))
    return sum;
  Value sum;
  for (Coord term : enumerate(space.getRegisters(reduce.getSource()) &
                              ~space.getBits(reduce.getResult())))
    sum =
        combinePartials(b, reduce, sum, get(reduce.getSource(), coord | term));
  return sum;
}

/// The partial result once the lowest `lanes` lane bits are done.
Value LaunchEmitter::reduceLanes(ReduceOp reduce, Coord coord, unsigned lanes) {
  if (!lanes)
    return reduceRegisters(reduce, coord);
  unsigned lane = lanes - 1;
  Value low = reduceLanes(reduce, coord, lane);
  if (!(space.getLinear(reduce.getSource())[lane] &
        ~space.getBits(reduce.getResult())))
    return low;
  uint64_t laneMask = uint64_t{1} << lane;
  Coord taken = space.getLinear(reduce.getResult())[lane];
  if (!taken)
    return combinePartials(b, reduce, low, b.exchangeLanes(low, laneMask));
  // Of two elements, each lane keeps one and sends the other.
  Value high = reduceLanes(reduce, coord | taken, lane);
  Value isLow = b.isClearInThread(laneMask);
  return combinePartials(b, reduce, b.select(isLow, low, high),
                         b.exchangeLanes(b.select(isLow, high, low), laneMask));
}
