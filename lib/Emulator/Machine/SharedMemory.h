#ifndef SSM_LIB_EMULATOR_MACHINE_SHAREDMEMORY_H
#define SSM_LIB_EMULATOR_MACHINE_SHAREDMEMORY_H

#include "Instruction.h"

#include <vector>

namespace mlir::ssm::emulator {

class Block;

constexpr unsigned maxWarps = 32;
constexpr unsigned warpgroupSize = 4;
constexpr unsigned maxMbarriers = 96;

/// Who makes an access: a thread, or a warp as a whole, as for `ldmatrix`.
struct Actor {
  static constexpr unsigned wholeWarp = warpSize;

  unsigned warp;
  unsigned lane;

  std::string describe() const;
};

/// A block's shared memory, with a race detector.
///
/// Each granule remembers its latest reads and writes with their warps' clocks.
/// Two accesses are ordered if one actor made both, or if barriers have brought
/// the later warp a clock past the earlier access. So a race is found whichever
/// way the schedule resolved it.
class SharedMemory {
public:
  struct Access {
    Actor actor;
    const Site &site;
    uint64_t address;
    unsigned bytes;
    unsigned alignment;
  };

  SharedMemory(Block &block, size_t bytes, unsigned granule);

  /// Fills the memory with a pattern that is NaN in every float type.
  void poison();

  llvm::Error read(const Access &access, std::byte *into);
  llvm::Error write(const Access &access, const std::byte *from);

  /// A write that stays in flight until `endAsyncWrite`. Till then its bytes
  /// may not be read, nor changed.
  llvm::Error beginAsyncWrite(const Access &access, const std::byte *from);
  /// Returns the bytes that were written.
  const std::byte *endAsyncWrite(const Access &access);

  /// A read through the async proxy. Its bytes may not be written until
  /// `endAsyncRead`.
  llvm::Error beginAsyncRead(const Access &access, std::byte *into);
  void endAsyncRead(const Access &access);

  /// A write through the async proxy. It is complete only for those who have
  /// seen the end of the current phase of the block's `mbarrier`th mbarrier.
  llvm::Error writeSignalling(const Access &access, unsigned mbarrier,
                              const std::byte *from);

  /// Counts the wavefronts of a warp's access to `bytes` bytes a lane, at the
  /// addresses in the lanes' first operands.
  void countWavefronts(Warp &warp, LaneMask lanes, Site &site, unsigned bytes);

private:
  struct Record {
    /// 0 if there was no access.
    uint32_t clock = 0;
    /// From `maxWarps` on, an mbarrier.
    uint32_t warp : 7 = 0;
    uint32_t lane : 6 = 0;
    uint32_t site : 19 = 0;
  };
  /// The last access, and one that is not ordered before it: from another warp
  /// if there is one, since that takes a wider barrier to order.
  struct History {
    Record last, concurrent;
  };
  struct Granule {
    History reads, writes;
  };
  /// They are kept apart from ordinary reads, which need a proxy fence.
  struct AsyncReads {
    uint32_t inFlight = 0;
    Record lastBegun;
    History ended;
  };
  class Observer;

  llvm::Error checkBounds(const Access &access, llvm::StringRef kind) const;
  /// Earlier accesses must be complete, and fenced too for the async proxy.
  llvm::Error checkNoReader(const Access &access, const Observer &observer,
                            size_t granule, bool isAsync) const;
  llvm::Error checkNoWriter(const Access &access, const Observer &observer,
                            size_t granule, llvm::StringRef kind,
                            bool isAsync) const;
  llvm::Error reportHazard(const Access &access, size_t granule,
                           llvm::StringRef kind, llvm::StringRef hazard,
                           Record earlier, llvm::StringRef reason) const;
  /// The first granule of an access and the one past its last.
  std::pair<size_t, size_t> getGranules(const Access &access) const;

  Block &block;
  unsigned granuleShift;
  std::vector<std::byte> data;
  std::vector<Granule> granules;
  std::vector<uint16_t> writesInFlight;
  /// Empty until the first asynchronous read.
  std::vector<AsyncReads> asyncReads;
};

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_SHAREDMEMORY_H
