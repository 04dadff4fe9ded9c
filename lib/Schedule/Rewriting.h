// Steps that several scheduling passes share.

#ifndef SSM_LIB_SCHEDULE_REWRITING_H
#define SSM_LIB_SCHEDULE_REWRITING_H

#include "SSM/Schedule.h"
#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::ssm {

/// Calls `rewrite` on each launch that has a schedule, until one fails.
LogicalResult
forEachScheduled(KernelOp kernel,
                 function_ref<LogicalResult(LaunchOp, Schedule &)> rewrite);

void setSchedule(LaunchOp launch, const Schedule &schedule);

/// The operands of `op`, and those in its regions that come from outside it.
SmallVector<OpOperand *> getAllOperands(Operation *op);

/// The ops in `block` that `roots` depend on, roots included, in program order.
SmallVector<Operation *> getCone(Block *block, ArrayRef<Operation *> roots);

/// Moves all but the declarations and the host's arithmetic into a launch.
LaunchOp createLaunch(KernelOp kernel);

/// Whether `op` passes a state along an axis that a loop must walk.
bool isRecurrence(Operation *op, const AxisTable &table);

/// The work that a candidate's schedule is for: the last launch with a
/// recurrence, or the whole of a kernel that has no launches yet.
Block *findMainWork(KernelOp kernel, const AxisTable &table);

void eraseUnused(Block *block);

/// The members of a scan's tuple whose earlier value affects a used result.
llvm::SmallBitVector getLiveMembers(ScanOp scan);

/// A scan with the combiner and direction of `model`.
ScanOp buildScanLike(FoldingBuilder &builder, ScanOp model, StringAttr axis,
                     ValueRange inputs, ValueRange inits, bool exclusive);

/// A scan of f32 members, from `inits`, whose combiner `combine` builds.
ScanOp buildScan(
    FoldingBuilder &builder, StringAttr axis, ValueRange inputs,
    ValueRange inits, ArrayRef<float> identity, bool reverse,
    function_ref<SmallVector<Value>(FoldingBuilder &, ValueRange, ValueRange)>
        combine);

/// A carry along `axis` with an empty body and that many f32 outputs first.
CarryOp buildCarry(FoldingBuilder &builder, StringAttr axis, int64_t chunk,
                   bool reverse, ValueRange inputs, ValueRange inits,
                   TypeRange outputs);

/// The decay of a mimo_chunk's step, clamped, as a power of two.
Value buildLog2Decay(FoldingBuilder &builder, Value logDecay);
Value buildExp2(FoldingBuilder &builder, Value exponent);

/// A scratch buffer, with a way to name the current position in it.
class Scratch {
public:
  /// Holds a value over `axes`. A `counter` axis is indexed by the caller.
  Scratch(AxisTable &table, Type type, const AxisSet &axes, StringAttr walked,
          StringAttr counter = {});

  void setStorage(std::optional<Type> storage);
  /// Stores bf16 if the kernel's first output does. It suits values that are
  /// rounded once and not passed on from chunk to chunk.
  void narrowLikeOutput();

  StoreOp store(FoldingBuilder &builder, Value value, Value count = {}) const;
  Value load(FoldingBuilder &builder, Value count = {}) const;
  /// Loads from `index` along `axis`, as a take does.
  Value gather(FoldingBuilder &builder, StringAttr axis, Value index,
               Value fallback) const;

private:
  SmallVector<Value> buildIndices(FoldingBuilder &builder, Value count) const;

  /// A flag is stored as an integer.
  Value widen(FoldingBuilder &builder, Value value) const;
  Value narrow(FoldingBuilder &builder, Value value) const;

  Type type;
  SmallVector<StringAttr> axes;
  StringAttr counter;
  Value buffer;
};

/// Stores `value` to a new scratch buffer and loads it back, so that the load
/// can move to a later launch.
Value passThroughScratch(Value value, AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_REWRITING_H
