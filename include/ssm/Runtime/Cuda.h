// The part of the CUDA driver API that we use, opened at run time. It is
// declared here so that building needs no CUDA toolkit.

#ifndef SSM_RUNTIME_CUDA_H
#define SSM_RUNTIME_CUDA_H

#include "ssm/Runtime/Kernel.h"

namespace ssm::runtime::cuda {

/// Any of the driver's opaque pointers.
using Handle = void *;

void *findSymbol(const char *name);
[[noreturn]] void refuse(const char *function, int result);

/// One of the driver's functions. Making it loads the driver, and throws if
/// there is none. Calling it throws if it fails.
template <typename... Parameters>
class Function {
public:
  explicit Function(const char *name)
      : unchecked(reinterpret_cast<int (*)(Parameters...)>(findSymbol(name))),
        name(name) {}

  void operator()(Parameters... arguments) const {
    if (int result = unchecked(arguments...))
      refuse(name, result);
  }

  int (*unchecked)(Parameters...);

private:
  const char *name;
};

/// CUlaunchAttribute.
struct LaunchAttribute {
  static constexpr int programmaticStreamSerialization = 6;
  int id;
  alignas(8) std::array<int, 16> value;
};

/// CUlaunchConfig.
struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

/// Throws if there is no such device.
const DeviceProperties &getProperties(int device);

/// Makes the device's primary context current if the thread has none. Throws
/// if the current one belongs to another device.
void enterDevice(int device);

} // namespace ssm::runtime::cuda

#endif // SSM_RUNTIME_CUDA_H
