// The heuristics. Their constants come from sweeps on an H100.

#include "Profile.h"
#include "Rewriting.h"
#include "ssm/Schedule/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_CHOOSESCHEDULEPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// How much of the axes other than the walked one a block should hold.
struct Budget {
  int64_t threads;
  /// For each thread.
  int64_t elements;
};
} // namespace

/// Tiles the axes that are not walked, and gives them at most `budget`. Returns
/// the threads that it used.
static int64_t shareOut(const Profile &profile, Budget budget,
                        Schedule &schedule) {
  constexpr int64_t endless = 1 << 14;
  struct Share {
    StringAttr axis;
    int64_t size, registers = 1, threads = 1;
  };
  SmallVector<Share> shares;
  for (auto [axis, size] : profile.statics)
    shares.push_back({axis, size});
  if (profile.row)
    shares.push_back({profile.row, endless});
  auto isWhole = [&](const Share &share) {
    return share.size != endless && profile.whole.contains(share.axis);
  };
  auto isVector = [&](const Share &share) {
    return profile.isMemoryBound && share.axis == profile.contiguous;
  };
  llvm::stable_sort(shares, [&](const Share &a, const Share &b) {
    return std::pair(isVector(a), isWhole(a)) >
           std::pair(isVector(b), isWhole(b));
  });

  auto grow = [](const Share &share, int64_t &factor, int64_t &left,
                 int64_t limit) {
    int64_t step =
        std::min({left, limit, share.size / (share.registers * share.threads)});
    factor *= step;
    left /= step;
  };
  Budget left = budget;
  // Registers first for vectors, and for sums, which then need no shuffles.
  for (Share &share : shares)
    if (isVector(share) || isWhole(share))
      grow(share, share.registers, left.elements,
           isVector(share) ? 16 / profile.elementBytes : endless);
  for (Share &share : shares) {
    grow(share, share.threads, left.threads, isWhole(share) ? 32 : endless);
    if (isWhole(share))
      share.registers = share.size / share.threads;
  }
  left.elements = budget.elements;
  for (const Share &share : shares)
    left.elements = std::max<int64_t>(left.elements / share.registers, 1);
  for (Share &share : shares) {
    grow(share, share.registers, left.elements, endless);
    if (int64_t tile = share.registers * share.threads; tile < share.size)
      schedule.tiles[share.axis.str()] = tile;
    if (share.threads > 1)
      schedule.threads.emplace_back(share.axis.str(), share.threads);
  }
  return budget.threads / left.threads;
}

/// Warps own rows of the state, and a chunk has 64 rows of steps and ranks.
static void scheduleMimo(const Profile &profile, const AxisTable &table,
                         Schedule &schedule) {
  MimoChunkOp mimo = profile.mimo;
  auto getVolume = [&](ArrayAttr axes) {
    int64_t volume = 1;
    for (StringAttr axis : getAxisNames(axes))
      volume *= std::max<int64_t>(profile.statics.lookup(axis), 1);
    return volume;
  };
  // Tensor cores need 16 of each, and 64 rows of state fill four warps.
  auto fit = [&](ArrayAttr axes, int64_t most) {
    int64_t volume = getVolume(axes);
    SmallVector<StringAttr> names = getAxisNames(axes);
    if (names.empty())
      return volume;
    StringAttr axis = *llvm::max_element(names, [&](auto a, auto b) {
      return table.getBound(a) < table.getBound(b);
    });
    if (!table.getBound(axis))
      return schedule.tiles[axis.str()] = most;
    int64_t wanted = std::max<int64_t>(
        profile.whole.contains(axis) ? volume : std::min(volume, most), 16);
    if (wanted != volume)
      schedule.tiles[axis.str()] = std::max<int64_t>(
          std::max<int64_t>(profile.statics.lookup(axis), 1) * wanted / volume,
          1);
    return wanted;
  };
  int64_t state = fit(mimo.getKeys(), 256) * fit(mimo.getValues(), 64);
  schedule.warps = std::clamp<int64_t>(state / 2048, 4, 8);
  schedule.chunk =
      std::max<int64_t>((64 >> std::min<int64_t>(schedule.shrink, 2)) /
                            getVolume(mimo.getRanks()),
                        2);
  schedule.stages = schedule.shrink > 2 ? 0 : 1;
  schedule.occupancy = 8 / schedule.warps;
  schedule.waves = schedule.occupancy;
  schedule.fill = 60;
}

/// With nothing to walk, or only a sum, the layouts are left to the cost model.
static void scheduleTiles(const Profile &profile, Schedule &schedule) {
  int64_t elements = profile.walked ? 4 : 32;
  if (profile.contract)
    elements = 512;
  if (profile.walked && profile.walked == profile.contiguous) {
    schedule.chunk = 512;
    elements = 1;
  }
  int64_t threads = schedule.chunk == 512 ? 1 : 128;
  shareOut(profile,
           {threads, std::max<int64_t>(elements >> schedule.shrink, 1)},
           schedule);
  schedule.threads.clear();
  schedule.stages = schedule.shrink ? 0 : 3;
  if (profile.walked && !profile.contract && schedule.chunk != 512)
    schedule.chunk = 8;
}

static void scheduleCarry(const Profile &profile, Schedule &schedule) {
  schedule.chunk = static_cast<int64_t>(CarryOp(profile.carry).getChunk());
  int64_t elements =
      std::max<int64_t>(32 / llvm::PowerOf2Ceil(schedule.chunk), 1);
  int64_t threads = shareOut(profile, {128, elements}, schedule);
  schedule.warps = llvm::divideCeil(threads, 32);
  schedule.stages = schedule.shrink ? 0 : 2;
}

