#include "ssm/Tile/Launches.h"

#include "mlir/IR/Iterators.h"
#include "ssm/Layout/SwizzledTiles.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

Launch Launch::getRole(RoleOp role) const {
  Launch own = *this;
  own.root = role;
  own.schedule.warps = static_cast<int64_t>(role.getWarps());
  // What it copies for itself is small.
  own.schedule.stages = std::max<int64_t>(schedule.stages, 2);
  own.space = Space(LaunchOp(op).getSpace(), role.getWarps());
  return own;
}

int64_t Launch::countWarps() const {
  int64_t warps = 0;
  for (RoleOp role : LaunchOp(op).getOps<RoleOp>())
    warps = role.getEndWarp();
  return warps ? llvm::alignToPowerOf2(warps, 4) : schedule.warps;
}

bool Launch::isEager(Operation *inner) const {
  if (auto scan = dyn_cast<ScanOp>(inner))
    return space.getLinear(scan.getInputs().front()).getSupport() &
           space.getBits(scan.getAxisAttr());
  return isa<MmaOp, WgmmaOp, LoopOp>(inner) ||
         !(isa<ReadOp, AllocOp>(inner) || isMemoryEffectFree(inner));
}

bool Launch::dependsOnPositionAlone(Value value) {
  auto loop = dyn_cast<LoopOp>(value.getParentBlock()->getParentOp());
  if (!loop)
    return true;
  Operation *op = value.getDefiningOp();
  if (!op)
    return !llvm::is_contained(loop.getStates(), value);
  return (isa<ViewOp>(op) || isa<arith::ArithDialect>(op->getDialect())) &&
         llvm::all_of(op->getOperands(), dependsOnPositionAlone);
}

bool Launch::isStaged(LoadOp load) const {
  auto loop = dyn_cast<LoopOp>(load->getParentOp());
  return loop && schedule.stages > 0 && !load.getMask() && !load.getOffsets() &&
         !getView(load).getInPlace() && dependsOnPositionAlone(load.getView());
}

uint64_t Launch::countElements() const {
  uint64_t elements = 0;
  root->walk([&](Operation *inner) {
    for (Value result : inner->getResults())
      if (isa<RankedTensorType>(result.getType()) && !isa<BroadcastOp>(inner))
        elements += countPositions(space.getRegisters(result));
  });
  return elements;
}

LinearLayout Launch::getCoalescedLayout(ViewOp view) const {
  Coord contiguous = space.getBits(view.getContiguousAttr());
  SmallVector<Coord> bases = splitBits(contiguous & ~space.getVectorBits(view));
  bases.append(splitBits(space.getBits(view.getType()) & ~contiguous));
  bases.resize(space.getThreadBits());
  return LinearLayout(bases);
}

SharedUse Launch::getSharedUse(Operation *access) const {
  if (auto copy = dyn_cast<CopyOp>(access))
    return {space.getLinear(copy.getThreads()),
            static_cast<unsigned>(getView(copy).getVector())};
  // A mask is stored one byte at a time.
  Value tile =
      isa<WriteOp>(access) ? access->getOperand(0) : access->getResult(0);
  LinearLayout threads = space.getLinear(tile);
  unsigned maxVector = getElementType(tile.getType()).isInteger(1) ? 1 : ~0U;
  // `stmatrix` has no predicate to leave repeated elements to one thread.
  if (isa<WriteOp>(access))
    return {threads, maxVector, !llvm::is_contained(threads.getBases(), 0)};
  auto read = cast<ReadOp>(access);
  if (read.getIndex())
    return {threads.restrictTo(space.getBits(read.getBuffer()) &
                               ~space.getBits(read.getAxisAttr())),
            1};
  SharedUse use{threads, maxVector, true};
  if (std::optional<StringRef> operand = read.getOperand())
    use.operand =
        operand == "a" ? SharedUse::Operand::A : SharedUse::Operand::B;
  return use;
}

