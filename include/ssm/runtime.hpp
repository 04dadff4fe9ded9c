// C++17 conveniences over runtime.h, which states the rules.

#ifndef SSM_RUNTIME_HPP
#define SSM_RUNTIME_HPP

#include "ssm/runtime.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <memory>
#include <stdexcept>

namespace ssm {

class Error : public std::runtime_error {
public:
  Error(ssm_status status, const char *message)
      : std::runtime_error(message), status(status) {}
  ssm_status status;
};

/// Throws unless `status` is SSM_OK.
inline void check(ssm_status status) {
  if (status != SSM_OK)
    throw Error(status, ssm_last_error());
}

inline constexpr DLDataType f32{kDLFloat, 32, 1}, f16{kDLFloat, 16, 1},
    bf16{kDLBfloat, 16, 1}, i32{kDLInt, 32, 1}, i64{kDLInt, 64, 1},
    i8{kDLInt, 8, 1}, e4m3{SSM_DL_E4M3, 8, 1}, boolean{SSM_DL_BOOL, 8, 1};

/// A DLTensor that holds its own shape and strides, but not its data.
class TensorView {
public:
  /// With no strides, it is dense and row-major.
  TensorView(void *data, DLDataType type, std::initializer_list<int64_t> shape,
             std::initializer_list<int64_t> strides = {},
             DLDevice device = {kDLCUDA, 0}) {
    if (shape.size() > SSM_MAX_RANK ||
        (strides.size() != 0 && strides.size() != shape.size()))
      throw Error(SSM_INVALID_ARGUMENT,
                  "a view takes at most 8 extents, and a stride for each");
    std::copy(shape.begin(), shape.end(), extents.begin());
    std::copy(strides.begin(), strides.end(), steps.begin());
    tensor = {data, device,         static_cast<int>(shape.size()),
              type, extents.data(), strides.size() ? steps.data() : nullptr,
              0};
  }
  TensorView(const TensorView &) = delete;
  TensorView &operator=(const TensorView &) = delete;

  const DLTensor *get() const { return &tensor; }
  operator const DLTensor *() const { return &tensor; }

private:
  DLTensor tensor{};
  std::array<int64_t, SSM_MAX_RANK> extents{}, steps{};
};

/// What ssm_kernel_explain says about a call.
struct Explanation {
  /// Whether only the slow candidate that takes any strides suits it.
  bool general;
  /// The cost model's estimate, or 0 if the bundle has none.
  double microseconds;
};

/// Owns a kernel that is loaded from a bundle at run time.
class Kernel {
public:
  using Arguments = std::initializer_list<const void *>;

  Kernel(const void *bundle, size_t size) {
    ssm_kernel *loaded = nullptr;
    check(ssm_kernel_load(bundle, size, &loaded));
    kernel.reset(loaded);
  }

  size_t workspaceSize(Arguments arguments,
                       const char *schedule = nullptr) const {
    size_t size = 0;
    check(ssm_kernel_plan(get(), arguments.begin(), arguments.size(), schedule,
                          &size, nullptr));
    return size;
  }

  size_t workspaceBound(Arguments largest) const {
    size_t size = 0;
    check(ssm_kernel_workspace_bound(get(), largest.begin(), largest.size(),
                                     &size));
    return size;
  }

  void preload(int32_t device = 0) const {
    check(ssm_kernel_preload(get(), device));
  }

  Explanation explain(Arguments arguments,
                      const char *schedule = nullptr) const {
    int32_t general = 0;
    double microseconds = 0;
    check(ssm_kernel_explain(get(), arguments.begin(), arguments.size(),
                             schedule, &general, &microseconds));
    return {general != 0, microseconds};
  }

  void operator()(Arguments arguments, const ssm_launch &launch = {}) const {
    check(ssm_kernel_call(get(), arguments.begin(), arguments.size(), &launch));
  }

  const ssm_kernel *get() const { return kernel.get(); }

private:
  std::unique_ptr<ssm_kernel, void (*)(ssm_kernel *)> kernel{
      nullptr, ssm_kernel_destroy};
};

} // namespace ssm

#endif // SSM_RUNTIME_HPP
