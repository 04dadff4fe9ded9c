#include "Evaluator.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

#include <unistd.h>

using llvm::Error;
using llvm::formatv;

namespace mlir::ssm::interpreter {

/// A third of the machine's memory, and at most 16 GiB.
static uint64_t getMemoryBudget() {
  uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(memory / 3, uint64_t{16} << 30);
}

Evaluator::Evaluator(KernelOp kernel, const HostArguments &arguments)
    : kernel(kernel), arguments(arguments), arrays(getMemoryBudget()) {
  kernel.getBody()->walk([&](Operation *op) {
    for (Value result : op->getResults()) {
      Operation *last = op;
      // A gradient reads the operands of the op that it differentiates.
      SmallVector<Operation *> users(result.getUsers());
      for (Operation *user : result.getUsers())
        if (isa<MimoChunkOp>(user))
          llvm::copy_if(user->getUsers(), std::back_inserter(users),
                        llvm::IsaPred<MimoGradientOp>);
      for (Operation *user : users) {
        user = op->getBlock()->findAncestorOpInBlock(*user);
        if (last->isBeforeInBlock(user))
          last = user;
      }
      lastUses[last].push_back(result);
    }
  });
}

Array Evaluator::get(Value value) const {
  return value ? values.at(value) : Array(false);
}

SmallVector<Array> Evaluator::get(ValueRange operands) const {
  return llvm::map_to_vector(operands, [&](Value value) { return get(value); });
}

Error Evaluator::set(ValueRange results, ArrayRef<Array> contents) {
  for (auto [result, content] : llvm::zip_equal(results, contents))
    values[result] = content;
  return Error::success();
}

Evaluator::Axis Evaluator::makeAxis(int64_t size, Array extent) {
  return {{axisCount++, size}, std::move(extent)};
}

Error Evaluator::requireAxes(Operation *op, ArrayRef<StringAttr> axes) const {
  for (StringAttr axis : axes)
    if (!scope.axes.contains(axis))
      return makeError(op, "nothing gives the extent of axis '" +
                               axis.getValue() + "'");
  return Error::success();
}

Array Evaluator::getPositions(const Axis &axis) {
  return axis.isUnit ? Array(int64_t{0}) : arrays.count(axis.dimension);
}

Array Evaluator::getLivePositions(ArrayRef<Array> operands) {
  Array live = scope.active;
  for (const Axis &axis : llvm::make_second_range(scope.axes))
    if (axis.isRagged() && llvm::any_of(operands, [&](const Array &array) {
          return array.find(axis.dimension.axis);
        }))
      live = arrays.map("arith.andi",
                        {live, arrays.map("arith.cmpi.slt",
                                          {getPositions(axis), axis.extent})});
  return live;
}

Error Evaluator::bindBuffer(BlockArgument buffer, const HostTensor &tensor) {
  StringRef name = kernel.getInfo(buffer).getName();
  auto type = cast<BufferType>(buffer.getType());
  ArrayRef<StringAttr> axes = type.getAxes();
  if (tensor.shape.size() != axes.size() ||
      tensor.strides.size() != axes.size())
    return llvm::createStringError(formatv("'{0}' has rank {1}, but needs {2}",
                                           name, tensor.shape.size(),
                                           axes.size()));
  bool holdsIntegers = tensor.type == HostTensor::Type::I64 ||
                       tensor.type == HostTensor::Type::I32;
  if (holdsIntegers == type.getElementType().isF32())
    return llvm::createStringError(formatv(
        "'{0}' must hold {1}", name, holdsIntegers ? "floats" : "integers"));

  for (auto [axisName, size] : llvm::zip(axes, tensor.shape)) {
    if (size < 0)
      return llvm::createStringError("'" + name + "' has a negative size");
    auto [entry, isNew] =
        scope.axes.try_emplace(axisName, makeAxis(size, Array(size)));
    Axis &axis = entry->second;
    if (isNew)
      axis.source = name;
    if (axis.dimension.size != size)
      return llvm::createStringError(formatv(
          "axis '{0}' has extent {1} in '{2}', but {3} in '{4}'",
          axisName.getValue(), size, name, axis.dimension.size, axis.source));
  }
  tensors[buffer] = tensor;
  return Error::success();
}

Error Evaluator::bindScalar(BlockArgument scalar) {
  ArgumentAttr info = kernel.getInfo(scalar);
  StringRef name = info.getName();
  auto given = arguments.scalars.find(name);
  if (given == arguments.scalars.end() ||
      info.getKind() == ArgumentKind::Option) {
    if (!info.getValue())
      return llvm::createStringError("'" + name + "' needs a value");
    return set(scalar, Array(getScalar(info.getValue())));
  }
  if (scalar.getType().isF32()) {
    // A GPU would get it as an f32.
    double value =
        std::visit([](auto x) { return static_cast<float>(x); }, given->second);
    return set(scalar, Array(value));
  }
  const int64_t *value = std::get_if<int64_t>(&given->second);
  if (!value)
    return llvm::createStringError("'" + name + "' must be an integer");
  return set(scalar, scalar.getType().isInteger(1) ? Array(*value != 0)
                                                   : Array(*value));
}

Error Evaluator::prepare() {
  for (StringRef name : arguments.tensors.keys())
    if (Value buffer = kernel.lookupArgument(name);
        !buffer || !kernel.getInfo(buffer).getStorage())
      return llvm::createStringError("the variant has no buffer '" + name +
                                     "'");
  for (StringRef name : arguments.scalars.keys())
    if (Value scalar = kernel.lookupArgument(name);
        !scalar || isa<BufferType>(scalar.getType()))
      return llvm::createStringError("the kernel has no scalar '" + name + "'");

  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    ArgumentAttr info = kernel.getInfo(argument);
    auto given = arguments.tensors.find(info.getName());
    if (!isa<BufferType>(argument.getType())) {
      if (Error error = bindScalar(argument))
        return error;
    } else if (given != arguments.tensors.end()) {
      if (Error error = bindBuffer(argument, given->second))
        return error;
    } else if (info.getStorage() && info.getKind() != ArgumentKind::Out) {
      return llvm::createStringError("'" + info.getName().getValue() +
                                     "' is missing");
    }
  }

