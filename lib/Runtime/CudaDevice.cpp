// Carries out plans on a GPU.

#include "ssm/Runtime/Cuda.h"
#include "ssm/Runtime/Error.h"

#include <atomic>
#include <bit>
#include <mutex>
#include <span>

namespace ssm::runtime {
namespace {

using cuda::Function;
using cuda::Handle;

/// One candidate's code. A CUDA library belongs to no context, so it serves
/// every device and outlives their resets.
class Code {
public:
  ~Code() {
    if (library)
      Function<Handle>("cuLibraryUnload").unchecked(library);
  }

  /// A CUkernel for each launch.
  const std::vector<Handle> &load(const Candidate &candidate, int device) {
    uint64_t bit = device < 64 ? uint64_t{1} << device : 0;
    if (!(readyDevices.load(std::memory_order_acquire) & bit)) {
      std::scoped_lock lock(mutex);
      prepare(candidate, device);
      readyDevices.fetch_or(bit, std::memory_order_release);
    }
    return kernels;
  }

private:
  void prepare(const Candidate &candidate, int device) {
    constexpr int maxDynamicSharedBytes = 8; // A CUfunction_attribute.
    if (!library) {
      Handle loaded = nullptr;
      Function<Handle *, const void *, void *, void *, unsigned, void *, void *,
               unsigned>("cuLibraryLoadData")(&loaded, candidate.cubin.data(),
                                              nullptr, nullptr, 0, nullptr,
                                              nullptr, 0);
      library = loaded;
    }
    const std::vector<Launch> &launches = candidate.plan.launches;
    while (kernels.size() < launches.size()) {
      Handle kernel = nullptr;
      Function<Handle *, Handle, const char *>("cuLibraryGetKernel")(
          &kernel, library, launches[kernels.size()].symbol.c_str());
      kernels.push_back(kernel);
    }
    for (size_t i = 0; i < launches.size(); ++i) {
      uint32_t bytes = 0;
      for (const Launch &launch : launches)
        if (launch.symbol == launches[i].symbol)
          bytes = std::max(bytes, launch.sharedBytes);
      if (bytes)
        Function<int, int, Handle, int>("cuKernelSetAttribute")(
            maxDynamicSharedBytes, static_cast<int>(bytes), kernels[i], device);
    }
  }

  std::atomic<uint64_t> readyDevices = 0;
  std::mutex mutex;
  Handle library = nullptr;
  std::vector<Handle> kernels;
};

/// CUtensorMap.
struct alignas(128) EncodedTensorMap {
  std::array<uint64_t, 16> opaque;
};

void encode(const TensorMapDescription &map, EncodedTensorMap &encoded) {
  static const Function<EncodedTensorMap *, int, uint32_t, uint64_t,
                        const uint64_t *, const uint64_t *, const uint32_t *,
                        const uint32_t *, int, int, int, int>
      encodeTiled("cuTensorMapEncodeTiled");
  // Values of the driver's enumerations. A copy only moves bits, so the
  // unsigned types serve for all.
  static constexpr std::array typeByLogBytes = {0, 1, 2, 4};
  constexpr int noInterleave = 0, promoteTo128Bytes = 2, fillWithZeros = 0;
  static constexpr std::array<uint32_t, maxTensorMapRank> steps{1, 1, 1, 1, 1};
  int swizzle = std::bit_width(map.swizzleBytes / 32U);

  if (map.isEmpty())
    encoded = {};
  else
    encodeTiled(&encoded, typeByLogBytes[std::countr_zero(map.elementBytes)],
                map.rank, map.address, map.extents.data(), &map.strides[1],
                map.box.data(), steps.data(), noInterleave, swizzle,
                promoteTo128Bytes, fillWithZeros);
}

/// Blackwell's drivers set a bit that can make a copy fault, if the map
/// overlaps itself and its allocation is under 128 KB. NVIDIA's remedy is to
/// clear it. Stored bundles have such maps, and an allocation's size is not
/// known here.
void guardAgainstFaults(EncodedTensorMap &encoded, uint32_t capability) {
  constexpr unsigned faultyBit = 85;
  if (capability / 10 == 10 || capability / 10 == 12)
    encoded.opaque[faultyBit / 64] &= ~(uint64_t{1} << faultyBit % 64);
}

class CudaDevice final : public Device {
public:
  explicit CudaDevice(const Bundle &bundle) : variants(bundle.variants) {
    for (const Variant &variant : bundle.variants)
      code.emplace_back(variant.candidates.size());
  }

