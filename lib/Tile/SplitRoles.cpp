#include "Foresight.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SPLITROLESPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
/// In the order of their warps. Those from `firstCopyRole` on have one each.
using Role = size_t;
constexpr Role stateRole = 0, aheadRole = 1, firstCopyRole = 2, roleCount = 6;

constexpr int64_t groupWarps = 4;

/// What a role keeps of the launch.
struct Share {
  DenseSet<Operation *> ops;
  /// The loop's states, and the values that it reads from channels.
  DenseSet<Value> states, received;
  /// The values that it writes to channels.
  DenseSet<Value> sent;
};

class RoleSplitter {
public:
  RoleSplitter(const Launch &launch, LoopOp loop)
      : launch(launch), loop(loop),
        foresight(launch, loop,
                  launch.schedule.crews * launch.schedule.crew >= groupWarps) {}
  void run();

private:
  void keep(Role role, Operation *op);
  void keep(Role role, Value value);
  void keepState(Role role, size_t index);
  void assign(StoreOp store);
  Value getChannel(Value value);
  void dealCopies();
  int64_t countGroups(Role role) const;
  int64_t countAheadWarps() const;
  int64_t getRegisters(Role role) const;
  void buildRole(Role role);
  void build(Role role, OpBuilder &builder, Block &block, IRMapping &mapping);
  void buildLoop(Role role, OpBuilder &builder, IRMapping &mapping);
  void exchange(Role role, OpBuilder &builder, ValueRange values,
                IRMapping &mapping);

  const Launch &launch;
  LoopOp loop;
  Foresight foresight;
  std::array<Share, roleCount> shares;
  /// The views that are copied in.
  llvm::SetVector<Value> inputs;
  /// By such a view, by the value that is passed on, or by the store.
  DenseMap<Value, Value> channels;
  llvm::MapVector<Operation *, Value> outputs;
};
} // namespace

static Value allocateLike(const Launch &launch, Value value) {
  auto builder = OpBuilder::atBlockBegin(&launch.getBody());
  return AllocOp::create(
      builder, value.getLoc(),
      SharedType::get(value.getContext(), getElementType(value.getType()),
                      launch.space.getAttr(launch.space.getBits(value))),
      1, IntegerAttr());
}

Value RoleSplitter::getChannel(Value value) {
  Value &channel = channels[value];
  return channel ? channel : channel = allocateLike(launch, value);
}

void RoleSplitter::keep(Role role, Operation *op) {
  if (!shares[role].ops.insert(op).second)
    return;
  for (Value operand : op->getOperands())
    keep(role, operand);
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { keep(role, use->get()); });
}

void RoleSplitter::keep(Role role, Value value) {
  Operation *op = value.getDefiningOp();
  Share &share = shares[role];
  if (!launch.op->isAncestor(value.getParentBlock()->getParentOp()) ||
      isa_and_nonnull<BlockIdOp>(op))
    return;
  if (op == loop) {
    keepState(role, cast<OpResult>(value).getResultNumber());
  } else if (role == stateRole && launch.schedule.ahead &&
             foresight.passesOn(value)) {
    share.received.insert(value);
    shares[aheadRole].sent.insert(value);
    keep(aheadRole, value);
  } else if (op && suitsChannel(launch, op)) {
    share.received.insert(value);
    inputs.insert(getView(op));
  } else if (op) {
    keep(role, op);
  } else if (const auto *state = llvm::find(loop.getStates(), value);
             state != loop.getStates().end()) {
    keepState(role, state - loop.getStates().begin());
  }
}

void RoleSplitter::keepState(Role role, size_t index) {
  if (!shares[role].states.insert(loop.getStates()[index]).second)
    return;
  keep(role, loop.getInits()[index]);
  keep(role, loop.getBody()->back().getOperand(index));
}

void RoleSplitter::assign(StoreOp store) {
  Role role =
      launch.schedule.ahead && foresight.takes(store) ? aheadRole : stateRole;
  if (!suitsChannel(launch, store))
    return keep(role, store);
  outputs[store] = allocateLike(launch, store.getValue());
  shares[role].ops.insert(store);
  keep(role, store.getValue());
}

