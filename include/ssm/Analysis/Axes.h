// What a kernel declares about its axes.

#ifndef SSM_ANALYSIS_AXES_H
#define SSM_ANALYSIS_AXES_H

#include "ssm/Analysis/AxisAnalysis.h"

namespace mlir::ssm {

/// The axes of the `in` and `inout` buffers, whose extents a call gives. Those
/// of absent buffers count only until the kernel is specialised.
AxisSet getInputAxes(KernelOp kernel);

/// The declaration of `axis` in the kernel's own block, or null.
AxisOp findDeclaration(KernelOp kernel, StringAttr axis);

/// The extent of `axis`, if it is a constant.
std::optional<int64_t> getStaticExtent(KernelOp kernel, StringAttr axis);

/// The op that factors `axis`, or null.
FactorOp findFactoring(KernelOp kernel, StringAttr axis);

/// The kernel's declaration of packed batches, or null.
SequencesOp findSequences(KernelOp kernel);

/// The unfactored axes that make up `axes`, outermost first. The batch axis
/// stands for the axis of sequences.
AxisSet getLeafAxes(KernelOp kernel, ArrayRef<StringAttr> axes);

/// Whether the factors of `axis` have positions that lie past its end.
bool isPadded(KernelOp kernel, StringAttr axis);

/// The axes whose positions `op` combines or permutes.
SmallVector<StringAttr> getCrossedAxes(Operation *op);

/// The op that declares `axis` as a twin where `user` is, or null.
AxisOp findTwin(Operation *user, StringAttr axis);

/// The axis that `axis` is a twin of where `user` is, or else itself.
StringAttr getModelAxis(Operation *user, StringAttr axis);

/// The carry around `user` whose chunk `axis` or its model is, or null.
CarryOp findCarryOfChunk(Operation *user, StringAttr axis);

/// Whether `take` only gives its operand's axis a twin's name.
bool isRename(TakeOp take);

/// Builds `value` with the name `to` for its axis `from`.
Value createRename(ImplicitLocOpBuilder &builder, Value value, StringAttr from,
                   StringAttr to);

/// The twin of `axis` whose name ends in `suffix`, for ops beside `user`. It is
/// declared if need be.
StringAttr getOrCreateTwin(Operation *user, StringAttr axis, StringRef suffix);

/// Gives axes other names in `root` and in the ops within it.
void renameAxes(Operation *root, const DenseMap<StringAttr, StringAttr> &names);

/// Builds `0 <= index < extent(axis)`.
Value createInBounds(OpBuilder &builder, Location loc, Value index,
                     StringAttr axis);

/// Builds `condition && more`. Either may be null, for true.
Value createConjunction(OpBuilder &builder, Location loc, Value condition,
                        Value more);

/// Builds the condition that no padded axis among `axes` and their factors is
/// past its end. It is null if none is padded.
Value createIsNotPadding(OpBuilder &builder, Location loc, KernelOp kernel,
                         ArrayRef<StringAttr> axes);

} // namespace mlir::ssm

#endif // SSM_ANALYSIS_AXES_H
