// Lay all items' iterations end to end, and give each block an equal stretch of
// at least one item's length. A block starts with the item that its stretch
// ends in, and hands that on. It ends with the item that its stretch starts in,
// which the block before it has long since handed on. So no block waits for
// long, and each iteration sees the same bits as in one block.

#include "Plan/PlanOps.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PERSISTBLOCKSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;
using Predicate = FoldingBuilder::Predicate;

namespace {
class BlockPersister {
public:
  explicit BlockPersister(const Launch &launch)
      : launch(launch), host(launch.op),
        roles(launch.getBody().getOps<RoleOp>()),
        block(*launch.getBody().getOps<BlockIdOp>().begin()),
        items(LaunchOp(launch.op).getBlocks()) {}
  void run();

private:
  bool canShareItems() const;
  Value reserve(Value bytes, bool isZeroed);
  void dealItems();
  void shareIterations();
  void relay(RoleOp role, Value number, Value takesOver, Value handsOver);
  ViewOp buildRecord(FoldingBuilder &b, Value state, Value address,
                     Value valid);
  void setItem(RoleOp role, Value item);

  const Launch &launch;
  FoldingBuilder host;
  SmallVector<RoleOp> roles;
  BlockIdOp block;
  Value items, blocks;
  /// Whether the call has fewer blocks than items.
  Value persists;
};
} // namespace

static Value divide(FoldingBuilder &b, Value number, Value divisor) {
  return b.createOrFold<arith::DivSIOp>(number, divisor);
}

void BlockPersister::setItem(RoleOp role, Value item) {
  Operation *last = item.getDefiningOp();
  block.getResult().replaceUsesWithIf(item, [&](OpOperand &use) {
    Operation *user = role.getBody()->findAncestorOpInBlock(*use.getOwner());
    return user && last->isBeforeInBlock(user);
  });
}

