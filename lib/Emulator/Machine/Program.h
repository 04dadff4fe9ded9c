// What compiled host code and the machine that runs it know of each other.

#ifndef SSM_LIB_EMULATOR_MACHINE_PROGRAM_H
#define SSM_LIB_EMULATOR_MACHINE_PROGRAM_H

#include "Instruction.h"
#include "ssm/Emulator/Emulator.h"

#include <deque>
#include <random>

namespace mlir::ssm::emulator {

/// The shared-memory address of `@shared`. It is not 0, so that an access
/// through a null or slightly negative address is caught.
constexpr uint64_t sharedBase = 1024;

/// Where a thread passes an instruction its operands and finds the results.
/// Each operand starts a new 8-byte slot; the results are packed.
struct Exchange {
  static constexpr unsigned slotBytes = 8;
  /// The widest `wgmma` needs this many.
  static constexpr unsigned capacity = 144 * slotBytes;

  alignas(16) std::byte operands[capacity];
  alignas(16) std::byte results[capacity];
};

/// Called by a thread's code to run an instruction, unless `predicate` is 0.
void execute(Thread *thread, Site *site, uint32_t predicate);

/// One kernel, compiled for the host.
struct Program {
  using Entry = void(Thread *, Exchange *, const uint64_t *parameters);

  Entry *entry = nullptr;
  /// The code holds their addresses.
  std::deque<Site> sites;
  /// An upper bound on the code's stack frame.
  size_t frameBytes = 0;
  /// The narrowest shared-memory access, or 4 if that is less.
  unsigned sharedGranule = 4;
  /// The positions of the parameters that are tensor maps.
  std::vector<unsigned> tensorMaps;
  /// The blocks that share an SM's registers.
  unsigned occupancy = 1;
  /// Whether it uses atomics, so that its blocks may wait for each other.
  bool blocksCommunicate = false;
};

/// Runs every block of a launch, until the first fault.
llvm::Error runGrid(Program &program, const EmulatedLaunch &launch,
                    std::mt19937_64 &random, KernelStatistics &statistics);

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_PROGRAM_H
