#include "mlir/Transforms/RegionUtils.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ORDEROPSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
class BlockOrderer {
public:
  explicit BlockOrderer(Block &block, bool isCrowded = false,
                        bool hasRoom = false)
      : block(block), isCrowded(isCrowded),
        startsEarly(hasRoom || llvm::range_size(block.getOps<WgmmaOp>()) <= 4) {
  }
  void run();

private:
  void findDependencies();
  void postponePast(LoopOp loop);
  int rank(Operation *root) const;
  void place(Operation *op);
  Operation *placeOrRepeat(Operation *op);
  llvm::SetVector<Operation *> findUnplaced(Operation *root) const;
  bool canUpdate(Value state, Operation *update) const;
  void placeUpdates(bool withGemms);
  void finishWithPlacedGemms();
  bool leavesGemmResults(Operation *root) const;
  bool onlySharesAccumulators(Operation *root) const;

  Block &block;
  /// Whether registers are too few to start every GEMM as early as it can.
  bool isCrowded;
  /// Whether all of the GEMMs' results fit at once.
  bool startsEarly;
  /// The ops that each must follow, beside those that define its operands.
  DenseMap<Operation *, SmallVector<Operation *>> predecessors;
  /// The loops, and then the trips through shared memory, before each op.
  using Level = std::pair<unsigned, unsigned>;
  DenseMap<Operation *, Level> levels;
  llvm::SetVector<Operation *> order;
  /// The level that is being placed, and its ops that have effects.
  Level level;
  ArrayRef<Operation *> roots;
  /// What stands for each op in the group that is being placed.
  DenseMap<Operation *, Operation *> current;
};
} // namespace

/// Whether doing `op` again is cheaper than holding its result over a barrier.
static bool isCheapToRepeat(Operation *op) {
  if (auto read = dyn_cast_or_null<ReadOp>(op))
    return !read.getIndex();
  if (!isa_and_nonnull<ReindexOpInterface, arith::ExtFOp, arith::NegFOp,
                       arith::SelectOp>(op))
    return false;
  Value source = op->getOperand(isa<arith::SelectOp>(op));
  return source.getParentBlock() == op->getBlock() &&
         isCheapToRepeat(source.getDefiningOp());
}

static bool isOnlyYielded(Operation *op) {
  return llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp>);
}

/// Leaves until after `loop` what it does not need, and so frees registers.
void BlockOrderer::postponePast(LoopOp loop) {
  llvm::SetVector<Operation *> needed;
  needed.insert(loop);
  for (size_t i = 0; i < needed.size(); ++i) {
    needed.insert_range(predecessors.lookup(needed[i]));
    for (Value operand : needed[i]->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (source && source->getBlock() == &block)
        needed.insert(source);
    }
    // What fills a shared tile is needed with it.
    if (isa<AllocOp>(needed[i]))
      for (Operation *user : needed[i]->getUsers())
        if (isa<WriteOp>(user) && user->getBlock() == &block)
          needed.insert(user);
  }
  for (Operation &op : llvm::make_range(block.begin(), loop->getIterator()))
    if (!needed.contains(&op) && !isa<AllocOp, BlockIdOp>(op))
      levels[&op].first = levels[loop].first;
}

void BlockOrderer::findDependencies() {
  DenseMap<Value, Operation *> writers;
  DenseMap<StringAttr, SmallVector<Operation *>> inPlace;
  unsigned loops = 0;
  // No access may come before this.
  Operation *gate = nullptr;
  SmallVector<Operation *> stores;
  for (Operation &op : block) {
    SmallVector<Operation *> &before = predecessors[&op];
    visitUsedValuesDefinedAbove(op.getRegions(), [&](OpOperand *use) {
      if (Operation *source = use->get().getDefiningOp();
          source && source->getBlock() == &block)
        before.push_back(source);
    });
    op.walk([&](Operation *access) {
      ViewOp view = getView(access);
      if (!view || !view.getInPlace())
        return;
      SmallVector<Operation *> &earlier = inPlace[view.getInPlaceAttr()];
      for (Operation *other : earlier)
        if (other != &op && !(isa<LoadOp>(op) && isa<LoadOp>(other)))
          before.push_back(other);
      earlier.push_back(&op);
    });
    if (gate && isa<GlobalAccessOpInterface, LoopOp, TakeOverOp>(op))
      before.push_back(gate);
    if (isa<ExitOp, TakeOverOp>(op))
      gate = &op;
    if (isa<StoreOp>(op))
      stores.push_back(&op);
    if (isa<HandOverOp>(op))
      before.append(stores);
    if (auto writer = dyn_cast<SharedWriteOpInterface>(op))
      writers[writer.getBuffer()] = &op;

    level = {loops, 0};
    for (auto &[buffer, slot] : getSharedReads(&op))
      if (Operation *writer = writers.lookup(buffer)) {
        before.push_back(writer);
        auto [loop, trips] = levels[writer];
        level = std::max(level, {loop, trips + isa<WriteOp>(writer)});
      }
    for (Operation *other : before)
      level = std::max(level, levels[other]);
    for (Value operand : op.getOperands())
      level = std::max(level, levels.lookup(operand.getDefiningOp()));
    if (auto scan = dyn_cast<ScanOp>(op))
      level.second += !scan.getScratch().empty();
    if (isa<LoopOp>(op))
      level = {++loops, 0};
    levels[&op] = level;
  }

  for (LoopOp loop : block.getOps<LoopOp>())
    if (!loop.getOps<WgmmaOp>().empty() && inPlace.empty())
      postponePast(loop);

  // A GEMM that only the next iteration needs runs behind the last other one.
  Level last;
  for (WgmmaOp mma : block.getOps<WgmmaOp>())
    last = std::max(last, levels[mma]);
  for (WgmmaOp mma : block.getOps<WgmmaOp>())
    if (isOnlyYielded(mma))
      levels[mma] = last;
}