static void scheduleScan(const Profile &profile, bool exactStrides,
                         Schedule &schedule) {
  bool alongWalk = profile.contiguous == profile.walked;
  bool isLight = profile.isMemoryBound && profile.getStaticVolume() == 1;
  // A scan that is replayed keeps a chunk of its states in registers.
  int64_t states =
      profile.hasBothDirections() || profile.isMemoryBound ? 4 : 16;
  Budget budget{128, isLight ? 1 : states};
  int64_t steps = 16;
  int64_t threadsInAll = 0;
  schedule.stages = isLight ? 4 : 2;
  schedule.fill = isLight && alongWalk ? 100000 : 130;

  if (schedule.strategy == Strategy::Parallel ||
      schedule.strategy == Strategy::LookBack) {
    threadsInAll = 256;
    budget = {isLight ? (alongWalk ? 1 : 8) : 32, isLight && alongWalk ? 1 : 4};
    steps = isLight ? 4 : 8;
    schedule.fill = 90;
    if (schedule.strategy == Strategy::LookBack)
      steps = 8;
  }
  if (!exactStrides)
    steps = std::min<int64_t>(steps, 8);
  steps = std::max<int64_t>(steps >> schedule.shrink, 1);
  if (schedule.shrink)
    schedule.stages = schedule.shrink > 4 ? 0 : 2;

  int64_t threads = shareOut(profile, budget, schedule);
  int64_t along = std::max<int64_t>(threadsInAll / threads, 1);
  if (along > 1)
    schedule.threads.emplace_back(profile.walked.str(), along);
  schedule.warps = llvm::divideCeil(threads * along, 32);
  schedule.chunk = steps * along;
  schedule.peel = !isLight && exactStrides;
}

SmallVector<Strategy> ssm::listStrategies(KernelOp kernel) {
  AxisTable table(kernel);
  Profile profile(kernel.getBody(), table.getWalkedAxis(kernel.getBody()),
                  table, AxisAnalysis(kernel));
  bool isSplittable = llvm::all_of(profile.scans, [](ScanOp scan) {
    return llvm::all_of(scan.getResultTypes(), llvm::IsaPred<FloatType>);
  });
  bool isInPlace = llvm::any_of(kernel.getBody()->getArguments(), [](Value v) {
    return getArgumentInfo(v).getKind() == ArgumentKind::InOut;
  });
  if (profile.carry || (!profile.mimo && profile.scans.empty()))
    return {Strategy::Serial};
  SmallVector<Strategy> strategies = {Strategy::Serial};
  if (!profile.mimo)
    strategies.push_back(Strategy::Parallel);
  // Reading the inputs once matters only if memory is the limit.
  if (isSplittable && !isInPlace)
    strategies.push_back(!profile.mimo && profile.isMemoryBound &&
                                 profile.getStaticVolume() == 1 &&
                                 !profile.hasBothDirections()
                             ? Strategy::LookBack
                             : Strategy::Chunked);
  return strategies;
}

/// Moves all but the declarations and the host's arithmetic into a launch.
static void createLaunch(KernelOp kernel) {
  SmallVector<Operation *> declarations, work;
  for (AxisOp axis : kernel.getOps<AxisOp>())
    declarations.push_back(axis);
  declarations = getCone(kernel.getBody(), declarations);
  for (Operation &op : *kernel.getBody())
    if (!isa<RequireOp, arith::ConstantOp>(op) &&
        !llvm::is_contained(declarations, &op) &&
        (op.getNumResults() != 1 || !isHostValue(op.getResult(0))))
      work.push_back(&op);
  auto builder = OpBuilder::atBlockEnd(kernel.getBody());
  auto launch = LaunchOp::create(builder, kernel.getLoc(), StringAttr());
  Block *body = builder.createBlock(&launch.getRegion());
  for (Operation *op : work)
    op->moveBefore(body, body->end());
}

namespace {
struct ChooseSchedule : ssm::impl::ChooseSchedulePassBase<ChooseSchedule> {
  using Base::Base;

  void runOnOperation() override {
    KernelOp kernel = getOperation();
    if (!kernel.getSpecialized()) {
      kernel.emitError("expected a specialised kernel");
      return signalPassFailure();
    }
    bool isFirst = kernel.getOps<LaunchOp>().empty();
    if (isFirst)
      createLaunch(kernel);
    AxisTable table(kernel);
    AxisAnalysis analysis(kernel);
    for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
      if (launch.getSchedule())
        continue;
      // The strategy steers the heuristic, whose other choices words override.
      Schedule pinned;
      if (failed(pinned.update(words, kernel.getLoc())))
        return signalPassFailure();
      Schedule schedule;
      schedule.strategy = isFirst ? pinned.strategy : Strategy::Parallel;
      schedule.shrink = pinned.shrink;
      schedule.overlap = pinned.overlap;

      Block *body = launch.getBody();
      Profile profile(body, table.getWalkedAxis(body), table, analysis);
      if (profile.mimo)
        scheduleMimo(profile, table, schedule);
      else if (profile.carry)
        scheduleCarry(profile, schedule);
      else if (!profile.scans.empty())
        scheduleScan(profile, kernel.getExactStrides(), schedule);
      else
        scheduleTiles(profile, schedule);
      if (profile.carry)
        schedule.chunk = static_cast<int64_t>(profile.carry.getChunk());
      if (isFirst) {
        (void)schedule.update(words, kernel.getLoc());
        kernel->setAttr(scheduleAttrName,
                        StringAttr::get(&getContext(), schedule.str()));
      } else {
        schedule.fill = 0;
      }
      launch.setSchedule(schedule.str());
    }
  }
};
} // namespace