/// Whether the items are equally long, and a loop's states are all that its
/// later iterations and the rest of the block need of its earlier ones.
bool BlockPersister::canShareItems() const {
  Value extent = getLoop(roles.front()).getExtent();
  WalkResult inPlace = launch.root->walk([](ViewOp view) {
    return view.getInPlace() ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !launch.op->isAncestor(extent.getParentBlock()->getParentOp()) &&
         !inPlace.wasInterrupted() &&
         RoleOp(roles.front()).getOps<ExitOp>().empty();
}

Value BlockPersister::reserve(Value bytes, bool isZeroed) {
  return plan::WorkspaceOp::create(
      host, host.select(persists, bytes, host.i64(0)), isZeroed);
}

void BlockPersister::dealItems() {
  FoldingBuilder b(roles.front());
  Value count = b.resize(blocks, 32);
  Value left = b.sub(b.resize(items, 32), block);
  Value turns = b.add(divide(b, b.sub(left, b.i32(1)), count), b.i32(1));
  for (RoleOp role : roles) {
    role.getTurnsMutable().assign(turns);
    b.setInsertionPointToStart(role.getBody());
    setItem(role,
            arith::AddIOp::create(b, b.mul(role.getTurn(), count), block));
  }
}

/// A dense view for `state`, with the last axis contiguous.
ViewOp BlockPersister::buildRecord(FoldingBuilder &b, Value state,
                                   Value address, Value valid) {
  const Space &space = launch.space;
  Coord bits = space.getBits(state);
  LayoutAttr layout = space.getAttr(bits);
  // The first axis of a GEMM's columns is where a thread has neighbours.
  Coord inner = 0;
  for (Coord axis : space.splitAxes(bits))
    if (!inner || llvm::popcount(axis) > llvm::popcount(inner))
      inner = axis;
  launch.root->walk([&](MmaOp mma) {
    if (bits && space.getBits(mma.getResult()) == bits)
      inner = space.splitAxes(launch.getGemmBits(mma).n.front()).front();
  });
  SmallVector<Value> strides, lows, highs;
  StringAttr contiguous;
  auto stride = static_cast<int64_t>(countPositions(inner));
  for (auto [axis, size] : llvm::zip(layout.getAxes(), layout.getSizes())) {
    bool isInner = space.getBits(axis) == inner;
    contiguous = isInner ? axis : contiguous;
    strides.push_back(
        b.i64(isInner ? 1 : std::exchange(stride, stride * size)));
    lows.push_back(b.i32(0));
    highs.push_back(b.i32(size));
  }
  return ViewOp::create(
      b, ViewType::get(b.getContext(), getElementType(state.getType()), layout),
      address, valid, strides, lows, highs, contiguous,
      std::min<uint64_t>(countPositions(inner), 2), StringAttr(), false);
}

/// Passes the states of the role's loop from block to block, and leaves what
/// comes after the loop to the block that ends the item.
void BlockPersister::relay(RoleOp role, Value number, Value takesOver,
                           Value handsOver) {
  LoopOp loop = getLoop(role);
  FoldingBuilder before(loop), after(loop);
  after.setInsertionPointAfter(loop);
  for (StoreOp store : role.getOps<StoreOp>()) {
    FoldingBuilder b(store);
    auto view = cast<ViewOp>(b.clone(*getView(store)));
    b.setInsertionPoint(view);
    view.getValidMutable().assign(
        b.bitAnd(view.getValid(), b.bitXor(handsOver, b.i1(true))));
    store.getViewMutable().assign(view);
  }
  if (loop.getInits().empty())
    return;

  // A block writes its own record, and reads the one before it.
  auto allocate = [&](int64_t bytes, bool isZeroed) {
    Value start = reserve(host.mul(blocks, host.i64(bytes)), isZeroed);
    Value own = before.add(start, before.mul(number, before.i64(bytes)));
    return std::pair(before.sub(own, before.i64(bytes)), own);
  };
  auto [earlierFlag, ownFlag] = allocate(4, true);
  TakeOverOp::create(before, earlierFlag, takesOver);
  for (auto [init, last] :
       llvm::zip(loop.getInitsMutable(), loop.getResults())) {
    Coord bits = launch.space.getBits(last);
    auto [earlier, own] = allocate(static_cast<int64_t>(countPositions(bits)) *
                                       getElementBytes(last.getType()),
                                   false);
    Value taken = LoadOp::create(before, last.getType(),
                                 buildRecord(before, last, earlier, takesOver),
                                 Value(), Value());
    Value condition = takesOver;
    if (bits)
      condition = BroadcastOp::create(
          before, launch.space.getType(before.getI1Type(), bits), condition);
    init.set(before.select(condition, taken, init.get()));
    StoreOp::create(after, last, buildRecord(after, last, own, handsOver),
                    Value(), Value());
  }
  HandOverOp::create(after, ownFlag, handsOver);
}

void BlockPersister::shareIterations() {
  // A block may wait only for one that has started.
  FoldingBuilder b(block);
  block.getCounterMutable().assign(
      host.select(persists, reserve(host.i64(4), true), host.i64(0)));
  block.getScratchMutable().assign(AllocOp::create(
      b,
      SharedType::get(b.getContext(), b.getI32Type(), launch.space.getAttr(0)),
      1, IntegerAttr()));

  Value extent = getLoop(roles.front()).getExtent();
  auto chunk = static_cast<int64_t>(getLoop(roles.front()).getChunk());
  Value trips = host.max(host.ceilDiv(extent, host.i64(chunk)), host.i64(1));
  Value total = host.mul(items, trips);
  b.setInsertionPoint(roles.front());
  Value number = b.resize(block, 64);
  // The item and the iteration at which a block's stretch starts.
  auto findStart = [&](Value owner) {
    Value start = divide(b, b.mul(owner, total), blocks);
    Value item = divide(b, start, trips);
    return std::pair(b.resize(item, 32),
                     b.resize(b.sub(start, b.mul(item, trips)), 32));
  };
  auto [firstItem, skipped] = findStart(number);
  auto [endItem, begun] = findStart(b.add(number, b.i64(1)));
  Value endsInside = b.compare(Predicate::ne, begun, b.i32(0));
  Value turns = b.add(b.sub(endItem, firstItem), b.resize(endsInside, 32));

  for (RoleOp role : roles) {
    role.getTurnsMutable().assign(turns);
    b.setInsertionPointToStart(role.getBody());
    Value later = b.sub(b.sub(turns, b.i32(1)), role.getTurn());
    Value takesOver = b.bitAnd(b.equals(later, 0),
                               b.compare(Predicate::ne, skipped, b.i32(0)));
    Value handsOver = b.bitAnd(b.equals(role.getTurn(), 0), endsInside);
    auto toPosition = [&](Value iteration) {
      return b.mul(b.resize(iteration, 64), b.i64(chunk));
    };
    Value from = toPosition(b.select(takesOver, skipped, b.i32(0)));
    Value to =
        b.select(handsOver, toPosition(begun), b.mul(trips, b.i64(chunk)));
    LoopOp loop = getLoop(role);
    if (loop.getReverse()) {
      Value whole = b.mul(trips, b.i64(chunk));
      std::tie(from, to) = std::pair(b.sub(whole, to), b.sub(whole, from));
    }
    loop.getExtentMutable().assign(b.sub(b.min(to, extent), from));
    setItem(role, arith::AddIOp::create(b, firstItem, later));

    b.setInsertionPointToStart(loop.getBody());
    auto start = arith::AddIOp::create(b, loop.getStart(), from);
    loop.getStart().replaceAllUsesExcept(start, start);
    relay(role, number, takesOver, handsOver);
  }
}

void BlockPersister::run() {
  bool isAlways = launch.schedule.persist > 1;
  if (!isAlways && !canShareItems())
    return;
  Value places = host.mul(plan::ProcessorsOp::create(host),
                          host.i64(launch.schedule.occupancy));
  persists = host.compare(Predicate::sgt, items, places);
  if (!isAlways) {
    // It must save an eighth of the time, and more than clearing the flags
    // takes.
    constexpr int64_t fewestIterations = 8;
    Value idle = host.rem(host.sub(places, host.rem(items, places)), places);
    LoopOp loop = getLoop(roles.front());
    Value idleChunks = divide(host, host.mul(idle, loop.getExtent()),
                              host.i64(static_cast<int64_t>(loop.getChunk())));
    for (auto [more, less] :
         {std::pair(host.mul(idle, host.i64(8)), items),
          {idleChunks, host.mul(places, host.i64(fewestIterations))}})
      persists =
          host.bitAnd(persists, host.compare(Predicate::sgt, more, less));
  }
  blocks = host.select(persists, places, items);
  LaunchOp(launch.op).getBlocksMutable().assign(blocks);
  if (canShareItems())
    shareIterations();
  else
    dealItems();
}

static LogicalResult persistBlocks(const Launch &launch) {
  auto roles = launch.getBody().getOps<RoleOp>();
  if (launch.schedule.persist && !roles.empty() &&
      !(*roles.begin()).getTurns() &&
      !launch.getBody().getOps<BlockIdOp>().empty())
    BlockPersister(launch).run();
  return success();
}

namespace {
struct PersistBlocks : ssm::impl::PersistBlocksPassBase<PersistBlocks> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Tiled,
                           /*tooLate=*/Form::LaidOut)) ||
        failed(forEachLaunch(getOperation(), persistBlocks)))
      signalPassFailure();
  }
};
} // namespace