Operation *BlockOrderer::placeOrRepeat(Operation *op) {
  if (Operation *known = current.lookup(op))
    return known;
  Operation *placed = op;
  if (order.contains(op) && isCheapToRepeat(op))
    placed = OpBuilder(op).clone(*op);
  place(placed);
  current[placed] = placed;
  return current[op] = placed;
}

void BlockOrderer::place(Operation *op) {
  if (order.contains(op))
    return;
  if (auto mma = dyn_cast<WgmmaOp>(op);
      mma && !startsEarly && !mma.getInto().getDefiningOp<WgmmaOp>())
    finishWithPlacedGemms();
  for (Operation *other : predecessors.lookup(op))
    place(other);
  // An accumulator comes first, so that a GEMM follows its operands at once.
  for (OpOperand &use :
       llvm::reverse_conditionally(op->getOpOperands(), isa<MmaOp>(op)))
    if (auto result = dyn_cast<OpResult>(use.get());
        result && result.getParentBlock() == &block)
      use.set(placeOrRepeat(result.getOwner())
                  ->getResult(result.getResultNumber()));
  order.insert(op);
}

/// The ops that placing `root` would place.
llvm::SetVector<Operation *> BlockOrderer::findUnplaced(Operation *root) const {
  llvm::SetVector<Operation *> cone;
  auto need = [&](Operation *op) {
    if (op && op->getBlock() == &block && !order.contains(op))
      cone.insert(op);
  };
  need(root);
  for (size_t i = 0; i < cone.size(); ++i) {
    llvm::for_each(predecessors.lookup(cone[i]), need);
    for (Value operand : cone[i]->getOperands())
      need(operand.getDefiningOp());
  }
  return cone;
}

/// Whether all else is done with `state`, so `update` may take its registers.
bool BlockOrderer::canUpdate(Value state, Operation *update) const {
  llvm::SetVector<Operation *> cone = findUnplaced(update);
  return llvm::all_of(state.getUsers(), [&](Operation *user) {
    return order.contains(user) || cone.contains(user);
  });
}

void BlockOrderer::placeUpdates(bool withGemms) {
  auto loop = dyn_cast<LoopOp>(block.getParentOp());
  if (!loop)
    return;
  for (auto [state, next] :
       llvm::zip(loop.getStates(), block.back().getOperands()))
    if (Operation *update = next.getDefiningOp();
        update && update->getBlock() == &block && levels[update] <= level &&
        canUpdate(state, update) &&
        (withGemms ||
         llvm::none_of(findUnplaced(update), llvm::IsaPred<WgmmaOp>)))
      place(update);
}

/// Frees the registers of the GEMMs so far, before another takes its own.
void BlockOrderer::finishWithPlacedGemms() {
  for (Operation *root : roots)
    if (llvm::none_of(findUnplaced(root), llvm::IsaPred<WgmmaOp>))
      place(root);
  placeUpdates(/*withGemms=*/false);
  current.clear();
}

/// Whether `root` starts a GEMM whose result a later level needs too.
bool BlockOrderer::leavesGemmResults(Operation *root) const {
  llvm::SetVector<Operation *> reached;
  reached.insert_range(
      llvm::make_filter_range(findUnplaced(root), llvm::IsaPred<WgmmaOp>));
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers()) {
      if (isa<YieldOp, ReduceOp>(user))
        continue;
      if (levels.lookup(user) > level)
        return true;
      reached.insert(user);
    }
  return false;
}

