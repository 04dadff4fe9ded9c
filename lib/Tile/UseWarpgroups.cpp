#include "ssm/Layout/SwizzledTiles.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_USEWARPGROUPSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

namespace {
/// A GEMM's operand that the tensor cores can read where it is.
struct SharedOperand {
  Value buffer;
  /// The buffer's layout under its own axes, and under the GEMM's.
  LinearLayout own, renamed;
};
} // namespace

/// `rows` and `k` are all of the operand's bits along those; one instruction
/// covers `rowBits` of the rows.
static std::optional<SharedOperand>
findInShared(const Launch &launch, Value operand, ArrayRef<Coord> rows,
             size_t rowBits, ArrayRef<Coord> k) {
  const Space &space = launch.space;
  Coord others = space.getBits(operand) & ~LinearLayout(rows).getSupport() &
                 ~LinearLayout(k).getSupport();
  SmallVector<RenameOp> renames;
  while (auto rename = operand.getDefiningOp<RenameOp>()) {
    if (space.isResize(rename))
      return std::nullopt;
    renames.push_back(rename);
    operand = rename.getSource();
  }
  auto read = operand.getDefiningOp<ReadOp>();
  if (!read || read.getIndex())
    return std::nullopt;
  Value buffer = read.getBuffer();
  auto rename = [&](LinearLayout layout, bool towardsGemm) {
    for (RenameOp op : llvm::reverse_conditionally(renames, towardsGemm))
      layout = space.exchange(op, layout);
    return layout;
  };

  SmallVector<std::optional<LinearLayout>> choices;
  if (LinearLayout fixed = space.getLinear(buffer); fixed.size())
    choices = {rename(fixed, true)};
  else
    choices = {arrangeInRows(k, rows, others, 2),
               arrangeInRows(rows, k, others, 2)};
  std::optional<SharedOperand> best;
  uint64_t bestCost = ~uint64_t{0};
  for (const std::optional<LinearLayout> &choice : choices) {
    std::optional<SwizzledTile> tile =
        choice ? SwizzledTile::match(*choice, 2) : std::nullopt;
    if (!tile || !tile->describe(rows.take_front(rowBits), k.take_front(4)))
      continue;
    LinearLayout own = rename(*choice, false);
    if (uint64_t cost = launch.getSharedCost(buffer, own); cost < bestCost) {
      best = SharedOperand{buffer, own, *choice};
      bestCost = cost;
    }
  }
  return best;
}

static void useWarpgroup(const Launch &launch, MmaOp mma) {
  const Space &space = launch.space;
  GemmBits bits = launch.getGemmBits(mma);
  LinearLayout threads = space.getLinear(mma.getResult());
  if (getElementBytes(mma.getA().getType()) != 2 || bits.m.size() < 6 ||
      threads.size() < laneBits + 2)
    return;
  // Further warpgroups may have taken the top of n.
  size_t nBits = 3;
  while (nBits < std::min<size_t>(bits.n.size(), 8) &&
         !(bits.n[nBits] & threads.getSupport()))
    ++nBits;

  auto claim = [&](Value operand, ArrayRef<Coord> rows, size_t rowBits) {
    std::optional<SharedOperand> found =
        findInShared(launch, operand, rows, rowBits, bits.k);
    if (!found)
      return std::pair(operand, LayoutAttr());
    launch.setSharedLayout(found->buffer, found->own);
    return std::pair(found->buffer,
                     space.getAttr(space.getBits(operand), found->renamed));
  };
  auto [b, bLayout] = claim(mma.getB(), bits.n, nBits);
  if (!bLayout)
    return;
  auto [a, aLayout] = claim(mma.getA(), bits.m, 6);

  OpBuilder builder(mma);
  auto encode = [&](ArrayRef<Coord> list, size_t count) {
    return builder.getDenseI64ArrayAttr(
        SmallVector<int64_t>(list.take_front(count)));
  };
  mma.replaceAllUsesWith(
      WgmmaOp::create(builder, mma.getLoc(), mma.getType(), mma.getInto(), a,
                      Value(), b, Value(), aLayout, bLayout, encode(bits.m, 6),
                      encode(bits.n, nBits), encode(bits.k, 4))
          .getResult());
  mma.erase();
}

namespace {
struct UseWarpgroups : ssm::impl::UseWarpgroupsPassBase<UseWarpgroups> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Staged,
                           /*tooLate=*/Form::Pipelined)))
      return signalPassFailure();
    if (failed(forEachRole(getOperation(), [&](const Launch &launch) {
          if (!launch.schedule.wgmma)
            return success();
          launch.root->walk([&](MmaOp mma) { useWarpgroup(launch, mma); });
          eraseDeadOps(launch.root);
          if (remarks)
            launch.root->walk([](MmaOp mma) {
              emitRemark(
                  mma.getLoc(),
                  "this GEMM uses mma.sync: wgmma needs 16-bit operands, 64 "
                  "rows, four warps and the other operand in shared memory");
            });
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
