// Where a chunk maps its state S to S M + N, so does a whole segment. N is what
// the segment makes of a zero state. M is what the linear part of the body
// makes of the identity: a matrix over the axes that the body mixes, or else a
// factor for each element. A walk over the segments' M and N gives each its
// start. Nothing is dropped for having decayed, so the split is exact.

#include "SplitCarry.h"

#include "Cuts.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Analysis/Axes.h"

using namespace mlir;
using namespace mlir::ssm;

std::optional<StringRef>
ssm::findObstacleToSplit(CarryOp carry, const AxisTable &table,
                         const AxisAnalysis &analysis) {
  if (!isAffine(carry))
    return "its next states are not affine in its states";
  if (llvm::any_of(carry.getOps<LoadOp>(), [](LoadOp load) {
        return isUpdatedInPlace(load.getBuffer());
      }))
    return "it reads a buffer that is updated in place";
  constexpr int64_t mostMixed = 256;
  int64_t volume = 1;
  for (StringAttr axis : findMixedAxes(carry, analysis))
    if ((volume *= table.getBound(axis).value_or(mostMixed + 1)) > mostMixed)
      return "it mixes more than 256 elements of its state";
  return std::nullopt;
}

namespace {
class CarrySplitter {
public:
  CarrySplitter(CarryOp carry, Split split, AxisTable &table)
      : carry(carry), split(split), table(table), b(carry),
        analysis(carry->getParentOfType<KernelOp>()) {}

  void run();

private:
  /// What one state at the start of a segment adds to another at its end.
  struct Transfer {
    unsigned from, to;
    Value matrix;
    /// Whether a GEMM may apply the matrix, and whether it only scales.
    bool isRounded = false, isDiagonal = false;
  };

  void enterSegment();
  CarryOp buildSummary(IRMapping &copies);
  SmallVector<std::pair<StringAttr, StringAttr>> getSources(unsigned state);
  SmallVector<Transfer> buildTransfers(unsigned state);
  bool suitsGemm(unsigned state);
  ValueRange combine(StringAttr cuts, ArrayRef<Value> offsets,
                     ArrayRef<Transfer> transfers);

  CarryOp carry;
  Split split;
  AxisTable &table;
  FoldingBuilder b;
  AxisAnalysis analysis;
  /// For each mixed axis, its twin for the position that a term comes from.
  SmallVector<std::pair<StringAttr, StringAttr>> mixed;
};
} // namespace

void CarrySplitter::enterSegment() {
  carry.setAxisAttr(split.tile);
  Value start = carry.getStart();
  if (start.use_empty())
    return;
  FoldingBuilder inside(&carry.getBody()->front());
  auto whole = arith::AddIOp::create(
      inside, inside.mul(IndexOp::create(inside, split.block), split.size),
      start);
  start.replaceAllUsesExcept(whole, whole);
}

/// A copy of the carry that starts from zero and stores nothing.
CarryOp CarrySplitter::buildSummary(IRMapping &copies) {
  Value zero = b.f32(0);
  auto summary = cast<CarryOp>(b.clone(*carry, copies));
  summary.setSummary(true);
  for (OpOperand &init : summary.getInitsMutable())
    init.set(zero);
  summary.walk([](StoreOp store) { store.erase(); });
  return summary;
}

SmallVector<std::pair<StringAttr, StringAttr>>
CarrySplitter::getSources(unsigned state) {
  return llvm::filter_to_vector(mixed, [&](const auto &names) {
    return analysis.variesOver(carry.getStates()[state], names.first);
  });
}

/// Whether the state's own matrix is large, and was made by bf16 GEMMs. One
/// more of those errs no more than a chunk does.
bool CarrySplitter::suitsGemm(unsigned state) {
  constexpr int64_t longSide = 64;
  auto isNarrow = [](ContractOp gemm) {
    return gemm.getPrecision() && gemm.getPrecision()->isBF16();
  };
  auto gemms = carry.getOps<ContractOp>();
  auto sides = llvm::filter_to_vector(
      analysis.getAxes(carry.getStates()[state]),
      [&](StringAttr axis) { return table.getBound(axis).value_or(1) > 1; });
  return getSources(state).size() == 1 && sides.size() == 2 && !gemms.empty() &&
         llvm::all_of(gemms, isNarrow) &&
         llvm::all_of(sides, [&](StringAttr axis) {
           return *table.getBound(axis) >= longSide;
         });
}

SmallVector<CarrySplitter::Transfer>
CarrySplitter::buildTransfers(unsigned state) {
  Value identity = b.f32(1);
  for (auto [axis, source] : getSources(state))
    identity = b.select(b.compare(FoldingBuilder::Predicate::eq,
                                  IndexOp::create(b, source),
                                  IndexOp::create(b, axis)),
                        identity, b.f32(0));
  // Adding this zero folds away.
  Value nothing = b.f32(-0.0F);
  IRMapping copies;
  CarryOp linear = buildSummary(copies);
  linear.getInitsMutable()[state].set(identity);
  Linearity terms = *Linearity::trace(linear, getStateCone(linear),
                                      linear.getStates()[state]);
  for (OpOperand *offset : terms.getOffsets())
    offset->set(nothing);
  for (Operation &op : *linear.getBody())
    if (isa<ContractOp, math::FmaOp>(op) && op.getOperand(0) == nothing)
      op.getResult(0).replaceAllUsesWith(op.getOperand(2));

  SmallVector<Transfer> transfers;
  for (auto [number, own] : llvm::enumerate(linear.getStates())) {
    if (!terms.contains(own))
      continue;
    Value matrix = linear.getFinals()[number];
    if (number != state || !suitsGemm(state)) {
      transfers.push_back({state, static_cast<unsigned>(number), matrix});
      continue;
    }
    auto [axis, source] = getSources(state).front();
    Value isOwn =
        b.compare(FoldingBuilder::Predicate::eq, IndexOp::create(b, source),
                  IndexOp::create(b, axis));
    Value diagonal =
        ReduceOp::create(b, ReduceKind::Add, b.select(isOwn, matrix, b.f32(0)),
                         getAxesAttr(b.getContext(), axis));
    transfers.push_back({state, state, diagonal, false, /*isDiagonal=*/true});
    transfers.push_back({state, state, b.select(isOwn, b.f32(0), matrix),
                         /*isRounded=*/true});
  }
  return transfers;
}

