#include "Placement.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Tile/Arrivals.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_CONNECTROLESPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
/// Tiles whose slots are filled and freed together.
struct Channel {
  enum Kind : uint8_t { Input, Computed, Output };

  Kind kind = Computed;
  RoleOp producer;
  SmallVector<RoleOp> consumers;
  SmallVector<Value> tiles;
  int64_t slotBytes = 0, slots = 2;
  /// The slots come in multiples of the groups that take turns reading them.
  /// One that skipped a round of a slot could not tell the next by its parity.
  int64_t step = 1;
  /// The rings of mbarriers that say so.
  Value full, free;
};

class RoleConnector {
public:
  explicit RoleConnector(const Launch &launch) : launch(launch) {}
  void run(int sharedLimit);

private:
  void findChannels();
  void chooseSlots(int64_t budget);
  void createSignals();
  void connectProducer(const Channel &channel);
  void connectConsumer(const Channel &channel, RoleOp role);

  const Launch &launch;
  SmallVector<Channel> channels;
};
} // namespace

static int64_t getGroups(RoleOp role) {
  return static_cast<int64_t>(role.getGroups());
}

void RoleConnector::findChannels() {
  for (AllocOp alloc : launch.getBody().getOps<AllocOp>()) {
    if (!isChannel(alloc))
      continue;
    Channel channel;
    for (RoleOp role : launch.getBody().getOps<RoleOp>())
      for (Operation *user : alloc->getUsers()) {
        if (!role->isAncestor(user))
          continue;
        if (isa<CopyOp, TensorStoreOp>(user))
          channel.kind = isa<CopyOp>(user) ? Channel::Input : Channel::Output;
        if (isa<SharedWriteOpInterface>(user))
          channel.producer = role;
        else if (!llvm::is_contained(channel.consumers, role))
          channel.consumers.push_back(role);
      }
    auto *known = llvm::find_if(channels, [&](const Channel &other) {
      return channel.kind == Channel::Computed && other.kind == channel.kind &&
             other.producer == channel.producer &&
             other.consumers == channel.consumers;
    });
    Channel &own =
        known == channels.end() ? channels.emplace_back(channel) : *known;
    own.tiles.push_back(alloc);
    own.slotBytes += alloc.getSlotBytes();
  }
}

void RoleConnector::chooseSlots(int64_t budget) {
  // This leaves room for the signals, and for alignment.
  int64_t bytes = 1024;
  for (RoleOp role : launch.getBody().getOps<RoleOp>())
    bytes += getGroups(role) * measureTiles(*role.getBody());
  for (Channel &channel : channels) {
    // Each group is at an iteration of its own.
    channel.slots = getGroups(channel.producer);
    for (RoleOp role : channel.consumers) {
      channel.slots += getGroups(role);
      channel.step = std::max(channel.step, getGroups(role));
    }
    if (channel.kind == Channel::Input)
      channel.slots += std::max<int64_t>(launch.schedule.stages, 2) - 2;
    channel.slots = llvm::alignToPowerOf2(channel.slots, channel.step);
    bytes += channel.slots * channel.slotBytes;
  }

  // The slots that matter least go first, and the largest of those.
  llvm::stable_sort(channels, [](const Channel &a, const Channel &b) {
    return a.slotBytes > b.slotBytes;
  });
  constexpr std::pair<Channel::Kind, int64_t> cuts[] = {
      {Channel::Output, 1}, {Channel::Input, 3}, {Channel::Computed, 2},
      {Channel::Input, 2},  {Channel::Input, 1}, {Channel::Computed, 1}};
  for (auto [kind, fewest] : cuts)
    for (Channel &channel : channels)
      for (; channel.kind == kind &&
             channel.slots - channel.step >=
                 std::max(fewest, getGroups(channel.producer)) &&
             bytes > budget;
           channel.slots -= channel.step)
        bytes -= channel.step * channel.slotBytes;
}

void RoleConnector::createSignals() {
  FoldingBuilder builder(*launch.getBody().getOps<RoleOp>().begin());
  SmallVector<Value> signals;
  SmallVector<int64_t> arrivals;
  auto create = [&](const Channel &channel, ArrayRef<RoleOp> arriving) {
    arrivals.push_back(0);
    for (RoleOp role : arriving)
      arrivals.back() += static_cast<int64_t>(role.getWarps()) *
                         (arrivesPerThread(role, channel.tiles) ? warpSize : 1);
    return signals.emplace_back(AllocOp::create(
        builder,
        SharedType::get(builder.getContext(), builder.getI64Type(),
                        launch.space.getAttr(0)),
        channel.slots, IntegerAttr()));
  };
  for (Channel &channel : channels) {
    for (Value tile : channel.tiles)
      tile.getDefiningOp<AllocOp>().setSlots(channel.slots);
    channel.full = create(channel, channel.producer);
    channel.free = create(channel, channel.consumers);
  }
  InitSignalsOp::create(builder, signals,
                        builder.getDenseI64ArrayAttr(arrivals));
}

