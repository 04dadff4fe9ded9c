// Schedules the warps and lanes of a block.
//
// A lane runs until it parks at a warp-level instruction or exits. When no lane
// of a warp can run, one instruction is issued for the lanes parked at it.

#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;

namespace mlir::ssm::emulator {

/// Room for an instruction's handler, above the kernel's own frame.
static constexpr size_t handlerStackBytes = size_t{64} * 1024;
/// The most instructions that a warp issues before another gets a turn.
static constexpr unsigned longestTurn = 64;

void execute(Thread *thread, Site *site, uint32_t predicate) {
  if (!predicate)
    return;
  if (Instruction::ThreadHandler handler = site->instruction->perThread) {
    Error error = handler(*thread, *site);
    if (!error)
      return;
    thread->block->threadFault = toString(std::move(error));
  }
  thread->site = site;
  thread->fiber.suspend();
}

static void runThread(void *argument) {
  auto *thread = static_cast<Thread *>(argument);
  const Grid &grid = thread->block->grid;
  grid.program.entry(thread, &thread->exchange, grid.launch.parameters.data());
  thread->site = nullptr;
}

Block::Block(Grid &grid)
    : grid(grid), threads(grid.launch.threads),
      warps(llvm::divideCeil(threads.size(), warpSize)),
      shared(*this, grid.launch.sharedBytes, grid.program.sharedGranule),
      stacks(threads.size(), grid.program.frameBytes + handlerStackBytes) {
  for (auto [id, thread] : llvm::enumerate(threads)) {
    thread.block = this;
    thread.id = id;
  }
  for (auto [id, warp] : llvm::enumerate(warps)) {
    warp.block = this;
    warp.id = id;
    warp.threads = llvm::MutableArrayRef(threads)
                       .drop_front(id * warpSize)
                       .take_front(warpSize);
  }
}

void Block::start(uint64_t index) {
  this->index = index;
  ++grid.progress;
  shared.poison();
  for (Barrier &barrier : barriers)
    barrier.arrivedThreads = 0;
  for (Thread &thread : threads) {
    thread.fiber.start(stacks[thread.id], &runThread, &thread);
    thread.trips = 0;
    thread.copies.clear();
    thread.accumulators.clear();
    thread.freeAccumulators.clear();
  }
  // Every warp sees all that the previous block in this place did.
  VectorClock now;
  now.complete.fill(1);
  for (const Warp &warp : warps)
    now.complete[warp.id] = warp.seen.complete[warp.id] + 1;
  for (auto [number, mbarrier] : llvm::enumerate(mbarriers)) {
    mbarrier = {.clock = mbarrier.clock + 1};
    now.complete[maxWarps + number] = mbarrier.clock;
  }
  std::copy_n(now.complete.begin(), maxWarps, now.fenced.begin());
  for (auto &sequence : products)
    sequence.clear();
  for (Warp &warp : warps) {
    warp.seen = now;
    warp.isFenced = false;
    warp.productCount = warp.registers = 0;
    warp.live = llvm::maskTrailingOnes<LaneMask>(warp.threads.size());
    warp.runnable = warp.live;
  }
  liveWarps = llvm::maskTrailingOnes<uint32_t>(warps.size());
}

Error Block::advance() {
  llvm::SmallVector<Warp *, maxWarps> ready;
  for (Warp &warp : warps)
    if (warp.live && !warp.barrier && !warp.isStalled)
      ready.push_back(&warp);
  if (ready.empty())
    return reportDeadlock();

  Warp &warp = *ready[grid.random() % ready.size()];
  for (unsigned turn = grid.random() % longestTurn + 1;
       turn && !warp.barrier && !warp.isStalled; --turn) {
    if (Error error = runLanes(warp))
      return error;
    if (!warp.live) {
      liveWarps &= ~(1U << warp.id);
      return liveWarps ? Error::success() : checkNothingInFlight();
    }
    if (Error error = issue(warp))
      return error;
  }
  return Error::success();
}

Error Block::runLanes(Warp &warp) {
  unsigned rotation = grid.random() % warpSize;
  for (unsigned rotated : Lanes{llvm::rotr(warp.runnable, rotation)}) {
    unsigned lane = (rotated + rotation) % warpSize;
    warp[lane].fiber.resume();
    if (!threadFault.empty())
      return llvm::createStringError(threadFault);
    if (!warp[lane].site)
      warp.live &= ~(1U << lane);
  }
  warp.runnable = 0;
  return Error::success();
}

static LaneMask getLanesAt(Warp &warp, const Site *site) {
  LaneMask lanes = 0;
  for (unsigned lane : Lanes{warp.live})
    lanes |= LaneMask{warp[lane].site == site} << lane;
  return lanes;
}

/// The lanes that must be where `lane` is parked before it may go on.
static LaneMask getRequiredLanes(Warp &warp, unsigned lane) {
  if (warp[lane].site->instruction->convergence == Convergence::Masked)
    return warp[lane].getOperand<LaneMask>(0) & warp.live;
  return llvm::maskTrailingOnes<LaneMask>(warp.threads.size());
}

Error Block::issue(Warp &warp) {
  auto run = [&](Site &site, LaneMask lanes) {
    warp.runnable = lanes;
    return site.instruction->perWarp(warp, lanes, site);
  };

  // As on a GPU, the lanes that are furthest behind go first, so that they meet
  // the others again after a branch.
  std::pair<uint64_t, uint32_t> earliest;
  LaneMask behind = 0;
  LaneMask free = warp.live & ~warp.blocked;
  for (unsigned lane : Lanes{free}) {
    const Thread &thread = warp[lane];
    if (thread.site->instruction->convergence != Convergence::Active)
      continue;
    std::pair position(thread.trips, thread.site->index);
    if (!behind || position < earliest) {
      earliest = position;
      behind = 0;
    }
    behind |= LaneMask{position == earliest} << lane;
  }
  if (behind)
    return run(*warp[*Lanes{behind}].site, behind);

  for (unsigned lane : Lanes{free}) {
    Site &site = *warp[lane].site;
    LaneMask required = getRequiredLanes(warp, lane);
    if (!(required >> lane & 1))
      return fault(warp[lane].getActor(), site,
                   "the thread is not in the mask that it gave");
    if (required & ~getLanesAt(warp, &site))
      continue;
    if (required == warp.live)
      for (Thread &thread : warp.threads)
        thread.trips = 0;
    return run(site, required);
  }
  warp.isStalled = warp.blocked;
  return warp.isStalled ? Error::success() : reportDivergence(warp);
}

Error Block::fault(Actor actor, const Site &site,
                   const llvm::Twine &message) const {
  return llvm::createStringError("kernel '" + grid.launch.kernel + "', block " +
                                 llvm::Twine(index) + ", " + actor.describe() +
                                 ", " + site.description + ": " + message);
}

static std::string describeAbsence(const Thread &thread) {
  if (!thread.site)
    return llvm::formatv("thread {0} has exited", thread.id);
  return llvm::formatv("thread {0} waits at {1}", thread.id,
                       thread.site->description);
}

Error Block::reportDivergence(Warp &warp) const {
  unsigned lane = *Lanes{warp.live};
  const Site *site = warp[lane].site;
  LaneMask missing = getRequiredLanes(warp, lane) & ~getLanesAt(warp, site);
  return fault(warp[lane].getActor(), *site,
               "divergent warp: " + describeAbsence(warp[*Lanes{missing}]));
}

Error Block::reportDeadlock() const {
  std::string phases;
  const Thread *first = nullptr;
  for (const Warp &warp : warps) {
    if (!warp.blocked)
      continue;
    const Thread &thread = warp.threads[*Lanes{warp.blocked}];
    auto mbarrier = llvm::find_if(mbarriers, [&](const Mbarrier &mbarrier) {
      return mbarrier.address == thread.getOperand<uint64_t>(0);
    });
    if (first && thread.site == first->site)
      continue;
    phases += first ? "; " + describeAbsence(thread) + ", where " : "";
    phases += llvm::formatv(
        "the mbarrier at byte {0} still expects {1} arrivals and {2} bytes",
        mbarrier->address - sharedBase, mbarrier->pendingArrivals,
        mbarrier->pendingBytes);
    first = first ? first : &thread;
  }
  if (first)
    return fault(first->getActor(), *first->site, "deadlock: " + phases);

  const Warp &waiting = warps[llvm::countr_zero(liveWarps)];
  std::string message = "deadlock: too few threads reach this barrier";
  auto elsewhere = llvm::find_if(
      warps, [&](const Warp &warp) { return warp.barrier != waiting.barrier; });
  if (elsewhere != warps.end())
    message += "; " + describeAbsence(elsewhere->threads.front());
  return fault({waiting.id, Actor::wholeWarp}, *waiting.barrier, message);
}

// The next block would get the shared memory while these still use it.
Error Block::checkNothingInFlight() const {
  constexpr llvm::StringLiteral unwaited = "the block ends with no wait for it";
  for (const Thread &thread : threads)
    for (const AsyncRead &read : thread.tensorStores.reads)
      return fault(read.actor, *read.site, unwaited);
  for (const Warp &warp : warps) {
    for (const AsyncRead &read : warp.products.reads)
      return fault(read.actor, *read.site, unwaited);
    if (const auto &sequence = products[warp.id / warpgroupSize];
        warp.productCount < sequence.size())
      return fault(warp.getActor(), *sequence[warp.productCount].first,
                   "divergent warpgroup: the warp exits without it");
  }
  for (auto [number, mbarrier] : llvm::enumerate(mbarriers))
    if (mbarrier.copySite && llvm::none_of(warps, [&](const Warp &warp) {
          return warp.seen.complete[maxWarps + number] > mbarrier.copyClock;
        }))
      return fault(mbarrier.copyIssuer, *mbarrier.copySite, unwaited);
  return Error::success();
}

} // namespace mlir::ssm::emulator
