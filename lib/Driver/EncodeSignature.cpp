#include "Encoding.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Support/Location.h"

namespace mlir::ssm {

using runtime::Storage;

void refuse(Operation *op, const Twine &message) {
  runtime::fail(SSM_COMPILE_ERROR, describeLocation(op->getLoc()),
                ": error: ", message.str());
}

int64_t encodeNumber(TypedAttr value) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return std::bit_cast<uint32_t>(static_cast<float>(real.getValueAsDouble()));
  APInt integer = cast<IntegerAttr>(value).getValue();
  return integer.getBitWidth() == 1 ? integer.isOne() : integer.getSExtValue();
}

std::pair<StringAttr, Value> getAxisDefinition(Operation *op) {
  if (auto axis = dyn_cast<AxisOp>(op); axis && axis.getExtent())
    return {axis.getNameAttr(), axis.getExtent()};
  if (auto define = dyn_cast<plan::DefineOp>(op))
    return {define.getAxisAttr(), define.getValue()};
  return {};
}

static Storage encodeStorage(Type type) {
  if (!type)
    return Storage::None;
  if (type.isInteger(1))
    return Storage::Bool;
  if (type.getIntOrFloatBitWidth() == 8)
    return type.isInteger() ? Storage::I8 : Storage::E4M3;
  if (type.isInteger())
    return type.isInteger(64) ? Storage::I64 : Storage::I32;
  return type.isBF16()  ? Storage::BF16
         : type.isF16() ? Storage::F16
                        : Storage::F32;
}

static ssm_role encodeRole(ArgumentKind kind) {
  switch (kind) {
  case ArgumentKind::In:
    return SSM_ROLE_INPUT;
  case ArgumentKind::Out:
    return SSM_ROLE_OUTPUT;
  case ArgumentKind::InOut:
    return SSM_ROLE_IN_PLACE;
  case ArgumentKind::Option:
    return SSM_ROLE_OPTION;
  case ArgumentKind::Scalar:
    return SSM_ROLE_SCALAR;
  }
  llvm_unreachable("unknown kind of argument");
}

static SmallVector<std::pair<ArgumentAttr, Type>>
getArguments(Operation *function) {
  SmallVector<std::pair<ArgumentAttr, Type>> arguments;
  if (auto kernel = dyn_cast<KernelOp>(function)) {
    for (Value argument : kernel.getBody()->getArguments())
      arguments.emplace_back(kernel.getInfo(argument), argument.getType());
    return arguments;
  }
  auto plan = cast<plan::FuncOp>(function);
  for (auto [info, type] : llvm::zip(plan.getSignature(), plan.getTypes()))
    arguments.emplace_back(cast<ArgumentAttr>(info),
                           cast<TypeAttr>(type).getValue());
  return arguments;
}

static runtime::Parameter encodeParameter(ArgumentAttr info, Type type,
                                          std::vector<runtime::Axis> &axes) {
  runtime::Parameter parameter{info.getName().str()};
  parameter.role = encodeRole(info.getKind());
  parameter.optional =
      info.getOptional() || info.getValue() || parameter.isOutput();
  if (info.getValue())
    parameter.value = encodeNumber(info.getValue());
  if (auto buffer = dyn_cast<BufferType>(type)) {
    type = buffer.getElementType();
    parameter.storage = info.getStorage() ? encodeStorage(info.getStorage())
                        : type.isF32()    ? Storage::F32
                                          : Storage::I32;
    for (StringAttr axis : buffer.getAxes()) {
      if (findByName(axes, axis) < 0)
        axes.push_back({axis.str()});
      parameter.axes.push_back(findByName(axes, axis));
    }
  }
  parameter.element = type.isF32()        ? SSM_ELEMENT_FLOAT
                      : type.isInteger(1) ? SSM_ELEMENT_FLAG
                                          : SSM_ELEMENT_INTEGER;
  return parameter;
}

runtime::Signature encodeSignature(Operation *function) {
  runtime::Signature signature{SymbolTable::getSymbolName(function).str()};
  auto arguments = getArguments(function);
  for (auto [info, type] : arguments) {
    signature.parameters.push_back(encodeParameter(info, type, signature.axes));
    if (signature.parameters.back().axes.size() > SSM_MAX_RANK)
      refuse(function, "'" + info.getName().getValue() + "' has more than " +
                           Twine(SSM_MAX_RANK) + " axes");
  }
  if (arguments.size() > runtime::maxParameters ||
      signature.axes.size() > runtime::maxAxes)
    refuse(function, "a kernel may have at most " +
                         Twine(runtime::maxParameters) + " arguments over " +
                         Twine(runtime::maxAxes) + " axes");

  for (auto [argument, parameter] : llvm::zip(arguments, signature.parameters))
    if (StringAttr like = argument.first.getLike())
      parameter.like =
          static_cast<int8_t>(findByName(signature.parameters, like));
  for (AxisOp axis : function->getRegion(0).getOps<AxisOp>())
    if (int index = findByName(signature.axes, axis.getName());
        index >= 0 && axis.getLimit() && !axis.getExtent())
      signature.axes[index].limit = static_cast<int64_t>(*axis.getLimit());
  return signature;
}

runtime::Variant encodeVariant(Operation *function,
                               const runtime::Signature &signature,
                               const Words &bindings) {
  LLVMScope scope;
  auto arguments = getArguments(function);
  if (!llvm::equal(arguments, signature.parameters,
                   [](const auto &argument, const runtime::Parameter &p) {
                     return argument.first.getName() == p.name;
                   }))
    refuse(function, "a candidate must have its kernel's arguments");

  runtime::Variant variant;
  for (auto [argument, parameter] :
       llvm::zip(arguments, signature.parameters)) {
    ArgumentAttr info = argument.first;
    runtime::Binding &binding = variant.bindings.emplace_back();
    if (info.getKind() == ArgumentKind::Option && info.getValue())
      binding.value = encodeNumber(info.getValue());
    if (!parameter.isBuffer())
      continue;
    binding.storage = encodeStorage(info.getStorage());
    binding.declined = findBinding(bindings, parameter.name) == "none";
    for (auto [d, axis] : llvm::enumerate(parameter.axes)) {
      auto name =
          StringAttr::get(function->getContext(), signature.axes[axis].name);
      if (name == info.getContiguous())
        binding.contiguous = static_cast<int8_t>(d);
      binding.broadcast |= info.isBroadcast(name) << d;
    }
  }

  for (const runtime::Axis &axis : signature.axes) {
    int64_t extent = -1;
    if (axis.isStatic())
      llvm::to_integer(findBinding(bindings, axis.name), extent, 10);
    variant.extents.push_back(extent);
  }
  return variant;
}

} // namespace mlir::ssm
