#include <ssm/compiler.h>
#include <ssm/runtime.hpp>

#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

int main() {
  std::stringstream file;
  file << std::ifstream(KERNELS "/linear_scan.mlir").rdbuf();
  std::string text = file.str();
  ssm_source *source = nullptr;
  ssm::check(ssm_source_parse(text.data(), text.size(), "linear_scan.mlir", 0,
                              &source));

  float ones[3] = {1, 1, 1}, sums[3] = {};
  ssm::TensorView x(ones, ssm::f32, {1, 3, 1}), h(sums, ssm::f32, {1, 3, 1});
  ssm::Kernel::Arguments arguments = {x.get(), x.get(), nullptr, h.get(),
                                      nullptr};
  char *variant = nullptr;
  ssm::check(ssm_source_variant(source, arguments.begin(), arguments.size(),
                                &variant));
  std::cout << "variant: " << variant << std::endl;

  void *bundle = nullptr;
  size_t size = 0;
  ssm::check(ssm_source_compile(source, variant, "sm_90a", nullptr, nullptr,
                                &bundle, &size));
  ssm::Kernel kernel(bundle, size);
  std::vector<char> workspace(kernel.workspaceSize(arguments));
  kernel(arguments, {nullptr, workspace.data(), workspace.size(), nullptr});

  ssm_free(bundle);
  ssm_free(variant);
  ssm_source_destroy(source);
}
