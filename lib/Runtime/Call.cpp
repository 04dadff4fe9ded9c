// Checks a call's arguments against a signature.

#include "ssm/Runtime/Call.h"

#include "ssm/Runtime/Error.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace ssm::runtime {
namespace {

/// No address space is larger, and sums of a few such spans cannot overflow.
constexpr int64_t maxSpan = int64_t{1} << 57;

template <typename... Parts>
[[noreturn]] void refuse(const Parameter &parameter, const Parts &...parts) {
  fail(SSM_INVALID_ARGUMENT, "argument '", parameter.name, "' ", parts...);
}

bool canStore(const Parameter &parameter, Storage storage) {
  if (parameter.element != SSM_ELEMENT_FLOAT)
    return storage == Storage::I32 || storage == Storage::I64 ||
           (storage == Storage::Bool && parameter.role == SSM_ROLE_INPUT);
  if (storage == Storage::I8 || storage == Storage::E4M3)
    return parameter.role == SSM_ROLE_IN_PLACE;
  return storage >= Storage::F32 && storage <= Storage::BF16;
}

const char *listTypes(const Parameter &parameter) {
  if (parameter.element != SSM_ELEMENT_FLOAT)
    return canStore(parameter, Storage::Bool) ? "i32 or i64, or bool"
                                              : "i32 or i64";
  return canStore(parameter, Storage::I8) ? "f32, f16, bf16, i8 or e4m3"
                                          : "f32, f16 or bf16";
}

std::string describe(DLDataType type) {
  if (Storage storage = getStorage(type); storage != Storage::None)
    return getName(storage);
  static constexpr std::array kinds = {"i",  "u",       "f",   "opaque",
                                       "bf", "complex", "bool"};
  std::string name = type.code < kinds.size()
                         ? kinds[type.code]
                         : "code" + std::to_string(type.code) + "_";
  name += std::to_string(type.bits);
  return type.lanes == 1 ? name : name + "x" + std::to_string(type.lanes);
}

std::string describe(DLDevice device) {
  if (device.device_type == kDLCPU)
    return "the CPU";
  if (device.device_type == kDLCUDA)
    return "cuda:" + std::to_string(device.device_id);
  return "a device of DLPack type " + std::to_string(device.device_type);
}

std::string listAxes(const Signature &signature, const Parameter &parameter) {
  std::string list;
  for (uint8_t axis : parameter.axes)
    list += (list.empty() ? "" : ", ") + signature.axes[axis].name;
  return "[" + list + "]";
}

std::string listNumbers(const int64_t *numbers, int count) {
  std::string list;
  for (int i = 0; i < count; ++i)
    list += (i ? ", " : "") + std::to_string(numbers[i]);
  return "[" + list + "]";
}

std::string describeLayout(const DLTensor &tensor) {
  std::string shape =
      "; its shape is " + listNumbers(tensor.shape, tensor.ndim);
  if (!tensor.strides)
    return shape;
  return shape + " and its strides are " +
         listNumbers(tensor.strides, tensor.ndim);
}

} // namespace

Call::Call(const Signature &signature, const void *const *pointers,
           size_t count, Purpose purpose)
    : signature(signature), purpose(purpose), device{kDLCUDA, 0} {
  const std::vector<Parameter> &parameters = signature.parameters;
  if (count != parameters.size())
    fail(SSM_INVALID_ARGUMENT, signature.name, " takes ", parameters.size(),
         " arguments, not ", count);
  if (count)
    requireNonNull(pointers, "arguments");
  std::fill_n(extents.begin(), signature.axes.size(), -1);

  // Inputs go first, so that an output is blamed for disagreeing with them.
  for (bool outputs : {false, true})
    for (size_t i = 0; i < count; ++i) {
      const Parameter &parameter = parameters[i];
      if (parameter.isOutput() != outputs)
        continue;
      if (!pointers[i] && !parameter.optional)
        refuse(parameter, "is missing");
      if (parameter.isBuffer())
        readBuffer(i, static_cast<const DLTensor *>(pointers[i]));
      else
        readNumber(i, pointers[i]);
    }
  if (purpose == Purpose::Run)
    checkApart();
}

void Call::checkApart() const {
  const std::vector<Parameter> &parameters = signature.parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!arguments[i].isGiven() || !parameters[i].isWritten())
      continue;
    for (size_t j = 0; j < parameters.size(); ++j)
      if (i != j && arguments[j].isGiven() &&
          surelyOverlap(arguments[i], arguments[j]))
        refuse(parameters[i], "is written, so it must not overlap '",
               parameters[j].name, "'");
  }
}

void Call::readNumber(size_t index, const void *pointer) {
  const Parameter &parameter = signature.parameters[index];
  Argument &argument = arguments[index];
  argument.state = Argument::State::Absent;
  argument.storage = Storage::None;
  if (pointer == SSM_WANTED)
    refuse(parameter, "is not an output, so it cannot be SSM_WANTED");
  if (!pointer)
    argument.value = parameter.value;
  else if (parameter.element == SSM_ELEMENT_FLOAT)
    argument.value = std::bit_cast<uint32_t>(
        static_cast<float>(*static_cast<const double *>(pointer)));
  else if (parameter.element == SSM_ELEMENT_FLAG)
    argument.value = *static_cast<const int64_t *>(pointer) != 0;
  else
    argument.value = *static_cast<const int64_t *>(pointer);
}

