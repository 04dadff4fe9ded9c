// Turns host code into bytecode. A value is encoded when it is first needed, so
// a candidate that is passed over costs only its conditions.

#include "Encoding.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ssm {
namespace {

using runtime::Opcode;
using runtime::Register;

class PlanEncoder {
public:
  PlanEncoder(Operation *function, const runtime::Signature &signature)
      : function(function), signature(signature) {}

  runtime::Plan run() {
    constant(0);
    Block &body = function->getRegion(0).front();
    for (Operation &op : body)
      if (auto [axis, extent] = getAxisDefinition(&op); axis)
        definitions.try_emplace(axis, extent);
    // What makes a call invalid does so under every candidate.
    // An extent may rest on the assumptions that come before it.
    SmallVector<Operation *> conditions;
    auto encodeConditions = [&] {
      for (Operation *op : std::exchange(conditions, {}))
        emit({isa<plan::AssumeOp>(op) ? Opcode::Assume : Opcode::Prefer,
              encode(op->getOperand(0))});
    };
    for (Operation &op : body) {
      if (isa<plan::AssumeOp, plan::PreferOp>(op))
        conditions.push_back(&op);
      if (isa<plan::DefineOp>(op))
        encodeConditions();
      encodeShapeRule(&op);
    }
    encodeConditions();
    for (auto estimate : body.getOps<plan::EstimateOp>())
      emit({Opcode::Estimate, encode(estimate.getNanoseconds()), 0, 0,
            static_cast<int64_t>(estimate.getTier())});
    for (auto launch : body.getOps<plan::LaunchOp>())
      encodeLaunch(launch);
    return std::move(plan);
  }

private:
  Register emit(runtime::Instruction instruction) {
    if (plan.instructions.size() == runtime::maxInstructions)
      refuse(function, "the host code has more than " +
                           Twine(runtime::maxInstructions) + " operations");
    plan.instructions.push_back(instruction);
    return plan.instructions.size() - 1;
  }

  /// Emits an instruction with no operands, once.
  Register leaf(Opcode opcode, int64_t immediate) {
    auto [entry, isNew] = leaves.try_emplace({opcode, immediate});
    if (isNew)
      entry->second = emit({.opcode = opcode, .immediate = immediate});
    return entry->second;
  }

  Register constant(int64_t value) { return leaf(Opcode::Constant, value); }

  void encodeShapeRule(Operation *op) {
    if (auto [axis, extent] = getAxisDefinition(op); axis)
      if (int index = findByName(signature.axes, axis); index >= 0)
        emit({Opcode::Define, encode(extent), 0, 0, index});
    if (isa<RequireOp, plan::RequireOp>(op)) {
      emit({Opcode::Require, encode(op->getOperand(0)), 0, 0,
            std::ssize(plan.messages)});
      plan.messages.push_back(op->getAttrOfType<StringAttr>("message").str());
    }
  }

  runtime::TensorMap encodeTensorMap(plan::TensorMapOp op, uint16_t argument) {
    runtime::TensorMap map{argument, static_cast<uint8_t>(op.getElementBytes()),
                           static_cast<uint8_t>(op.getSwizzle())};
    for (auto [d, extent, box] : llvm::enumerate(op.getExtents(), op.getBox()))
      map.dimensions.push_back({encode(extent),
                                d ? encode(op.getStrides()[d - 1]) : Register{},
                                static_cast<uint16_t>(box)});
    return map;
  }

  void encodeLaunch(plan::LaunchOp op) {
    if (op.getArguments().size() > runtime::maxLaunchArguments)
      refuse(op, "a launch may have at most " +
                     Twine(runtime::maxLaunchArguments) + " arguments");
    auto callee = SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(
        function->getParentOp(), op.getKernel());
    if (!callee || callee.getNumArguments() != op.getArguments().size())
      refuse(op, "a launch must name a function that takes its arguments");
    runtime::Launch launch{
        op.getKernel().getLeafReference().str(), encode(op.getBlocks()),
        static_cast<uint32_t>(op.getThreads()),
        static_cast<uint32_t>(op.getShared()), op.getOverlap()};
    for (Value argument : op.getArguments()) {
      auto map = argument.getDefiningOp<plan::TensorMapOp>();
      if (map)
        launch.tensorMaps.push_back(
            encodeTensorMap(map, launch.arguments.size()));
      launch.arguments.push_back(encode(map ? map.getAddress() : argument));
    }
    if (launch.tensorMaps.size() > runtime::maxTensorMaps)
      refuse(op, "a launch may have at most " + Twine(runtime::maxTensorMaps) +
                     " tensor maps");
    plan.launches.push_back(std::move(launch));
  }

  Register encode(Value value) {
    if (auto found = registers.find(value); found != registers.end())
      return found->second;
    if (++depth > maxDepth)
      refuse(function, "the host code nests more than " + Twine(maxDepth) +
                           " operations deep");
    auto argument = dyn_cast<BlockArgument>(value);
    Register result = argument ? leaf(Opcode::Scalar, argument.getArgNumber())
                               : encodeOp(value.getDefiningOp());
    --depth;
    return registers[value] = result;
  }

