// A tensor map here describes one box and not a tensor: its sides are the
// box's, and two more dimensions move it to any address. A box that must end
// early starts that far into its dimension, so the rest is out of bounds and
// reads as zero. One map therefore serves ragged sequences, segments and
// padding alike.

#include "Plan/PlanOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Layout/SwizzledTiles.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_USETENSORCOPIESPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// Below this, a copy is an instruction a thread.
constexpr uint64_t fewestBytes = 2048;

/// The layout that the buffer has, or one that costs its readers no more than
/// the best would.
static std::optional<SwizzledTile> chooseRows(const Launch &launch, CopyOp copy,
                                              unsigned bytes) {
  const Space &space = launch.space;
  Value buffer = copy.getBuffer();
  Coord contiguous = space.getBits(getView(copy).getContiguousAttr());
  if (LinearLayout fixed = space.getLinear(buffer); fixed.size()) {
    std::optional<SwizzledTile> rows = SwizzledTile::match(fixed, bytes);
    if (!rows)
      return std::nullopt;
    // The engine fills a row from consecutive addresses.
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
  llvm::sort(axes);
  do {
    SmallVector<Coord> minor;
    for (Coord axis : axes)
      minor.append(splitBits(axis));
    std::optional<LinearLayout> rows =
        arrangeInRows(splitBits(contiguous), minor, 0, bytes);
    if (rows && launch.getSharedCost(buffer, *rows) <= least + least / 4) {
      launch.setSharedLayout(buffer, *rows);
      return SwizzledTile::match(*rows, bytes);
    }
  } while (axes.size() <= 3 && std::next_permutation(axes.begin(), axes.end()));
  return std::nullopt;
}

static void useTensorCopy(const Launch &launch, CopyOp copy) {
  const Space &space = launch.space;
  LaunchOp root = launch.op;
  ViewOp view = getView(copy);
  unsigned bytes = getElementBytes(view.getType());
  auto isOnHost = [&](Value value) {
    return !root.getRegion().isAncestor(value.getParentRegion());
  };
  Value base = view.getAddress();
  if (auto sum = base.getDefiningOp<arith::AddIOp>(); sum && !isOnHost(base))
    base = sum.getLhs();
  if (copy.getMap() || view.getVector() * bytes != 16 || !isOnHost(base) ||
      countPositions(space.getBits(view.getType())) * bytes < fewestBytes ||
      !llvm::all_of(
          view.getLows(),
          [](Value low) { return matchPattern(low, m_Zero()); }))
    return;
  std::optional<SwizzledTile> rows = chooseRows(launch, copy, bytes);
  if (!rows)
    return;

  FoldingBuilder host(root);
  SmallVector<int64_t> box;
  SmallVector<Value> extents, strides;
  for (Coord side : launch.getBox(copy.getBuffer())) {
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
    if (!isOnHost(stride))
      return;
    strides.push_back(host.mul(stride, host.i64(bytes)));
  }
  if (strides.empty())
    return;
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
  copy.getMapMutable().assign(plan::TensorMapOp::create(
      host, base, extents, strides, bytes, box, rows->getRowBytes()));
}

namespace {
struct UseTensorCopies : ssm::impl::UseTensorCopiesPassBase<UseTensorCopies> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Staged,
                           /*tooLate=*/Form::Pipelined)))
      return signalPassFailure();
    if (failed(forEachLaunch(getOperation(), [](const Launch &launch) {
          if (launch.schedule.tma)
            LaunchOp(launch.op).walk(
                [&](CopyOp copy) { useTensorCopy(launch, copy); });
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