/// The states at each cut. A segment may pass the whole of a state on, so the
/// products on the diagonal are exact.
ValueRange CarrySplitter::combine(StringAttr cuts, ArrayRef<Value> offsets,
                                  ArrayRef<Transfer> transfers) {
  SmallVector<Value> inputs(offsets);
  for (const Transfer &transfer : transfers)
    inputs.push_back(transfer.matrix);
  CarryOp across = buildCarry(b, cuts, 1, carry.getReverse(), inputs,
                              carry.getInits(), carry.getInits().getTypes());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(across.getBody());
  SmallVector<Value> next(across.getChunkInputs().take_front(offsets.size()));
  for (auto [transfer, matrix] : llvm::zip(
           transfers, across.getChunkInputs().drop_front(offsets.size()))) {
    Value term = across.getStates()[transfer.from];
    Value factor = matrix;
    SmallVector<StringAttr> summed;
    for (auto [axis, source] : getSources(transfer.from)) {
      if (transfer.isDiagonal) {
        factor = createRename(b, factor, source, axis);
        continue;
      }
      term = createRename(b, term, axis, source);
      summed.push_back(source);
    }
    if (transfer.isRounded) {
      next[transfer.to] = ContractOp::create(
          b, term, matrix, next[transfer.to], Value(),
          getAxesAttr(b.getContext(), summed), TypeAttr::get(b.getBF16Type()));
      continue;
    }
    term = b.mulF(term, factor);
    if (!summed.empty())
      term = ReduceOp::create(b, ReduceKind::Add, term,
                              getAxesAttr(b.getContext(), summed));
    next[transfer.to] = b.addF(next[transfer.to], term);
  }
  YieldOp::create(b, llvm::to_vector(llvm::concat<Value>(next, next)));
  return across.getOutputs();
}

void CarrySplitter::run() {
  enterSegment();
  if (carry.getInits().empty())
    return;
  for (StringAttr axis : findMixedAxes(carry, analysis))
    mixed.emplace_back(axis, table.declareTwin(axis, ".source"));
  Cuts cuts(carry, split, table);
  IRMapping copies;
  SmallVector<Value> offsets = buildSummary(copies).getFinals();
  for (Value &offset : offsets)
    offset = cuts.fromSegments(offset);
  SmallVector<Transfer> transfers;
  for (unsigned state = 0; state < offsets.size(); ++state)
    transfers.append(buildTransfers(state));
  for (Transfer &transfer : transfers) {
    transfer.matrix = cuts.fromSegments(transfer.matrix);
    if (transfer.isRounded)
      transfer.matrix.getDefiningOp<LoadOp>()
          .getBuffer()
          .getDefiningOp<ScratchOp>()
          .setStorage(b.getBF16Type());
  }
  for (auto [init, state] : llvm::zip(carry.getInitsMutable(),
                                      combine(cuts.axis, offsets, transfers)))
    init.set(cuts.toSegments(state, init.get()));
}

void ssm::splitCarry(CarryOp carry, Split split, AxisTable &table) {
  CarrySplitter(carry, split, table).run();
}

void ssm::splitSums(CarryOp carry, const Linearity &shares, StringAttr axis,
                    Split split) {
  for (SumOpInterface sum : carry.getOps<SumOpInterface>()) {
    SmallVector<StringAttr> axes = getAxisNames(sum.getAxes());
    llvm::replace(axes, axis, split.tile);
    sum.setAxes(axes);
  }
  // What is added to a share belongs to the first block's.
  SmallVector<OpOperand *> offsets(shares.getOffsets());
  for (auto [init, state] :
       llvm::zip(carry.getInitsMutable(), carry.getStates()))
    if (shares.contains(state))
      offsets.push_back(&init);
  for (OpOperand *offset : offsets) {
    FoldingBuilder b(offset->getOwner());
    offset->set(b.select(b.equals(IndexOp::create(b, split.block), 0),
                         offset->get(), b.f32(0)));
  }

  FoldingBuilder b(carry);
  b.setInsertionPointAfter(carry);
  for (auto [result, share] :
       llvm::zip(carry.getResults(),
                 llvm::concat<Value>(ValueRange(carry.getYieldedOutputs()),
                                     ValueRange(carry.getStates())))) {
    if (!shares.contains(share) || result.use_empty())
      continue;
    auto sum = ReduceOp::create(b, ReduceKind::Add, result,
                                getAxesAttr(b.getContext(), split.block));
    result.replaceAllUsesExcept(sum, sum);
  }
}
