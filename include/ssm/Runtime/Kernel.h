#ifndef SSM_RUNTIME_KERNEL_H
#define SSM_RUNTIME_KERNEL_H

#include "ssm/Runtime/Evaluation.h"

#include <memory>

namespace ssm::runtime {

struct DeviceProperties {
  /// Ten times the major version plus the minor; 0 if it runs any variant.
  uint32_t capability = 0;
  uint32_t processors = 1;
  uint32_t sharedMemoryLimit = UINT32_MAX;
};

/// The architecture to compile for to run on a GPU. Throws if there is none.
const char *getArchName(uint32_t capability);

/// Where one kernel's plans are carried out. Any thread may call it.
class Device {
public:
  virtual ~Device() = default;

  /// Throws unless the call's tensors are on a device of this kind.
  virtual DeviceProperties getProperties(const Call &call) = 0;

  /// Loads the code that calls on that device may run.
  virtual void preload(int device) {}

  /// Clears the plan's zeroed pieces, then makes its launches in order.
  virtual void run(const Evaluation &evaluation, void *stream) = 0;
};

std::unique_ptr<Device> createCudaDevice(const Bundle &bundle);

Tier getTier(const Variant &variant, const Candidate &candidate);

/// Whether the GPU can run that candidate's code.
bool runsOn(const Variant &variant, const Candidate &candidate,
            const DeviceProperties &device);

/// Whether the variant has the call's types, options and static extents.
bool takes(const Variant &variant, const Call &call);

/// As ssm_kernel_workspace_bound, of a call that some variant takes.
int64_t boundWorkspace(const Bundle &bundle, const DeviceProperties &device,
                       const Call &call);

/// Leaves `evaluation` at the candidate that should run its call, or throws.
/// `pinned` is null or the name of a schedule.
void selectCandidate(const Bundle &bundle, const DeviceProperties &device,
                     const char *pinned, Evaluation &evaluation);

} // namespace ssm::runtime

struct ssm_kernel {
  /// With no device, it runs on CUDA.
  explicit ssm_kernel(ssm::runtime::Bundle bundle,
                      std::unique_ptr<ssm::runtime::Device> device = nullptr);

  const ssm::runtime::Bundle bundle;
  const std::unique_ptr<ssm::runtime::Device> device;
  /// The C API's views of the bundle.
  std::vector<ssm_parameter> parameters;
  std::vector<const char *> schedules;
};

/// `ssm-compile --emit object` writes this layout, so it cannot change.
struct ssm_embedded {
  const char *bytes;
  uint64_t size;
  /// Null until it is loaded.
  ssm_kernel *kernel;
};

#endif // SSM_RUNTIME_KERNEL_H
