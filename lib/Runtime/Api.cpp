// The functions of ssm/runtime.h.

#include "Sizes.h"
#include "ssm/Runtime/Kernel.h"

#include <algorithm>
#include <atomic>
#include <bit>

using namespace ssm::runtime;

namespace {

thread_local std::string lastMessage;
thread_local const char *lastError = "";

ssm_parameter describe(const Parameter &parameter, const Signature &signature) {
  ssm_parameter view{
      parameter.name.c_str(), static_cast<ssm_role>(parameter.role),
      static_cast<ssm_element>(parameter.element), parameter.optional,
      static_cast<int32_t>(parameter.axes.size())};
  for (int d = 0; d < view.rank; ++d)
    view.axes[d] = signature.axes[parameter.axes[d]].name.c_str();
  if (parameter.element == SSM_ELEMENT_FLOAT)
    view.default_float =
        std::bit_cast<float>(static_cast<uint32_t>(parameter.value));
  else
    view.default_integer = parameter.value;
  return view;
}

/// Checks a call, picks its candidate, and hands the result to `use`.
template <typename Use>
ssm_status evaluate(const ssm_kernel *kernel, const void *const *arguments,
                    size_t count, Call::Purpose purpose,
                    const ssm_launch &launch, const Use &use) {
  return guard([&] {
    requireNonNull(kernel, "kernel");
    Call call(kernel->bundle.signature, arguments, count, purpose);
    DeviceProperties device;
    if (purpose != Call::Purpose::Describe)
      device = kernel->device->getProperties(call);
    Evaluation evaluation(call, device.processors, launch.workspace);
    try {
      selectCandidate(kernel->bundle, device, launch.schedule, evaluation);
      use(evaluation);
    } catch (const TooLarge &error) {
      fail(error.status, error.what(), describeSizes(call));
    }
  });
}

} // namespace

ssm_status ssm::runtime::setLastError(ssm_status status,
                                      const char *message) noexcept {
  try {
    lastMessage = message;
    lastError = lastMessage.c_str();
  } catch (const std::bad_alloc &) {
    lastError = "out of memory";
  }
  return status;
}

ssm_kernel::ssm_kernel(Bundle contents, std::unique_ptr<Device> given)
    : bundle(std::move(contents)),
      device(given ? std::move(given) : createCudaDevice(bundle)) {
  for (const Parameter &parameter : bundle.signature.parameters)
    parameters.push_back(describe(parameter, bundle.signature));
  for (const Variant &variant : bundle.variants)
    for (const Candidate &candidate : variant.candidates)
      if (std::find(schedules.begin(), schedules.end(), candidate.schedule) ==
          schedules.end())
        schedules.push_back(candidate.schedule.c_str());
}

const char *ssm_last_error(void) { return lastError; }

ssm_status ssm_kernel_load(const void *bundle, size_t size,
                           ssm_kernel **kernel) {
  return guard([&] {
    requireNonNull(kernel, "kernel");
    *kernel = nullptr;
    requireNonNull(bundle, "bundle");
    *kernel =
        new ssm_kernel(readBundle({static_cast<const char *>(bundle), size}));
  });
}

void ssm_kernel_destroy(ssm_kernel *kernel) { delete kernel; }

ssm_status ssm_kernel_embedded(ssm_embedded *bundle,
                               const ssm_kernel **kernel) {
  return guard([&] {
    requireNonNull(bundle, "bundle");
    requireNonNull(kernel, "kernel");
    std::atomic_ref<ssm_kernel *> slot(bundle->kernel);
    ssm_kernel *current = slot.load(std::memory_order_acquire);
    if (!current) {
      auto loaded = std::make_unique<ssm_kernel>(
          readBundle({bundle->bytes, bundle->size}));
      if (slot.compare_exchange_strong(current, loaded.get()))
        current = loaded.release();
    }
    *kernel = current;
  });
}

