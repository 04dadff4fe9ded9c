// What a bundle holds. docs/runtime.md describes its bytes.

#ifndef SSM_RUNTIME_BUNDLE_H
#define SSM_RUNTIME_BUNDLE_H

#include "ssm/runtime.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ssm::runtime {

/// Version 1 lacks only `Opcode::Estimate` and the one-byte storage types.
inline constexpr uint32_t bundleVersion = 2, oldestBundleVersion = 1;

// A call keeps its state on the stack, in arrays of these sizes.
inline constexpr size_t maxParameters = 64;
inline constexpr size_t maxAxes = 64;
inline constexpr size_t maxInstructions = 4096;
inline constexpr size_t maxLaunchArguments = 500;
inline constexpr size_t maxTensorMaps = 32;

inline constexpr size_t maxTensorMapRank = 5;

inline constexpr int64_t maxExtent = INT32_MAX;

enum class Storage : uint8_t { None, F32, F16, BF16, I32, I64, Bool, I8, E4M3 };
inline constexpr Storage lastStorage = Storage::E4M3;

/// As a binding word spells it.
const char *getName(Storage storage);
DLDataType getDataType(Storage storage);
/// None if kernels do not take that type.
Storage getStorage(DLDataType type);

struct Axis {
  std::string name;
  /// The largest extent of a static axis; -1 if any variant takes any extent.
  int64_t limit = -1;

  bool isStatic() const { return limit >= 0; }
  bool operator==(const Axis &) const = default;
};

struct Parameter {
  std::string name;
  uint8_t role = SSM_ROLE_INPUT;
  uint8_t element = SSM_ELEMENT_FLOAT;
  bool optional = false;
  /// Indices into the signature's axes.
  std::vector<uint8_t> axes;
  /// The parameter whose type and layout this one takes by default, or -1.
  int8_t like = -1;
  /// The type that it takes by default when it is like no other.
  Storage storage = Storage::None;
  /// The default of an option or scalar: an integer, or the bits of an f32.
  int64_t value = 0;

  bool isBuffer() const { return role <= SSM_ROLE_IN_PLACE; }
  bool isOutput() const { return role == SSM_ROLE_OUTPUT; }
  bool isWritten() const { return isOutput() || role == SSM_ROLE_IN_PLACE; }
  bool operator==(const Parameter &) const = default;
};

struct Signature {
  std::string name;
  bool backward = false;
  std::vector<Axis> axes;
  std::vector<Parameter> parameters;

  bool operator==(const Signature &) const = default;
};

enum class Opcode : uint8_t {
  // The operands are a, b and c, which name earlier instructions.
  Add,
  Subtract,
  Multiply,
  Divide,
  CeilDivide,
  Remainder,
  Min,
  Max,
  And,
  Or,
  Xor,
  Equal,
  Less,
  Select,
  Assume,
  Prefer,
  Workspace,
  Processors,
  // These also use the immediate: as a value, or as the index of
  Constant,
  Require, // a message,
  Extent,  // an axis,
  Define,
  Address, // or a parameter.
  Scalar,
  Stride,   // It holds parameter * SSM_MAX_RANK + dimension.
  Estimate, // It holds the candidate's tier.
};

/// What a candidate relies on: aligned rows, the variant's strides, or nothing.
enum class Tier : uint8_t { Aligned, Unaligned, General };

/// Names the result of the instruction at that index.
using Register = uint16_t;

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Register a = 0, b = 0, c = 0;
  int64_t immediate = 0;
};

/// A piece of the workspace that is cleared before the first launch.
struct ZeroedPiece {
  Register address = 0, bytes = 0;
};

struct TensorMapDimension {
  /// The stride counts bytes; the first dimension's is not used.
  Register extent = 0, stride = 0;
  uint16_t box = 0;
};

/// A `plan.tensor_map`.
struct TensorMap {
  /// The launch argument that it replaces, whose register holds the address.
  uint16_t argument = 0;
  uint8_t elementBytes = 0;
  uint8_t swizzleBytes = 0;
  std::vector<TensorMapDimension> dimensions;
};

struct Launch {
  std::string symbol;
  Register blocks = 0;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  bool overlap = false;
  std::vector<Register> arguments;
  std::vector<TensorMap> tensorMaps;
};

struct Plan {
  /// The first is a constant, which unused operands name.
  std::vector<Instruction> instructions;
  std::vector<std::string> messages;
  std::vector<ZeroedPiece> zeroed;
  std::vector<Launch> launches;
};

/// One way to run a variant.
struct Candidate {
  std::string schedule;
  Plan plan;
  std::string cubin;
};

/// What a variant fixes of one parameter.
struct Binding {
  Storage storage = Storage::None;
  /// An absent output that the kernel might have produced had it been wanted.
  bool declined = false;
  /// The dimension expected to have stride 1, or -1.
  int8_t contiguous = -1;
  /// A bit for each dimension expected to have stride 0.
  uint8_t broadcast = 0;
  /// An option's value.
  int64_t value = 0;
};

struct Variant {
  /// Ten times the major version of its cubins, plus the minor.
  uint32_t capability = 0;
  /// One for each parameter.
  std::vector<Binding> bindings;
  /// One for each axis; -1 unless it is static.
  std::vector<int64_t> extents;
  std::vector<Candidate> candidates;
};

struct Bundle {
  Signature signature;
  /// The source file, as the compiler was given it.
  std::string path;
  std::vector<Variant> variants;
};

std::string writeBundle(const Bundle &bundle);

/// Whether the bytes start as a bundle does.
bool looksLikeBundle(std::string_view bytes);

/// Throws unless every index in the result is in range.
Bundle readBundle(std::string_view bytes);

} // namespace ssm::runtime

#endif // SSM_RUNTIME_BUNDLE_H
