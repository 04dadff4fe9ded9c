// The schedules of a loop of GEMMs.

#include "CostModel.h"
#include "Roles.h"
#include "ScheduleLister.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::listing;

void ScheduleLister::listGemmLoops() {
  auto [state, rows, columns, summed, row, column] = work.findStateSides();
  auto setSide = [&](int axis, AxisMask side, int64_t wanted) {
    if (axis == Workload::noAxis)
      return;
    const Workload::Axis &own = work.axes[axis];
    int64_t volume = work.getStaticVolume(side);
    if (own.bound)
      wanted = std::max(own.isTileable ? std::min(volume, wanted) : volume,
                        warpRows);
    current.tiles.erase(own.name);
    if (own.bound ? wanted != volume : own.isTileable)
      current.tiles[own.name] = std::max<int64_t>(
          std::max<int64_t>(own.bound, 1) * wanted / volume, 1);
  };

  constexpr int64_t largeState = 8192;
  current.hoist = !work.crowdsRegisters &&
                  !(work.solves && work.getStaticVolume(state) > largeState);
  setSide(column, columns, work.getStaticVolume(columns));
  int64_t ranks = work.getStaticVolume(summed);
  // The warps of a block, and the blocks of an SM: together they fill its
  // registers. A backward pass holds twice the accumulators, and only a small
  // state leaves room for a third block.
  constexpr int64_t smallState = 2048;
  SmallVector<std::pair<int, int>> blocks = {{8, 1}};
  if (!work.hasIndependentChunks &&
      !(work.readsCheckpoints && work.getStaticVolume(state) > 2 * smallState))
    blocks.insert(blocks.begin(), {4, 2});
  if (!work.hasIndependentChunks && !work.crowdsRegisters &&
      work.getStaticVolume(state) <= smallState) {
    // More segments are worth their summaries, as each block mostly waits.
    if (current.strategy == Strategy::Chunked)
      blocks.clear();
    blocks.emplace_back(4, 3);
  }
  // Blocks that share out a state's rows each repeat the work that lacks them.
  constexpr size_t fewGemms = 4;
  bool hasManyGemms =
      work.hasIndependentChunks || (work.chunk && work.gemms.size() > fewGemms);
  int64_t mostRows = hasManyGemms ? 2 * groupRows : groupRows;
  // A walk back holds a state and its gradient.
  if (work.readsCheckpoints &&
      mostRows * work.getStaticVolume(columns) > 2 * largeState)
    mostRows = groupRows;
  // Each doubling of a solve adds two GEMMs in series, on four times the area.
  // Without warpgroups, a forward pass's operands all pass through registers.
  bool isShort = work.chunk
                     ? work.solves && work.isChunkFlexible
                     : !target.hasWarpgroupMma() && !work.hasIndependentChunks;
  int64_t mostSteps = isShort ? groupRows / 2 : std::max(work.chunk, groupRows);
  // A ring's copies of single elements pass through registers. A forward pass
  // can spare those for one operand.
  bool lacksRing =
      llvm::count_if(work.accesses, [&](const Workload::Access &access) {
        return !current.aligned && !access.isStore && !access.isAligned &&
               access.elementBytes < 4 &&
               (!exactStrides || access.contiguous == work.walked) &&
               work.getStaticVolume(access.axes) >= warpRows;
      }) > (work.hasIndependentChunks || work.readsCheckpoints ? 0 : 1);
  int64_t fewestSteps = work.isChunkFlexible        ? 2
                        : work.hasIndependentChunks ? 4
                                                    : warpRows;
  // A state that is also an operand has a copy, which in tf32 is as large.
  bool isCopiedWhole =
      work.gemms.size() > 1 && work.gemms.front().elementBytes == 4;
  int64_t mostHeld = isCopiedWhole ? 64 : 128;
  // Warpgroups read tf32 from further tiles, which leave no room for a second
  // block.
  bool fillsShared = isCopiedWhole && work.chunk && target.hasWarpgroupMma() &&
                     exactStrides && work.getStaticVolume(state) > largeState;
  // The estimates do not show how much it costs to spill a state.
  auto listBlocks = [&, all = state] {
    int64_t volume = Workload::getVolume(all, getTileSizes(work, current));
    return llvm::filter_to_vector(blocks, [&](std::pair<int, int> block) {
      return block.first == 8 || volume <= block.first * lanesInWarp * mostHeld;
    });
  };
  // A loop that only updates the state has room for a warpgroup's rows.
  for (int64_t stateRows :
       powers(work.gemms.size() == 1 ? groupRows : warpRows, mostRows)) {
    setSide(row, rows, stateRows);
    for (int64_t chunkRows : powers(fewestSteps, mostSteps)) {
      current.chunk =
          work.chunk ? chunkRows : std::max<int64_t>(chunkRows / ranks, 2);
      current.chunk = work.getChunk(current);
      for (auto [warps, occupancy] : listBlocks())
        for (auto [stages, stall] : {std::pair(1, 0), {2, 0}, {1, 1}, {0, 0}}) {
          std::tie(current.warps, current.occupancy, current.stages,
                   current.stall) = std::tuple(warps, occupancy, stages, stall);
          if (!(stages && lacksRing) && !(occupancy > 1 && fillsShared) &&
              !llvm::is_contained(listed, current))
            listed.push_back(current);
          if (!target.hasTensorCopies() || !exactStrides)
            continue;
          for (const Schedule &roles : listRoles(work, current))
            if (!llvm::is_contained(listed, roles))
              listed.push_back(roles);
        }
    }
  }
}