int64_t RoleSplitter::countGroups(Role role) const {
  const Schedule &schedule = launch.schedule;
  if (role != aheadRole)
    return 1;
  if (shares[role].ops.empty())
    return 0;
  return shares[role].states.empty() ? schedule.crews : 1;
}

int64_t RoleSplitter::countAheadWarps() const {
  return countGroups(aheadRole) * launch.schedule.crew;
}

/// The warpgroups share what the block starts with.
int64_t RoleSplitter::getRegisters(Role role) const {
  constexpr int64_t fewest = 24, most = 248, spare = 16;
  const Schedule &schedule = launch.schedule;
  int64_t ahead = std::max(schedule.ahead / 8 * 8, fewest);
  if (role == aheadRole)
    return ahead;
  int64_t aheadGroups = countAheadWarps() / groupWarps;
  bool isBesideAhead = countAheadWarps() % groupWarps;
  int64_t copying = isBesideAhead ? ahead : fewest;
  int64_t groups = schedule.warps / groupWarps, all = groups + 1 + aheadGroups;
  int64_t pool =
      all * schedule.getEntryRegisters(groupWarps * all) - ahead * aheadGroups;
  int64_t state = std::min((pool - copying) / groups / 8 * 8, most);
  if (role == stateRole)
    return state;
  return isBesideAhead ? ahead
                       : std::min(pool - groups * state, fewest + spare);
}

/// One warp would fall behind with all copies, as each waits for the last.
void RoleSplitter::dealCopies() {
  size_t warps = groupWarps - countAheadWarps() % groupWarps;
  size_t storing = std::min(
      outputs.size(),
      std::max<size_t>(
          warps * outputs.size() / (outputs.size() + inputs.size()), 1));
  storing = std::min(storing, warps - !inputs.empty());
  size_t loading = std::min(inputs.size(), warps - storing);
  for (auto [number, view] : llvm::enumerate(inputs)) {
    Role role = firstCopyRole + number % loading;
    shares[role].sent.insert(view);
    keep(role, view);
  }
  for (auto [number, store] : llvm::enumerate(outputs.keys())) {
    Role role = firstCopyRole + loading + number % storing;
    shares[role].ops.insert(store);
    keep(role, getView(store).getResult());
  }
}

void RoleSplitter::exchange(Role role, OpBuilder &builder, ValueRange values,
                            IRMapping &mapping) {
  const Space &space = launch.space;
  for (Value value : values) {
    Location loc = value.getLoc();
    if (shares[role].received.contains(value)) {
      Operation *op = value.getDefiningOp();
      Value channel =
          getChannel(op && suitsChannel(launch, op) ? getView(op) : value);
      mapping.map(value,
                  ReadOp::create(builder, loc, value.getType(), channel,
                                 Value(), Value(), StringAttr(), StringAttr()));
    }
    if (!shares[role].sent.contains(value))
      continue;
    if (auto view = value.getDefiningOp<ViewOp>())
      CopyOp::create(
          builder, loc, mapping.lookup(value), getChannel(value), Value(),
          Value(),
          space.getAttr(space.getBits(value),
                        launch.getCoalescedLayout(view).takeFront(laneBits)));
    else
      WriteOp::create(builder, loc, mapping.lookup(value), getChannel(value),
                      Value());
  }
}

void RoleSplitter::buildLoop(Role role, OpBuilder &builder,
                             IRMapping &mapping) {
  auto select = [&](ValueRange values, bool isMapped) {
    SmallVector<Value> kept;
    for (auto [state, value] : llvm::zip(loop.getStates(), values))
      if (shares[role].states.contains(state))
        kept.push_back(isMapped ? mapping.lookupOrDefault(value) : value);
    return kept;
  };
  auto own = LoopOp::create(
      builder, loop.getLoc(), mapping.lookupOrDefault(loop.getExtent()),
      select(loop.getInits(), true), static_cast<int64_t>(loop.getChunk()),
      loop.getAxisAttr(), loop.getReverse());
  mapping.map(loop.getBody()->getArguments().take_front(3),
              own.getBody()->getArguments());
  mapping.map(select(loop.getStates(), false), own.getStates());
  mapping.map(select(loop.getResults(), false), own.getResults());
  auto inner = OpBuilder::atBlockEnd(own.getBody());
  exchange(role, inner, loop.getStates(), mapping);
  // A view that no iteration changes is still copied in each.
  for (ViewOp view : launch.getBody().getOps<ViewOp>())
    exchange(role, inner, view.getResult(), mapping);
  build(role, inner, *loop.getBody(), mapping);
  YieldOp::create(inner, loop.getLoc(),
                  select(loop.getBody()->back().getOperands(), true));
}

