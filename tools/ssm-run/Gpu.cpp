#include "Gpu.h"

#include "ssm/Runtime/Cuda.h"
#include "llvm/ADT/STLExtras.h"

#include <deque>

namespace mlir::ssm {
namespace {

using runtime::cuda::Function;
using runtime::cuda::Handle;

/// Frees one of the driver's objects.
struct Release {
  const char *function;
  void operator()(Handle handle) const {
    Function<Handle>(function).unchecked(handle);
  }
};
using Owned = std::unique_ptr<void, Release>;

template <typename... Parameters>
Owned create(const char *function, const char *release,
             Parameters... arguments) {
  Handle handle = nullptr;
  Function<Handle *, Parameters...>{function}(&handle, arguments...);
  return {handle, {release}};
}

Owned allocate(size_t bytes) {
  return create("cuMemAlloc_v2", "cuMemFree_v2", std::max<size_t>(bytes, 1));
}

/// One copy of a call's arguments in the GPU's memory.
class GpuCall {
public:
  GpuCall(const ssm_kernel &kernel, Arguments &arguments)
      : kernel(kernel), pointers(arguments.getPointers()),
        views(pointers.size()) {
    runtime::cuda::enterDevice(0);
    for (auto [slot, pointer, view] :
         llvm::zip(arguments.slots, pointers, views)) {
      if (!slot.tensor)
        continue;
      view = slot.tensor->view();
      view.device = {kDLCUDA, 0};
      view.data = memory.emplace_back(allocate(slot.tensor->bytes)).get();
      Function<void *, const void *, size_t>("cuMemcpyHtoD_v2")(
          view.data, slot.tensor->data(), slot.tensor->bytes);
      pointer = &view;
    }
    check(ssm_kernel_plan(&kernel, pointers.data(), pointers.size(), nullptr,
                          &launch.workspace_size, nullptr));
    launch.workspace =
        memory.emplace_back(allocate(launch.workspace_size)).get();
    Function<void *, unsigned char, size_t>("cuMemsetD8_v2")(
        launch.workspace, 0xFF, launch.workspace_size);
  }

  void enqueue(Handle stream) {
    launch.stream = stream;
    check(ssm_kernel_call(&kernel, pointers.data(), pointers.size(), &launch));
  }

  NamedTensors getResults(const Arguments &arguments) const {
    NamedTensors results;
    for (auto [parameter, slot, view] :
         llvm::zip(arguments.signature.parameters, arguments.slots, views)) {
      if (!slot.tensor || !parameter.isWritten())
        continue;
      Tensor copy(slot.tensor->type, slot.tensor->shape, slot.tensor->strides);
      Function<void *, const void *, size_t>("cuMemcpyDtoH_v2")(
          copy.data(), view.data, copy.bytes);
      results.emplace(parameter.name, copy);
    }
    return results;
  }

  Outcome explain() const { return explainCall(kernel, pointers); }

private:
  const ssm_kernel &kernel;
  std::vector<const void *> pointers;
  std::vector<DLTensor> views;
  std::vector<Owned> memory;
  ssm_launch launch{};
};

void synchronize() { Function<>("cuCtxSynchronize")(); }

double timeReplay(Handle graph, Handle stream) {
  Owned start = create("cuEventCreate", "cuEventDestroy_v2", 0U);
  Owned stop = create("cuEventCreate", "cuEventDestroy_v2", 0U);
  Function<Handle, Handle> record("cuEventRecord"), replay("cuGraphLaunch");
  // The first replay hides the host's time to launch the second.
  replay(graph, stream);
  record(start.get(), stream);
  replay(graph, stream);
  record(stop.get(), stream);
  synchronize();
  float milliseconds = 0;
  Function<float *, Handle, Handle>("cuEventElapsedTime")(
      &milliseconds, start.get(), stop.get());
  return 1000.0 * milliseconds;
}

} // namespace

Outcome explainCall(const ssm_kernel &kernel, ArrayRef<const void *> pointers) {
  const char *schedule = nullptr;
  int32_t general = 0;
  double microseconds = 0;
  check(ssm_kernel_plan(&kernel, pointers.data(), pointers.size(), nullptr,
                        nullptr, &schedule));
  check(ssm_kernel_explain(&kernel, pointers.data(), pointers.size(), nullptr,
                           &general, &microseconds));
  return {{}, schedule, general != 0, microseconds};
}

Outcome runOnGpu(const ssm_kernel &kernel, Arguments &arguments) {
  GpuCall call(kernel, arguments);
  call.enqueue(nullptr);
  synchronize();
  Outcome outcome = call.explain();
  outcome.results = call.getResults(arguments);
  return outcome;
}

Timing timeOnGpu(const ssm_kernel &kernel, Arguments &arguments) {
  constexpr size_t rotatedBytes = 300'000'000, maxCopies = 512, minCalls = 8;
  Timing timing;
  size_t footprint = 1;
  for (auto [parameter, slot] :
       llvm::zip(arguments.signature.parameters, arguments.slots)) {
    size_t bytes = slot.tensor ? slot.tensor->bytes : 0;
    footprint += bytes;
    timing.bytes += parameter.role == SSM_ROLE_IN_PLACE ? 2 * bytes : bytes;
  }
  std::deque<GpuCall> copies;
  while (copies.size() < std::min(rotatedBytes / footprint + 1, maxCopies))
    copies.emplace_back(kernel, arguments);
  synchronize();

  Owned stream = create("cuStreamCreate", "cuStreamDestroy_v2", 0U);
  size_t calls = llvm::alignTo(minCalls, copies.size());
  Function<Handle, int>("cuStreamBeginCapture_v2")(stream.get(), 0);
  for (size_t i = 0; i < calls; ++i)
    copies[i % copies.size()].enqueue(stream.get());
  Handle captured = nullptr;
  Function<Handle, Handle *>("cuStreamEndCapture")(stream.get(), &captured);
  Owned graph(captured, {"cuGraphDestroy"});
  Owned executable = create("cuGraphInstantiateWithFlags", "cuGraphExecDestroy",
                            graph.get(), 0ULL);

  std::array<double, 11> times;
  for (double &time : times)
    time = timeReplay(executable.get(), stream.get());
  llvm::sort(times);
  timing.microseconds = times[times.size() / 2] / static_cast<double>(calls);
  return timing;
}

} // namespace mlir::ssm
