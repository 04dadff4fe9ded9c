#include "mlir/IR/IRMapping.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Tile/Form.h"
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
constexpr uint64_t maxHeldElements = 32;

namespace {
class LoopPipeliner {
public:
  LoopPipeliner(const Launch &launch, LoopOp loop, int sharedLimit)
      : space(launch.space), loop(loop),
        copies(llvm::filter_to_vector(
            loop.getOps<CopyOp>(),
            [](CopyOp copy) { return !isChannel(copy.getBuffer()); })),
        distance(std::max<int64_t>(launch.schedule.stages - 1, 1)),
        refillsInPlace(launch.schedule.stages == 1),
        mayStall(launch.schedule.stall),
        budget(launch.schedule.getSharedBudget(sharedLimit)) {}

  void run();

private:
  Operation *findRefillPoint();
  Operation *findLateRefillPoint(CopyOp copy);
  int64_t countBytes(bool onlyInLoop);
  void chooseSlots(Operation *refill);
  void chooseLateRefills();
  void issue(ArrayRef<CopyOp> issued, FoldingBuilder &early,
             FoldingBuilder &late, Value iteration);
  Value moveToIteration(FoldingBuilder &builder, Value value, IRMapping &moved);
  Value buildSlot(FoldingBuilder &builder, Value buffer, Value iteration);

