#ifndef SSM_LIB_INTERPRETER_EVALUATOR_H
#define SSM_LIB_INTERPRETER_EVALUATOR_H

#include "Arrays/Array.h"
#include "SSM/SSMOps.h"
#include "ScalarCode.h"
#include "ssm/Interpreter/Interpreter.h"

namespace mlir::ssm::interpreter {

/// One call of a kernel. Each value is an array over the axes it varies over.
///
/// An axis is *ragged* if its extent varies over other axes. Arrays are then as
/// long as its largest extent, and whatever crosses the axis or stores along it
/// leaves out the positions past the extent.
class Evaluator {
public:
  Evaluator(KernelOp kernel, const HostArguments &arguments);

  /// Checks the arguments, and runs the ops that do not depend on the buffers'
  /// contents. That settles the extents of the outputs.
  llvm::Error prepare();
  llvm::Expected<SmallVector<int64_t>> getShape(Value buffer);
  /// Runs the kernel, after `prepare`.
  llvm::Error run();

private:
  struct Axis {
    bool isRagged() const { return !extent.dimensions.empty(); }

    Dimension dimension;
    Array extent;
    /// The fresh axis of a carry with chunks of 1, which no array has.
    bool isUnit = false;
    /// The argument or op that gave the extent.
    std::string source;
  };
  /// What a launch or a carry's body may change for its own ops.
  struct Scope {
    DenseMap<StringAttr, Axis> axes;
    /// False where a ragged carry has already passed its last chunk.
    Array active{true};
  };
  struct Access {
    SmallVector<Array> indices;
    Array condition;
  };

  // Evaluator.cpp: arguments, blocks, axes and elementwise ops.
  llvm::Error bindBuffer(BlockArgument buffer, const HostTensor &tensor);
  llvm::Error bindScalar(BlockArgument scalar);
  llvm::Error evaluateBlock(Block &block);
  llvm::Error evaluateOp(Operation *op);
  llvm::Error evaluateElementwise(Operation *op);
  llvm::Error evaluate(AxisOp op);
  llvm::Error evaluate(ExtentOp op);
  llvm::Error evaluate(IndexOp op);
  llvm::Error evaluate(RequireOp op);
  llvm::Error evaluate(LaunchOp op);

  Axis makeAxis(int64_t size, Array extent);
  /// Fails unless all of `axes` are in scope, so that `getAxis` may be used.
  llvm::Error requireAxes(Operation *op, ArrayRef<StringAttr> axes) const;
  const Axis &getAxis(StringAttr name) const { return scope.axes.at(name); }
  Array getPositions(const Axis &axis);
  /// Where each ragged axis of `arrays` is within its extent.
  Array getLivePositions(ArrayRef<Array> arrays);
  /// The array of `value`; of 0 if it is null.
  Array get(Value value) const;
  SmallVector<Array> get(ValueRange operands) const;
  llvm::Error set(ValueRange results, ArrayRef<Array> contents);

  // AccessOps.cpp
  template <typename Op>
  llvm::Expected<Access> getAccess(Op op, const HostTensor &tensor);
  llvm::Error evaluate(ScratchOp op);
  llvm::Error evaluate(LoadOp op);
  llvm::Error evaluate(StoreOp op);
  llvm::Error evaluate(TakeOp op);

  // CrossAxisOps.cpp
  Dimensions getDimensions(ArrayRef<StringAttr> axes) const;
  Array padWith(Scalar padding, Array value, ArrayRef<StringAttr> axes);
  Array contract(const Array &lhs, const Array &rhs, ArrayRef<StringAttr> axes);
  llvm::Error evaluate(ReduceOp op);
  llvm::Error evaluate(ContractOp op);
  llvm::Error evaluate(SolveOp op);
  llvm::Error evaluate(ScanOp op);
  llvm::Error evaluate(CarryOp op);

  // MimoOps.cpp
  class MimoWalk;
  llvm::Error evaluate(MimoChunkOp op);
  llvm::Error evaluate(MimoGradientOp op);

  KernelOp kernel;
  const HostArguments &arguments;
  ArrayFactory arrays;
  Scope scope;
  unsigned axisCount = 0;
  DenseMap<Value, Array> values;
  /// The buffers that are present, and the memory of the scratch ones.
  DenseMap<Value, HostTensor> tensors;
  SmallVector<Array> scratch;
  DenseMap<Operation *, ScalarProgram> programs;
  /// The values that are dead once an op has run.
  DenseMap<Operation *, SmallVector<Value>> lastUses;
};

} // namespace mlir::ssm::interpreter

#endif // SSM_LIB_INTERPRETER_EVALUATOR_H
