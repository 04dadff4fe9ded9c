#include "Fuzz.h"
#include "ssm/Driver/Tensor.h"

using namespace mlir::ssm;

static std::string rewrite(llvm::StringRef contents) {
  std::string file;
  llvm::raw_string_ostream stream(file);
  writeSafetensors(readSafetensors(contents, "input"), stream);
  return file;
}

static void fuzz(std::string_view input) {
  std::string written = rewrite(input), again;
  ssm::runtime::guard([&] { again = rewrite(written); });
  expect(again == written, "tensors round-trip");
}
