// Asks about calls of a bundle of source.mlir, against the mock driver.

#include <ssm/runtime.hpp>

#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

static ssm::Explanation explain(const ssm::Kernel &kernel, int64_t length,
                                int64_t stride, const char *pinned = nullptr) {
  ssm::TensorView x(reinterpret_cast<void *>(1 << 24), ssm::f32, {length, 4},
                    {4 * stride, stride});
  return kernel.explain({x.get(), SSM_WANTED, nullptr}, pinned);
}

int main(int argc, char **argv) {
  std::ifstream file(argv[argc - 1], std::ios::binary);
  std::string bundle(std::istreambuf_iterator<char>(file), {});
  ssm::Kernel kernel(bundle.data(), bundle.size());

  ssm::Explanation dense = explain(kernel, 1000, 1);
  ssm::Explanation strided = explain(kernel, 1000, 3);
  ssm::Explanation longer = explain(kernel, 100'000'000, 1);
  std::cout << std::boolalpha << "dense: general " << dense.general
            << ", timed " << (dense.microseconds > 0) << "\n"
            << "strided: general " << strided.general << ", timed "
            << (strided.microseconds > 0) << "\n"
            << "longer takes longer: "
            << (longer.microseconds > dense.microseconds) << "\n";
  try {
    explain(kernel, 1000, 1, "deep");
  } catch (const ssm::Error &error) {
    std::cout << "error " << error.status << ": " << error.what() << "\n";
  }
}
