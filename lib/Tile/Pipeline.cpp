#include "mlir/IR/IRMapping.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PIPELINEPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// The most registers that a thread spends on one narrow copy in flight.
constexpr uint64_t maxHeldElements = 8;

namespace {
class LoopPipeliner {
public:
  LoopPipeliner(const Launch &launch, LoopOp loop)
      : space(launch.space), loop(loop), copies(loop.getOps<CopyOp>()),
        distance(std::max<int64_t>(launch.schedule.stages - 1, 1)),
        refillsInPlace(launch.schedule.stages == 1) {}

  void run();

private:
  Operation *findRefillPoint();
  void issue(FoldingBuilder &early, FoldingBuilder &late, Value iteration);
  Value moveToIteration(FoldingBuilder &builder, Value value, IRMapping &moved);
  Value buildSlot(FoldingBuilder &builder, Value buffer, Value iteration);

  const Space &space;
  LoopOp loop;
  SmallVector<CopyOp> copies;
  /// The ring of mbarriers of each copy that has a tensor map.
  llvm::MapVector<Operation *, Value> signals;
  /// How many iterations ahead the copies run.
  int64_t distance;
  bool refillsInPlace;
};
} // namespace

static bool isAsynchronous(CopyOp copy) {
  return getView(copy).getVector() *
             getElementBytes(copy.getView().getType()) >=
         4;
}

/// The op ahead of which the body has its second barrier, if it has one.
Operation *LoopPipeliner::findRefillPoint() {
  Operation *point = nullptr;
  DenseSet<Value> written;
  for (Operation &op : *loop.getBody()) {
    if (auto write = dyn_cast<WriteOp>(op))
      written.insert(write.getBuffer());
    if (isa<WriteOp, StoreOp>(op))
      point = op.getNextNode();
    for (auto &[buffer, slot] : getSharedReads(&op))
      if (written.contains(buffer))
        return point;
  }
  return nullptr;
}

Value LoopPipeliner::buildSlot(FoldingBuilder &builder, Value buffer,
                               Value iteration) {
  auto slots = static_cast<int64_t>(buffer.getDefiningOp<AllocOp>().getSlots());
  return builder.createOrFold<arith::RemUIOp>(iteration, builder.i32(slots));
}

Value LoopPipeliner::moveToIteration(FoldingBuilder &builder, Value value,
                                     IRMapping &moved) {
  if (value.getParentBlock() == loop.getBody() && !moved.contains(value)) {
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      moveToIteration(builder, operand, moved);
    builder.clone(*op, moved);
  }
  return moved.lookupOrDefault(value);
}

/// Starts the copies of `iteration` at `early`, and ends narrow ones at `late`.
void LoopPipeliner::issue(FoldingBuilder &early, FoldingBuilder &late,
                          Value iteration) {
  auto [start, count] = loop.buildChunk(early, loop.getExtent(), iteration);
  Value exists = early.compare(FoldingBuilder::Predicate::slt, iteration,
                               loop.buildTripCount(early, loop.getExtent()));
  IRMapping moved;
  moved.map(loop.getBody()->getArguments().take_front(3),
            ValueRange{iteration, start, count});
  for (CopyOp copy : copies) {
    ViewOp original = getView(copy);
    for (Value operand : original->getOperands())
      moveToIteration(early, operand, moved);
    Value valid =
        early.bitAnd(moved.lookupOrDefault(original.getValid()), exists);
    auto view = cast<ViewOp>(early.clone(*original, moved));
    Value slot = buildSlot(early, copy.getBuffer(), iteration);
    if (Value map = copy.getMap()) {
      TensorCopyOp::create(early, copy.getLoc(), view, copy.getBuffer(), slot,
                           map, map.getDefiningOp()->getOperand(0),
                           signals.lookup(copy), exists);
      continue;
    }
    view.getValidMutable().assign(valid);
    if (isAsynchronous(copy)) {
      CopyOp::create(early, copy.getLoc(), view, copy.getBuffer(), slot,
                     Value(), copy.getThreads());
      continue;
    }
    Coord bits = space.getBits(view.getType());
    LinearLayout threads = space.getLinear(copy.getThreads());
    bool isHeld =
        countPositions(bits & ~threads.getSupport()) <= maxHeldElements;
    Value tile = LoadOp::create(
        isHeld ? early : late, copy.getLoc(),
        space.getType(view.getType().getElementType(), bits, threads), view,
        Value(), Value());
    WriteOp::create(late, copy.getLoc(), tile, copy.getBuffer(), slot);
  }
  CommitOp::create(early);
}

void LoopPipeliner::run() {
  if (copies.empty())
    return;
  Operation *top = &loop.getBody()->front();
  Operation *refill = refillsInPlace ? findRefillPoint() : nullptr;
  FoldingBuilder builder(top);
  SmallVector<Value> awaited;
  for (CopyOp copy : copies) {
    auto ring = copy.getBuffer().getDefiningOp<AllocOp>();
    llvm::SetVector<Operation *> readers;
    for (Operation *user : ring->getUsers())
      if (user != copy)
        readers.insert(user);
    bool isFreeInTime = refill && isAsynchronous(copy) &&
                        llvm::all_of(readers, [&](Operation *reader) {
                          return reader->isBeforeInBlock(refill);
                        });
    ring.setSlots(distance + !isFreeInTime);
    Value slot = buildSlot(builder, ring, loop.getIteration());
    for (Operation *reader : readers)
      for (size_t i = 0; i < getSharedReads(reader).size(); ++i)
        if (auto [buffer, own] = getSharedReads(reader)[i]; buffer == ring)
          own.assign(slot);
    if (copy.getMap()) {
      OpBuilder allocator(ring);
      signals[copy] = AllocOp::create(allocator, copy.getLoc(),
                                      SharedType::get(copy.getContext(),
                                                      allocator.getI64Type(),
                                                      space.getAttr(0)),
                                      ring.getSlots(), IntegerAttr());
      AwaitOp::create(builder, signals[copy], loop.getIteration());
    } else if (isAsynchronous(copy)) {
      awaited.push_back(ring);
    }
  }

  FoldingBuilder prologue(loop);
  if (!signals.empty())
    InitSignalsOp::create(prologue,
                          llvm::to_vector(llvm::make_second_range(signals)));
  for (int64_t iteration = 0; iteration < distance; ++iteration)
    issue(prologue, prologue, prologue.i32(iteration));
  WaitOp::create(builder, distance - 1, awaited);
  // Here, it has no GEMM to wait for.
  if (!loop.getOps<WgmmaOp>().empty())
    BarrierOp::create(builder);
  FoldingBuilder early(refill ? refill : top);
  FoldingBuilder late(loop.getBody()->getTerminator());
  issue(early, late, early.add(loop.getIteration(), early.i32(distance)));
  builder.setInsertionPointAfter(loop);
  WaitOp::create(builder, 0, awaited);
  for (CopyOp copy : copies)
    copy.erase();
}

static LogicalResult pipelineLoops(const Launch &launch) {
  LaunchOp root = launch.op;
  for (LoopOp loop : llvm::to_vector(root.getOps<LoopOp>()))
    LoopPipeliner(launch, loop).run();
  eraseDeadOps(root);
  return success();
}

namespace {
struct Pipeline : ssm::impl::PipelinePassBase<Pipeline> {
  void runOnOperation() override {
    if (failed(forEachLaunch(getOperation(), pipelineLoops)))
      signalPassFailure();
  }
};
} // namespace
