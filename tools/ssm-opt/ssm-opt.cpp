// Runs passes on IR.

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "ssm/Driver/Files.h"
#include "ssm/Pipeline/Registration.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using namespace mlir::ssm;

/// Reads the file as the other tools do.
static std::unique_ptr<llvm::MemoryBuffer> readInput(StringRef path) {
  std::unique_ptr<llvm::MemoryBuffer> file = readFile(path);
  if (isBytecode(*file))
    return file;
  return llvm::MemoryBuffer::getMemBufferCopy(
      cleanText(file->getBuffer(), path), file->getBufferIdentifier());
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  llvm::cl::SetVersionPrinter(printVersion);
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "The ssm pass driver\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  bool isDone = false;
  int status = runTool("ssm-opt", [&] {
    std::string result;
    llvm::raw_string_ostream stream(result);
    isDone = succeeded(MlirOptMain(stream, readInput(input), registry, config));
    if (isDone || output == "-")
      writeFile(output, result);
  });
  return status || !isDone;
}
