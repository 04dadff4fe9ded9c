// The safetensors format: the header's size, a JSON header, then the data.

#include "Json.h"
#include "ssm/Driver/Tensor.h"
#include "ssm/Runtime/Error.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"

namespace mlir::ssm {

using llvm::StringRef;
namespace json = llvm::json;

static constexpr std::array<std::pair<llvm::StringLiteral, DLDataType>, 9>
    types = {{{"F64", float64},
              {"F32", {kDLFloat, 32, 1}},
              {"F16", {kDLFloat, 16, 1}},
              {"BF16", {kDLBfloat, 16, 1}},
              {"I64", {kDLInt, 64, 1}},
              {"I32", {kDLInt, 32, 1}},
              {"I8", {kDLInt, 8, 1}},
              {"F8_E4M3", {SSM_DL_E4M3, 8, 1}},
              {"BOOL", {SSM_DL_BOOL, 8, 1}}}};

[[noreturn]] static void refuse(StringRef path, const llvm::Twine &message) {
  ::ssm::runtime::fail(SSM_INVALID_ARGUMENT, (path + ": " + message).str());
}

static Tensor readTensor(StringRef name, const json::Value &entry,
                         StringRef data, StringRef path) {
  std::string typeName, tensor = ("tensor '" + name + "' ").str();
  std::vector<int64_t> shape, offsets;
  json::Path::Root root;
  json::ObjectMapper fields(entry, root);
  if (!fields || !fields.map("dtype", typeName) ||
      !fields.map("shape", shape) || !fields.map("data_offsets", offsets))
    refuse(path, tensor + "is malformed: " + toString(root.getError()));

  const auto *type = llvm::find_if(
      types, [&](const auto &known) { return known.first == typeName; });
  if (type == types.end())
    refuse(path, tensor + "has type " + typeName + ", which no kernel takes");
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[0] > offsets[1])
    refuse(path, tensor + "has invalid offsets");
  if (static_cast<uint64_t>(offsets[1]) > data.size())
    refuse(path, tensor + "is truncated");
  uint64_t bytes = type->second.bits / 8;
  for (int64_t extent : shape) {
    if (extent < 0)
      refuse(path, tensor + "has a negative extent");
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, extent);
  }
  StringRef contents = data.slice(offsets[0], offsets[1]);
  if (bytes != contents.size())
    refuse(path, tensor + "has a shape that does not match its size");

  Tensor result(type->second, shape);
  llvm::copy(contents, result.data());
  return result;
}

NamedTensors readSafetensors(StringRef contents, StringRef path) {
  if (contents.size() < 8 ||
      llvm::support::endian::read64le(contents.data()) > contents.size() - 8)
    refuse(path, "not a safetensors file, or its header is truncated");
  StringRef text =
      contents.substr(8, llvm::support::endian::read64le(contents.data()));
  json::Value header = parseJson(text, path + ": the header");
  if (!header.getAsObject())
    refuse(path, "the header is not a JSON object");

  StringRef data = contents.substr(8 + text.size());
  NamedTensors tensors;
  uint64_t total = 0;
  for (const auto &[key, entry] : *header.getAsObject()) {
    StringRef name = key;
    if (name == "__metadata__")
      continue;
    total += tensors.emplace(name, readTensor(name, entry, data, path))
                 .first->second.bytes;
    if (total > data.size())
      refuse(path, "its tensors overlap");
  }
  return tensors;
}

void writeSafetensors(const NamedTensors &tensors, llvm::raw_ostream &os) {
  // The widest types go first, so that every tensor is aligned.
  std::vector<std::pair<std::string, Tensor>> dense;
  for (const auto &[name, tensor] : tensors)
    dense.emplace_back(name, tensor.convert(tensor.type));
  llvm::sort(dense, [](const auto &a, const auto &b) {
    return std::tie(b.second.type.bits, a.first) <
           std::tie(a.second.type.bits, b.first);
  });

  json::Object header;
  uint64_t offset = 0;
  for (const auto &[name, tensor] : dense) {
    const auto *type = llvm::find_if(types, [&](const auto &known) {
      return getHostType(known.second) == getHostType(tensor.type);
    });
    header[name] =
        json::Object{{"dtype", type->first},
                     {"shape", json::Array(tensor.shape)},
                     {"data_offsets", {offset, offset + tensor.bytes}}};
    offset += tensor.bytes;
  }
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(std::move(header));
  text.resize(llvm::alignTo(text.size(), 8), ' ');
  llvm::support::endian::write<uint64_t>(os, text.size(),
                                         llvm::endianness::little);
  os << text;
  for (const auto &[name, tensor] : dense)
    os.write(tensor.data(), tensor.bytes);
}

} // namespace mlir::ssm
