#ifndef SSM_LIB_CONVERSION_SSMTOTILE_HOSTBUILDER_H
#define SSM_LIB_CONVERSION_SSMTOTILE_HOSTBUILDER_H

#include "Plan/PlanOps.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Schedule/AxisTable.h"

namespace mlir::ssm {

/// Where a buffer is, as the host knows it.
struct BufferPlace {
  Value address;
  /// For each axis; the strides are in elements.
  SmallVector<Value> strides, extents;
  Type storage;
  /// The buffer's name if it is updated in place.
  StringAttr inPlace;
  /// Whether it is too small to be worth a demand on the length of its rows.
  bool isMinor = false;
  /// The axis of a scratch buffer along which the sequences lie side by side.
  StringAttr packed;
};

/// Writes the host's side of a kernel: its `plan.func`.
class HostBuilder {
public:
  HostBuilder(KernelOp kernel, const AxisTable &table);

  /// Inserts ahead of the launches.
  FoldingBuilder &getBuilder() { return builder; }
  bool owns(Value value) const { return value.getParentBlock() == body; }

  /// The plan's copy of a host value of the kernel.
  Value convert(Value value);
  Value getExtent(StringAttr axis);
  Value getLargestExtent(StringAttr axis);
  BufferPlace getPlace(Value buffer);
  /// The same memory as 32-bit pairs of neighbours along its contiguous axis.
  BufferPlace pairElements(BufferPlace place);

  /// Makes the plan hold only for calls in which `value` is such a multiple.
  void assumeMultiple(Value value, int64_t factor);
  void assumeNonEmpty(Value extent);

private:
  BufferPlace placeArgument(Value buffer);
  BufferPlace placeScratch(Value buffer);

  KernelOp kernel;
  const AxisTable &table;
  FoldingBuilder builder;
  plan::FuncOp function;
  Block *body;
  IRMapping converted;
  DenseMap<StringAttr, Value> extents;
  DenseMap<Value, BufferPlace> places;
  DenseSet<std::pair<Value, int64_t>> assumed;
};

} // namespace mlir::ssm

#endif // SSM_LIB_CONVERSION_SSMTOTILE_HOSTBUILDER_H