  Register encodeExtent(Operation *op, StringAttr axis) {
    if (Value extent = definitions.lookup(axis))
      return encode(extent);
    int index = findByName(signature.axes, axis);
    if (index < 0)
      refuse(op, "nothing gives the extent of '" + axis.getValue() + "'");
    return leaf(Opcode::Extent, index);
  }

  Register encodeComparison(arith::CmpIOp op) {
    using enum arith::CmpIPredicate;
    arith::CmpIPredicate predicate = op.getPredicate();
    auto isOneOf = [&](auto... list) { return ((predicate == list) || ...); };
    Register a = encode(op.getLhs()), b = encode(op.getRhs());
    // Flipping the sign bits turns the unsigned order into the signed one.
    if (isOneOf(ult, ule, ugt, uge)) {
      a = emit({Opcode::Xor, a, constant(INT64_MIN)});
      b = emit({Opcode::Xor, b, constant(INT64_MIN)});
    }
    if (isOneOf(sgt, ugt, sle, ule))
      std::swap(a, b);
    Register result =
        emit({isOneOf(eq, ne) ? Opcode::Equal : Opcode::Less, a, b});
    if (isOneOf(ne, sge, uge, sle, ule))
      return emit({Opcode::Xor, result, constant(1)});
    return result;
  }

  Register encodeOp(Operation *op) {
    auto operand = [&](int index) { return encode(op->getOperand(index)); };
    auto binary = [&](Opcode opcode) {
      return
          [&, opcode](auto) { return emit({opcode, operand(0), operand(1)}); };
    };
    auto parameter = [&](StringRef name) -> int64_t {
      return findByName(signature.parameters, name);
    };
    return llvm::TypeSwitch<Operation *, Register>(op)
        .Case([&](arith::ConstantOp constantOp) {
          return constant(encodeNumber(constantOp.getValue()));
        })
        .Case<arith::AddIOp>(binary(Opcode::Add))
        .Case<arith::SubIOp>(binary(Opcode::Subtract))
        .Case<arith::MulIOp>(binary(Opcode::Multiply))
        .Case<arith::DivSIOp>(binary(Opcode::Divide))
        .Case<arith::CeilDivSIOp>(binary(Opcode::CeilDivide))
        .Case<arith::RemSIOp>(binary(Opcode::Remainder))
        .Case<arith::MinSIOp>(binary(Opcode::Min))
        .Case<arith::MaxSIOp>(binary(Opcode::Max))
        .Case<arith::AndIOp>(binary(Opcode::And))
        .Case<arith::OrIOp>(binary(Opcode::Or))
        .Case<arith::XOrIOp>(binary(Opcode::Xor))
        .Case([&](arith::FloorDivSIOp) {
          Register negated = emit({Opcode::Subtract, constant(0), operand(0)});
          return emit({Opcode::Subtract, constant(0),
                       emit({Opcode::CeilDivide, negated, operand(1)})});
        })
        .Case([&](arith::CmpIOp compare) { return encodeComparison(compare); })
        .Case([&](arith::SelectOp) {
          return emit({Opcode::Select, operand(0), operand(1), operand(2)});
        })
        .Case([&](arith::ExtUIOp) { return operand(0); })
        .Case<ExtentOp, plan::ExtentOp>(
            [&](auto extent) { return encodeExtent(op, extent.getAxisAttr()); })
        .Case([&](plan::StrideOp stride) {
          return leaf(Opcode::Stride,
                      parameter(stride.getBuffer()) * SSM_MAX_RANK +
                          static_cast<int64_t>(stride.getDimension()));
        })
        .Case([&](plan::AddressOp address) {
          return leaf(Opcode::Address, parameter(address.getBuffer()));
        })
        .Case([&](plan::ScalarOp scalar) {
          return leaf(Opcode::Scalar, parameter(scalar.getName()));
        })
        .Case([&](plan::ProcessorsOp) { return leaf(Opcode::Processors, 0); })
        .Case([&](plan::WorkspaceOp piece) {
          Register address = emit({Opcode::Workspace, operand(0)});
          if (piece.getZeroed())
            plan.zeroed.push_back({address, operand(0)});
          return address;
        })
        .Default([&](Operation *) -> Register {
          refuse(op, "the host cannot evaluate '" +
                         op->getName().getStringRef() + "'");
        });
  }

  static constexpr int maxDepth = 512;

  Operation *function;
  const runtime::Signature &signature;
  runtime::Plan plan;
  DenseMap<Value, Register> registers;
  DenseMap<StringAttr, Value> definitions;
  std::map<std::pair<Opcode, int64_t>, Register> leaves;
  int depth = 0;
};

} // namespace

runtime::Plan encodePlan(Operation *function,
                         const runtime::Signature &signature) {
  LLVMScope scope;
  return PlanEncoder(function, signature).run();
}

} // namespace mlir::ssm