  DeviceProperties getProperties(const Call &call) override {
    if (call.device.device_type != kDLCUDA)
      fail(SSM_INVALID_ARGUMENT, "argument '", call.firstBuffer->name,
           "' must be on a CUDA device");
    return cuda::getProperties(call.device.device_id);
  }

  void preload(int device) override {
    const DeviceProperties &properties = cuda::getProperties(device);
    cuda::enterDevice(device);
    // The driver may put off a library's code until a context asks for it.
    Function<Handle *, Handle> getFunction("cuKernelGetFunction");
    Handle function = nullptr;
    for (size_t v = 0; v < variants.size(); ++v)
      for (size_t c = 0; c < code[v].size(); ++c)
        if (const Candidate &candidate = variants[v].candidates[c];
            runsOn(variants[v], candidate, properties))
          for (Handle kernel : code[v][c].load(candidate, device))
            getFunction(&function, kernel);
  }

  void run(const Evaluation &evaluation, void *stream) override {
    static const Function<int64_t, unsigned char, size_t, Handle> setBytes(
        "cuMemsetD8Async");
    int device = evaluation.call.device.device_id;
    cuda::enterDevice(device);
    const Variant &variant = *evaluation.variant;
    const Candidate &candidate = *evaluation.candidate;
    const std::vector<Handle> &kernels =
        code[&variant - variants.data()][&candidate - variant.candidates.data()]
            .load(candidate, device);

    const Plan &plan = candidate.plan;
    for (const ZeroedPiece &piece : plan.zeroed)
      if (int64_t bytes = evaluation.registers[piece.bytes]; bytes > 0)
        setBytes(evaluation.registers[piece.address], 0, bytes, stream);
    for (size_t i = 0; i < plan.launches.size(); ++i)
      enqueue(plan.launches[i], kernels[i], evaluation, stream);
  }

private:
  static void enqueue(const Launch &launch, Handle kernel,
                      const Evaluation &evaluation, Handle stream) {
    static const Function<const cuda::LaunchConfig *, Handle, const void **,
                          void **>
        launchKernel("cuLaunchKernelEx");
    int64_t blocks = evaluation.registers[launch.blocks];
    if (blocks <= 0)
      return;
    // An f32 lies in the first bytes of its register.
    std::array<const void *, maxLaunchArguments> parameters;
    for (size_t i = 0; i < launch.arguments.size(); ++i)
      parameters[i] = &evaluation.registers[launch.arguments[i]];
    std::array<EncodedTensorMap, maxTensorMaps> maps;
    for (size_t i = 0; i < launch.tensorMaps.size(); ++i) {
      const TensorMap &map = launch.tensorMaps[i];
      encode(evaluation.describeTensorMap(launch, map), maps[i]);
      guardAgainstFaults(maps[i], evaluation.variant->capability);
      parameters[map.argument] = &maps[i];
    }
    cuda::LaunchAttribute overlap{
        cuda::LaunchAttribute::programmaticStreamSerialization, {1}};
    cuda::LaunchConfig config{{static_cast<unsigned>(blocks), 1, 1},
                              {launch.threads, 1, 1},
                              launch.sharedBytes,
                              stream,
                              launch.overlap ? &overlap : nullptr,
                              launch.overlap};
    launchKernel(&config, kernel, parameters.data(), nullptr);
  }

  std::span<const Variant> variants;
  /// By variant and candidate.
  std::vector<std::vector<Code>> code;
};

} // namespace

std::unique_ptr<Device> createCudaDevice(const Bundle &bundle) {
  return std::make_unique<CudaDevice>(bundle);
}

} // namespace ssm::runtime
