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
