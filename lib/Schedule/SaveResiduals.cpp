#include "Checkpoints.h"
#include "Solves.h"
#include "Sweeps.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Residuals.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SAVERESIDUALSPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
class ResidualSaver {
public:
  ResidualSaver(KernelOp kernel, const ResidualLayout &layout)
      : kernel(kernel), layout(layout), table(kernel), analysis(kernel) {}

  /// Finds the recurrence. Returns false unless it fits the layout.
  bool match(bool isBackward);
  void declareBuffers();
  void store();
  void load();

private:
  SmallVector<StringAttr> readAxes(StringRef text) const;
  void place(ScratchOp scratch);
  Value buildChunk(FoldingBuilder &b, Value position) const {
    return arith::DivUIOp::create(b, position, b.i64(layout.interval));
  }
  void storeEachChunk(Value last, Value buffer);

  KernelOp kernel;
  const ResidualLayout &layout;
  AxisTable table;
  AxisAnalysis analysis;
  WalkOpInterface walk;
  int64_t chunk = 0;
  StringAttr axis, chunks;
  /// For each state that is used: its last value, and its buffer.
  SmallVector<Value> lasts, buffers;
  Value inverses, pages;
};
} // namespace

SmallVector<StringAttr> ResidualSaver::readAxes(StringRef text) const {
  SmallVector<StringRef> names;
  llvm::SplitString(text, names, "+");
  return llvm::map_to_vector(names, [&](StringRef name) {
    return StringAttr::get(kernel->getContext(), name);
  });
}

bool ResidualSaver::match(bool isBackward) {
  SmallVector<WalkOpInterface> walks = findWalks(kernel, layout.walk, table);
  llvm::erase_if(walks, [&](WalkOpInterface each) {
    return each.getReverse() != layout.reverse;
  });
  if (walks.size() != 1)
    return false;
  walk = walks.front();
  auto launch = dyn_cast<LaunchOp>(walk->getParentOp());
  axis = getCombinedAxes(walk).front();
  if (!launch || !launch.getSchedule() ||
      table.getWalkedAxis(launch.getBody()) != axis)
    return false;
  Schedule schedule = launch.getScheduleAttr().getValue();
  auto carry = dyn_cast<CarryOp>(*walk);
  chunk = carry ? static_cast<int64_t>(carry.getChunk()) : schedule.chunk;
  if (isa<ScanOp>(walk) ? schedule.strategy == Strategy::LookBack ||
                              (isBackward && chunk % layout.interval)
                        : chunk != layout.interval)
    return false;
  // The backward of a mimo_chunk finds its last state by a sweep, and has no
  // place for the chunks of another kind of recurrence.
  auto mimo = dyn_cast<MimoChunkOp>(*walk);
  if (isBackward && (mimo ? !mimo.getLast().use_empty() ||
                                launch.getOps<MimoGradientOp>().empty()
                          : !launch.getOps<MimoChunkOp>().empty()))
    return false;
  if (!isBackward && layout.inverse != "none" &&
      !(carry && findOnlyMatrix(carry)))
    return false;

  SmallVector<Value> all = getLastStates(walk);
  if (all.size() != layout.states.size())
    return false;
  for (auto [last, axes] : llvm::zip(all, layout.states)) {
    if (!last != (axes == "none"))
      return false;
    if (last && !llvm::set_is_subset(analysis.getAxes(last),
                                     AxisSet(llvm::from_range, readAxes(axes))))
      return false;
    if (last)
      lasts.push_back(last);
  }
  return true;
}

/// Puts `scratch` after the buffers so far.
void ResidualSaver::place(ScratchOp scratch) {
  FoldingBuilder host = table.getHostBuilder();
  scratch->setAttr(SSMDialect::ResidualAttrHelper::getNameStr(),
                   table.declare("residuals.offset", pages));
  std::optional<Packing> packing = table.getPacking(chunks);
  Value bytes = host.i64(scratch.getStorage() ? 2 : 4);
  for (StringAttr each : scratch.getType().getAxes())
    if (!packing || each != packing->sequence)
      bytes = host.mul(bytes, packing && each == chunks
                                  ? packing->total
                                  : table.buildLargestExtent(host, each));
  pages = host.add(pages, host.ceilDiv(bytes, host.i64(residualPageBytes)));
}

void ResidualSaver::declareBuffers() {
  FoldingBuilder host = table.getHostBuilder();
  chunks = declareChunks(table, host.getStringAttr(residualsName), axis,
                         layout.interval);
  pages = host.i64(0);
  for (StringRef state : layout.states) {
    if (state == "none")
      continue;
    SmallVector<StringAttr> axes = {chunks};
    axes.append(readAxes(state));
    auto scratch = ScratchOp::create(
        host, BufferType::get(host.getContext(), host.getF32Type(), axes),
        layout.narrow ? TypeAttr::get(host.getBF16Type()) : TypeAttr());
    place(scratch);
    buffers.push_back(scratch);
  }
  // They come last, as a backward may have no solve left to size them by.
  SolveOp solve;
  if (layout.inverse != "none")
    walk->getBlock()->walk(
        [&](CarryOp carry) { solve = solve ? solve : findOnlyMatrix(carry); });
  if (solve) {
    ScratchOp scratch =
        declareInverses(solve, chunks, readAxes(layout.inverse), table);
    place(scratch);
    inverses = scratch;
  }
  if (solve || layout.inverse == "none")
    table.declare(residualAxes[0],
                  host.ceilDiv(host.mul(pages, host.i64(residualPageBytes / 4)),
                               host.i64(layout.interval)));
  table.declare(residualAxes[1], host.i64(layout.interval));
}

