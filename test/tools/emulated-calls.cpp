// Lets an example's values be checked without a GPU. Linked with
// --wrap=ssm_kernel_call against the mock driver, each call first goes through
// the real runtime, and then the emulator computes what the GPU would have.

#include "ssm/Driver/Arguments.h"
#include "ssm/Driver/Files.h"

#include <deque>

using namespace mlir::ssm;

void mockEnqueue(const std::function<void()> &work);

namespace {

/// A copy of a call's arguments, with its tensors said to be on the CPU.
struct CpuCall {
  CpuCall(const runtime::Signature &signature, const void *const *arguments) {
    for (const runtime::Parameter &parameter : signature.parameters) {
      const void *argument = *arguments++;
      if (!argument) {
        pointers.push_back(nullptr);
      } else if (!parameter.isBuffer()) {
        pointers.push_back(keep(static_cast<const int64_t *>(argument), 1));
      } else {
        DLTensor &view =
            views.emplace_back(*static_cast<const DLTensor *>(argument));
        view.device = {kDLCPU, 0};
        view.shape = keep(view.shape, view.ndim);
        view.strides = view.strides ? keep(view.strides, view.ndim) : nullptr;
        pointers.push_back(&view);
      }
    }
  }

  int64_t *keep(const int64_t *values, int count) {
    return numbers.emplace_back(values, values + count).data();
  }

  std::vector<const void *> pointers;
  std::deque<DLTensor> views;
  std::deque<std::vector<int64_t>> numbers;
};

const ssm_kernel *getEmulated(const runtime::Bundle &bundle,
                              const Words &bindings) {
  static std::map<std::pair<std::string, Words>, std::unique_ptr<ssm_kernel>>
      kernels;
  std::unique_ptr<ssm_kernel> &kernel =
      kernels[{bundle.signature.name, bindings}];
  if (!kernel)
    kernel =
        createEmulatedKernel(Source(readFile(bundle.path)->getBuffer(),
                                    bundle.path, bundle.signature.backward),
                             {bindings, Architecture::parse("sm_90a")});
  return kernel.get();
}

} // namespace

extern "C" decltype(ssm_kernel_call) __real_ssm_kernel_call;

extern "C" ssm_status __wrap_ssm_kernel_call(const ssm_kernel *kernel,
                                             const void *const *arguments,
                                             size_t count,
                                             const ssm_launch *launch) {
  if (ssm_status status =
          __real_ssm_kernel_call(kernel, arguments, count, launch))
    return status;
  const runtime::Signature &signature = kernel->bundle.signature;
  auto call = std::make_shared<CpuCall>(signature, arguments);
  const ssm_kernel *emulated = getEmulated(
      kernel->bundle, runtime::nameVariant({signature, arguments, count,
                                            runtime::Call::Purpose::Describe}));
  mockEnqueue([=, launch = *launch] {
    check(__real_ssm_kernel_call(emulated, call->pointers.data(), count,
                                 &launch));
  });
  return SSM_OK;
}