void RoleSplitter::build(Role role, OpBuilder &builder, Block &block,
                         IRMapping &mapping) {
  for (Operation &op : block) {
    if (&op == loop) {
      buildLoop(role, builder, mapping);
    } else if (shares[role].ops.contains(&op)) {
      Value channel = outputs.lookup(&op);
      if (!channel)
        builder.clone(op, mapping);
      else if (role >= firstCopyRole)
        TensorStoreOp::create(builder, op.getLoc(), channel, Value(),
                              mapping.lookup(getView(&op).getResult()), Value(),
                              Value());
      else
        WriteOp::create(builder, op.getLoc(),
                        mapping.lookupOrDefault(op.getOperand(0)), channel,
                        Value());
    }
    if (&block == loop.getBody())
      exchange(role, builder, op.getResults(), mapping);
  }
}

void RoleSplitter::buildRole(Role role) {
  StringRef name = shares[role].sent.empty() ? "stores" : "loads";
  int64_t warps = 1, groups = countGroups(role);
  if (role < firstCopyRole)
    std::tie(name, warps) = role == stateRole
                                ? std::pair("state", launch.schedule.warps)
                                : std::pair("ahead", launch.schedule.crew);
  FoldingBuilder b(loop);
  b.setInsertionPointToEnd(&launch.getBody());
  auto op = RoleOp::create(b, name, warps, getRegisters(role), Value(), groups);
  b.createBlock(&op.getRegion(), {}, SmallVector<Type>(3, b.getI32Type()),
                SmallVector<Location>(3, op.getLoc()));
  // A group keeps its slots of each ring from turn to turn.
  Value first;
  if (groups > 1)
    first = b.createOrFold<arith::RemUIOp>(b.sub(op.getGroup(), op.getPassed()),
                                           b.i32(groups));
  IRMapping mapping;
  build(role, b, launch.getBody(), mapping);
  if (first) {
    getLoop(op).getFirstMutable().assign(first);
    getLoop(op).setStep(groups);
  }
}

void RoleSplitter::run() {
  Block &body = launch.getBody();
  auto originals =
      llvm::filter_to_vector(llvm::make_pointer_range(body),
                             [](Operation *op) { return !isa<BlockIdOp>(op); });
  body.walk([&](StoreOp store) { assign(store); });
  if (inputs.empty() && outputs.empty())
    return;
  dealCopies();
  if (getRegisters(stateRole) < 24) {
    for (Value channel : outputs.values())
      channel.getDefiningOp()->erase();
    return;
  }
  for (auto [role, share] : llvm::enumerate(shares)) {
    if (role != stateRole && share.ops.empty())
      continue;
    keep(role, loop.getExtent());
    for (ExitOp exit : body.getOps<ExitOp>())
      keep(role, exit);
    buildRole(role);
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
}

static LogicalResult splitRoles(const Launch &launch) {
  Block &body = launch.getBody();
  const Schedule &schedule = launch.schedule;
  auto loops = llvm::to_vector(body.getOps<LoopOp>());
  // Every role repeats the loops before the last.
  if (schedule.roles && schedule.tma && schedule.warps >= groupWarps &&
      schedule.warps <= 4 * groupWarps && !loops.empty() &&
      body.getOps<AllocOp>().empty() &&
      llvm::all_of(llvm::drop_end(loops), [](LoopOp loop) {
        return loop.getOps<StoreOp>().empty() && loop.getOps<MmaOp>().empty();
      }))
    RoleSplitter(launch, loops.back()).run();
  return success();
}

namespace {
struct SplitRoles : ssm::impl::SplitRolesPassBase<SplitRoles> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Tiled,
                           /*tooLate=*/Form::LaidOut)) ||
        failed(forEachLaunch(getOperation(), splitRoles)))
      signalPassFailure();
  }
};
} // namespace
