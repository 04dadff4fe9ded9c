// Reads a bundle, then names, plans and describes a call that fits it.

#include "Fuzz.h"
#include "ssm/Runtime/Kernel.h"

#include <cstring>

using namespace ssm::runtime;

/// Mends the header's size and checksum, which would hide all that follows.
static std::string seal(std::string_view input) {
  constexpr size_t sizeOffset = 12, headerSize = 28;
  std::string bytes(input);
  if (bytes.size() < headerSize)
    return bytes;
  uint64_t fields[] = {bytes.size() - headerSize, 0xcbf29ce484222325};
  for (unsigned char byte : input.substr(headerSize))
    fields[1] = (fields[1] ^ byte) * 0x100000001b3;
  std::memcpy(&bytes[sizeOffset], fields, sizeof fields);
  return bytes;
}

static void call(const ssm_kernel &kernel, const Variant &variant,
                 int64_t length) {
  const Signature &signature = kernel.bundle.signature;
  size_t count = signature.parameters.size();
  std::vector<std::vector<int64_t>> shapes(count);
  std::vector<DLTensor> tensors(count);
  std::vector<const void *> pointers(count);
  for (size_t i = 0; i < count; ++i) {
    const Parameter &parameter = signature.parameters[i];
    if (variant.bindings[i].storage == Storage::None)
      continue;
    for (uint8_t axis : parameter.axes)
      shapes[i].push_back(variant.extents[axis] < 0 ? length
                                                    : variant.extents[axis]);
    tensors[i] = {nullptr,
                  {kDLCUDA, 0},
                  static_cast<int>(shapes[i].size()),
                  getDataType(variant.bindings[i].storage),
                  shapes[i].data()};
    pointers[i] = parameter.isOutput() ? SSM_WANTED : &tensors[i];
  }
  std::vector<ssm_output> outputs(count);
  ssm_kernel_outputs(&kernel, pointers.data(), count, outputs.data());

  Call planned(signature, pointers.data(), count, Call::Purpose::Plan);
  getCompileCommand(planned, kernel.bundle.path, "sm_80");
  Evaluation evaluation(planned, 132, nullptr);
  selectCandidate(kernel.bundle, {}, nullptr, evaluation);
  expect(evaluation.getWorkspaceSize() >= 0, "a workspace is not negative");
}

static void fuzz(std::string_view input) {
  ssm_kernel kernel(readBundle(seal(input)));
  std::string written = writeBundle(kernel.bundle);
  expect(writeBundle(readBundle(written)) == written, "a bundle round-trips");
  for (const Variant &variant : kernel.bundle.variants)
    for (int64_t length : {int64_t{160}, int64_t{0}, maxExtent})
      call(kernel, variant, length);
}
