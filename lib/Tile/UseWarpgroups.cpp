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

/// The read that an operand is, but for the names of its axes.
struct Source {
  ReadOp read;
  SmallVector<RenameOp> renames;

  LinearLayout rename(const Space &space, LinearLayout layout,
                      bool towardsGemm) const {
    for (RenameOp op : llvm::reverse_conditionally(renames, towardsGemm))
      layout = space.exchange(op, layout);
    return layout;
  }
};

/// By a tile of f32 and a layout, its copy in tf32.
using RoundedTiles = DenseMap<std::pair<Value, Attribute>, Value>;
} // namespace

static std::optional<Source> findSource(const Space &space, Value operand) {
  Source source;
  while (auto rename = operand.getDefiningOp<RenameOp>()) {
    if (space.isResize(rename))
      return std::nullopt;
    source.renames.push_back(rename);
    operand = rename.getSource();
  }
  source.read = operand.getDefiningOp<ReadOp>();
  if (!source.read || source.read.getIndex())
    return std::nullopt;
  return source;
}

/// `rows` and `k` are all of the operand's bits along those; one instruction
/// covers `rowBits` of the rows.
static std::optional<SharedOperand>
findInShared(const Launch &launch, Value operand, ArrayRef<Coord> rows,
             size_t rowBits, ArrayRef<Coord> k) {
  const Space &space = launch.space;
  Coord others = space.getBits(operand) & ~LinearLayout(rows).getSupport() &
                 ~LinearLayout(k).getSupport();
  std::optional<Source> source = findSource(space, operand);
  if (!source)
    return std::nullopt;
  Value buffer = source->read.getBuffer();

  SmallVector<std::optional<LinearLayout>> choices;
  if (LinearLayout fixed = space.getLinear(buffer); fixed.size())
    choices = {source->rename(space, fixed, true)};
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
    LinearLayout own = source->rename(space, *choice, false);
    if (uint64_t cost = launch.getSharedCost(buffer, own); cost < bestCost) {
      best = SharedOperand{buffer, own, *choice};
      bestCost = cost;
    }
  }
  return best;
}

/// The hardware neither rounds nor transposes tf32, so threads copy the operand
/// to a tile of its own.
static std::optional<SharedOperand>
copyAsTf32(const Launch &launch, Value operand, ArrayRef<Coord> rows,
           ArrayRef<Coord> k, RoundedTiles &rounded) {
  const Space &space = launch.space;
  std::optional<Source> source = findSource(space, operand);
  Coord others = space.getBits(operand) & ~LinearLayout(rows).getSupport() &
                 ~LinearLayout(k).getSupport();
  std::optional<LinearLayout> layout = arrangeInRows(k, rows, others, 4);
  if (!source || !layout)
    return std::nullopt;
  Value original = source->read.getBuffer();
  Coord bits = space.getBits(original);
  LinearLayout own = source->rename(space, *layout, false);
  Value &copy = rounded[{original, space.getAttr(bits, own)}];
  if (copy)
    return SharedOperand{copy, own, *layout};

  Operation *writer = *llvm::find_if(original.getUsers(),
                                     llvm::IsaPred<SharedWriteOpInterface>);
  auto write = dyn_cast<WriteOp>(writer);
  auto builder = ImplicitLocOpBuilder::atBlockBegin(
      operand.getLoc(), write ? original.getParentBlock() : &launch.getBody());
  copy = AllocOp::create(builder, original.getType(), 1, IntegerAttr());
  Value tile;
  if (write) {
    builder.setInsertionPoint(write);
    tile = write.getValue();
  } else {
    // Each thread writes whole vectors, each to a row of its own.
    SmallVector<Coord> threads(rows);
    llvm::append_range(threads, splitBits(others));
    llvm::append_range(threads, llvm::reverse(k.drop_front(2)));
    threads.resize(space.getThreadBits());
    Block *block = source->read->getBlock();
    builder.setInsertionPoint(
        *llvm::find_if(block->getOps<ReadOp>(), [&](ReadOp read) {
          return read.getBuffer() == original;
        }));
    tile = ReadOp::create(
        builder,
        space.getType(builder.getF32Type(), bits,
                      source->rename(space, LinearLayout(threads), false)),
        original, Value(), Value(), StringAttr(), StringAttr());
  }
  WriteOp::create(builder, tile, copy, Value());
  return SharedOperand{copy, own, *layout};
}

static void eraseUnreadTiles(LaunchOp launch) {
  eraseDeadOps(launch);
  launch.walk([](WriteOp write) {
    if (llvm::all_of(write.getBuffer().getUsers(), llvm::IsaPred<WriteOp>))
      write.erase();
  });
  eraseDeadOps(launch);
}

static void useWarpgroup(const Launch &launch, MmaOp mma,
                         RoundedTiles &rounded) {
  const Space &space = launch.space;
  GemmBits bits = launch.getGemmBits(mma);
  LinearLayout threads = space.getLinear(mma.getResult());
  if (bits.m.size() < 6 || threads.size() < laneBits + 2)
    return;
  // A thread's two terms of tf32 are four apart to the hardware. Here they are
  // neighbours, as in an accumulator.
  bool isTf32 = getElementType(mma.getA().getType()).isF32();
  if (isTf32)
    std::rotate(bits.k.begin(), bits.k.begin() + 1, bits.k.begin() + 3);
  // Further warpgroups may have taken the top of n.
  size_t nBits = 3;
  while (nBits < std::min<size_t>(bits.n.size(), 8) &&
         !(bits.n[nBits] & threads.getSupport()))
    ++nBits;

  auto claim = [&](Value operand, ArrayRef<Coord> rows, size_t rowBits) {
    std::optional<SharedOperand> found =
        isTf32 ? copyAsTf32(launch, operand, rows, bits.k, rounded)
               : findInShared(launch, operand, rows, rowBits, bits.k);
    if (!found)
      return std::pair(operand, LayoutAttr());
    launch.setSharedLayout(found->buffer, found->own);
    return std::pair(found->buffer,
                     space.getAttr(space.getBits(operand), found->renamed));
  };
  auto [b, bLayout] = claim(mma.getB(), bits.n, nBits);
  if (!bLayout)
    return;
  auto [a, aLayout] = isTf32 ? std::pair(Value(mma.getA()), LayoutAttr())
                             : claim(mma.getA(), bits.m, 6);

  OpBuilder builder(mma);
  auto encode = [&](ArrayRef<Coord> list, size_t count) {
    return builder.getDenseI64ArrayAttr(
        SmallVector<int64_t>(list.take_front(count)));
  };
  mma.replaceAllUsesWith(
      WgmmaOp::create(builder, mma.getLoc(), mma.getType(), mma.getInto(), a,
                      Value(), b, Value(), aLayout, bLayout, encode(bits.m, 6),
                      encode(bits.n, nBits), encode(bits.k, isTf32 ? 3 : 4))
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
          RoundedTiles rounded;
          launch.root->walk(
              [&](MmaOp mma) { useWarpgroup(launch, mma, rounded); });
          eraseUnreadTiles(launch.op);
          if (remarks)
            launch.root->walk([](MmaOp mma) {
              emitRemark(
                  mma.getLoc(),
                  "this GEMM uses mma.sync: wgmma needs 64 "
                  "rows, four warps and the other operand in shared memory");
            });
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
