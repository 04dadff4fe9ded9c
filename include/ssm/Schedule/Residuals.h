// What a training forward saves for its backward.
//
// The two are compiled apart, and a call of each picks its own candidate. So
// the layout of the residuals is fixed first, and no schedule changes it.

#ifndef SSM_SCHEDULE_RESIDUALS_H
#define SSM_SCHEDULE_RESIDUALS_H

#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/AxisTable.h"
#include "ssm/Schedule/Scheduler.h"

namespace mlir::ssm {

/// The argument that holds them, as f32 rows. A row has an element for each
/// step between checkpoints, so a backward refuses those of another interval.
inline constexpr StringLiteral residualsName = "residuals";
inline constexpr std::array<StringLiteral, 2> residualAxes = {
    "residuals.row", "residuals.interval"};

/// The unit of the offsets of the scratch buffers that lie in that argument.
inline constexpr int64_t residualPageBytes = 256;

inline bool isResidual(Value buffer) {
  Operation *scratch = buffer.getDefiningOp();
  return scratch &&
         scratch->hasAttr(SSMDialect::ResidualAttrHelper::getNameStr());
}

/// The argument or axis that a variant's word is about.
inline StringRef getBoundName(StringRef word) {
  return word.take_front(word.find_first_of(".="));
}

/// What there is to save in `forward`, which is in core form for any strides.
/// It is an error if there is nothing.
FailureOr<ResidualLayout> describeResiduals(KernelOp forward);

/// Completes `layout` from the schedule that `backward` would get. It is an
/// error if the residuals would be too large.
LogicalResult chooseInterval(ResidualLayout &layout, KernelOp forward,
                             KernelOp backward, const Target &target,
                             const ScheduleWords &pinned);

/// Makes a candidate save or read them.
void addResiduals(Recipe &recipe, const ResidualLayout &layout);

/// The ops of `kernel` with that name that walk an axis.
SmallVector<WalkOpInterface> findWalks(KernelOp kernel, StringRef name,
                                       const AxisTable &table);

/// The last value of each state of `walk`, or null for one that is unused.
SmallVector<Value> getLastStates(Operation *walk);

/// Accesses to a buffer whose first axis numbers the chunks. A store fills each
/// other axis. A load reads those that are not `varying` at 0.
StoreOp storeResidual(FoldingBuilder &builder, Value value, Value buffer,
                      Value chunk, const AxisTable &table);
LoadOp loadResidual(FoldingBuilder &builder, Value buffer, Value chunk,
                    const AxisSet &varying, Value condition = {});

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_RESIDUALS_H
