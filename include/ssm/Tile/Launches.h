// What the passes on `tile.launch` share.

#ifndef SSM_TILE_LAUNCHES_H
#define SSM_TILE_LAUNCHES_H

#include "SSM/Schedule.h"
#include "ssm/Layout/Fragments.h"
#include "ssm/Layout/SharedAccess.h"
#include "ssm/Tile/Space.h"

namespace mlir::ssm::tile {

/// A launch or one of its roles, with its attributes decoded.
struct Launch {
  LaunchOp op;
  /// That op, or the role.
  Operation *root;
  Schedule schedule;
  Space space;
  /// The axes along which some view is contiguous.
  Coord contiguous = 0;
  /// Those along which windows slide.
  Coord slid = 0;

  Block &getBody() const { return root->getRegion(0).front(); }
  bool isRole() const { return root != op; }
  /// A role, as if it were a launch of its warps alone.
  Launch getRole(RoleOp role) const;
  /// The warps of the whole block.
  int64_t countWarps() const;

  /// Whether a thread runs `inner` where it stands, and not when it needs one
  /// of its elements.
  bool isEager(Operation *inner) const;
  /// Whether `value` is known for any iteration of a loop, before that runs.
  static bool dependsOnPositionAlone(Value value);
  /// Whether `load` is one that its loop fetches ahead, into shared memory.
  bool isStaged(LoadOp load) const;
  /// How many elements each thread computes, which measures its unrolled code.
  uint64_t countElements() const;
  /// The layout in which consecutive threads touch consecutive runs of `view`.
  LinearLayout getCoalescedLayout(ViewOp view) const;
  /// How a read, a write or a copy touches shared memory.
  SharedUse getSharedUse(Operation *access) const;
  /// The best map from offsets to positions for a shared tile's accesses.
  LinearLayout chooseSwizzle(Value buffer) const;
  /// What they cost under such a map; the maximum if a copy cannot write it.
  uint64_t getSharedCost(Value buffer, const LinearLayout &layout) const;
  void setSharedLayout(Value buffer, const LinearLayout &layout) const;
  /// The sides of the box in which the copy engine fills a shared tile.
  SmallVector<Coord> getBox(Value buffer) const;
  GemmBits getGemmBits(MmaOp mma) const;
  /// The warp axes of the warps that lie side by side along a scan.
  Coord getWarpsAlong(ScanOp scan) const;
};

/// The operands by which `op` reads shared tiles, each with its ring's slot.
SmallVector<std::pair<Value, MutableOperandRange>>
getSharedReads(Operation *op);

/// Has `op` read that slot wherever it reads `ring`.
void assignReadSlots(Operation *op, Value ring, Value slot);

/// Ahead of `reader`, and of the GEMMs that are issued together with it.
Operation *findAwaitPoint(Operation *reader);

/// The loop that the roles share. Earlier ones may search for its bounds.
LoopOp getLoop(RoleOp role);

/// Whether roles share `buffer`.
bool isChannel(Value buffer);

bool holdsBarrier(Operation *op);

/// Which operand of a GEMM `value` is, if any.
StringAttr findGemmOperand(Value value);

/// How far along its axis the element of `window` at `coord` lies from the
/// first.
int64_t getDistance(const Space &space, WindowOp window, Coord coord);

/// Calls `rewrite` on each launch under `root`, until one fails.
LogicalResult
forEachLaunch(Operation *root,
              function_ref<LogicalResult(const Launch &)> rewrite);

/// The same for each role, and for each launch that has none.
LogicalResult forEachRole(Operation *root,
                          function_ref<LogicalResult(const Launch &)> rewrite);

/// Erases the ops under `root` that have no effect and no user.
void eraseDeadOps(Operation *root);

/// The view that a load, a store or a copy touches; null for any other op.
ViewOp getView(Operation *op);

} // namespace mlir::ssm::tile

#endif // SSM_TILE_LAUNCHES_H
