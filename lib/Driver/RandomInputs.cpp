#include "Encoding.h"
#include "ssm/Driver/Arguments.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace mlir::ssm {

using runtime::fail;
using runtime::Parameter;
using runtime::Storage;

static Storage parseStorage(const Parameter &parameter, StringRef name) {
  for (Storage storage :
       {Storage::None, Storage::F32, Storage::F16, Storage::BF16, Storage::I32,
        Storage::I64, Storage::Bool, Storage::I8, Storage::E4M3})
    if (name == getName(storage))
      return storage;
  fail(SSM_INVALID_ARGUMENT, "argument '", parameter.name,
       "' cannot have the type '", name.str(), "'");
}

static int64_t parseExtent(const Parameter &parameter, const std::string &axis,
                           const Words &sizes) {
  StringRef text = findBinding(sizes, axis);
  int64_t extent = 0;
  if (!llvm::to_integer(text, extent, 10) || extent < 0 ||
      extent > runtime::maxExtent)
    fail(SSM_INVALID_ARGUMENT, "argument '", parameter.name, "' needs a size ",
         axis, "=N, with N from 0 to ", runtime::maxExtent);
  return extent;
}

static Tensor allocate(const runtime::Signature &signature,
                       const Parameter &parameter, Storage storage,
                       const Words &sizes, const Words &words) {
  StringRef contiguous = findBinding(words, parameter.name + ".contiguous");
  StringRef broadcast = findBinding(words, parameter.name + ".broadcast");
  SmallVector<int64_t> shape;
  SmallVector<size_t> innermostFirst;
  bool placedContiguous = false;
  for (auto [d, axis] : llvm::enumerate(parameter.axes)) {
    const std::string &name = signature.axes[axis].name;
    shape.push_back(parseExtent(parameter, name, sizes));
    if (llvm::is_contained(llvm::split(broadcast, '+'), name))
      continue;
    innermostFirst.insert(innermostFirst.begin() + placedContiguous, d);
    placedContiguous |= name == contiguous;
  }

  SmallVector<int64_t> strides(shape.size());
  uint64_t stride = contiguous == "none" ? 2 : 1;
  for (size_t d : innermostFirst) {
    strides[d] = static_cast<int64_t>(std::min<uint64_t>(stride, INT64_MAX));
    stride = llvm::SaturatingMultiply<uint64_t>(stride, shape[d]);
  }
  return {getDataType(storage), shape, strides};
}

static void fill(Tensor &tensor, const Parameter &parameter, StringRef range,
                 uint64_t seed) {
  if (range.empty() && parameter.element == SSM_ELEMENT_INTEGER)
    return tensor.fillWithPositions();
  double low = -1, high = 1;
  if (!range.empty() && (range.split(':').first.getAsDouble(low) ||
                         range.split(':').second.getAsDouble(high) ||
                         !std::isfinite(high - low) || low > high))
    fail(SSM_INVALID_ARGUMENT, "the range of '", parameter.name,
         "' must be LOW:HIGH, finite and in order, not '", range.str(), "'");
  tensor.fillRandomly(seed ^ llvm::xxh3_64bits(parameter.name), low, high);
}

/// A derivative that is told nothing expects the first output's gradient.
static const Parameter *findDefaultSeed(const runtime::Signature &signature,
                                        const Words &words) {
  std::vector<const Parameter *> seeds = findSeeds(signature);
  bool isTold = llvm::any_of(seeds, [&](const Parameter *seed) {
    return !findBinding(words, seed->name).empty();
  });
  return isTold || seeds.empty() ? nullptr : seeds.front();
}

NamedTensors createRandomInputs(const runtime::Signature &signature,
                                const Words &sizes, const Words &ranges,
                                const Words &words, uint64_t seed) {
  for (StringRef size : sizes)
    if (findByName(signature.axes, size.split('=').first) < 0)
      fail(SSM_INVALID_ARGUMENT, "'", size.str(), "' names no axis of ",
           signature.name);

  const Parameter *gradient = findDefaultSeed(signature, words);
  NamedTensors tensors;
  for (const Parameter &parameter : signature.parameters) {
    if (!parameter.isBuffer() || parameter.isOutput())
      continue;
    StringRef type = findBinding(words, parameter.name);
    Storage storage = !type.empty() ? parseStorage(parameter, type)
                      : parameter.optional && &parameter != gradient
                          ? Storage::None
                          : parameter.storage;
    if (storage == Storage::None)
      continue;
    Tensor tensor = allocate(signature, parameter, storage, sizes, words);
    fill(tensor, parameter, findBinding(ranges, parameter.name), seed);
    tensors.emplace(parameter.name, std::move(tensor));
  }

  for (StringRef range : ranges)
    if (!tensors.contains(range.split('=').first.str()))
      fail(SSM_INVALID_ARGUMENT, "'", range.str(), "' names no random input");
  return tensors;
}

} // namespace mlir::ssm
