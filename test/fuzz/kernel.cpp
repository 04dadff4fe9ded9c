// Parses and checks a kernel file, and writes its C header.

#include "Fuzz.h"
#include "ssm/Driver/Files.h"

using namespace mlir::ssm;

static void fuzz(std::string_view input) {
  Source source(input, "input", /*backward=*/input.size() % 2);
  createHeader(runtime::Bundle{source.signature});
}