/// Whether `root` writes a GEMM's carried state, and needs no GEMM for that.
/// The assembler would wait for a running GEMM before it worked on such a
/// state.
bool BlockOrderer::onlySharesAccumulators(Operation *root) const {
  auto loop = dyn_cast<LoopOp>(block.getParentOp());
  llvm::SetVector<Operation *> cone = findUnplaced(root);
  if (!loop || !isa<WriteOp>(root) ||
      llvm::any_of(cone, llvm::IsaPred<WgmmaOp>))
    return false;
  for (auto [state, next] :
       llvm::zip(loop.getStates(), block.back().getOperands()))
    for (Operation *user : state.getUsers())
      if (next.getDefiningOp<WgmmaOp>() && cone.contains(user))
        return true;
  return false;
}

/// Loads and GEMMs come early in a group, and run while the rest is computed.
int BlockOrderer::rank(Operation *root) const {
  if (isa<AllocOp, BlockIdOp, ExitOp, CopyOp, LoopOp>(root))
    return 0;
  if (isa<LoadOp, WindowOp>(root))
    return 1;
  auto mma = dyn_cast<WgmmaOp>(root);
  if (!mma && level.second && onlySharesAccumulators(root))
    return 1;
  if (!mma)
    return !startsEarly && leavesGemmResults(root) ? 5 : 4;
  if (isOnlyYielded(mma))
    return 3;
  return isCrowded && !mma.getALayout() ? 5 : 2;
}

void BlockOrderer::run() {
  findDependencies();
  std::map<Level, SmallVector<Operation *>> groups;
  for (Operation &op : block) {
    SmallVector<Operation *> &group = groups[levels[&op]];
    if (isa<AllocOp, BlockIdOp, ExitOp, LoopOp, HandOverOp, TakeOverOp,
            GlobalAccessOpInterface, SharedWriteOpInterface>(op) ||
        (isa<WgmmaOp>(op) && startsEarly))
      group.push_back(&op);
  }
  for (auto &[reached, group] : groups) {
    current.clear();
    level = reached;
    DenseMap<Operation *, int> ranks;
    for (Operation *root : group)
      ranks[root] = rank(root);
    llvm::stable_sort(
        group, [&](Operation *a, Operation *b) { return ranks[a] < ranks[b]; });
    roots = group;
    for (Operation *root : roots)
      place(root);
    placeUpdates(/*withGemms=*/true);
  }
  if (isa<LoopOp>(block.getParentOp()))
    place(&block.back());

  SmallVector<Operation *> unused;
  for (Operation &op : block)
    if (!order.contains(&op))
      unused.push_back(&op);
  for (Operation *op : unused)
    op->dropAllReferences();
  for (Operation *op : unused)
    op->erase();
  for (Operation *op : order)
    op->moveBefore(&block, block.end());
}

/// Whether a role's registers hold the results of all of its GEMMs, and a
/// 16-bit copy of its states.
static bool hasRoom(const Launch &launch, LoopOp loop) {
  uint64_t registers = 16;
  for (WgmmaOp mma : loop.getOps<WgmmaOp>())
    registers += countPositions(launch.space.getRegisters(mma)) *
                 (isOnlyYielded(mma) ? 3 : 2) / 2;
  auto role = dyn_cast<RoleOp>(launch.root);
  return role && registers <= role.getRegisters();
}

static LogicalResult orderOps(const Launch &launch) {
  for (LoopOp loop : launch.getBody().getOps<LoopOp>()) {
    llvm::SetVector<Value> held;
    getUsedValuesDefinedAbove(loop.getRegion(), held);
    uint64_t registers = 0;
    for (Value value : held) {
      if (auto broadcast = value.getDefiningOp<BroadcastOp>())
        value = broadcast.getSource();
      if (isa<RankedTensorType>(value.getType()))
        registers += countPositions(launch.space.getRegisters(value));
    }
    auto tiles = llvm::count_if(loop.getInits().getTypes(),
                                llvm::IsaPred<RankedTensorType>);
    BlockOrderer(*loop.getBody(), registers > 32 || tiles > 1,
                 hasRoom(launch, loop))
        .run();
  }
  BlockOrderer(launch.getBody()).run();
  return success();
}

namespace {
struct OrderOps : ssm::impl::OrderOpsPassBase<OrderOps> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Staged,
                           /*tooLate=*/Form::Pipelined)))
      return signalPassFailure();
    if (failed(forEachRole(getOperation(), orderOps)))
      signalPassFailure();
  }
};
} // namespace
