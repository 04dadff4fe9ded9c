#ifndef SSM_ANALYSIS_AXISANALYSIS_H
#define SSM_ANALYSIS_AXISANALYSIS_H

#include "SSM/SSMOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ssm {

using AxisSet = llvm::SmallSetVector<StringAttr, 8>;

/// Infers the axes that each value of a kernel varies over.
///
/// A factored axis never appears; its factors do. Every result of a scan varies
/// over the axes of all its operands, and the prefixes over the scanned axis
/// too. A carried state varies over the least set that its initial and next
/// values allow. The fresh axis of a carry with chunks of 1 never appears, nor
/// does the walked axis inside a carry. `ssm.extent` and `ssm.index` of an axis
/// also vary over whatever its declared extent varies over.
class AxisAnalysis {
public:
  explicit AxisAnalysis(KernelOp kernel);

  /// The axes of `value`, which must have existed when the analysis ran.
  const AxisSet &getAxes(Value value) const;
  bool variesOver(Value value, StringAttr axis) const {
    return getAxes(value).contains(axis);
  }

private:
  DenseMap<Value, AxisSet> axes;
};

} // namespace mlir::ssm

#endif // SSM_ANALYSIS_AXISANALYSIS_H