  for (Operation &op : *kernel.getBody()) {
    auto extent = dyn_cast<ExtentOp>(op);
    bool isShapeOp = extent ? scope.axes.contains(extent.getAxisAttr())
                            : isa<AxisOp, RequireOp>(op) ||
                                  !isa<SSMDialect>(op.getDialect());
    if (isShapeOp && llvm::all_of(op.getOperands(), [&](Value operand) {
          return values.contains(operand);
        }))
      if (Error error = evaluateOp(&op))
        return error;
  }
  return Error::success();
}

llvm::Expected<SmallVector<int64_t>> Evaluator::getShape(Value buffer) {
  ArrayRef<StringAttr> axes = cast<BufferType>(buffer.getType()).getAxes();
  if (Error error = requireAxes(kernel, axes))
    return error;
  return llvm::map_to_vector(
      axes, [&](StringAttr axis) { return getAxis(axis).dimension.size; });
}

Error Evaluator::run() {
  for (Value argument : kernel.getBody()->getArguments())
    if (ArgumentAttr info = kernel.getInfo(argument);
        info.getStorage() && !tensors.contains(argument))
      return llvm::createStringError("'" + info.getName().getValue() +
                                     "' is missing");
  return evaluateBlock(*kernel.getBody());
}

Error Evaluator::evaluateBlock(Block &block) {
  for (Operation &op : block) {
    // Its parent reads the operands of a terminator.
    if (isa<YieldOp>(op))
      break;
    if (Error error = evaluateOp(&op))
      return error;
    for (Value dead : lastUses.lookup(&op))
      values.erase(dead);
  }
  return Error::success();
}

Error Evaluator::evaluateOp(Operation *op) {
  Error error =
      llvm::TypeSwitch<Operation *, Error>(op)
          .Case<AxisOp, ExtentOp, IndexOp, RequireOp, LaunchOp, ScratchOp,
                LoadOp, StoreOp, TakeOp, ReduceOp, ContractOp, SolveOp, ScanOp,
                CarryOp, MimoChunkOp, MimoGradientOp>(
              [&](auto typed) { return evaluate(typed); })
          .Case([](PositionOp) { return Error::success(); })
          .Default([&](Operation *) { return evaluateElementwise(op); });
  if (error || !arrays.isExhausted())
    return error;
  return makeError(op,
                   formatv("the interpreter holds every value in full, and "
                           "would need more than {0} MiB; use smaller sizes",
                           arrays.getBudget() >> 20));
}

Error Evaluator::evaluateElementwise(Operation *op) {
  auto [program, isNew] = programs.try_emplace(op);
  if (isNew)
    if (Error error = compileOp(op).moveInto(program->second))
      return error;
  return set(op->getResults(),
             arrays.map(program->second, get(op->getOperands())));
}

Error Evaluator::evaluate(AxisOp op) {
  StringAttr name = op.getNameAttr();
  if (op.getExtent()) {
    Array extent = get(op.getExtent());
    if (!extent.dimensions.empty())
      extent = arrays.map("arith.select",
                          {getLivePositions(extent), extent, Array(false)});
    auto size = int64_t(
        *arrays.reduce("arith.maxsi", int64_t{0}, extent, extent.dimensions)
             .elements);
    auto known = scope.axes.find(name);
    // Only a nested declaration may shadow an axis.
    if (known == scope.axes.end() || op->getParentOp() != kernel)
      scope.axes[name] = makeAxis(size, extent);
    else if (known->second.dimension.size != size)
      return makeError(
          op, formatv("axis '{0}' must have extent {1}, but has {2} in '{3}'",
                      name.getValue(), size, known->second.dimension.size,
                      known->second.source));
  }
  auto axis = scope.axes.find(name);
  std::optional<uint64_t> limit = op.getLimit();
  if (limit && axis != scope.axes.end() &&
      std::cmp_greater(axis->second.dimension.size, *limit))
    return makeError(
        op, formatv("axis '{0}' has extent {1}, but its limit is {2}",
                    name.getValue(), axis->second.dimension.size, *limit));
  return Error::success();
}

Error Evaluator::evaluate(ExtentOp op) {
  if (Error error = requireAxes(op, op.getAxisAttr()))
    return error;
  return set(op->getResults(), getAxis(op.getAxisAttr()).extent);
}

Error Evaluator::evaluate(IndexOp op) {
  if (Error error = requireAxes(op, op.getAxisAttr()))
    return error;
  return set(op->getResults(), getPositions(getAxis(op.getAxisAttr())));
}

Error Evaluator::evaluate(RequireOp op) {
  Array condition = get(op.getCondition());
  if (bool(*arrays.reduce("arith.andi", true, condition, condition.dimensions)
                .elements))
    return Error::success();
  return llvm::createStringError(op.getMessage());
}

Error Evaluator::evaluate(LaunchOp op) {
  llvm::SaveAndRestore outer(scope);
  return evaluateBlock(*op.getBody());
}

} // namespace mlir::ssm::interpreter