/// A tile's accesses, and the bits that a copy into it needs to be contiguous.
static std::pair<SmallVector<SharedUse>, SmallVector<Coord>>
listUses(const Launch &launch, Value buffer) {
  SmallVector<SharedUse> uses;
  SmallVector<Coord> leading;
  for (Operation *user : buffer.getUsers()) {
    if (isa<ReadOp, WriteOp>(user))
      uses.push_back(launch.getSharedUse(user));
    if (!isa<CopyOp>(user))
      continue;
    // `cp.async` is much slower when a line of global memory is spread over
    // several rows of the banks, so the copy decides what shares a row.
    uses.insert(uses.begin(), launch.getSharedUse(user));
    leading = splitBits(launch.space.getVectorBits(getView(user)));
  }
  return {uses, leading};
}

LinearLayout Launch::chooseSwizzle(Value buffer) const {
  auto [uses, leading] = listUses(*this, buffer);
  return ssm::chooseSwizzle(uses, space.getBits(buffer),
                            getElementBytes(buffer.getType()), leading);
}

uint64_t Launch::getSharedCost(Value buffer, const LinearLayout &layout) const {
  auto [uses, leading] = listUses(*this, buffer);
  if (!layout.getBases().take_front(leading.size()).equals(leading))
    return ~uint64_t{0};
  return ssm::getSharedCost(uses, space.getBits(buffer),
                            getElementBytes(buffer.getType()), layout.invert());
}

void Launch::setSharedLayout(Value buffer, const LinearLayout &layout) const {
  buffer.setType(SharedType::get(buffer.getContext(),
                                 getElementType(buffer.getType()),
                                 space.getAttr(space.getBits(buffer), layout)));
}

SmallVector<Coord> Launch::getBox(Value buffer) const {
  constexpr size_t mostSides = 3;
  constexpr uint64_t longestSide = 256;
  unsigned bytes = getElementBytes(buffer.getType());
  SwizzledTile tile = *SwizzledTile::match(space.getLinear(buffer), bytes);
  ArrayRef<Coord> order = tile.getOrder();
  size_t rowBits = llvm::Log2_32(tile.getRowBytes() / bytes);
  SmallVector<Coord> box = {
      LinearLayout(order.take_front(rowBits)).getSupport()};
  if (space.splitAxes(box[0]).size() > 1)
    return box;
  for (order = order.drop_front(rowBits);
       !order.empty() && box.size() < mostSides;) {
    Coord axis = space.splitAxes(order.front()).front();
    SmallVector<Coord> bits = splitBits(axis);
    if (countPositions(axis) > longestSide ||
        !order.take_front(bits.size()).equals(bits))
      break;
    box.push_back(axis);
    order = order.drop_front(bits.size());
  }
  return box;
}

GemmBits Launch::getGemmBits(MmaOp mma) const {
  auto order = [&](Coord bits) {
    SmallVector<Coord> axes = space.splitAxes(bits);
    llvm::stable_sort(axes, [&](Coord x, Coord y) {
      return std::pair(llvm::popcount(x & contiguous) >= 3, llvm::popcount(x)) >
             std::pair(llvm::popcount(y & contiguous) >= 3, llvm::popcount(y));
    });
    SmallVector<Coord> result;
    for (Coord axis : axes)
      result.append(splitBits(axis));
    // A second warpgroup takes the last bit. Let it be of the long axis, since
    // kernels sum and exchange along the short ones.
    if (schedule.warps > 4 && axes.size() > 1 && llvm::popcount(axes[0]) > 3) {
      auto *top = result.begin() + llvm::popcount(axes[0]) - 1;
      std::rotate(top, top + 1, result.end());
    }
    return result;
  };
  Coord a = space.getBits(mma.getA());
  Coord b = space.getBits(mma.getB());
  Coord result = space.getBits(mma.getResult());
  return {order(a & ~b), order(b & ~a), order(a & b & ~result),
          order(a & b & result)};
}

