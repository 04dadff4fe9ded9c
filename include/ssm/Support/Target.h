#ifndef SSM_SUPPORT_TARGET_H
#define SSM_SUPPORT_TARGET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::ssm {

/// What the compiler needs to know of a GPU architecture.
struct Target {
  llvm::StringLiteral name;
  /// Ten times the major version plus the minor.
  int capability;
  /// The most shared memory that one block may use, in bytes.
  int sharedMemoryLimit;
  /// What one SM can hold at once.
  int mostWarps, mostBlocks;

  /// The rest describe a typical card, for the cost model. An SM has that share
  /// of the memory's bandwidth, and does that many 16-bit multiply-adds.
  int processors;
  double megahertz, bytesPerCycle, productsPerCycle;
  static constexpr double warpgroupProductsPerCycle = 2048;

  bool hasStoreMatrix() const { return capability >= 90; }
  bool hasDependentLaunch() const { return capability >= 90; }
  /// Blackwell has them too, but its drivers can fault on maps such as ours,
  /// which overlap themselves and may lie in an allocation of under 128 KB.
  bool hasTensorCopies() const { return capability == 90; }
  bool hasWarpgroupMma() const { return capability == 90; }

  static llvm::ArrayRef<Target> all();
  static llvm::Expected<Target> lookup(llvm::StringRef name);
};

} // namespace mlir::ssm

#endif // SSM_SUPPORT_TARGET_H
