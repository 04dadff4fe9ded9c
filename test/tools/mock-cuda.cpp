// A stand-in for libcuda.so.1 with two devices whose memory is the host's. It
// runs no kernel. With MOCK_CUDA_LOG set it prints what it is asked to do, and
// MOCK_CUDA_CAPABILITY sets the devices' capability (90 by default).
//
// To give a tuner something to find, set MOCK_CUDA_RIGHT_THREADS. A launch is
// then faster the more threads it has, and fills all memory with a byte that
// tells whether it has more than that.

#include <atomic>
#include <bitset>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace {

using Graph = std::vector<std::function<void()>>;

struct Kernel {
  std::string name;
  std::atomic<int> sharedLimit = 0;
};

struct Library {
  std::vector<Kernel *> kernels;
};

/// CUlaunchConfig, with the start of its first attribute.
struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  void *stream;
  const int *attributes;
  unsigned attributeCount;
};

/// CUtensorMap.
using TensorMap = std::bitset<1024>;

constexpr int invalidValue = 1, invalidImage = 200, invalidContext = 201;
const bool logging = std::getenv("MOCK_CUDA_LOG");
int contexts[] = {0, 1};
thread_local int *currentContext = nullptr;
thread_local Graph *capture = nullptr;
/// The maps of the next launch. Each is encoded with all its bits set.
thread_local std::vector<const TensorMap *> encodedMaps;

const char *const rightThreads = std::getenv("MOCK_CUDA_RIGHT_THREADS");
std::map<void *, size_t> allocations;
float elapsedMilliseconds = 1;

void pretendToRun(unsigned threads) {
  elapsedMilliseconds = 128.0F / static_cast<float>(threads);
  if (!capture)
    for (auto [memory, bytes] : allocations)
      std::memset(memory, threads > std::stoul(rightThreads) ? 0x3E : 0x3C,
                  bytes);
}

int getCapability() {
  const char *text = std::getenv("MOCK_CUDA_CAPABILITY");
  return text ? std::stoi(text) : 90;
}

template <typename... Values>
void log(const char *format, Values... values) {
  if (logging)
    std::printf(format, values...);
}

} // namespace

/// Does `work` now or, during a capture, at each replay.
void mockEnqueue(const std::function<void()> &work) {
  if (capture)
    capture->push_back(work);
  else
    work();
}

extern "C" {

int cuInit(unsigned) { return 0; }
int cuGetErrorString(int, const char **text) { return *text = "mock error", 0; }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }

int cuDeviceGetAttribute(int *value, int attribute, int) {
  switch (attribute) {
  case 16:
    return *value = 132, 0;
  case 75:
    return *value = getCapability() / 10, 0;
  case 76:
    return *value = getCapability() % 10, 0;
  case 97:
    return *value = getCapability() == 90 || getCapability() == 100 ? 232448
                                                                    : 101376,
           0;
  default:
    return invalidValue;
  }
}

int cuDevicePrimaryCtxRetain(int **context, int device) {
  return *context = &contexts[device], 0;
}
int cuCtxSetCurrent(int *context) { return currentContext = context, 0; }
int cuCtxGetCurrent(int **context) { return *context = currentContext, 0; }
int cuCtxGetDevice(int *device) { return *device = *currentContext, 0; }
int cuCtxSynchronize() { return 0; }

int cuLibraryLoadData(Library **library, const char *image, void *, void *,
                      unsigned, void *, void *, unsigned) {
  if (std::memcmp(image, "\177ELF", 4) != 0)
    return invalidImage;
  log("cuda: %s\n", "load");
  return *library = new Library, 0;
}

int cuLibraryUnload(Library *library) {
  log("cuda: %s\n", "unload");
  for (Kernel *kernel : library->kernels)
    delete kernel;
  delete library;
  return 0;
}

int cuLibraryGetKernel(Kernel **kernel, Library *library, const char *name) {
  return *kernel = library->kernels.emplace_back(new Kernel{name}), 0;
}

