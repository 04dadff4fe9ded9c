#ifndef SSM_DRIVER_TENSOR_H
#define SSM_DRIVER_TENSOR_H

#include "ssm/Interpreter/HostTensor.h"
#include "ssm/Runtime/Bundle.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <map>
#include <memory>

namespace mlir::ssm {

inline constexpr DLDataType float64 = {kDLFloat, 64, 1};

/// Throws unless it is one of the interpreter's types.
HostTensor::Type getHostType(DLDataType type);

/// A tensor in host memory, aligned as on a GPU. Copies share the memory.
class Tensor {
public:
  /// Every byte is 0xFF, so a float is a NaN. No stride may be negative; with
  /// none, it is dense and row-major.
  Tensor(DLDataType type, llvm::ArrayRef<int64_t> shape,
         llvm::ArrayRef<int64_t> strides = {});

  /// A dense, row-major copy. Only a float's type may change.
  Tensor convert(DLDataType newType) const;

  /// Draws seeded values, uniform in [low, high).
  void fillRandomly(uint64_t seed, double low, double high);
  /// Gives each element its position in memory.
  void fillWithPositions();

  bool isFinite() const;

  char *data() const { return memory.get(); }
  DLTensor view();
  HostTensor hostView() const;

  DLDataType type;
  llvm::SmallVector<int64_t> shape, strides;
  size_t bytes = 0;

private:
  std::shared_ptr<char> memory;
};

/// ‖actual − expected‖ / ‖expected‖. Equal infinities, and a NaN where one is
/// expected, count as no error.
double getRelativeError(const Tensor &actual, const Tensor &expected);

using NamedTensors = std::map<std::string, Tensor>;

/// `path` only names the file in errors.
NamedTensors readSafetensors(llvm::StringRef contents, llvm::StringRef path);
void writeSafetensors(const NamedTensors &tensors, llvm::raw_ostream &os);

} // namespace mlir::ssm

#endif // SSM_DRIVER_TENSOR_H
