// Fills in a workload: op by op in DescribeOps.cpp, and then as a whole.

#ifndef SSM_LIB_SCHEDULE_WORKDESCRIBER_H
#define SSM_LIB_SCHEDULE_WORKDESCRIBER_H

#include "DescribeWork.h"
#include "ssm/Schedule/Windows.h"

namespace mlir::ssm {

class WorkDescriber {
public:
  WorkDescriber(Block *body, const AxisTable &table,
                const AxisAnalysis &analysis)
      : body(body), table(table), analysis(analysis),
        walked(table.getWalkedAxis(body)),
        windows(findWindows(body, table, analysis)) {}

  Workload run();

private:
  int getNumber(StringAttr axis);
  AxisMask getMask(ArrayRef<StringAttr> axes);
  AxisMask getMask(Value value);
  AxisMask getMask(Operation *op);
  AxisMask addTwins(AxisMask axes);
  Workload::Arithmetic &getArithmetic(AxisMask axes);

  void describe(Operation *op);
  template <typename AccessOp>
  void describeAccess(AccessOp op);
  void describeScan(ScanOp scan);
  void describeContract(ContractOp contract);
  void describeSolve(SolveOp solve);
  void describeCarry(CarryOp carry);
  void describeMimo(MimoChunkOp mimo, bool isGradient);
  void countUses(Value value);
  void countKept(ArrayRef<Operation *> earlier, ArrayRef<Operation *> later,
                 int Workload::Arithmetic::*count);
  bool savesAcrossDirections();
  bool isSeparable(Operation *op, StringAttr axis);
  void restrictTiles();

  Block *body;
  const AxisTable &table;
  const AxisAnalysis &analysis;
  StringAttr walked;
  Windows windows;
  /// The access that stands for the windows of each leader.
  DenseMap<Operation *, size_t> rows;
  Workload work;
  DenseMap<StringAttr, int> numbers;
  SmallVector<Operation *> ops;
  DenseSet<Value> inverted;
  DenseMap<std::pair<Operation *, StringAttr>, bool> separable;
};

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_WORKDESCRIBER_H
