#include "Foresight.h"
#include "mlir/IR/IRMapping.h"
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
/// In the order of their warps.
enum Role : uint8_t { State, Ahead, Loads, Stores, RoleCount };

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
      : launch(launch), loop(loop), foresight(launch, loop) {}
  void run();

private:
  void keep(Role role, Operation *op);
  void keep(Role role, Value value);
  void keepState(Role role, size_t index);
  void assign(StoreOp store);
  Value getChannel(Value value);
  int64_t getRegisters(Role role) const;
  void build(Role role, OpBuilder &builder, Block &block, IRMapping &mapping);
  void buildLoop(Role role, OpBuilder &builder, IRMapping &mapping);
  void exchange(Role role, OpBuilder &builder, ValueRange values,
                IRMapping &mapping);

  const Launch &launch;
  LoopOp loop;
  Foresight foresight;
  std::array<Share, RoleCount> shares;
  /// By the view that is loaded, the value that is passed on, or the store.
  DenseMap<Value, Value> channels;
  DenseMap<Operation *, Value> outputs;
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
  if (shares[role].ops.insert(op).second)
    for (Value operand : op->getOperands())
      keep(role, operand);
}

void RoleSplitter::keep(Role role, Value value) {
  Operation *op = value.getDefiningOp();
  Share &share = shares[role];
  if (!launch.op->isAncestor(value.getParentBlock()->getParentOp()) ||
      isa_and_nonnull<BlockIdOp>(op))
    return;
  if (op == loop) {
    keepState(role, cast<OpResult>(value).getResultNumber());
  } else if (role == State && launch.schedule.ahead &&
             foresight.passesOn(value)) {
    share.received.insert(value);
    shares[Ahead].sent.insert(value);
    keep(Ahead, value);
  } else if (op && suitsChannel(launch, op)) {
    share.received.insert(value);
    shares[Loads].sent.insert(getView(op));
    keep(Loads, getView(op).getResult());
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
  Role role = launch.schedule.ahead && foresight.takes(store) ? Ahead : State;
  if (!suitsChannel(launch, store))
    return keep(role, store);
  outputs[store] = allocateLike(launch, store.getValue());
  shares[role].ops.insert(store);
  keep(role, store.getValue());
  shares[Stores].ops.insert(store);
  keep(Stores, store.getView());
}

/// The warpgroups share what the block starts with.
int64_t RoleSplitter::getRegisters(Role role) const {
  constexpr int64_t fewest = 24, most = 248, spare = 16;
  const Schedule &schedule = launch.schedule;
  int64_t ahead = shares[Ahead].ops.empty() ? 0 : schedule.ahead / 8 * 8;
  if (role == Ahead)
    return ahead;
  int64_t groups = schedule.warps / 4, all = groups + 1 + (ahead != 0);
  int64_t pool = all * schedule.getEntryRegisters(4 * all) - ahead;
  int64_t state = std::min((pool - fewest) / groups / 8 * 8, most);
  return role == State ? state
                       : std::min(pool - groups * state, fewest + spare);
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
      else if (role == Stores)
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

void RoleSplitter::run() {
  Block &body = launch.getBody();
  auto originals =
      llvm::filter_to_vector(llvm::make_pointer_range(body),
                             [](Operation *op) { return !isa<BlockIdOp>(op); });
  body.walk([&](StoreOp store) { assign(store); });
  SmallVector<Role> roles = llvm::filter_to_vector(
      ArrayRef{State, Ahead, Loads, Stores},
      [&](Role role) { return role == State || !shares[role].ops.empty(); });
  if (roles.back() < Loads || getRegisters(State) < 24) {
    for (AllocOp alloc : llvm::to_vector(body.getOps<AllocOp>()))
      alloc.erase();
    return;
  }
  for (Role role : roles) {
    keep(role, loop.getExtent());
    for (ExitOp exit : body.getOps<ExitOp>())
      keep(role, exit);
  }

  constexpr StringLiteral names[] = {"state", "ahead", "loads", "stores"};
  const int64_t warps[] = {launch.schedule.warps, 4, 1, 1};
  for (Role role : roles) {
    auto builder = OpBuilder::atBlockEnd(&body);
    auto op = RoleOp::create(builder, loop.getLoc(), names[role], warps[role],
                             getRegisters(role), Value());
    builder.createBlock(&op.getRegion(), {},
                        {builder.getI32Type(), builder.getI32Type()},
                        {op.getLoc(), op.getLoc()});
    IRMapping mapping;
    build(role, builder, body, mapping);
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
}

static LogicalResult splitRoles(const Launch &launch) {
  Block &body = launch.getBody();
  auto loops = body.getOps<LoopOp>();
  if (launch.schedule.roles && launch.schedule.tma &&
      launch.schedule.warps >= 4 && launch.schedule.warps <= 16 &&
      llvm::hasSingleElement(loops) && body.getOps<AllocOp>().empty())
    RoleSplitter(launch, *loops.begin()).run();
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
