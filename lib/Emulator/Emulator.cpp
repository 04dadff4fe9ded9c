#include "ssm/Emulator/Emulator.h"

#include "HostCode.h"
#include "Import.h"
#include "SSM/SSMOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Support/LLVMScope.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::emulator;

namespace {

// No GPU goes past these.
constexpr int64_t maxBlocks = std::numeric_limits<int32_t>::max();
constexpr int64_t maxThreads = 1024;
constexpr int64_t maxSharedBytes = int64_t{256} * 1024;

struct Kernel {
  size_t parameters = 0;
  int64_t fewestThreads = 1;
  int64_t mostThreads = maxThreads;
  int64_t predictedConflictingOps = 0;
  /// Null until the first launch.
  std::unique_ptr<Program> program;
};

Kernel describeKernel(LLVM::LLVMFuncOp function) {
  Kernel kernel{.parameters = function.getNumArguments()};
  if (auto most = function->getAttrOfType<DenseI32ArrayAttr>(
          NVVM::NVVMDialect::getMaxntidAttrName()))
    kernel.mostThreads = most[0];
  if (auto exact = function->getAttrOfType<DenseI32ArrayAttr>(
          NVVM::NVVMDialect::getReqntidAttrName()))
    kernel.fewestThreads = kernel.mostThreads = exact[0];
  if (IntegerAttr count =
          SSMDialect::BankConflictsAttrHelper(function.getContext())
              .getAttr(function))
    kernel.predictedConflictingOps = count.getInt();
  return kernel;
}

llvm::Error checkLaunch(const Kernel &kernel, const EmulatedLaunch &launch) {
  auto parameters = static_cast<int64_t>(kernel.parameters);
  struct Range {
    const char *what;
    int64_t value, least, most;
  };
  for (Range range :
       {Range{"blocks", launch.blocks, 0, maxBlocks},
        Range{"threads", launch.threads, kernel.fewestThreads,
              kernel.mostThreads},
        Range{"bytes of shared memory", launch.sharedBytes, 0, maxSharedBytes},
        Range{"parameters", static_cast<int64_t>(launch.parameters.size()),
              parameters, parameters}})
    if (range.value < range.least || range.value > range.most)
      return llvm::createStringError(llvm::formatv(
          "kernel '{0}' is launched with {1} {2}, but takes from {3} to {4}",
          launch.kernel, range.value, range.what, range.least, range.most));
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>> createJIT() {
  // Most kernels run only briefly, so compile time counts for more than speed.
  llvm::orc::JITTargetMachineBuilder machine{
      llvm::Triple(llvm::sys::getProcessTriple())};
  machine.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  return llvm::orc::LLJITBuilder()
      .setJITTargetMachineBuilder(machine)
      .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
      .create();
}

} // namespace

struct Emulator::Impl {
  llvm::Expected<std::unique_ptr<Program>> compile(StringRef name);

  llvm::orc::ThreadSafeContext context{std::make_unique<llvm::LLVMContext>()};
  DeviceCode device;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  llvm::StringMap<Kernel> kernels;
  std::map<std::string, KernelStatistics> statistics;
  std::mt19937_64 random;
};

llvm::Expected<std::unique_ptr<Program>>
Emulator::Impl::compile(StringRef name) {
  auto program = std::make_unique<Program>();
  auto host = std::make_unique<llvm::Module>(name, device.module->getContext());
  std::string symbol = ("emulated." + name).str();
  if (llvm::Error error =
          buildHostCode(*device.module->getFunction(name), device.descriptions,
                        *host, symbol, *program))
    return error;
  if (llvm::Error error = jit->addIRModule({std::move(host), context}))
    return error;
  llvm::Expected<llvm::orc::ExecutorAddr> entry = jit->lookup(symbol);
  if (!entry)
    return entry.takeError();
  program->entry = entry->toPtr<Program::Entry>();
  return program;
}

Emulator::Emulator(std::unique_ptr<Impl> impl) : impl(std::move(impl)) {}

Emulator::~Emulator() {
  LLVMScope scope;
  impl.reset();
}

llvm::Expected<std::unique_ptr<Emulator>>
Emulator::create(gpu::GPUModuleOp module, uint64_t seed) {
  LLVMScope scope;
  auto impl = std::make_unique<Impl>();
  impl->random.seed(seed);
  if (llvm::Error error =
          impl->context.withContextDo([&](llvm::LLVMContext *context) {
            return importDeviceCode(module, *context).moveInto(impl->device);
          }))
    return error;
  if (llvm::Error error = createJIT().moveInto(impl->jit))
    return error;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal() &&
        function->hasAttr(NVVM::NVVMDialect::getKernelFuncAttrName()))
      impl->kernels[function.getName()] = describeKernel(function);
  return std::unique_ptr<Emulator>(new Emulator(std::move(impl)));
}

llvm::Error Emulator::launch(const EmulatedLaunch &launch) {
  LLVMScope scope;
  auto found = impl->kernels.find(launch.kernel);
  if (found == impl->kernels.end())
    return llvm::createStringError("there is no kernel '" + launch.kernel +
                                   "'");
  Kernel &kernel = found->second;
  if (llvm::Error error = checkLaunch(kernel, launch))
    return error;
  if (!kernel.program)
    if (llvm::Error error =
            impl->compile(launch.kernel).moveInto(kernel.program))
      return error;

  KernelStatistics &statistics = impl->statistics[launch.kernel.str()];
  statistics.predictedConflictingOps = kernel.predictedConflictingOps;
  return runGrid(*kernel.program, launch, impl->random, statistics);
}

const std::map<std::string, KernelStatistics> &Emulator::getStatistics() const {
  return impl->statistics;
}
