#include "GlobalMemory.h"

#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm::emulator {

static uint64_t getOffset(const MemoryRegion &region, uint64_t address) {
  return address - reinterpret_cast<uintptr_t>(region.begin);
}

static bool contains(const MemoryRegion &region,
                     const GlobalMemory::Access &access) {
  uint64_t offset = getOffset(region, access.address);
  return offset < region.size && access.bytes <= region.size - offset;
}

std::byte *GlobalMemory::resolve(const Access &access) const {
  if (access.address & (access.alignment - 1))
    return nullptr;
  for (const MemoryRegion &region : regions)
    if (contains(region, access) && (region.writable || !access.writes))
      return static_cast<std::byte *>(const_cast<void *>(region.begin)) +
             getOffset(region, access.address);
  return nullptr;
}

std::string GlobalMemory::explain(const Access &access) const {
  std::string what =
      llvm::formatv("global {0} of {1} bytes", access.writes ? "write" : "read",
                    access.bytes);
  if (regions.empty())
    return llvm::formatv("out-of-bounds {0} at {1:x}", what, access.address);

  auto getDistance = [&](const MemoryRegion &region) -> uint64_t {
    if (contains(region, access))
      return 0;
    uint64_t offset = getOffset(region, access.address);
    return offset < region.size ? 1
                                : std::min(offset - region.size, -offset) + 1;
  };
  const MemoryRegion &nearest =
      *llvm::min_element(regions, [&](const auto &lhs, const auto &rhs) {
        return getDistance(lhs) < getDistance(rhs);
      });
  std::string where = llvm::formatv(
      "{0} at byte {1} of '{2}'", what,
      static_cast<int64_t>(getOffset(nearest, access.address)), nearest.name);
  if (!contains(nearest, access))
    return llvm::formatv("out-of-bounds {0}, which has {1} bytes", where,
                         nearest.size);
  if (access.address & (access.alignment - 1))
    return llvm::formatv(
        "misaligned {0}: the address must be a multiple of {1}", where,
        access.alignment);
  return where + ", which is read-only";
}

} // namespace mlir::ssm::emulator