Coord Launch::getWarpsAlong(ScanOp scan) const {
  uint64_t along = space.getLinear(scan.getInputs().front())
                       .getInputsReaching(space.getBits(scan.getAxisAttr()));
  Coord warps = 0;
  for (Coord bit : splitBits(along & -Coord{warpSize}))
    warps |= space.getWarpAxisBit(llvm::countr_zero(bit));
  return warps;
}

SmallVector<std::pair<Value, MutableOperandRange>>
tile::getSharedReads(Operation *op) {
  if (auto reader = dyn_cast<SharedReadOpInterface>(op))
    return reader.getSharedReads();
  return {};
}

void tile::assignReadSlots(Operation *op, Value ring, Value slot) {
  // Each assignment moves the operands after it.
  for (size_t i = 0; i < getSharedReads(op).size(); ++i)
    if (auto [buffer, own] = getSharedReads(op)[i]; buffer == ring)
      own.assign(slot);
}

Operation *tile::findAwaitPoint(Operation *reader) {
  Operation *point = reader;
  for (Operation *op = reader;
       op && (isa<SharedReadOpInterface>(op) || isMemoryEffectFree(op));
       op = op->getPrevNode())
    if (isa<WgmmaOp>(op))
      point = op;
  return point;
}

LoopOp tile::getLoop(RoleOp role) {
  return llvm::to_vector(role.getOps<LoopOp>()).back();
}

bool tile::isChannel(Value buffer) {
  return isa<LaunchOp>(buffer.getParentBlock()->getParentOp()) &&
         llvm::any_of(buffer.getUsers(), [](Operation *user) {
           return user->getParentOfType<RoleOp>();
         });
}

bool tile::holdsBarrier(Operation *op) {
  auto meeting = dyn_cast<BarrierOpInterface>(op);
  return meeting && meeting.holdsBarrier();
}

StringAttr tile::findGemmOperand(Value value) {
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (isa<MmaOp>(user) && use.getOperandNumber() < 2)
      return StringAttr::get(value.getContext(),
                             use.getOperandNumber() ? "b" : "a");
    if (isa<RenameOp>(user))
      if (StringAttr operand = findGemmOperand(user->getResult(0)))
        return operand;
  }
  return {};
}

int64_t tile::getDistance(const Space &space, WindowOp window, Coord coord) {
  auto getPosition = [&](Attribute axis) {
    return static_cast<int64_t>(
        extractBits(coord, space.getBits(cast<StringAttr>(axis))));
  };
  int64_t distance = getPosition(window.getAxisAttr());
  for (auto [tap, step] : llvm::zip(window.getTaps(), window.getSteps()))
    distance += step * getPosition(tap);
  return distance;
}

LogicalResult
tile::forEachLaunch(Operation *root,
                    function_ref<LogicalResult(const Launch &)> rewrite) {
  WalkResult result = root->walk([&](LaunchOp op) -> WalkResult {
    const Schedule &schedule = op.getSchedule().getValue();
    Launch launch{op, op, schedule, Space(op.getSpace(), schedule.warps)};
    op.walk([&](ViewOp view) {
      launch.contiguous |= launch.space.getBits(view.getContiguousAttr());
    });
    op.walk([&](WindowOp window) {
      launch.slid |= launch.space.getBits(window.getAxisAttr());
    });
    return rewrite(launch);
  });
  return failure(result.wasInterrupted());
}

LogicalResult
tile::forEachRole(Operation *root,
                  function_ref<LogicalResult(const Launch &)> rewrite) {
  return forEachLaunch(root, [&](const Launch &launch) {
    auto roles = launch.getBody().getOps<RoleOp>();
    if (roles.empty())
      return rewrite(launch);
    return success(llvm::all_of(roles, [&](RoleOp role) {
      return succeeded(rewrite(launch.getRole(role)));
    }));
  });
}

void tile::eraseDeadOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

ViewOp tile::getView(Operation *op) {
  auto access = dyn_cast<GlobalAccessOpInterface>(op);
  return access ? access.getView().getDefiningOp<ViewOp>() : nullptr;
}