void Call::readBuffer(size_t index, const DLTensor *tensor) {
  const Parameter &parameter = signature.parameters[index];
  Argument &argument = arguments[index];
  argument.state = Argument::State::Absent;
  argument.storage = Storage::None;
  argument.value = 0;
  if (!tensor)
    return;
  if (tensor == SSM_WANTED) {
    if (!parameter.isOutput())
      refuse(parameter, "is not an output, so it cannot be SSM_WANTED");
    if (purpose == Purpose::Run)
      refuse(parameter, "must be allocated before the call");
    argument.state = Argument::State::Wanted;
    return;
  }

  argument.state = Argument::State::Given;
  argument.tensor = tensor;
  Storage storage = argument.storage = getStorage(tensor->dtype);
  if (!canStore(parameter, storage))
    refuse(parameter, "has type ", describe(tensor->dtype), "; expected ",
           listTypes(parameter));
  readShape(index);
  readStrides(index);
  if (purpose != Purpose::Describe)
    readPlace(index);
}

void Call::readShape(size_t index) {
  const Parameter &parameter = signature.parameters[index];
  const DLTensor &tensor = *arguments[index].tensor;
  size_t rank = parameter.axes.size();
  if (static_cast<size_t>(tensor.ndim) != rank) {
    bool hasShape =
        tensor.shape && tensor.ndim > 0 && tensor.ndim <= SSM_MAX_RANK;
    refuse(parameter, "has rank ", tensor.ndim, "; expected ", rank, ": ",
           listAxes(signature, parameter),
           hasShape ? "; its shape is " + listNumbers(tensor.shape, tensor.ndim)
                    : "");
  }
  if (rank && !tensor.shape)
    refuse(parameter, "has no shape");

  for (size_t d = 0; d < rank; ++d) {
    uint8_t axis = parameter.axes[d];
    int64_t extent = tensor.shape[d];
    if (extent >= 0 && extent == extents[axis])
      continue;
    const Axis &info = signature.axes[axis];
    int64_t limit = info.isStatic() ? info.limit : maxExtent;
    if (extent < 0)
      refuse(parameter, "has a negative extent along ", info.name, ": ",
             extent);
    if (extents[axis] >= 0)
      refuse(parameter, "has ", info.name, " = ", extent, ", but '",
             signature.parameters[namedBy[axis]].name, "' has ", info.name,
             " = ", extents[axis]);
    if (extent > limit)
      refuse(parameter, "has ", info.name, " = ", extent, "; the limit is ",
             limit);
    extents[axis] = extent;
    namedBy[axis] = index;
  }
}

void Call::readStrides(size_t index) {
  const Parameter &parameter = signature.parameters[index];
  Argument &argument = arguments[index];
  const DLTensor &tensor = *argument.tensor;
  int64_t width = tensor.dtype.bits / 8;
  uint8_t spread = 0, unit = 0, broadcast = 0;
  int64_t begin = 0, end = width, dense = 1;
  bool empty = false, tooLarge = false;

  for (int d = tensor.ndim - 1; d >= 0; --d) {
    int64_t extent = tensor.shape[d];
    int64_t stride = tensor.strides ? tensor.strides[d] : dense;
    if (!tensor.strides)
      tooLarge |= __builtin_mul_overflow(dense, extent, &dense);
    empty |= extent == 0;
    argument.strides[d] = extent > 1 ? stride : 0;
    if (extent <= 1)
      continue;
    spread |= 1 << d;
    unit |= (stride == 1) << d;
    broadcast |= (stride == 0) << d;
    int64_t reach = 0;
    if (__builtin_mul_overflow(stride, (extent - 1) * width, &reach) ||
        reach > maxSpan || reach < -maxSpan)
      tooLarge = true;
    else
      (reach < 0 ? begin : end) += reach;
  }

  // An empty tensor's strides are arbitrary, and say nothing of a layout.
  if (empty)
    begin = end = spread = unit = broadcast = 0;
  else if (tooLarge)
    refuse(parameter, "spans more memory than can be addressed",
           describeLayout(tensor));
  else if (parameter.isWritten() &&
           overlapsItself(tensor.shape, argument.strides.data(), tensor.ndim))
    refuse(parameter, "is written, so its elements must not overlap",
           describeLayout(tensor));
  argument.spread = spread;
  argument.unit = unit;
  argument.broadcast = broadcast;
  argument.begin = begin;
  argument.end = end;
}

void Call::readPlace(size_t index) {
  const Parameter &parameter = signature.parameters[index];
  Argument &argument = arguments[index];
  const DLTensor &tensor = *argument.tensor;
  if (!firstBuffer) {
    firstBuffer = &parameter;
    device = tensor.device;
  } else if (tensor.device.device_type != device.device_type ||
             tensor.device.device_id != device.device_id) {
    refuse(parameter, "is on ", describe(tensor.device), ", but '",
           firstBuffer->name, "' is on ", describe(device));
  }

  uint64_t address =
      reinterpret_cast<uint64_t>(tensor.data) + tensor.byte_offset;
  argument.value = static_cast<int64_t>(address);
  if (argument.end == 0)
    return;
  if (!tensor.data && purpose == Purpose::Run)
    refuse(parameter, "has no data");
  if (address & (tensor.dtype.bits / 8 - 1))
    refuse(parameter, "is not aligned to its element size");
}

} // namespace ssm::runtime