/// The number of an iteration of the role's loop, counted over all turns, and
/// its slot.
static std::pair<Value, Value> buildPosition(RoleOp role, int64_t slots) {
  LoopOp loop = getLoop(role);
  FoldingBuilder builder(&loop.getBody()->front());
  Value position = builder.add(
      role.getPassed(), loop.buildChunkNumber(builder, loop.getIteration()));
  return {position,
          builder.createOrFold<arith::RemUIOp>(position, builder.i32(slots))};
}

/// The role's ops that use any of `tiles`, in order.
static SmallVector<Operation *> findUsers(RoleOp role, ArrayRef<Value> tiles) {
  SmallVector<Operation *> users;
  role.walk([&](Operation *op) {
    if (llvm::any_of(op->getOperands(), [&](Value operand) {
          return llvm::is_contained(tiles, operand);
        }))
      users.push_back(op);
  });
  return users;
}

void RoleConnector::connectProducer(const Channel &channel) {
  constexpr uint64_t mostCopyingRegisters = 40;
  RoleOp role = channel.producer;
  auto [position, slot] = buildPosition(role, channel.slots);
  SmallVector<Operation *> writers = findUsers(role, channel.tiles);
  FoldingBuilder builder(writers.front());
  auto copy = dyn_cast<CopyOp>(writers.front());
  // The copies that can run furthest ahead come first.
  if (copy)
    builder.setInsertionPoint(copy->getBlock()->getTerminator());
  // A crew with the copying warps' few registers would spill what it holds
  // across a wait. It is a chunk ahead, so it can wait before it starts.
  else if (role.getWarps() > 1 && role.getRegisters() <= mostCopyingRegisters)
    builder.setInsertionPointAfterValue(slot);
  AcquireOp::create(builder, channel.free, position);
  if (!copy) {
    for (Operation *writer : writers)
      cast<WriteOp>(writer).getSlotMutable().assign(slot);
    builder.setInsertionPointAfter(writers.back());
  } else if (Value map = copy.getMap()) {
    TensorCopyOp::create(builder, copy.getView(), copy.getBuffer(), slot, map,
                         map.getDefiningOp()->getOperand(0), channel.full,
                         builder.i1(true));
    return copy.erase();
  } else {
    copy->moveBefore(copy->getBlock()->getTerminator());
    copy.getSlotMutable().assign(slot);
    CommitOp::create(builder);
    WaitOp::create(builder, 0, channel.tiles);
  }
  ReleaseOp::create(builder, channel.full, position, channel.tiles);
}

/// The last op that needs an element of `reader`'s tile, or needs one that is
/// computed from it only then.
static Operation *findLastUse(const Launch &launch, Operation *reader) {
  llvm::SetVector<Operation *> reached;
  reached.insert(reader);
  Operation *last = reader;
  for (size_t i = 0; i < reached.size(); ++i) {
    if (last->isBeforeInBlock(reached[i]))
      last = reached[i];
    if (!launch.isEager(reached[i]))
      reached.insert_range(reached[i]->getUsers());
  }
  return isa<YieldOp>(last) ? last->getPrevNode() : last;
}

void RoleConnector::connectConsumer(const Channel &channel, RoleOp role) {
  auto [position, slot] = buildPosition(role, channel.slots);
  SmallVector<Operation *> readers = findUsers(role, channel.tiles);
  Operation *last = readers.back();
  for (Operation *reader : readers) {
    for (Value tile : channel.tiles)
      assignReadSlots(reader, tile, slot);
    if (Operation *use = findLastUse(launch, reader);
        last->isBeforeInBlock(use))
      last = use;
  }
  FoldingBuilder builder(findAwaitPoint(readers.front()));
  AwaitOp::create(builder, channel.full, position);
  builder.setInsertionPointAfter(last);
  ReleaseOp::create(builder, channel.free, position, channel.tiles);
}

void RoleConnector::run(int sharedLimit) {
  findChannels();
  chooseSlots(launch.schedule.getSharedBudget(sharedLimit));
  createSignals();
  llvm::stable_sort(channels, [](const Channel &a, const Channel &b) {
    return std::pair(a.slots, a.consumers.size()) >
           std::pair(b.slots, b.consumers.size());
  });
  for (const Channel &channel : channels) {
    connectProducer(channel);
    for (RoleOp role : channel.consumers)
      connectConsumer(channel, role);
  }
}

namespace {
struct ConnectRoles : ssm::impl::ConnectRolesPassBase<ConnectRoles> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Pipelined)) ||
        failed(forEachLaunch(getOperation(), [&](const Launch &launch) {
          if (!launch.getBody().getOps<RoleOp>().empty() &&
              launch.getBody().getOps<InitSignalsOp>().empty())
            RoleConnector(launch).run(sharedLimit);
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
