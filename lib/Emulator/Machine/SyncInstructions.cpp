// Barriers, fences, shuffles and votes.

#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;

namespace mlir::ssm::emulator {
namespace {

enum class BarrierKind : uint8_t {
  /// Every thread of the block waits, at one site.
  AlignedAll,
  /// Every thread of the block waits.
  All,
  /// The second operand counts the threads that take part.
  Counted,
  /// As `Counted`, but the warp does not wait.
  Arrive,
};

template <BarrierKind kind>
Error arriveAtBarrier(Warp &warp, LaneMask, Site &site) {
  Block &block = *warp.block;
  auto fault = [&](const llvm::Twine &message) {
    return block.fault({warp.id, Actor::wholeWarp}, site, message);
  };
  auto id = warp[0].getOperand<uint32_t>(0);
  if (id >= block.barriers.size())
    return fault(llvm::formatv("there is no barrier {0}", id));
  unsigned expected = block.warps.size() * warpSize;
  if (kind == BarrierKind::Counted || kind == BarrierKind::Arrive)
    expected = warp[0].getOperand<uint32_t>(1);
  if (expected == 0 || expected % warpSize)
    return fault(llvm::formatv("{0} threads are not whole warps", expected));

  Barrier &barrier = block.barriers[id];
  if (barrier.arrivedThreads == 0)
    barrier = {.expectedThreads = expected, .firstSite = &site};
  if (barrier.expectedThreads != expected)
    return fault(llvm::formatv("expects {0} threads, but {1} expects {2}",
                               expected, barrier.firstSite->description,
                               barrier.expectedThreads));
  if (kind == BarrierKind::AlignedAll && barrier.firstSite != &site)
    return fault("divergent barrier: another warp waits at " +
                 barrier.firstSite->description);

  warp.tick();
  barrier.seen.join(warp.seen);
  barrier.arrivedThreads += warpSize;
  if (kind != BarrierKind::Arrive) {
    barrier.waitingWarps |= 1U << warp.id;
    warp.barrier = &site;
  }
  if (barrier.arrivedThreads == expected) {
    for (unsigned waiting : Lanes{barrier.waitingWarps}) {
      block.warps[waiting].seen.join(barrier.seen);
      block.warps[waiting].barrier = nullptr;
    }
    barrier.arrivedThreads = 0;
  }
  return Error::success();
}

Error syncWarp(Warp &warp, LaneMask lanes, Site &site) {
  if (lanes != warp.live)
    return warp.block->fault({warp.id, Actor::wholeWarp}, site,
                             "cannot emulate a barrier for a part of a warp");
  warp.tick();
  return Error::success();
}

// It covers what is ordered before it, so one lane may fence for the writers
// that a barrier has brought it.
Error fenceProxy(Warp &warp, LaneMask lanes, Site &) {
  if (lanes == warp.live)
    warp.tick();
  std::copy_n(warp.seen.complete.begin(), maxWarps, warp.seen.fenced.begin());
  return Error::success();
}

Error elect(Warp &warp, LaneMask lanes, Site &) {
  unsigned leader = *Lanes{lanes};
  for (unsigned lane : Lanes{lanes}) {
    warp[lane].setResult<uint32_t>(0, leader);
    warp[lane].setResult<uint32_t>(1, lane == leader);
  }
  return Error::success();
}

enum class ShuffleMode : uint8_t { Up, Down, Butterfly, Index };

/// The operands are the mask, the value, the lane or distance, and the clamp
/// with the segment mask. The second result says whether the source was valid.
template <ShuffleMode mode>
Error shuffle(Warp &warp, LaneMask lanes, Site &site) {
  for (unsigned index : Lanes{lanes}) {
    Thread &thread = warp[index];
    int lane = static_cast<int>(index);
    int operand = thread.getOperand<int32_t>(2) & 31;
    int clamp = thread.getOperand<int32_t>(3) & 31;
    int segment = thread.getOperand<int32_t>(3) >> 8 & 31;
    int bound = (lane & segment) | (clamp & ~segment);
    int source = mode == ShuffleMode::Up     ? lane - operand
                 : mode == ShuffleMode::Down ? lane + operand
                 : mode == ShuffleMode::Butterfly
                     ? lane ^ operand
                     : (lane & segment) | (operand & ~segment);
    bool valid = mode == ShuffleMode::Up ? source >= bound : source <= bound;
    if (!valid)
      source = lane;
    if (!(lanes >> source & 1))
      return warp.block->fault(
          thread.getActor(), site,
          llvm::formatv("reads lane {0}, which takes no part", source));
    thread.setResult(0, warp[source].getOperand<uint32_t>(1));
    thread.setResult<uint32_t>(1, valid);
  }
  return Error::success();
}

enum class VoteMode : uint8_t { All, Any, Uniform, Ballot };

template <VoteMode mode>
Error vote(Warp &warp, LaneMask lanes, Site &) {
  LaneMask ballot = 0;
  for (unsigned lane : Lanes{lanes})
    ballot |= LaneMask{warp[lane].getOperand<bool>(1)} << lane;
  uint32_t result = mode == VoteMode::All       ? ballot == lanes
                    : mode == VoteMode::Any     ? ballot != 0
                    : mode == VoteMode::Uniform ? ballot == lanes || ballot == 0
                                                : ballot;
  for (unsigned lane : Lanes{lanes})
    warp[lane].setResult(0, result);
  return Error::success();
}

Error reduceToLargest(Warp &warp, LaneMask lanes, Site &) {
  int32_t largest = INT32_MIN;
  for (unsigned lane : Lanes{lanes})
    largest = std::max(largest, warp[lane].getOperand<int32_t>(0));
  for (unsigned lane : Lanes{lanes})
    warp[lane].setResult(0, largest);
  return Error::success();
}

Error countTrip(Thread &thread, Site &) {
  ++thread.trips;
  return Error::success();
}

/// Launches run one after another, and global memory is always coherent.
Error doNothing(Thread &, Site &) { return Error::success(); }

constexpr Convergence aligned = Convergence::Aligned;
constexpr Convergence masked = Convergence::Masked;
constexpr Instruction instructions[] = {
    {"barrier.cta.sync.aligned.all", aligned,
     arriveAtBarrier<BarrierKind::AlignedAll>},
    {"barrier.cta.sync.all", aligned, arriveAtBarrier<BarrierKind::All>},
    {"barrier.cta.sync.aligned.count", aligned,
     arriveAtBarrier<BarrierKind::Counted>},
    {"barrier.cta.sync.count", aligned, arriveAtBarrier<BarrierKind::Counted>},
    {"barrier.cta.arrive.aligned.count", aligned,
     arriveAtBarrier<BarrierKind::Arrive>},
    {"barrier.cta.arrive.count", aligned, arriveAtBarrier<BarrierKind::Arrive>},
    {"bar.warp.sync", masked, syncWarp},
    {"shfl.sync.up.i32", masked, shuffle<ShuffleMode::Up>},
    {"shfl.sync.up.f32", masked, shuffle<ShuffleMode::Up>},
    {"shfl.sync.up.i32p", masked, shuffle<ShuffleMode::Up>},
    {"shfl.sync.up.f32p", masked, shuffle<ShuffleMode::Up>},
    {"shfl.sync.down.i32", masked, shuffle<ShuffleMode::Down>},
    {"shfl.sync.down.f32", masked, shuffle<ShuffleMode::Down>},
    {"shfl.sync.down.i32p", masked, shuffle<ShuffleMode::Down>},
    {"shfl.sync.down.f32p", masked, shuffle<ShuffleMode::Down>},
    {"shfl.sync.bfly.i32", masked, shuffle<ShuffleMode::Butterfly>},
    {"shfl.sync.bfly.f32", masked, shuffle<ShuffleMode::Butterfly>},
    {"shfl.sync.idx.i32", masked, shuffle<ShuffleMode::Index>},
    {"shfl.sync.idx.f32", masked, shuffle<ShuffleMode::Index>},
    {"vote.all.sync", masked, vote<VoteMode::All>},
    {"vote.any.sync", masked, vote<VoteMode::Any>},
    {"vote.uni.sync", masked, vote<VoteMode::Uniform>},
    {"vote.ballot.sync", masked, vote<VoteMode::Ballot>},
    {"redux.sync.max", aligned, reduceToLargest},
    {"elect.sync", masked, elect},
    {"fence.proxy.async", Convergence::Active, fenceProxy},
    {"fence.proxy.async.shared_cta", Convergence::Active, fenceProxy},
    {"fence.proxy.async.global", doNothing},
    {"loop.header", countTrip},
    {"griddepcontrol.wait", doNothing},
    {"griddepcontrol.launch.dependents", doNothing},
    {"membar.cta", doNothing},
    {"membar.gl", doNothing},
    {"membar.sys", doNothing},
    {"nanosleep", doNothing},
};

} // namespace

llvm::ArrayRef<Instruction> getSyncInstructions() { return instructions; }

} // namespace mlir::ssm::emulator
