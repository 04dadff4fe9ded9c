// Lengths and batches are not known at compile time, so schedules are priced on
// a spread of calls.

#ifndef SSM_LIB_SCHEDULE_SAMPLECALLS_H
#define SSM_LIB_SCHEDULE_SAMPLECALLS_H

#include "CostModel.h"
#include "ssm/Schedule/AxisTable.h"
#include "ssm/Schedule/Scheduler.h"

namespace mlir::ssm {

/// Calls from a few long rows to many short ones.
std::vector<SampleCall> listSampleCalls(KernelOp kernel, const Workload &work);

/// The extents that a sample call gives a kernel's run-time axes.
class SampleSizes {
public:
  /// `work` is the whole kernel's, before any axis is split.
  SampleSizes(KernelOp kernel, const Workload &work, const SampleCall &call);

  /// One for each axis of a launch's `work`.
  SmallVector<double> getExtents(const Workload &work, const AxisTable &table,
                                 const Target &target) const;
  /// As in "b=8 t=4096 c=2048".
  std::string str() const;

  double weight;

private:
  std::optional<double> evaluate(Value value, const AxisTable &table,
                                 const Target &target) const;
  double evaluate(StringAttr axis, const AxisTable &table,
                  const Target &target) const;

  MLIRContext *context;
  llvm::MapVector<StringAttr, int64_t> given;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_SAMPLECALLS_H
