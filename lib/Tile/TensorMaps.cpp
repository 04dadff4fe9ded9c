// A tensor map here describes one box and not a tensor: its sides are the
// box's, and two more dimensions move it to any address. A box that must end
// early starts that far into its dimension, so the rest is out of bounds: it
// reads as zero, and is not written. One map therefore serves ragged sequences,
// segments and padding alike. docs/architecture.md has an example.

#include "TensorMaps.h"

#include "Plan/PlanOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Layout/SwizzledTiles.h"
#include "ssm/Support/FoldingBuilder.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// Below this, a copy is an instruction a thread. But a thread with so many
/// states that its launch has lane axes takes dozens to find the address.
static uint64_t getFewestBytes(const Space &space) {
  return space.hasLaneAxes() ? 256 : 2048;
}

static bool isOnHost(const Launch &launch, Value value) {
  return !launch.op->isAncestor(value.getParentBlock()->getParentOp());
}

static Value findBase(const Launch &launch, ViewOp view) {
  Value base = view.getAddress();
  if (auto sum = base.getDefiningOp<arith::AddIOp>();
      sum && !isOnHost(launch, base))
    return sum.getLhs();
  return base;
}

bool tile::suitsCopyEngine(const Launch &launch, ViewOp view) {
  const Space &space = launch.space;
  unsigned bytes = getElementBytes(view.getType());
  Coord bits = space.getBits(view.getType());
  Coord contiguous = space.getBits(view.getContiguousAttr());
  return view.getVector() * bytes == 16 &&
         countPositions(bits) * bytes >= getFewestBytes(space) &&
         isOnHost(launch, findBase(launch, view)) &&
         arrangeInRows(splitBits(contiguous), splitBits(bits & ~contiguous), 0,
                       bytes) &&
         llvm::all_of(view.getLows(),
                      [](Value low) { return matchPattern(low, m_Zero()); }) &&
         llvm::all_of(view.getStrides(), [&](Value stride) {
           return getConstantIntValue(stride) || isOnHost(launch, stride);
         });
}

/// The layout that the buffer has, or one that costs its users little more than
/// the best would. A channel takes TMA at any cost.
static std::optional<SwizzledTile> chooseRows(const Launch &launch, ViewOp view,
                                              Value buffer, unsigned bytes) {
  const Space &space = launch.space;
  Coord contiguous = space.getBits(view.getContiguousAttr());
  if (LinearLayout fixed = space.getLinear(buffer); fixed.size()) {
    std::optional<SwizzledTile> rows = SwizzledTile::match(fixed, bytes);
    if (!rows)
      return std::nullopt;
    // TMA fills a row from consecutive addresses.
    size_t rowBits = llvm::Log2_32(rows->getRowBytes() / bytes);
    SmallVector<Coord> run = splitBits(contiguous);
    return rows->getOrder().take_front(rowBits) ==
                   ArrayRef(run).take_front(rowBits)
               ? rows
               : std::nullopt;
  }
  SmallVector<Coord> axes =
      space.splitAxes(space.getBits(buffer) & ~contiguous);
  uint64_t least = launch.getSharedCost(buffer, launch.chooseSwizzle(buffer));
  std::optional<LinearLayout> best;
  uint64_t bestCost = 0;
  llvm::sort(axes);
  do {
    SmallVector<Coord> minor;
    for (Coord axis : axes)
      minor.append(splitBits(axis));
    LinearLayout rows = *arrangeInRows(splitBits(contiguous), minor, 0, bytes);
    uint64_t cost =
        std::max(launch.getSharedCost(buffer, rows), least + least / 4);
    if (!best || cost < bestCost)
      std::tie(best, bestCost) = std::pair(rows, cost);
  } while (axes.size() <= 3 && std::next_permutation(axes.begin(), axes.end()));
  if (bestCost > least + least / 4 && !isChannel(buffer))
    return std::nullopt;
  launch.setSharedLayout(buffer, *best);
  return SwizzledTile::match(*best, bytes);
}

Value tile::buildTensorMap(const Launch &launch, ViewOp view, Value buffer) {
  const Space &space = launch.space;
  unsigned bytes = getElementBytes(view.getType());
  std::optional<SwizzledTile> rows = chooseRows(launch, view, buffer, bytes);
  if (!rows)
    return {};
  SmallVector<Coord> sides = launch.getBox(buffer);
  if (sides.size() == 1 && !isChannel(buffer))
    return {};
  // Boxes follow each other, and each must start at a multiple of 128 bytes.
  uint64_t boxBytes = bytes;
  for (Coord side : sides)
    boxBytes *= countPositions(side);
  if (boxBytes < 128)
    return {};

  FoldingBuilder host(launch.op);
  SmallVector<int64_t> box;
  SmallVector<Value> extents, strides;
  for (Coord side : sides) {
    box.push_back(static_cast<int64_t>(countPositions(side)));
    extents.push_back(host.i64(box.back()));
    if (box.size() == 1)
      continue;
    ArrayRef<StringAttr> axes = view.getType().getLayout().getAxes();
    Value stride =
        view.getStrides()[llvm::find_if(axes,
                                        [&](StringAttr axis) {
                                          return space.getBits(axis) & side;
                                        }) -
                          axes.begin()];
    if (std::optional<int64_t> constant = getConstantIntValue(stride))
      stride = host.i64(*constant);
    strides.push_back(host.mul(stride, host.i64(bytes)));
  }
  for (Value stride : strides)
    plan::AssumeOp::create(
        host, host.bitAnd(
                  host.compare(arith::CmpIPredicate::sge, stride, host.i64(0)),
                  host.compare(arith::CmpIPredicate::slt, stride,
                               host.i64(int64_t{1} << 40))));
  for (unsigned shift : TensorCopyOp::addressShifts) {
    box.push_back(1);
    extents.push_back(host.i64(int64_t{1} << TensorCopyOp::addressBits));
    strides.push_back(host.i64(int64_t{1} << shift));
  }
  return plan::TensorMapOp::create(host, findBase(launch, view), extents,
                                   strides, bytes, box, rows->getRowBytes());
}
