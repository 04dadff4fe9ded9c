#include "ScalarCode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "ssm/Support/Location.h"

namespace mlir::ssm::interpreter {

llvm::Error makeError(Operation *op, const Twine &message) {
  return llvm::createStringError(describeLocation(op->getLoc()) + ": " +
                                 message);
}

Scalar getScalar(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return real.getValueAsDouble();
  return cast<IntegerAttr>(attribute).getValue().getZExtValue();
}

static std::string getFunctionName(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return (name + "." + stringifyEnum(compare.getPredicate())).str();
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return (name + "." + stringifyEnum(compare.getPredicate())).str();
  return name.str();
}

/// Appends the steps of `op`, whose operands are in the given registers.
static llvm::Expected<unsigned> appendOp(ScalarProgram &program, Operation *op,
                                         ArrayRef<unsigned> operands) {
  auto isScalar = [](Type type) {
    return type.isF32() || type.isInteger(64) || type.isInteger(1);
  };
  auto constant = dyn_cast<arith::ConstantOp>(op);
  ScalarProgram::Step step{lookupScalarFunction(getFunctionName(op))};
  if ((!constant && !step.function) ||
      !llvm::all_of(op->getResultTypes(), isScalar))
    return makeError(op, "the interpreter cannot run '" +
                             op->getName().getStringRef() + "' here");
  if (constant)
    return program.append({.constant = getScalar(constant.getValue())});

  // The functions work on 64 bits. As a signed number a true `i1` is -1.
  auto convert = [&](StringRef function, unsigned operand) {
    return program.append({lookupScalarFunction(function), {operand}});
  };
  bool isBitwise =
      isa<arith::SelectOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp,
          arith::ExtUIOp, arith::ExtSIOp, arith::UIToFPOp>(op);
  for (auto [slot, operand, type] :
       llvm::zip(step.operands, operands, op->getOperandTypes()))
    slot = type.isInteger(1) && !isBitwise ? convert("arith.extsi", operand)
                                           : operand;
  unsigned result = program.append(step);
  if (op->getResult(0).getType().isInteger(1) && !isBitwise)
    return convert("arith.trunci", result);
  return result;
}

llvm::Expected<ScalarProgram> compileOp(Operation *op) {
  ScalarProgram program{.arguments = op->getNumOperands()};
  if (llvm::Error error =
          appendOp(program, op, llvm::to_vector(llvm::seq(program.arguments)))
              .moveInto(program.results.emplace_back()))
    return error;
  return program;
}

llvm::Expected<ScalarProgram> compileBlock(Block &block) {
  ScalarProgram program{.arguments = block.getNumArguments()};
  DenseMap<Value, unsigned> registers;
  for (BlockArgument argument : block.getArguments())
    registers[argument] = argument.getArgNumber();
  auto getOperands = [&](Operation &op) {
    std::vector<unsigned> operands;
    for (Value operand : op.getOperands())
      operands.push_back(registers.at(operand));
    return operands;
  };
  for (Operation &op : block.without_terminator()) {
    llvm::Expected<unsigned> result = appendOp(program, &op, getOperands(op));
    if (!result)
      return result.takeError();
    registers[op.getResult(0)] = *result;
  }
  program.results = getOperands(block.back());
  return program;
}

} // namespace mlir::ssm::interpreter
