// What a launch holds and does, free of ops, for the cost model to price.

#ifndef SSM_LIB_SCHEDULE_WORKLOAD_H
#define SSM_LIB_SCHEDULE_WORKLOAD_H

#include "SSM/Schedule.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/bit.h"

#include <string>

namespace mlir::ssm {

/// A set of a workload's axes, with a bit for each.
using AxisMask = uint64_t;

struct Workload {
  static constexpr int noAxis = -1, mostAxes = 62;
  /// In a mask, it marks work that each iteration of the loop repeats.
  static constexpr AxisMask inLoop = AxisMask{1} << 63;

  struct Axis {
    std::string name;
    /// The tile that covers a static axis; 0 for a run-time one.
    int64_t bound = 0;
    /// Whether a schedule may choose its tile. Otherwise a block has the whole
    /// of a static axis, and one position of a run-time one.
    bool isTileable = true;
    /// The axis whose tile this one is a second name for.
    int twin = noAxis;
  };

  /// All the elementwise ops on values over the same axes.
  struct Arithmetic {
    AxisMask axes = 0;
    /// The instructions for an element, and those of them that need the SFU.
    double instructions = 0, special = 0;
    /// How many of the values are used over more axes.
    int broadcast = 0;
    /// How many stay in registers throughout the loop; while threads exchange
    /// a scan's sums; and from a scan to one in the other direction.
    int invariant = 0, keptByScan = 0, keptByReplay = 0;
  };

  struct Access {
    AxisMask axes = 0;
    /// The axes that step through memory, innermost first.
    llvm::SmallVector<int, 6> order;
    /// The first of them, if its stride is 1.
    int contiguous = noAxis;
    /// Whether that axis is the whole of a row, so that the next one follows
    /// on.
    bool spansRow = false;
    /// The taps of a window, which slides along the workload's axis for that.
    AxisMask window = 0;
    /// How many positions beyond its own a run of them reads, and for how many
    /// loads at different shifts it stands.
    int reach = 0, shifts = 1;
    int elementBytes = 4;
    bool isStore = false;
    /// Whether a copy to shared memory can run ahead of the loop.
    bool canPrefetch = false;
    /// Whether its rows are aligned whatever the call, as a scratch buffer's.
    bool isAligned = false;
  };

  struct Scan {
    AxisMask axes = 0;
    int along = noAxis;
    /// The members of the tuple, and those that one step passes to the next.
    int members = 0, carried = 0;
    /// The instructions of the combiner, those that the carried members need,
    /// and those that need the SFU.
    double whole = 0, live = 0, special = 0;
    bool reverse = false;
  };

  struct Sum {
    AxisMask axes = 0, summed = 0;
  };

  /// A value that threads read at positions other than their own.
  struct Exchange {
    AxisMask source = 0, result = 0;
  };

  struct Gemm {
    AxisMask left = 0, right = 0, summed = 0;
    int elementBytes = 2;
    /// Whether the right operand is computed, and so needs a shared tile.
    bool computesRight = false;
  };

  llvm::SmallVector<Axis> axes;
  llvm::SmallVector<Arithmetic> arithmetic;
  llvm::SmallVector<Access> accesses;
  llvm::SmallVector<Scan> scans;
  llvm::SmallVector<Sum> sums;
  llvm::SmallVector<Exchange> exchanges;
  llvm::SmallVector<Gemm> gemms;
  /// The values that one iteration passes to the next, other than scans'.
  llvm::SmallVector<AxisMask> states;

  int walked = noAxis;
  /// The axis along which windows slide, and all of their taps.
  int slid = noAxis;
  AxisMask taps = 0;
  /// The length of a chunk, if a carry gives it, and whether a schedule may
  /// choose a shorter one.
  int64_t chunk = 0;
  bool isChunkFlexible = false;
  /// The axes that a carry sums over, but can be cut along all the same: each
  /// block then gives a part of some outputs.
  AxisMask separable = 0;
  /// Whether a carry's state has a matrix for its decay.
  bool mixesState = false;
  /// Whether a carry solves a triangular system, and whether it reads the
  /// states that an earlier walk saved.
  bool solves = false, readsCheckpoints = false;
  /// The axes of the value with the most elements.
  AxisMask largest = 0;
  /// Whether the loop's work is shared out so that each chunk has a block, and
  /// launches of their own walk the states.
  bool hasIndependentChunks = false;
  /// Whether the GEMMs' operands take so much arithmetic that no registers are
  /// left for addresses.
  bool crowdsRegisters = false;
  /// Whether all that passes from one direction to the other is small.
  bool savesAcrossDirections = false;
  /// Whether most calls give most blocks nothing to do.
  bool isMostlyIdle = false;

  static AxisMask getBit(int axis) {
    return axis == noAxis ? 0 : AxisMask{1} << axis;
  }
  /// The numbers of the axes in `mask`.
  static llvm::SmallVector<int, 8> list(AxisMask mask) {
    llvm::SmallVector<int, 8> numbers;
    for (mask &= ~inLoop; mask; mask &= mask - 1)
      numbers.push_back(llvm::countr_zero(mask));
    return numbers;
  }

  /// The elements of a value over `mask`, where each axis has one of `sizes`.
  static int64_t getVolume(AxisMask mask, llvm::ArrayRef<int64_t> sizes);

  int64_t getChunk(const Schedule &schedule) const;
  bool isStatic(int axis) const { return axes[axis].bound && axis != walked; }
  /// The elements of a value at one position of the run-time axes.
  int64_t getStaticVolume(AxisMask mask) const;
  /// The access that moves the most bytes, or null if there is none.
  const Access *findHeaviestAccess() const;
  /// Whether the largest value goes to or from memory.
  bool isStreamed() const;
  /// Whether the heaviest access is contiguous along the walk.
  bool isAlongWalk() const;
  bool scansAlongWalk() const;
  /// A look-back gives each chunk of a scan a block instead.
  bool hasLoop(Strategy strategy) const {
    return walked != noAxis &&
           (strategy != Strategy::LookBack || !scansAlongWalk());
  }
  /// Whether the states of scans in both directions meet, so that a chunk of
  /// one's is recomputed from a checkpoint and held.
  bool replays() const;
  /// Whether a state passes from one iteration's GEMMs to the next's.
  bool carriesGemms() const;

  /// The largest state, and its axes in the GEMM that updates it.
  struct StateSides {
    AxisMask state = 0, rows = 0, columns = 0, summed = 0;
    /// The longest of each side.
    int row = noAxis, column = noAxis;
  };
  StateSides findStateSides() const;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_WORKLOAD_H
