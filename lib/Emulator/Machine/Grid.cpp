// Schedules the blocks of a launch.

#include "Machine.h"

#include <numeric>

using llvm::Error;

namespace mlir::ssm::emulator {

/// How many blocks run at once if they communicate. With several, a look-back
/// also meets predecessors that have not finished.
static constexpr uint64_t residentBlocks = 4;

Error runGrid(Program &program, const EmulatedLaunch &launch,
              std::mt19937_64 &random, KernelStatistics &statistics) {
  Grid grid{program, launch, random, statistics, GlobalMemory(launch.memory)};
  uint64_t count = launch.blocks;
  if (count == 0)
    return Error::success();

  // A step coprime to the count visits every block once, with no table.
  uint64_t step = random() % count + 1, next = random() % count, started = 0;
  while (std::gcd(step, count) != 1)
    ++step;
  auto startNext = [&](Block &block) {
    block.start(next);
    next = (next + step) % count;
    ++started;
  };

  std::vector<std::unique_ptr<Block>> resident(
      std::min(count, program.blocksCommunicate ? residentBlocks : 1));
  for (std::unique_ptr<Block> &block : resident) {
    block = std::make_unique<Block>(grid);
    startNext(*block);
  }

  auto isSpinning = [&](const std::unique_ptr<Block> &block) {
    return block->spinner && block->spinner->progressSeen == grid.progress;
  };
  while (!resident.empty()) {
    size_t chosen = random() % resident.size();
    Block &block = *resident[chosen];
    if (Error error = block.advance())
      return error;
    if (block.isFinished()) {
      block.spinner = nullptr;
      if (started < count)
        startNext(block);
      else
        resident.erase(resident.begin() + static_cast<ptrdiff_t>(chosen));
    } else if (llvm::all_of(resident, isSpinning)) {
      return block.fault(block.spinner->getActor(), *block.spinSite,
                         "endless spin: no running block writes what the "
                         "thread waits for");
    }
  }
  return Error::success();
}

} // namespace mlir::ssm::emulator
