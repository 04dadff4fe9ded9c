// Writes, reads and validates bundles.

#include "ssm/Runtime/Bundle.h"

#include "ssm/Runtime/Error.h"

#include <bit>
#include <type_traits>

static_assert(std::endian::native == std::endian::little);

namespace ssm::runtime {
namespace {

constexpr std::string_view magic = "SSMBUNDL";

/// FNV-1a.
uint64_t computeChecksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : bytes)
    hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T, typename Record>
constexpr bool is = std::is_same_v<std::remove_const_t<T>, Record>;

/// Lists a record's fields in their stored order, for both directions.
template <typename Archive, typename T>
void visitFields(Archive &archive, T &r) {
  if constexpr (is<T, Axis>)
    archive(r.name, r.limit);
  else if constexpr (is<T, Parameter>)
    archive(r.name, r.role, r.element, r.optional, r.axes, r.like, r.storage,
            r.value);
  else if constexpr (is<T, Signature>)
    archive(r.name, r.backward, r.axes, r.parameters);
  else if constexpr (is<T, Instruction>)
    archive(r.opcode, r.a, r.b, r.c, r.immediate);
  else if constexpr (is<T, ZeroedPiece>)
    archive(r.address, r.bytes);
  else if constexpr (is<T, TensorMapDimension>)
    archive(r.extent, r.stride, r.box);
  else if constexpr (is<T, TensorMap>)
    archive(r.argument, r.elementBytes, r.swizzleBytes, r.dimensions);
  else if constexpr (is<T, Launch>)
    archive(r.symbol, r.blocks, r.threads, r.sharedBytes, r.overlap,
            r.arguments, r.tensorMaps);
  else if constexpr (is<T, Plan>)
    archive(r.instructions, r.messages, r.zeroed, r.launches);
  else if constexpr (is<T, Candidate>)
    archive(r.schedule, r.plan, r.cubin);
  else if constexpr (is<T, Binding>)
    archive(r.storage, r.declined, r.contiguous, r.broadcast, r.value);
  else if constexpr (is<T, Variant>)
    archive(r.capability, r.bindings, r.extents, r.candidates);
  else
    archive(r.signature, r.path, r.variants);
}

class Writer {
public:
  template <typename... Ts>
  void operator()(const Ts &...values) {
    (write(values), ...);
  }
  std::string bytes;

private:
  template <typename T>
  void write(const T &value) {
    if constexpr (Number<T>)
      bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
    else
      visitFields(*this, value);
  }
  template <typename T>
  void write(const std::vector<T> &values) {
    write(static_cast<uint32_t>(values.size()));
    for (const T &value : values)
      write(value);
  }
  void write(const std::string &text) {
    write(static_cast<uint32_t>(text.size()));
    bytes += text;
  }
};

class Reader {
public:
  template <typename... Ts>
  void operator()(Ts &...values) {
    (read(values), ...);
  }
  std::string_view rest;

private:
  std::string_view take(size_t size) {
    if (size > rest.size())
      fail(SSM_BAD_BUNDLE, "the bundle is truncated");
    std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }
  uint32_t readCount() {
    uint32_t count = 0;
    read(count);
    return count;
  }
  template <typename T>
  void read(T &value) {
    if constexpr (Number<T>)
      take(sizeof value).copy(reinterpret_cast<char *>(&value), sizeof value);
    else
      visitFields(*this, value);
  }
  // It grows with the bytes that are there, not with the count they claim.
  template <typename T>
  void read(std::vector<T> &values) {
    for (uint32_t count = readCount(); count > 0; --count)
      read(values.emplace_back());
  }
  void read(std::string &text) { text = take(readCount()); }
  void read(bool &flag) { flag = take(1)[0] != 0; }
};

void check(bool condition, const char *what) {
  if (!condition)
    fail(SSM_BAD_BUNDLE, "the bundle is damaged: it has an invalid ", what);
}

bool isIndex(int64_t index, size_t size) {
  return static_cast<uint64_t>(index) < size;
}

void validate(const Signature &signature) {
  size_t count = signature.parameters.size();
  check(count <= maxParameters && signature.axes.size() <= maxAxes,
        "signature");
  for (const Parameter &parameter : signature.parameters) {
    check(parameter.role <= SSM_ROLE_SCALAR &&
              parameter.element <= SSM_ELEMENT_FLAG &&
              parameter.storage <= lastStorage &&
              parameter.axes.size() <= SSM_MAX_RANK &&
              (parameter.like == -1 || isIndex(parameter.like, count)),
          "parameter");
    for (uint8_t axis : parameter.axes)
      check(axis < signature.axes.size(), "axis");
  }
}

bool hasValidImmediate(const Instruction &instruction, const Plan &plan,
                       const Signature &signature, const Variant &variant) {
  int64_t index = instruction.immediate;
  size_t count = signature.parameters.size();
  switch (instruction.opcode) {
  case Opcode::Require:
    return isIndex(index, plan.messages.size());
  case Opcode::Extent:
  case Opcode::Define:
    return isIndex(index, signature.axes.size());
  case Opcode::Scalar:
    return isIndex(index, count) && !signature.parameters[index].isBuffer();
  case Opcode::Address:
    return isIndex(index, count) && signature.parameters[index].isBuffer();
  case Opcode::Stride:
    return isIndex(index, count * SSM_MAX_RANK) &&
           variant.bindings[index / SSM_MAX_RANK].storage != Storage::None &&
           isIndex(index % SSM_MAX_RANK,
                   signature.parameters[index / SSM_MAX_RANK].axes.size());
  case Opcode::Estimate:
    return isIndex(index, static_cast<size_t>(Tier::General) + 1);
  default:
    return instruction.opcode < Opcode::Stride;
  }
}

void validate(const Plan &plan, const Signature &signature,
              const Variant &variant) {
  size_t size = plan.instructions.size();
  check(size >= 1 && size <= maxInstructions &&
            plan.instructions[0].opcode == Opcode::Constant,
        "plan");
  for (size_t i = 1; i < size; ++i) {
    const Instruction &instruction = plan.instructions[i];
    check(instruction.a < i && instruction.b < i && instruction.c < i &&
              hasValidImmediate(instruction, plan, signature, variant),
          "instruction");
  }
  for (const ZeroedPiece &piece : plan.zeroed)
    check(piece.address < size &&
              plan.instructions[piece.address].opcode == Opcode::Workspace &&
              plan.instructions[piece.address].a == piece.bytes,
          "workspace piece");
  for (const Launch &launch : plan.launches) {
    check(launch.blocks < size && launch.arguments.size() <= maxLaunchArguments,
          "launch");
    for (Register argument : launch.arguments)
      check(argument < size, "launch argument");
    check(launch.tensorMaps.size() <= maxTensorMaps, "launch");
    for (const TensorMap &map : launch.tensorMaps) {
      check(map.argument < launch.arguments.size() && !map.dimensions.empty() &&
                map.dimensions.size() <= maxTensorMapRank &&
                std::has_single_bit(map.elementBytes) && map.elementBytes <= 8,
            "tensor map");
      for (const TensorMapDimension &dimension : map.dimensions)
        check(dimension.extent < size && dimension.stride < size, "tensor map");
    }
  }
}

void validate(const Variant &variant, const Signature &signature) {
  check(variant.bindings.size() == signature.parameters.size() &&
            variant.extents.size() == signature.axes.size() &&
            !variant.candidates.empty(),
        "variant");
  for (size_t i = 0; i < variant.bindings.size(); ++i) {
    const Binding &binding = variant.bindings[i];
    const Parameter &parameter = signature.parameters[i];
    check(binding.storage <= lastStorage &&
              (parameter.isBuffer() || binding.storage == Storage::None) &&
              (binding.contiguous == -1 ||
               isIndex(binding.contiguous, parameter.axes.size())),
          "binding");
  }
  for (const Candidate &candidate : variant.candidates)
    validate(candidate.plan, signature, variant);
}

} // namespace

