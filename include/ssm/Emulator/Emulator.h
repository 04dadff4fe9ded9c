#ifndef SSM_EMULATOR_EMULATOR_H
#define SSM_EMULATOR_EMULATOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace mlir::gpu {
class GPUModuleOp;
} // namespace mlir::gpu

namespace mlir::ssm {

/// Host memory that stands in for global memory. Regions may overlap.
struct MemoryRegion {
  /// What error messages call it.
  std::string name;
  const void *begin = nullptr;
  /// In bytes; for a strided view, its whole span.
  uint64_t size = 0;
  bool writable = false;
};

/// One launch on a one-dimensional grid.
struct EmulatedLaunch {
  llvm::StringRef kernel;
  int64_t blocks = 0;
  int64_t threads = 0;
  int64_t sharedBytes = 0;
  /// A slot for each parameter; a narrower value lies in the low bytes. That of
  /// a tensor map holds the address of a `TensorMapDescription`.
  llvm::ArrayRef<uint64_t> parameters;
  /// All the global memory that the kernel may touch.
  llvm::ArrayRef<MemoryRegion> memory;
};

/// What the launches of one kernel did so far.
struct KernelStatistics {
  /// Shared-memory accesses, each counted once for the warp that made it.
  uint64_t sharedAccesses = 0;
  /// Wavefronts above the fewest that the accesses' widths allow.
  uint64_t extraWavefronts = 0;
  /// Each op that had a bank conflict, as "name at location", once.
  std::vector<std::string> conflictingOps;
  /// The kernel's `ssm.bank_conflicts`: how many such ops the compiler expects.
  int64_t predictedConflictingOps = 0;
};

/// Runs per-thread code on the CPU and checks it; see docs/checking.md.
/// One thread at a time may use an emulator.
class Emulator {
public:
  /// Copies what it needs: the module and its context may be destroyed
  /// afterwards. `seed` picks the order of blocks, warps and lanes.
  static llvm::Expected<std::unique_ptr<Emulator>>
  create(gpu::GPUModuleOp module, uint64_t seed = 0);
  ~Emulator();

  /// Runs the launch to its end or its first fault. A kernel is compiled when
  /// it is first launched.
  llvm::Error launch(const EmulatedLaunch &launch);

  /// By kernel name.
  const std::map<std::string, KernelStatistics> &getStatistics() const;

private:
  struct Impl;
  explicit Emulator(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl;
};

} // namespace mlir::ssm

#endif // SSM_EMULATOR_EMULATOR_H
