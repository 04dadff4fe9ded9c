// Opens the CUDA driver and describes its devices.

#include "ssm/Runtime/Cuda.h"

#include "ssm/Runtime/Error.h"

#include <dlfcn.h>

namespace ssm::runtime::cuda {
namespace {

void *openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail(SSM_DEVICE_ERROR, "cannot load the CUDA driver: ", dlerror());
  return library;
}

std::vector<DeviceProperties> describeDevices() {
  // Values of CUdevice_attribute.
  constexpr int processorCount = 16, major = 75, minor = 76, sharedOptIn = 97;

  Function<unsigned>("cuInit")(0);
  int count = 0;
  Function<int *>("cuDeviceGetCount")(&count);
  Function<int *, int, int> getAttribute("cuDeviceGetAttribute");
  std::vector<DeviceProperties> devices;
  for (int device = 0; device < count; ++device) {
    auto get = [&](int attribute) {
      int value = 0;
      getAttribute(&value, attribute, device);
      return static_cast<uint32_t>(value);
    };
    devices.push_back(
        {get(major) * 10 + get(minor), get(processorCount), get(sharedOptIn)});
  }
  return devices;
}

} // namespace

void *findSymbol(const char *name) {
  static void *const library = openDriver();
  void *symbol = dlsym(library, name);
  if (!symbol)
    fail(SSM_DEVICE_ERROR, "the CUDA driver is too old: it lacks ", name);
  return symbol;
}

void refuse(const char *function, int result) {
  const char *text = nullptr;
  Function<int, const char **>("cuGetErrorString").unchecked(result, &text);
  fail(SSM_DEVICE_ERROR, function, " failed with CUDA error ", result, ": ",
       text ? text : "unknown");
}

const DeviceProperties &getProperties(int device) {
  static const std::vector<DeviceProperties> devices = describeDevices();
  if (static_cast<size_t>(device) >= devices.size())
    fail(SSM_DEVICE_ERROR, "there is no device cuda:", device,
         "; the driver has ", devices.size());
  return devices[device];
}

void enterDevice(int device) {
  static const Function<Handle *> getContext("cuCtxGetCurrent");
  static const Function<int *> getDevice("cuCtxGetDevice");
  Handle context = nullptr;
  getContext(&context);
  if (!context) {
    // As the CUDA runtime does on a new thread; the reference is never dropped.
    Function<Handle *, int>("cuDevicePrimaryCtxRetain")(&context, device);
    Function<Handle>("cuCtxSetCurrent")(context);
    return;
  }
  int current = 0;
  getDevice(&current);
  if (current != device)
    fail(SSM_INVALID_ARGUMENT, "the tensors are on cuda:", device,
         ", but the thread's current context is on cuda:", current);
}

} // namespace ssm::runtime::cuda
