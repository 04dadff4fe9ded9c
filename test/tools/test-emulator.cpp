// Launches each kernel of a hand-written gpu.module and prints what happened.
//
// A kernel takes `in`, 256 read-only words that count from 0, and `out`, zeroed
// words. Its `test.launch` attribute may give `blocks` (1), `threads` (32),
// `shared` bytes (1024) and the words of `out` (32).

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Parser/Parser.h"
#include "ssm/Emulator/Emulator.h"
#include "ssm/Pipeline/Registration.h"
#include "llvm/Support/CommandLine.h"

#include <numeric>

using namespace mlir;

static void runKernel(ssm::Emulator &emulator, LLVM::LLVMFuncOp kernel) {
  auto getSetting = [&](StringRef name, int64_t fallback) {
    auto settings = kernel->getAttrOfType<DictionaryAttr>("test.launch");
    auto value = settings ? settings.getAs<IntegerAttr>(name) : nullptr;
    return value ? value.getInt() : fallback;
  };
  constexpr size_t inWords = 256, outStart = 512;
  alignas(256) std::array<int32_t, 1024> words{};
  MutableArrayRef<int32_t> in(words.data(), inWords);
  auto out = MutableArrayRef(words).slice(outStart, getSetting("out", 32));
  std::iota(in.begin(), in.end(), 0);

  llvm::Error error = emulator.launch(
      {kernel.getName(),
       getSetting("blocks", 1),
       getSetting("threads", 32),
       getSetting("shared", 1024),
       {reinterpret_cast<uintptr_t>(in.data()),
        reinterpret_cast<uintptr_t>(out.data())},
       {{"in", in.data(), in.size() * sizeof(int32_t), false},
        {"out", out.data(), out.size() * sizeof(int32_t), true}}});
  if (error) {
    llvm::outs() << "error: " << toString(std::move(error)) << "\n";
    return;
  }
  llvm::outs() << kernel.getName() << ": ";
  llvm::interleave(out, llvm::outs(), " ");
  const ssm::KernelStatistics &statistics =
      emulator.getStatistics().at(kernel.getName().str());
  llvm::outs() << "\n  " << statistics.sharedAccesses << " shared accesses, "
               << statistics.extraWavefronts << " extra wavefronts\n";
  for (const std::string &op : statistics.conflictingOps)
    llvm::outs() << "  conflict: " << op << "\n";
}

int main(int argc, char **argv) {
  llvm::cl::opt<std::string> path(llvm::cl::Positional, llvm::cl::init("-"));
  llvm::cl::opt<unsigned> seed("seed");
  llvm::cl::ParseCommandLineOptions(argc, argv);

  DialectRegistry registry;
  ssm::registerDialects(registry);
  MLIRContext context(registry);
  auto file = parseSourceFile<ModuleOp>(path, &context);
  if (!file)
    return 1;
  llvm::ExitOnError check("error: ");
  for (auto module : file->getOps<gpu::GPUModuleOp>()) {
    auto emulator = check(ssm::Emulator::create(module, seed));
    for (auto kernel : module.getOps<LLVM::LLVMFuncOp>())
      runKernel(*emulator, kernel);
  }
}