  const Space &space;
  LoopOp loop;
  /// All copies; those that run ahead; and those that do not, to save memory.
  SmallVector<CopyOp> copies, ahead, prompt;
  /// Those that run ahead from the middle of an iteration, by where they start.
  llvm::MapVector<Operation *, SmallVector<CopyOp>> lateRefills;
  /// The ring of mbarriers of each copy that has a tensor map.
  llvm::MapVector<Operation *, Value> signals;
  /// How many iterations ahead the copies run.
  int64_t distance;
  bool refillsInPlace;
  /// Whether waiting for a copy is better than a still smaller schedule.
  bool mayStall;
  int64_t budget;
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
void LoopPipeliner::issue(ArrayRef<CopyOp> issued, FoldingBuilder &early,
                          FoldingBuilder &late, Value iteration) {
  auto [start, count] = loop.buildChunk(early, iteration);
  Value exists = early.compare(FoldingBuilder::Predicate::slt, iteration,
                               loop.buildTripCount(early));
  IRMapping moved;
  moved.map(loop.getBody()->getArguments().take_front(3),
            ValueRange{iteration, start, count});
  for (CopyOp copy : issued) {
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
}

/// The ops that read what `copy` brings, in order.
static SmallVector<Operation *> getReaders(CopyOp copy) {
  llvm::SetVector<Operation *> users(llvm::from_range,
                                     copy.getBuffer().getUsers());
  users.remove(copy);
  auto readers = llvm::to_vector(users);
  llvm::sort(readers,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return readers;
}

/// The size of the launch's shared tiles, or of those that the loop uses.
int64_t LoopPipeliner::countBytes(bool onlyInLoop) {
  auto isInLoop = [&](Operation *user) { return loop->isAncestor(user); };
  int64_t bytes = 0;
  for (AllocOp alloc : loop->getBlock()->getOps<AllocOp>())
    if (!onlyInLoop || llvm::any_of(alloc->getUsers(), isInLoop))
      bytes += static_cast<int64_t>(alloc.getSlots()) * alloc.getSlotBytes();
  return bytes;
}

void LoopPipeliner::chooseSlots(Operation *refill) {
  for (CopyOp copy : copies) {
    bool isFreeInTime = refill && isAsynchronous(copy) &&
                        getReaders(copy).back()->isBeforeInBlock(refill);
    copy.getBuffer().getDefiningOp<AllocOp>().setSlots(distance +
                                                       !isFreeInTime);
  }
  int64_t bytes = countBytes(/*onlyInLoop=*/false);

  // What is first read late in an iteration can be fetched at its start.
  for (CopyOp copy : llvm::reverse(copies)) {
    auto ring = copy.getBuffer().getDefiningOp<AllocOp>();
    if (bytes > budget && refill && copy.getMap() &&
        (mayStall || !getReaders(copy).front()->isBeforeInBlock(refill))) {
      ring.setSlots(1);
      bytes -= ring.getSlotBytes();
      prompt.push_back(copy);
    } else {
      ahead.insert(ahead.begin(), copy);
    }
  }
}

/// The first read that needs a barrier after the last of `copy`'s tile, if a
/// GEMM follows to hide the copy behind.
Operation *LoopPipeliner::findLateRefillPoint(CopyOp copy) {
  Operation *lastReader = getReaders(copy).back();
  DenseSet<Value> written;
  for (Operation &op : *loop.getBody()) {
    if (auto write = dyn_cast<WriteOp>(op))
      written.insert(write.getBuffer());
    if (auto read = dyn_cast<ReadOp>(op);
        !read || !written.contains(read.getBuffer()))
      continue;
    if (lastReader->isBeforeInBlock(&op))
      return llvm::any_of(loop.getOps<MmaOp>(),
                          [&](MmaOp mma) { return op.isBeforeInBlock(mma); })
                 ? &op
                 : nullptr;
    written.clear();
  }
  return nullptr;
}

void LoopPipeliner::chooseLateRefills() {
  int64_t bytes = countBytes(/*onlyInLoop=*/true);
  for (CopyOp copy : ahead) {
    auto ring = copy.getBuffer().getDefiningOp<AllocOp>();
    if (bytes <= budget || copy.getMap() || !isAsynchronous(copy) ||
        ring.getSlots() == 1)
      continue;
    if (Operation *point = findLateRefillPoint(copy)) {
      ring.setSlots(1);
      bytes -= ring.getSlotBytes();
      lateRefills[point].push_back(copy);
    }
  }
}

void LoopPipeliner::run() {
  if (copies.empty())
    return;
  Operation *top = &loop.getBody()->front();
  Operation *refill = refillsInPlace ? findRefillPoint() : nullptr;
  FoldingBuilder builder(top);
  chooseSlots(refill);
  if (refill && loop.getOps<WgmmaOp>().empty())
    chooseLateRefills();
  SmallVector<Value> awaited;
  for (CopyOp copy : copies) {
    auto ring = copy.getBuffer().getDefiningOp<AllocOp>();
    SmallVector<Operation *> readers = getReaders(copy);
    Value slot = buildSlot(builder, ring, loop.getIteration());
    for (Operation *reader : readers)
      assignReadSlots(reader, ring, slot);
    if (copy.getMap()) {
      OpBuilder allocator(ring);
      signals[copy] = AllocOp::create(allocator, copy.getLoc(),
                                      SharedType::get(copy.getContext(),
                                                      allocator.getI64Type(),
                                                      space.getAttr(0)),
                                      ring.getSlots(), IntegerAttr());
      FoldingBuilder inTime(llvm::is_contained(prompt, copy)
                                ? findAwaitPoint(readers.front())
                                : top);
      AwaitOp::create(inTime, signals[copy], loop.getIteration());
    } else if (isAsynchronous(copy)) {
      awaited.push_back(ring);
    }
  }

  FoldingBuilder prologue(loop);
  if (!signals.empty())
    InitSignalsOp::create(
        prologue, llvm::to_vector(llvm::make_second_range(signals)), nullptr);
  for (int64_t iteration = 0; iteration < distance; ++iteration) {
    issue(ahead, prologue, prologue, prologue.i32(iteration));
    CommitOp::create(prologue);
  }
  WaitOp::create(builder, distance - 1, awaited);
  // Here, it has no GEMM to wait for.
  if (!loop.getOps<WgmmaOp>().empty())
    BarrierOp::create(builder);
  issue(prompt, builder, builder, loop.getIteration());
  FoldingBuilder early(refill ? refill : top);
  FoldingBuilder late(loop.getBody()->getTerminator());
  Value next = early.add(loop.getIteration(), early.i32(distance));
  for (auto &[point, refilled] : lateRefills) {
    FoldingBuilder midway(point);
    // Left to be placed, it would come between a read and its GEMM.
    BarrierOp::create(midway);
    issue(refilled, midway, late, next);
    CommitOp::create(midway);
    llvm::erase_if(
        ahead, [&](CopyOp copy) { return llvm::is_contained(refilled, copy); });
  }
  issue(ahead, early, late, next);
  CommitOp::create(early);
  builder.setInsertionPointAfter(loop);
  WaitOp::create(builder, 0, awaited);
  for (CopyOp copy : copies)
    copy.erase();
}

static LogicalResult pipelineLoops(const Launch &launch, int sharedLimit) {
  for (LoopOp loop : llvm::to_vector(launch.getBody().getOps<LoopOp>()))
    LoopPipeliner(launch, loop, sharedLimit).run();
  eraseDeadOps(launch.root);
  return success();
}

namespace {
struct Pipeline : ssm::impl::PipelinePassBase<Pipeline> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Staged,
                           /*tooLate=*/Form::Pipelined)))
      return signalPassFailure();
    if (failed(forEachRole(getOperation(), [&](const Launch &launch) {
          return pipelineLoops(launch, sharedLimit);
        })))
      signalPassFailure();
  }
};
} // namespace
