#ifndef SSM_RUNTIME_CALL_H
#define SSM_RUNTIME_CALL_H

#include "ssm/Runtime/Bundle.h"

#include <array>

namespace ssm::runtime {

/// One checked argument. Fields that do not apply to it are not set.
struct Argument {
  enum class State : uint8_t { Absent, Wanted, Given };

  State state;
  Storage storage;
  /// A bit for each dimension that has more than one position.
  uint8_t spread;
  /// Of those, the ones with stride 1 and the ones with stride 0.
  uint8_t unit, broadcast;
  /// A buffer's address, an integer, or the bits of an f32.
  int64_t value;
  const DLTensor *tensor;
  /// In elements; 0 for a dimension that is not spread.
  std::array<int64_t, SSM_MAX_RANK> strides;
  /// The bytes that a buffer spans, from its address.
  int64_t begin, end;

  bool isGiven() const { return state == State::Given; }
};

/// A call whose arguments fit the signature and each other.
class Call {
public:
  enum class Purpose : uint8_t {
    Describe, ///< Addresses and devices do not matter.
    Plan,     ///< Outputs may still be unallocated.
    Run
  };

  Call(const Signature &signature, const void *const *pointers, size_t count,
       Purpose purpose);

  const Signature &signature;
  Purpose purpose;
  DLDevice device;
  /// The first buffer, which errors about the device name.
  const Parameter *firstBuffer = nullptr;
  std::array<Argument, maxParameters> arguments;
  /// For each axis, its extent or -1, and the parameter that gave it.
  std::array<int64_t, maxAxes> extents;
  std::array<uint8_t, maxAxes> namedBy;

private:
  void readNumber(size_t index, const void *pointer);
  void readBuffer(size_t index, const DLTensor *tensor);
  void readShape(size_t index);
  void readStrides(size_t index);
  void readPlace(size_t index);
  void checkApart() const;
};

/// Whether two positions of a view are the same element. A view too tangled to
/// decide counts as overlapping.
bool overlapsItself(const int64_t *shape, const int64_t *strides, size_t rank);

/// Whether two buffers share a byte; slices of one projection interleave, but
/// share none. A pair too tangled to decide counts as apart.
bool surelyOverlap(const Argument &left, const Argument &right);

/// The `name=value` words of the variant that suits `call`.
std::vector<std::string> nameVariant(const Call &call);

/// The shell command that compiles that variant.
std::string getCompileCommand(const Call &call, const std::string &path,
                              const char *arch);

} // namespace ssm::runtime

#endif // SSM_RUNTIME_CALL_H
