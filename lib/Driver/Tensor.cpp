#include "ssm/Driver/Tensor.h"

#include "../Emulator/Machine/FloatFormats.h"
#include "ssm/Interpreter/ByteFormats.h"
#include "ssm/Runtime/Error.h"

#include <cstring>
#include <random>
#include <unistd.h>

namespace mlir::ssm {

using ::ssm::runtime::fail;
using Type = HostTensor::Type;

static constexpr std::align_val_t alignment{256};

HostTensor::Type getHostType(DLDataType type) {
  if (type.code == kDLFloat && type.bits >= 16)
    return type.bits == 64   ? Type::F64
           : type.bits == 32 ? Type::F32
                             : Type::F16;
  if (type.code == kDLBfloat)
    return Type::BF16;
  if (type.code == kDLInt && type.bits >= 32)
    return type.bits == 64 ? Type::I64 : Type::I32;
  if (type.code == kDLInt && type.bits == 8)
    return Type::I8;
  if (type.code == SSM_DL_BOOL || type.code == SSM_DL_E4M3)
    return type.code == SSM_DL_BOOL ? Type::Bool : Type::E4M3;
  fail(SSM_INVALID_ARGUMENT, "a tensor has a type that no kernel takes");
}

template <typename T>
static T &at(char *data, int64_t offset) {
  return reinterpret_cast<T *>(data)[offset];
}

static double load(Type type, char *data, int64_t offset) {
  switch (type) {
  case Type::F64:
    return at<double>(data, offset);
  case Type::F32:
    return at<float>(data, offset);
  case Type::F16:
    return emulator::widenF16(at<uint16_t>(data, offset));
  case Type::BF16:
    return emulator::widenBF16(at<uint16_t>(data, offset));
  case Type::I64:
    return static_cast<double>(at<int64_t>(data, offset));
  case Type::I32:
    return at<int32_t>(data, offset);
  case Type::Bool:
    return at<uint8_t>(data, offset) != 0;
  case Type::I8:
    return at<int8_t>(data, offset);
  case Type::E4M3:
    return decodeE4M3(at<uint8_t>(data, offset));
  }
  return 0;
}

static void store(Type type, char *data, int64_t offset, double value) {
  switch (type) {
  case Type::F64:
    at<double>(data, offset) = value;
    break;
  case Type::F32:
    at<float>(data, offset) = static_cast<float>(value);
    break;
  case Type::F16:
    at<uint16_t>(data, offset) =
        emulator::narrowToF16(static_cast<float>(value));
    break;
  case Type::BF16:
    at<uint16_t>(data, offset) =
        emulator::narrowToBF16(static_cast<float>(value));
    break;
  case Type::I64:
    at<int64_t>(data, offset) = std::llround(std::floor(value));
    break;
  case Type::I32:
    at<int32_t>(data, offset) =
        static_cast<int32_t>(std::llround(std::floor(value)));
    break;
  case Type::Bool:
    at<uint8_t>(data, offset) = std::floor(value) != 0;
    break;
  case Type::I8:
    at<int8_t>(data, offset) = encodeI8(value);
    break;
  case Type::E4M3:
    at<uint8_t>(data, offset) = encodeE4M3(value);
    break;
  }
}

static int64_t countStored(const Tensor &tensor) {
  return static_cast<int64_t>(tensor.bytes / (tensor.type.bits / 8));
}

/// Visits the offset of each element, in row-major order.
template <typename Visit>
static void forEachOffset(const Tensor &tensor, const Visit &visit,
                          size_t d = 0, int64_t offset = 0) {
  if (d == tensor.shape.size())
    return visit(offset);
  for (int64_t i = 0; tensor.bytes && i < tensor.shape[d]; ++i)
    forEachOffset(tensor, visit, d + 1, offset + i * tensor.strides[d]);
}

Tensor::Tensor(DLDataType type, llvm::ArrayRef<int64_t> shape,
               llvm::ArrayRef<int64_t> givenStrides)
    : type(type), shape(shape), strides(givenStrides) {
  // Doubles cannot overflow here, and are exact for whatever fits in memory.
  bool empty = llvm::is_contained(shape, 0);
  double dense = 1, span = 1;
  strides.resize(shape.size());
  for (size_t d = shape.size(); d-- > 0 && !empty;) {
    if (givenStrides.empty())
      strides[d] = static_cast<int64_t>(std::min(dense, 0x1p62));
    dense *= static_cast<double>(shape[d]);
    span += static_cast<double>(strides[d]) * static_cast<double>(shape[d] - 1);
  }
  double size = empty ? 0 : span * type.bits / 8;
  if (size >
      static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)))
    fail(SSM_OUT_OF_MEMORY, "a tensor of ", size,
         " bytes does not fit in this machine's memory");
  bytes = static_cast<size_t>(size);
  memory.reset(static_cast<char *>(operator new(bytes, alignment)),
               [](char *pointer) { operator delete(pointer, alignment); });
  std::memset(data(), 0xFF, bytes);
}

Tensor Tensor::convert(DLDataType newType) const {
  Tensor copy(newType, shape);
  Type from = getHostType(type), to = getHostType(newType);
  int64_t next = 0, width = type.bits / 8;
  forEachOffset(*this, [&](int64_t offset) {
    if (from == to)
      std::memcpy(copy.data() + next * width, data() + offset * width, width);
    else
      store(to, copy.data(), next, load(from, data(), offset));
    ++next;
  });
  return copy;
}

void Tensor::fillRandomly(uint64_t seed, double low, double high) {
  // The engine's sequence is standard; the distributions' are not.
  std::mt19937_64 engine(seed);
  Type hostType = getHostType(type);
  for (int64_t i = 0, count = countStored(*this); i < count; ++i)
    store(hostType, data(), i,
          low + (high - low) * static_cast<double>(engine() >> 11) * 0x1p-53);
}

void Tensor::fillWithPositions() {
  Type hostType = getHostType(type);
  for (int64_t i = 0, count = countStored(*this); i < count; ++i)
    store(hostType, data(), i, static_cast<double>(i));
}

bool Tensor::isFinite() const {
  Type hostType = getHostType(type);
  bool finite = true;
  forEachOffset(*this, [&](int64_t offset) {
    finite &= std::isfinite(load(hostType, data(), offset));
  });
  return finite;
}

DLTensor Tensor::view() {
  return {data(), {kDLCPU, 0},  static_cast<int>(shape.size()),
          type,   shape.data(), strides.data(),
          0};
}

HostTensor Tensor::hostView() const {
  return {data(), getHostType(type), shape, strides};
}

double getRelativeError(const Tensor &actual, const Tensor &expected) {
  Tensor reference = expected.convert(expected.type);
  Type type = getHostType(actual.type),
       referenceType = getHostType(reference.type);
  double difference = 0, norm = 0;
  int64_t next = 0;
  forEachOffset(actual, [&](int64_t offset) {
    double got = load(type, actual.data(), offset);
    double want = load(referenceType, reference.data(), next++);
    if (std::isfinite(want))
      norm += want * want;
    if (got != want && !(std::isnan(got) && std::isnan(want)))
      difference += (got - want) * (got - want);
  });
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

} // namespace mlir::ssm
