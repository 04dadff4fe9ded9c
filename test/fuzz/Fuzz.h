#ifndef SSM_TEST_FUZZ_FUZZ_H
#define SSM_TEST_FUZZ_FUZZ_H

#include "ssm/Runtime/Error.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

/// Each target defines this. It may refuse the input by throwing the project's
/// own error, and in no other way.
static void fuzz(std::string_view input);

static inline void expect(bool condition, const char *what) {
  if (!condition) {
    std::fprintf(stderr, "expected that %s\n", what);
    std::abort();
  }
}

// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  try {
    fuzz({data, size});
  } catch (const ssm::runtime::Error &) {
  }
  return 0;
}

#endif // SSM_TEST_FUZZ_FUZZ_H
