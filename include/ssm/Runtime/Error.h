#ifndef SSM_RUNTIME_ERROR_H
#define SSM_RUNTIME_ERROR_H

#include "ssm/runtime.h"

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>

namespace ssm::runtime {

/// The runtime's internals throw this; `guard` turns it into a status.
struct Error : std::runtime_error {
  Error(ssm_status status, const std::string &message)
      : std::runtime_error(message), status(status) {}
  ssm_status status;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ssm_status status,
                                                 const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(status, message.str());
}

/// Sets what `ssm_last_error` returns, and returns `status`.
ssm_status setLastError(ssm_status status, const char *message) noexcept;

/// Runs the body of a C API function.
template <typename Body>
ssm_status guard(const Body &body) noexcept {
  try {
    body();
    return SSM_OK;
  } catch (const Error &error) {
    return setLastError(error.status, error.what());
  } catch (const std::bad_alloc &) {
    return setLastError(SSM_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception &error) {
    return setLastError(SSM_DEVICE_ERROR, error.what());
  }
}

inline void requireNonNull(const void *pointer, const char *name) {
  if (!pointer)
    fail(SSM_INVALID_ARGUMENT, "'", name, "' must not be null");
}

} // namespace ssm::runtime

#endif // SSM_RUNTIME_ERROR_H
