#ifndef SSM_LIB_SCHEDULE_PROFILE_H
#define SSM_LIB_SCHEDULE_PROFILE_H

#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"

namespace mlir::ssm {

/// The features of a launch's work that the choice of a schedule rests on.
struct Profile {
  /// Profiles the ops of `body`: a launch's, or a kernel's that has none yet.
  Profile(Block *body, StringAttr walked, const AxisTable &table,
          const AxisAnalysis &analysis);

  StringAttr walked;
  /// The ops along the walked axis.
  SmallVector<ScanOp> scans;
  MimoChunkOp mimo;
  bool hasMimoGradient = false;
  CarryOp carry;
  ContractOp contract;

  /// The tile sizes of the static axes of the largest value, and of the
  /// operands that meet in it.
  llvm::MapVector<StringAttr, int64_t> statics;
  /// The static axes that some op works across, so a block must hold whole.
  AxisSet whole;
  /// Those along which the largest input repeats, and all work on it too.
  AxisSet repeating;
  /// The run-time axis to tile, if any.
  StringAttr row;
  /// The most elements that any value has at one position of it.
  int64_t widestAlongRow = 1;
  /// Whether it numbers the rows of one of a contraction's operands.
  bool isGemmOverRow = false;
  /// The axis along which most bytes are contiguous, and their element size.
  StringAttr contiguous;
  int64_t elementBytes = 4;
  /// Whether a carry loads or stores, as well as computing.
  bool carryAccesses = false;
  /// Whether no float is loaded, so that a block has little to do.
  bool onlyFills = true;
  bool loadsOnlyScratch = true;
  /// Whether some access has a static axis that the largest value lacks.
  bool hasOtherStatics = false;
  /// Whether each buffer that is stored to has at most one run-time axis.
  bool storesParameters = true;
  /// Whether the largest value goes to or from memory.
  bool isMemoryBound = false;
  /// Whether the positions of the walked axis are an earlier launch's blocks.
  bool isBetweenLaunches = false;

  /// The elements of the largest value at one position of the run-time axes.
  int64_t getStaticVolume() const;
  bool hasBothDirections() const;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_PROFILE_H
