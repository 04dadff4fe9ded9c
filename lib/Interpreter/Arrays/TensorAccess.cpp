// Moves elements between host tensors and arrays.

#include "Loops.h"
#include "ssm/Interpreter/ByteFormats.h"
#include "llvm/ADT/APFloat.h"

#include <cstring>

using llvm::APFloat;

namespace mlir::ssm::interpreter {

using ElementType = HostTensor::Type;

// A tensor need not be aligned.
template <typename T>
static T read(const HostTensor &tensor, int64_t offset) {
  T value;
  std::memcpy(&value,
              static_cast<char *>(tensor.data) + offset * int64_t{sizeof(T)},
              sizeof(T));
  return value;
}

template <typename T>
static void write(const HostTensor &tensor, int64_t offset, T value) {
  std::memcpy(static_cast<char *>(tensor.data) + offset * int64_t{sizeof(T)},
              &value, sizeof(T));
}

static const llvm::fltSemantics &getNarrowFormat(ElementType type) {
  return type == ElementType::F16 ? APFloat::IEEEhalf() : APFloat::BFloat();
}

static Scalar readElement(const HostTensor &tensor, int64_t offset) {
  switch (tensor.type) {
  case ElementType::F64:
  case ElementType::I64:
    return read<Scalar>(tensor, offset);
  case ElementType::F32:
    return double{read<float>(tensor, offset)};
  case ElementType::I32:
    return int64_t{read<int32_t>(tensor, offset)};
  case ElementType::Bool:
    return int64_t{read<uint8_t>(tensor, offset) != 0};
  case ElementType::I8:
    return static_cast<double>(read<int8_t>(tensor, offset));
  case ElementType::E4M3:
    return decodeE4M3(read<uint8_t>(tensor, offset));
  case ElementType::F16:
  case ElementType::BF16:
    return APFloat(getNarrowFormat(tensor.type),
                   llvm::APInt(16, read<uint16_t>(tensor, offset)))
        .convertToDouble();
  }
  llvm_unreachable("an unknown element type");
}

static void writeElement(const HostTensor &tensor, int64_t offset,
                         Scalar value) {
  switch (tensor.type) {
  case ElementType::F64:
  case ElementType::I64:
    return write(tensor, offset, value);
  case ElementType::F32:
    return write(tensor, offset, static_cast<float>(double(value)));
  case ElementType::I32:
    return write(tensor, offset, static_cast<int32_t>(int64_t(value)));
  case ElementType::Bool:
    return write<uint8_t>(tensor, offset, int64_t(value) != 0);
  case ElementType::I8:
    return write(tensor, offset, encodeI8(double(value)));
  case ElementType::E4M3:
    return write(tensor, offset, encodeE4M3(double(value)));
  case ElementType::F16:
  case ElementType::BF16: {
    APFloat narrow{double(value)};
    bool inexact = false;
    narrow.convert(getNarrowFormat(tensor.type), APFloat::rmNearestTiesToEven,
                   &inexact);
    return write<uint16_t>(tensor, offset,
                           narrow.bitcastToAPInt().getZExtValue());
  }
  }
}

/// The indices, the condition, and then `value`.
static llvm::SmallVector<Array> getOperands(const TensorAccess &access,
                                            const Array &value) {
  llvm::SmallVector<Array> arrays(access.indices);
  arrays.append({access.condition, value});
  return arrays;
}

static std::optional<int64_t> getOffset(const HostTensor &tensor,
                                        Scalar **operands) {
  size_t rank = tensor.shape.size();
  if (!bool(*operands[rank]))
    return std::nullopt;
  int64_t offset = 0;
  for (size_t dimension = 0; dimension < rank; ++dimension) {
    auto index = int64_t(*operands[dimension]);
    if (index < 0 || index >= tensor.shape[dimension])
      return std::nullopt;
    offset += index * tensor.strides[dimension];
  }
  return offset;
}

Array ArrayFactory::load(const TensorAccess &access, const Array &fallback) {
  llvm::SmallVector<Array> arrays = getOperands(access, fallback);
  size_t count = arrays.size();
  Array result = arrays.emplace_back(allocate(uniteDimensions(arrays)));
  if (!exhausted)
    forEach(result.dimensions, arrays, [&](Scalar **at) {
      std::optional<int64_t> offset = getOffset(access.tensor, at);
      *at[count] =
          offset ? readElement(access.tensor, *offset) : *at[count - 1];
    });
  return result;
}

void ArrayFactory::store(const TensorAccess &access, const Array &value) {
  llvm::SmallVector<Array> arrays = getOperands(access, value);
  forEach(uniteDimensions(arrays), arrays, [&](Scalar **at) {
    if (std::optional<int64_t> offset = getOffset(access.tensor, at))
      writeElement(access.tensor, *offset, *at[arrays.size() - 1]);
  });
}

} // namespace mlir::ssm::interpreter