std::string writeBundle(const Bundle &bundle) {
  Writer body;
  body(bundle);
  Writer header{std::string(magic)};
  header(bundleVersion, static_cast<uint64_t>(body.bytes.size()),
         computeChecksum(body.bytes));
  return header.bytes + body.bytes;
}

bool looksLikeBundle(std::string_view bytes) {
  return bytes.starts_with(magic);
}

Bundle readBundle(std::string_view bytes) {
  if (!looksLikeBundle(bytes))
    fail(SSM_BAD_BUNDLE, "not a bundle: it does not start with ", magic);
  Reader reader{bytes.substr(magic.size())};
  uint32_t version = 0;
  reader(version);
  if (version < oldestBundleVersion || version > bundleVersion)
    fail(SSM_BAD_BUNDLE, "the bundle has format version ", version,
         ", but this runtime reads versions ", oldestBundleVersion, " to ",
         bundleVersion);
  uint64_t size = 0, checksum = 0;
  reader(size, checksum);
  if (size > reader.rest.size())
    fail(SSM_BAD_BUNDLE, "the bundle is truncated: ", size - reader.rest.size(),
         " bytes are missing");
  if (size < reader.rest.size() || checksum != computeChecksum(reader.rest))
    fail(SSM_BAD_BUNDLE, "the bundle is damaged: its checksum does not match");

  Bundle bundle;
  reader(bundle);
  check(reader.rest.empty(), "size");
  validate(bundle.signature);
  for (const Variant &variant : bundle.variants)
    validate(variant, bundle.signature);
  return bundle;
}

} // namespace ssm::runtime
