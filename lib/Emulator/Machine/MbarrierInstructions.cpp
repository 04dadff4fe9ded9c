// mbarriers.
//
// An arrival releases what its warp has done, and a wait acquires for its warp.
// So the lanes of a warp need no barrier of their own around these.

#include "Machine.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;

namespace mlir::ssm::emulator {

static constexpr uint64_t initialised = 0x7fb1a2217fb1a221;
static constexpr uint32_t largestCount = (1 << 20) - 1;

static SharedMemory::Access getAccess(Thread &thread, Site &site,
                                      uint64_t address) {
  return {thread.getActor(), site, address, sizeof initialised,
          sizeof initialised};
}

static auto findByAddress(Block &block, uint64_t address) {
  return llvm::find_if(block.mbarriers, [&](const Mbarrier &mbarrier) {
    return mbarrier.address == address;
  });
}

llvm::Expected<Mbarrier &> findMbarrier(Thread &thread, Site &site,
                                        uint64_t address) {
  Block &block = *thread.block;
  uint64_t mark = 0;
  if (Error error = block.shared.read(getAccess(thread, site, address),
                                      reinterpret_cast<std::byte *>(&mark)))
    return error;
  auto found = findByAddress(block, address);
  if (mark != initialised || found == block.mbarriers.end())
    return block.fault(
        thread.getActor(), site,
        llvm::formatv("there is no initialised mbarrier at byte {0}",
                      address - sharedBase));
  return *found;
}

Error settleMbarrier(Mbarrier &mbarrier, Thread &thread, Site &site) {
  Block &block = *thread.block;
  if (mbarrier.pendingArrivals || mbarrier.pendingBytes > 0)
    return Error::success();
  if (mbarrier.pendingBytes < 0)
    return block.fault(
        thread.getActor(), site,
        llvm::formatv("the copies bring {0} more bytes than the mbarrier at "
                      "byte {1} expects",
                      -mbarrier.pendingBytes, mbarrier.address - sharedBase));
  mbarrier.pendingArrivals = mbarrier.arrivals;
  mbarrier.parity = !mbarrier.parity;
  mbarrier.released = mbarrier.arriving;
  mbarrier.released.complete[maxWarps + (&mbarrier - block.mbarriers.data())] =
      ++mbarrier.clock;
  for (Warp &warp : block.warps) {
    warp.blocked = 0;
    warp.isStalled = false;
  }
  return Error::success();
}

namespace {

Error initialise(Warp &warp, LaneMask lanes, Site &site) {
  Block &block = *warp.block;
  for (unsigned lane : Lanes{lanes}) {
    Thread &thread = warp[lane];
    auto address = thread.getOperand<uint64_t>(0);
    auto arrivals = thread.getOperand<uint32_t>(1);
    if (arrivals == 0 || arrivals > largestCount)
      return block.fault(
          thread.getActor(), site,
          llvm::formatv("an mbarrier cannot count {0} arrivals", arrivals));
    if (Error error = block.shared.write(
            getAccess(thread, site, address),
            reinterpret_cast<const std::byte *>(&initialised)))
      return error;

    auto place = findByAddress(block, address);
    if (place == block.mbarriers.end())
      place = findByAddress(block, 0);
    if (place == block.mbarriers.end()) {
      if (block.mbarriers.size() == maxMbarriers)
        return block.fault(
            thread.getActor(), site,
            llvm::formatv("cannot emulate more than {0} mbarriers in a block",
                          maxMbarriers));
      place = block.mbarriers.insert(place, {.clock = 1});
    }
    place->address = address;
    place->arrivals = place->pendingArrivals = arrivals;
    place->pendingBytes = 0;
    place->parity = false;
  }
  return Error::success();
}

/// What the second operand means.
enum class Update : uint8_t { ArriveOnce, Arrive, ExpectAndArrive, Expect };

template <Update kind>
Error update(Warp &warp, LaneMask lanes, Site &site) {
  // Finding one reads it, which the arrival must release too.
  llvm::SmallVector<Mbarrier *, warpSize> mbarriers;
  for (unsigned lane : Lanes{lanes}) {
    auto found = findMbarrier(warp[lane], site,
                              warp[lane].template getOperand<uint64_t>(0));
    if (!found)
      return found.takeError();
    mbarriers.push_back(&*found);
  }
  if (kind != Update::Expect)
    warp.tick();

  Mbarrier **next = mbarriers.begin();
  for (unsigned lane : Lanes{lanes}) {
    Thread &thread = warp[lane];
    Mbarrier &mbarrier = **next++;
    auto operand = thread.getOperand<uint32_t>(1);
    if (kind == Update::Expect || kind == Update::ExpectAndArrive)
      mbarrier.pendingBytes += operand;
    uint32_t arrivals =
        kind == Update::Arrive ? operand : kind != Update::Expect;
    if (arrivals > mbarrier.pendingArrivals)
      return warp.block->fault(
          thread.getActor(), site,
          llvm::formatv("too many arrivals: the mbarrier at byte {0} counts "
                        "{1} in a phase",
                        mbarrier.address - sharedBase, mbarrier.arrivals));
    if (arrivals)
      mbarrier.arriving.join(warp.seen);
    mbarrier.pendingArrivals -= arrivals;
    if (Error error = settleMbarrier(mbarrier, thread, site))
      return error;
  }
  return Error::success();
}

/// A lane goes on once the current phase has the other parity.
Error wait(Warp &warp, LaneMask lanes, Site &site) {
  for (unsigned lane : Lanes{lanes}) {
    Thread &thread = warp[lane];
    auto mbarrier = findMbarrier(thread, site, thread.getOperand<uint64_t>(0));
    if (!mbarrier)
      return mbarrier.takeError();
    auto parity = thread.getOperand<uint32_t>(1);
    if (parity > 1)
      return warp.block->fault(thread.getActor(), site,
                               llvm::formatv("{0} is not a parity", parity));
    if (mbarrier->parity == parity)
      warp.blocked |= 1U << lane;
    else
      warp.seen.join(mbarrier->released);
  }
  warp.runnable &= ~warp.blocked;
  return Error::success();
}

/// It matters only to the other blocks of a cluster.
Error fenceInitialisation(Thread &, Site &) { return Error::success(); }

constexpr Convergence active = Convergence::Active;
constexpr Instruction instructions[] = {
    {"mbarrier.init.shared", active, initialise},
    {"mbarrier.arrive.shared", active, update<Update::ArriveOnce>},
    {"mbarrier.arrive.scope.cta.space.cta", active, update<Update::Arrive>},
    {"mbarrier.arrive.expect.tx.scope.cta.space.cta", active,
     update<Update::ExpectAndArrive>},
    {"mbarrier.expect.tx.scope.cta.space.cta", active, update<Update::Expect>},
    {"mbarrier.wait.parity", active, wait},
    {"fence.mbarrier_init.release.cluster", fenceInitialisation},
};

} // namespace

llvm::ArrayRef<Instruction> getMbarrierInstructions() { return instructions; }

} // namespace mlir::ssm::emulator