ssm_status ssm_kernel_preload(const ssm_kernel *kernel, int32_t device) {
  return guard([&] {
    requireNonNull(kernel, "kernel");
    kernel->device->preload(device);
  });
}

const char *ssm_kernel_name(const ssm_kernel *kernel) {
  return kernel ? kernel->bundle.signature.name.c_str() : nullptr;
}

size_t ssm_kernel_parameter_count(const ssm_kernel *kernel) {
  return kernel ? kernel->parameters.size() : 0;
}

const ssm_parameter *ssm_kernel_parameter(const ssm_kernel *kernel,
                                          size_t index) {
  return index < ssm_kernel_parameter_count(kernel) ? &kernel->parameters[index]
                                                    : nullptr;
}

const char *ssm_kernel_schedule(const ssm_kernel *kernel, size_t index) {
  return kernel && index < kernel->schedules.size() ? kernel->schedules[index]
                                                    : nullptr;
}

ssm_status ssm_kernel_call(const ssm_kernel *kernel,
                           const void *const *arguments, size_t count,
                           const ssm_launch *given) {
  ssm_launch launch = given ? *given : ssm_launch{};
  return evaluate(kernel, arguments, count, Call::Purpose::Run, launch,
                  [&](const Evaluation &evaluation) {
                    size_t size = launch.workspace ? launch.workspace_size : 0;
                    size_t needed = evaluation.getWorkspaceSize();
                    if (size < needed)
                      fail(SSM_INVALID_ARGUMENT, "the workspace has ", size,
                           " bytes, but the call needs ", needed);
                    kernel->device->run(evaluation, launch.stream);
                  });
}

ssm_status ssm_kernel_plan(const ssm_kernel *kernel,
                           const void *const *arguments, size_t count,
                           const char *pinned, size_t *workspaceSize,
                           const char **schedule) {
  return evaluate(kernel, arguments, count, Call::Purpose::Plan,
                  {.schedule = pinned}, [&](const Evaluation &evaluation) {
                    if (workspaceSize)
                      *workspaceSize = evaluation.getWorkspaceSize();
                    if (schedule)
                      *schedule = evaluation.candidate->schedule.c_str();
                  });
}

ssm_status ssm_kernel_workspace_bound(const ssm_kernel *kernel,
                                      const void *const *arguments,
                                      size_t count, size_t *size) {
  return evaluate(kernel, arguments, count, Call::Purpose::Plan, {},
                  [&](const Evaluation &evaluation) {
                    requireNonNull(size, "size");
                    const Call &call = evaluation.call;
                    *size = boundWorkspace(kernel->bundle,
                                           kernel->device->getProperties(call),
                                           call);
                  });
}

ssm_status ssm_kernel_explain(const ssm_kernel *kernel,
                              const void *const *arguments, size_t count,
                              const char *pinned, int32_t *general,
                              double *microseconds) {
  return evaluate(
      kernel, arguments, count, Call::Purpose::Plan, {.schedule = pinned},
      [&](const Evaluation &evaluation) {
        if (general)
          *general = getTier(*evaluation.variant, *evaluation.candidate) ==
                     Tier::General;
        if (microseconds)
          *microseconds =
              evaluation.estimate
                  ? static_cast<double>(evaluation.estimate->nanoseconds) / 1000
                  : 0;
      });
}

ssm_status ssm_kernel_outputs(const ssm_kernel *kernel,
                              const void *const *arguments, size_t count,
                              ssm_output *outputs) {
  return evaluate(kernel, arguments, count, Call::Purpose::Describe, {},
                  [&](const Evaluation &evaluation) {
                    requireNonNull(outputs, "outputs");
                    for (size_t i = 0; i < count; ++i) {
                      bool produced =
                          kernel->bundle.signature.parameters[i].isOutput() &&
                          evaluation.variant->bindings[i].storage !=
                              Storage::None;
                      outputs[i] = produced ? evaluation.describeOutput(i)
                                            : ssm_output{.rank = -1};
                    }
                  });
}