/// The pass that cuts the walk into chunks moves this store into its loop.
void ResidualSaver::storeEachChunk(Value last, Value buffer) {
  FoldingBuilder b(walk);
  b.setInsertionPointAfter(walk);
  Value position = IndexOp::create(b, axis);
  Value number = buildChunk(b, position), condition;
  if (auto mimo = dyn_cast<MimoChunkOp>(*walk); !mimo)
    condition = b.equals(b.rem(position, b.i64(layout.interval)), 0);
  else if (!layout.reverse && skipsFirstState(mimo.getInit(), chunks, table))
    condition = b.compare(FoldingBuilder::Predicate::ne, number, b.i64(0));
  StoreOp store = storeResidual(b, last, buffer, number, table);
  store.setEachChunk(true);
  if (condition)
    store.getConditionMutable().assign(condition);
}

void ResidualSaver::store() {
  auto carry = dyn_cast<CarryOp>(*walk);
  if (!carry) {
    for (auto [last, buffer] : llvm::zip(lasts, buffers))
      storeEachChunk(last, buffer);
    return;
  }
  FoldingBuilder b(&carry.getBody()->front());
  for (auto [state, buffer] : llvm::zip(carry.getStates(), buffers))
    storeResidual(b, state, buffer, buildChunk(b, carry.getStart()), table);
  if (inverses)
    storeInverses(carry, inverses, table);
}

void ResidualSaver::load() {
  // Its expansion finds the buffer.
  if (isa<MimoChunkOp>(walk))
    return;
  Block *body = walk->getBlock();
  auto varying = llvm::map_to_vector(
      lasts, [&](Value last) { return analysis.getAxes(last); });
  FoldingBuilder b(walk);
  b.setInsertionPointAfter(walk);
  auto carry = dyn_cast<CarryOp>(*walk);
  // The walk itself stays only if its last states are needed.
  if (auto scan = dyn_cast<ScanOp>(*walk)) {
    llvm::SmallBitVector live = getLiveMembers(scan);
    auto copy = cast<ScanOp>(b.clone(*scan));
    scan.getPrefixes().replaceAllUsesWith(copy.getPrefixes());
    if (getLiveMembers(copy) != live) {
      copy.getPrefixes().replaceAllUsesWith(scan.getPrefixes());
      return copy.erase();
    }
    carry = chunkScan(copy, chunk);
    b.setInsertionPointAfter(carry);
  }
  auto loadState = [&](FoldingBuilder &inside, BlockArgument state,
                       Value start) -> Value {
    size_t number =
        llvm::find(carry.getStates(), state) - carry.getStates().begin();
    return loadResidual(inside, buffers[number], buildChunk(inside, start),
                        varying[number]);
  };
  SmallVector<CarryOp> readers;
  for (CarryOp reader : body->getOps<CarryOp>())
    if (llvm::any_of(reader.getInputsMutable(), [&](OpOperand &input) {
          return input.get().getDefiningOp() == carry && matchCheckpoint(input);
        }))
      loadCheckpoints(readers.emplace_back(reader), loadState);
  IRMapping copies;
  readers.push_back(buildReplay(b, carry, copies, loadState));
  carry.getOutputs().replaceAllUsesWith(readers.back().getOutputs());
  for (CarryOp reader : readers)
    if (inverses && findOnlyMatrix(reader))
      loadInverses(reader, inverses);
  // A carry that declares a twin does not count as unused.
  for (CarryOp each : {readers.back(), carry})
    if (each->use_empty())
      each.erase();
  eraseUnused(body);
}

static void addArgument(KernelOp kernel, bool isBackward) {
  Builder b(kernel);
  auto axes = llvm::map_to_vector(
      residualAxes, [&](StringRef axis) { return b.getStringAttr(axis); });
  kernel.getBody()->addArgument(
      BufferType::get(b.getContext(), b.getI64Type(), axes), kernel.getLoc());
  SmallVector<Attribute> signature(kernel.getSignature().getValue());
  signature.push_back(ArgumentAttr::get(
      b.getContext(), b.getStringAttr(residualsName),
      isBackward ? ArgumentKind::In : ArgumentKind::Out, /*optional=*/false, {},
      {}, b.getI32Type(), axes.back(), {}));
  kernel.setSignatureAttr(b.getArrayAttr(signature));
}

namespace {
struct SaveResiduals : ssm::impl::SaveResidualsPassBase<SaveResiduals> {
  using Base::Base;

  void runOnOperation() override {
    KernelOp kernel = getOperation();
    if (failed(requireLaunches(kernel, {LaunchForm::ChunksSet}, getArgument())))
      return signalPassFailure();
    if (interval < 1 || kernel.lookupArgument(residualsName)) {
      kernel.emitError("expected an interval from 1 up, and no argument named "
                       "'residuals'");
      return signalPassFailure();
    }
    ResidualLayout layout{
        walk,   reverse, narrow, interval, {states.begin(), states.end()},
        inverse};
    ResidualSaver saver(kernel, layout);
    // A backward can always find the states again.
    if (saver.match(backward)) {
      saver.declareBuffers();
      backward ? saver.load() : saver.store();
    } else if (!backward) {
      kernel.emitError("this variant has no recurrence that fits the layout of "
                       "its residuals");
      return signalPassFailure();
    }
    addArgument(kernel, backward);
  }
};
} // namespace