int cuKernelGetFunction(Kernel **function, Kernel *kernel) {
  *function = kernel;
  return 0;
}
int cuKernelSetAttribute(int attribute, int value, Kernel *kernel, int) {
  return kernel->sharedLimit = value, attribute == 8 ? 0 : invalidValue;
}

int cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel,
                     int64_t **parameters, void **) {
  if (!currentContext)
    return invalidContext;
  if (config->grid[0] == 0 ||
      static_cast<int>(config->sharedBytes) > kernel->sharedLimit)
    return invalidValue;
  bool overlap = config->attributeCount == 1 && config->attributes[0] == 6 &&
                 config->attributes[2] == 1;
  log("cuda: launch %s blocks=%u threads=%u shared=%u overlap=%d stream=%p "
      "second=%ld\n",
      kernel->name.c_str(), config->grid[0], config->block[0],
      config->sharedBytes, overlap, config->stream, *parameters[1]);
  for (const TensorMap *map : std::exchange(encodedMaps, {}))
    for (size_t bit = 0; bit < map->size(); ++bit)
      if (!map->test(bit))
        log("cuda: bit %zu of a tensor map was cleared\n", bit);
  if (rightThreads)
    pretendToRun(config->block[0]);
  return 0;
}

int cuTensorMapEncodeTiled(TensorMap *map, int type, unsigned rank, void *,
                           const uint64_t *extents, const uint64_t *strides,
                           const uint32_t *box, const uint32_t *, int,
                           int swizzle, int, int) {
  log("cuda: tensor map type=%d rank=%u extents=%lu,%lu stride=%lu box=%u,%u "
      "swizzle=%d\n",
      type, rank, extents[0], extents[1], strides[0], box[0], box[1], swizzle);
  encodedMaps.push_back(&map->set());
  return reinterpret_cast<uintptr_t>(map) % 64 ? invalidValue : 0;
}

int cuMemAlloc_v2(void **memory, size_t bytes) {
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return allocations[*memory] = bytes, 0;
}
int cuMemFree_v2(void *memory) {
  return allocations.erase(memory), std::free(memory), 0;
}
int cuMemcpyHtoD_v2(void *to, void *from, size_t bytes) {
  return std::memcpy(to, from, bytes), 0;
}
int cuMemcpyDtoH_v2(void *to, void *from, size_t bytes) {
  return std::memcpy(to, from, bytes), 0;
}
int cuMemcpyAsync(void *to, void *from, size_t bytes, void *) {
  return std::memcpy(to, from, bytes), 0;
}
int cuMemsetD8_v2(void *to, unsigned char value, size_t bytes) {
  return std::memset(to, value, bytes), 0;
}
int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, void *stream) {
  log("cuda: memset bytes=%zu stream=%p\n", bytes, stream);
  return cuMemsetD8_v2(to, value, bytes);
}

int cuStreamCreate(void **stream, unsigned) { return *stream = contexts, 0; }
int cuStreamDestroy_v2(void *) { return 0; }
int cuStreamSynchronize(void *) { return 0; }
int cuStreamBeginCapture_v2(void *, int) { return capture = new Graph, 0; }
int cuStreamEndCapture(void *, Graph **graph) {
  return *graph = capture, capture = nullptr, 0;
}
int cuGraphInstantiateWithFlags(Graph **copy, Graph *graph, uint64_t) {
  return *copy = new Graph(*graph), 0;
}
int cuGraphDestroy(Graph *graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph *graph) { return delete graph, 0; }
int cuGraphLaunch(Graph *graph, void *) {
  for (const std::function<void()> &work : *graph)
    work();
  return 0;
}

int cuEventCreate(void **event, unsigned) { return *event = contexts, 0; }
int cuEventDestroy_v2(void *) { return 0; }
int cuEventRecord(void *, void *) { return 0; }
int cuEventElapsedTime(float *milliseconds, void *, void *) {
  return *milliseconds = elapsedMilliseconds, 0;
}

} // extern "C"
