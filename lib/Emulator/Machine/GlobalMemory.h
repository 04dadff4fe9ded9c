#ifndef SSM_LIB_EMULATOR_MACHINE_GLOBALMEMORY_H
#define SSM_LIB_EMULATOR_MACHINE_GLOBALMEMORY_H

#include "ssm/Emulator/Emulator.h"

namespace mlir::ssm::emulator {

/// The host memory that a launch may touch.
class GlobalMemory {
public:
  struct Access {
    uint64_t address;
    uint64_t bytes;
    uint64_t alignment;
    bool writes;
  };

  explicit GlobalMemory(llvm::ArrayRef<MemoryRegion> regions)
      : regions(regions) {}

  /// The memory of an access, or null if it is not allowed.
  std::byte *resolve(const Access &access) const;
  /// Why `resolve` refused an access.
  std::string explain(const Access &access) const;

private:
  llvm::ArrayRef<MemoryRegion> regions;
};

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_GLOBALMEMORY_H
