// The heuristics. Their constants come from sweeps on an H100.

#include "ChunkTerms.h"
#include "Profile.h"
#include "Rewriting.h"
#include "ssm/Layout/LinearLayout.h"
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
  /// The most of those that one axis which is summed over may have.
  int64_t summed = elements;
  /// Whether the largest value moves in vectors along the contiguous axis.
  bool isStreamed = false;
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
    return share.size != endless &&
           (profile.whole.contains(share.axis) ||
            (!budget.isStreamed && profile.repeating.contains(share.axis)));
  };
  auto isVector = [&](const Share &share) {
    return budget.isStreamed && share.axis == profile.contiguous;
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
  for (Share &share : shares) {
    int64_t limit = isWhole(share) ? budget.summed : 1;
    // Four lanes side by side fill a burst from memory.
    if (isVector(share))
      limit =
          std::max(16 / profile.elementBytes, std::min(limit, share.size / 4));
    grow(share, share.registers, left.elements, limit);
  }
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

/// Warps own rows of the state, and a chunk has up to 64 rows of steps and
/// ranks.
static void scheduleMimo(const Profile &profile, const AxisTable &table,
                         bool hasWarpgroups, Schedule &schedule) {
  MimoChunkOp mimo = profile.mimo;
  auto getSize = [&](StringAttr axis) -> int64_t {
    return llvm::PowerOf2Ceil(
        std::max<int64_t>(table.getBound(axis).value_or(1), 1));
  };
  auto getVolume = [&](ArrayAttr axes) {
    return llvm::product_of(llvm::map_range(getAxisNames(axes), getSize));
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
      schedule.tiles[axis.str()] =
          std::max<int64_t>(getSize(axis) * wanted / volume, 1);
    return wanted;
  };
  // A backward pass holds two states. It gives up prefetching first, and then
  // value rows and steps in turn.
  int64_t shrink = schedule.shrink;
  bool isBackward = profile.hasMimoGradient;
  // Computed keys bring many more tiles, each with addresses of its own.
  bool isCrowded = mimo.getAngle() || (isBackward && computesKeys(mimo));
  // For any strides, whole tiles would spill and hold up the first call.
  if (isBackward && isCrowded &&
      !mimo->getParentOfType<KernelOp>().getExactStrides())
    shrink = std::max<int64_t>(shrink, 4);
  int64_t values =
      isBackward ? 64 >> std::clamp<int64_t>((shrink - 1) / 2, 0, 2) : 64;
  int64_t state = fit(mimo.getKeys(), 256) * fit(mimo.getValues(), values);
  int64_t rows =
      64 >> std::clamp<int64_t>(isBackward ? (shrink - 2) / 2 : shrink, 0, 2);
  // Without warpgroups, every operand of a GEMM passes through registers.
  bool isShort = !isBackward && !hasWarpgroups;
  if (isShort)
    rows = std::min<int64_t>(rows, 32);
  // Warps that split the keys add up their results in shared memory. A short
  // chunk of loaded keys leaves a warp the registers to hold them all.
  int64_t perWarp = isShort && !computesKeys(mimo) ? 4096 : 2048;
  schedule.warps = isBackward ? 8 : std::clamp<int64_t>(state / perWarp, 4, 8);
  schedule.chunk = std::max<int64_t>(rows / getVolume(mimo.getRanks()), 2);
  schedule.stages = shrink > (isBackward ? 6 : 2)
                        ? 0
                        : 1 + ((isBackward || isShort) && !shrink);
  schedule.occupancy = isBackward ? 1 : 8 / schedule.warps;
  // A small state leaves a block waiting, so more segments are worth their
  // cost.
  bool isSmall = !isBackward && state <= 2048 && !mimo.getAngle() &&
                 hasNarrowOperands(mimo);
  if (isSmall && schedule.strategy == Strategy::Chunked)
    schedule.occupancy = 3;
  schedule.waves = schedule.occupancy;
  schedule.fill = isSmall ? 100 : 70;
  if (!isBackward && schedule.waves == 1)
    schedule.fill = Schedule::oneWaveFill;
  schedule.wgmma = schedule.tma = 1;
  schedule.hoist = !isCrowded;
}

/// For a launch that only adds up what earlier blocks have left.
static void schedulePartialSums(const Profile &profile, Schedule &schedule) {
  // The sums of parameters' gradients are few and long, and others the reverse.
  bool isLong = profile.isBetweenLaunches && profile.storesParameters;
  Budget budget = isLong ? Budget{16, 1} : Budget{128, 4};
  budget.isStreamed = true;
  shareOut(profile, budget, schedule);
  schedule.threads.clear();
  // The halves of a pair may be neighbours in the result.
  for (auto [axis, size] : profile.statics)
    if (size == 2)
      schedule.tiles.erase(axis.str());
  schedule.chunk = isLong ? 256 : 4;
  schedule.stages = 0;
}

/// With nothing to walk, or only a sum, the layouts are left to the cost model.
static void scheduleTiles(const Profile &profile, Schedule &schedule) {
  int64_t elements = profile.walked ? 4 : 32;
  if (profile.onlyFills && !profile.walked)
    elements = 256;
  if (profile.isGemmOverRow)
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
  // A value with fewer run-time axes may have more static ones.
  if (profile.row)
    if (auto tile = schedule.tiles.find(profile.row.str());
        tile != schedule.tiles.end())
      while (tile->second > 1 &&
             tile->second * profile.widestAlongRow > 2 * 128 * elements)
        tile->second /= 2;
  schedule.stages = schedule.shrink ? 0 : 3;
  if (profile.walked && !profile.contract && schedule.chunk != 512)
    schedule.chunk = 8;
}

static void scheduleCarry(const Profile &profile, Schedule &schedule) {
  schedule.chunk = static_cast<int64_t>(CarryOp(profile.carry).getChunk());
  Budget budget{128, std::clamp<int64_t>(
                         128 / llvm::PowerOf2Ceil(schedule.chunk), 1, 32)};
  budget.isStreamed = profile.isMemoryBound || schedule.chunk == 1;
  if (!budget.isStreamed) {
    budget.elements = 1;
    for (StringAttr axis : profile.repeating)
      budget.elements = std::min(budget.elements * profile.statics.lookup(axis),
                                 budget.summed);
    // The launch may already be a tile of another's.
    if (profile.getStaticVolume() >= warpSize * budget.elements)
      budget.threads =
          std::min(budget.threads, profile.getStaticVolume() / budget.elements);
  }
  // A thread widens each narrow input that it sums over, so it takes fewer.
  if (budget.isStreamed && profile.elementBytes == 2)
    budget.summed /= 2;
  schedule.warps = llvm::divideCeil(shareOut(profile, budget, schedule), 32);
  schedule.stages = schedule.shrink ? 0 : 2;
  schedule.peel = schedule.chunk > 1;
  // A narrow state needs more blocks in flight to keep memory busy.
  if (schedule.chunk == 1 && profile.elementBytes == 2 &&
      !profile.carryAccesses)
    schedule.occupancy = 8;
}

namespace {
/// The shape of a block that scans.
struct ScanShape {
  Budget budget;
  /// The threads that should be side by side along the walk, with those of the
  /// budget, and the steps of each.
  int64_t threadsInAll, steps;
  int64_t stages, fill, occupancy = 1, waves = 4;
};
} // namespace

/// For a scan whose states all go to or from memory.
static ScanShape shapeStreamedScan(const Profile &profile, Strategy strategy) {
  bool alongWalk = profile.contiguous == profile.walked;
  bool isScalar = profile.getStaticVolume() == 1;
  switch (strategy) {
  case Strategy::Parallel:
    return alongWalk ? ScanShape{{1, 1}, 256, 16, 0, 90}
                     : ScanShape{{8, 4}, 128, 8, 4, 90};
  case Strategy::LookBack:
    return alongWalk ? ScanShape{{1, 1}, 256, 16, 0, 0}
                     : ScanShape{{4, 4}, 128, 8, 0, 0};
  default:
    // Threads that walk a contiguous axis are a last resort.
    return isScalar ? ScanShape{{128, 1}, 0, 16, 4, alongWalk ? 100000 : 130}
                    : ScanShape{{128, 4}, 0, 16, 2, 130, 1, 8};
  }
}

/// For a scan whose arithmetic is the limit.
static ScanShape shapeComputedScan(const Profile &profile, Strategy strategy) {
  if (strategy == Strategy::Parallel || strategy == Strategy::LookBack)
    return {{8, 4}, 256, 8, 2, 90};
  // A scan that is replayed keeps a chunk of its states in registers, and its
  // sums go both along the state and across it.
  int64_t states = std::min<int64_t>(profile.getStaticVolume(), 16);
  if (profile.hasBothDirections())
    return {{128, states > 4 ? states / 2 : states, 4},
            0,
            8,
            2,
            130,
            1,
            states > 4 ? 4 : 2};
  // Inputs that lie along the walk take more registers and longer runs.
  if (profile.contiguous == profile.walked && states > 1)
    return {
        {128, states / 2}, 0, 16, 2, 260, 4, std::max<int64_t>(states / 2, 4)};
  if (states <= 8)
    return {{128, states}, 0, 8, 3, 130, 4};
  return {{128, states}, 0, 16, 2, 130};
}

static void scheduleScan(const Profile &profile, bool exactStrides,
                         Schedule &schedule) {
  ScanShape shape = profile.isMemoryBound
                        ? shapeStreamedScan(profile, schedule.strategy)
                        : shapeComputedScan(profile, schedule.strategy);
  // One sector of memory a step.
  if (schedule.narrow && profile.isMemoryBound) {
    shape.budget.threads = std::max<int64_t>(shape.budget.threads / 4, 1);
    shape.threadsInAll /= 2;
    shape.steps *= 2;
  }
  // Blocks that start early would crowd the processors that are free first.
  // Narrow ones are too few to crowd them.
  if (schedule.strategy == Strategy::Parallel && !schedule.narrow &&
      !profile.isBetweenLaunches)
    schedule.overlap = 0;
  // A scan across segments: the larger the state, the fewer of them there are.
  if (profile.isBetweenLaunches && profile.getStaticVolume() > 1)
    shape = profile.getStaticVolume() >= 2048 ? ScanShape{{128, 4}, 0, 4, 2, 0}
                                              : ScanShape{{8, 4}, 256, 4, 3, 0};
  shape.budget.isStreamed = profile.isMemoryBound;
  if (!exactStrides)
    shape.steps = std::min<int64_t>(shape.steps, 4);
  if (schedule.shrink)
    shape.stages = schedule.shrink > 4 ? 0 : 2;

  int64_t threads = shareOut(profile, shape.budget, schedule);
  int64_t along = std::max<int64_t>(shape.threadsInAll / threads, 1);
  if (along > 1)
    schedule.threads.emplace_back(profile.walked.str(), along);
  schedule.warps = llvm::divideCeil(threads * along, 32);
  schedule.chunk = std::max<int64_t>(shape.steps >> schedule.shrink, 1) * along;
  schedule.stages = shape.stages;
  schedule.fill = shape.fill;
  schedule.occupancy = schedule.shrink || !exactStrides ? 1 : shape.occupancy;
  schedule.waves = shape.waves;
  schedule.peel = exactStrides && profile.getStaticVolume() > 1 &&
                  !profile.isBetweenLaunches;
  if (!schedule.peel || profile.isMemoryBound)
    return;
  // A chunk of wide elements takes a thread many copies, each with an address.
  // That costs most in short runs along the walk, or with no registers to
  // spare.
  bool isReplayed = profile.hasBothDirections();
  schedule.tma = profile.elementBytes == 4 &&
                 (isReplayed || profile.contiguous == profile.walked);
  schedule.hoist = !isReplayed;
}

SmallVector<Strategy> ssm::listStrategies(KernelOp kernel) {
  AxisTable table(kernel);
  Profile profile(kernel.getBody(), table.getWalkedAxis(kernel.getBody()),
                  table, AxisAnalysis(kernel));
  bool isSplittable = llvm::all_of(profile.scans, [](ScanOp scan) {
    return llvm::all_of(scan.getResultTypes(), llvm::IsaPred<FloatType>);
  });
  isSplittable &= llvm::none_of(kernel.getBody()->getArguments(), [](Value v) {
    return getArgumentInfo(v).getKind() == ArgumentKind::InOut;
  });
  if (profile.carry || (!profile.mimo && profile.scans.empty()))
    return {Strategy::Serial};
  // Threads side by side along the walk cost more arithmetic than a second
  // pass does, and reading the inputs once matters only if memory is the limit.
  SmallVector<Strategy> strategies = {Strategy::Serial};
  bool isStreamed = !profile.mimo && profile.isMemoryBound;
  if (isStreamed || (!profile.mimo && !isSplittable))
    strategies.push_back(Strategy::Parallel);
  // Once more, with narrower tiles.
  if (isStreamed && profile.contiguous != profile.walked &&
      profile.getStaticVolume() == 1)
    strategies.push_back(Strategy::Parallel);
  if (isSplittable)
    strategies.push_back(isStreamed && profile.getStaticVolume() == 1 &&
                                 !profile.hasBothDirections()
                             ? Strategy::LookBack
                             : Strategy::Chunked);
  return strategies;
}

Strategy ssm::getGeneralStrategy(KernelOp kernel) {
  AxisTable table(kernel);
  Profile profile(kernel.getBody(), table.getWalkedAxis(kernel.getBody()),
                  table, AxisAnalysis(kernel));
  return profile.carry || profile.mimo || profile.scans.empty()
             ? Strategy::Serial
             : Strategy::Parallel;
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
      auto own =
          dyn_cast_if_present<StringAttr>(launch->removeAttr(wordsAttrName));
      if (own && failed(pinned.update(own, launch.getLoc())))
        return signalPassFailure();
      Schedule schedule;
      schedule.strategy = isFirst || own ? pinned.strategy : Strategy::Parallel;
      schedule.shrink = pinned.shrink;
      schedule.narrow = isFirst && pinned.narrow;
      schedule.overlap = 1;

      Block *body = launch.getBody();
      Profile profile(body, table.getWalkedAxis(body), table, analysis);
      if (profile.mimo && failed(checkStaticAxes(profile.mimo, table)))
        return signalPassFailure();
      if (profile.mimo)
        scheduleMimo(profile, table, warpgroups, schedule);
      else if (profile.carry)
        scheduleCarry(profile, schedule);
      else if (!profile.scans.empty())
        scheduleScan(profile, kernel.getExactStrides(), schedule);
      else if (profile.walked && profile.loadsOnlyScratch &&
               !profile.hasOtherStatics && !profile.contract &&
               profile.walked != profile.contiguous && schedule.shrink <= 4)
        schedulePartialSums(profile, schedule);
      else
        scheduleTiles(profile, schedule);
      if (profile.carry)
        schedule.chunk = static_cast<int64_t>(profile.carry.getChunk());
      if (isFirst) {
        (void)schedule.update(words, kernel.getLoc());
        kernel->setAttr(scheduleAttrName,
                        StringAttr::get(&getContext(), schedule.str()));
      } else if (own) {
        (void)schedule.update(own, launch.getLoc());
      } else {
        schedule.fill = 0;
        if (auto main = kernel->getAttrOfType<StringAttr>(scheduleAttrName)) {
          Schedule chosen = *Schedule::parse(main, kernel);
          schedule.overlap = chosen.overlap;
          schedule.tma |= profile.carry && chosen.tma;
        }
      }
      launch.setSchedule(schedule.str());
    }
  }
};
} // namespace
