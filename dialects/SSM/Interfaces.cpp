// What the ops answer through their interfaces.

#include "SSM/SSMOps.h"

using namespace mlir;
using namespace mlir::ssm;

#include "SSM/SSMInterfaces.cpp.inc"

using Names = SmallVector<StringAttr>;

void SumOpInterface::setAxes(ArrayRef<StringAttr> axes) {
  setAxesAttr(getAxesAttr(getContext(), axes));
}

Names ReduceOp::getCrossedAxes() { return getAxisNames(getAxes()); }
Names ContractOp::getCrossedAxes() { return getAxisNames(getAxes()); }
Names SolveOp::getCrossedAxes() { return {getRowsAttr(), getColumnsAttr()}; }
Names ScanOp::getCrossedAxes() { return {getAxisAttr()}; }
Names RecurrenceOp::getCrossedAxes() { return {getAxisAttr()}; }
Names CarryOp::getCrossedAxes() { return {getAxisAttr()}; }
Names TakeOp::getCrossedAxes() { return {getAxisAttr()}; }
Names MimoGradientOp::getCrossedAxes() { return getForward().getCrossedAxes(); }

Names MimoChunkOp::getCrossedAxes() {
  Names axes{getAxisAttr()};
  for (ArrayAttr group : {getKeys(), getValues(), getRanks()})
    llvm::append_range(axes, getAxisNames(group));
  if (getAngles() != getPairs())
    axes.push_back(getAnglesAttr());
  return axes;
}

Names AxisOp::getInternalAttrNames() {
  return {getBlocksAttrName(), getTileAttrName()};
}
Names RequireOp::getInternalAttrNames() { return {getAssumedAttrName()}; }
Names StoreOp::getInternalAttrNames() { return {getEachChunkAttrName()}; }
Names ScanOp::getInternalAttrNames() { return {getLookBackAttrName()}; }
Names CarryOp::getInternalAttrNames() { return {getSummaryAttrName()}; }
Names MimoChunkOp::getInternalAttrNames() {
  return {getSummaryAttrName(), getTurnsKeysAttrName()};
}
