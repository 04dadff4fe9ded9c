// Compiles a kernel for some tensors, then runs, checks and times it.

#include "Gpu.h"
#include "Tuner.h"
#include "ssm/Driver/Files.h"
#include "ssm/compiler.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/InitLLVM.h"

using namespace mlir;
using namespace mlir::ssm;
namespace cl = llvm::cl;
using llvm::outs;
using runtime::fail;

namespace {

enum class Device : uint8_t { Gpu, Emulator, Interpreter };

struct Flags {
  cl::OptionCategory category{"Options"};
  cl::cat shown{category};
  cl::opt<std::string> kernel{cl::Positional, cl::Required, shown,
                              cl::desc("KERNEL.mlir")};
  cl::opt<std::string> input{cl::Positional, shown,
                             cl::desc("[IN.safetensors]")};
  cl::opt<std::string> output{
      "o", cl::value_desc("file"), shown,
      cl::desc("Write the outputs and in-place buffers as safetensors")};
  cl::list<std::string> words{
      "D", cl::Prefix, cl::value_desc("name=value"), shown,
      cl::desc("Set an option or a scalar, or a buffer's type or layout")};
  cl::list<std::string> sizes{
      "random", cl::CommaSeparated, cl::value_desc("axis=extent,..."), shown,
      cl::desc("Run on random inputs of these sizes, in place of a file")};
  cl::list<std::string> ranges{
      "range", cl::CommaSeparated, cl::value_desc("name=low:high,..."), shown,
      cl::desc("Where random inputs lie (default: -1:1)")};
  cl::opt<uint64_t> seed{"seed", shown,
                         cl::desc("The seed of the random inputs")};
  cl::opt<Device> device{
      "device", shown,
      cl::desc(
          "Where to run (default: the GPU if there is one, else the emulator)"),
      cl::values(clEnumValN(Device::Gpu, "gpu", "the first CUDA device"),
                 clEnumValN(Device::Emulator, "emulator",
                            "the per-thread code, on the CPU"),
                 clEnumValN(Device::Interpreter, "interpreter",
                            "the source, in f64"))};
  cl::opt<std::string> arch{"arch", cl::value_desc("name"), shown,
                            cl::desc("Run the code for this architecture "
                                     "(default: the GPU's, else sm_90a)")};
  cl::opt<bool> backward{"backward", shown, cl::desc("Run the derivative")};
  cl::opt<std::string> schedule{"schedule", cl::value_desc("words"), shown,
                                cl::desc("Pin the schedule, or a part of it")};
  cl::opt<bool> check{"check", shown, cl::desc("Compare with the interpreter")};
  cl::opt<bool> bench{"bench", shown, cl::desc("Time the call on the GPU")};
  cl::opt<bool> tune{
      "tune", shown,
      cl::desc("First search for a faster schedule on the GPU, and save it")};
  cl::opt<unsigned> trials{
      "trials", cl::init(100), cl::value_desc("count"), shown,
      cl::desc("The most schedules that --tune tries (default: 100)")};
  cl::opt<bool> report{
      "report", shown,
      cl::desc("Print registers, shared memory, spills and bank conflicts")};
};

Words toWords(const cl::list<std::string> &list) {
  return {list.begin(), list.end()};
}

NamedTensors readInputs(const Flags &flags,
                        const runtime::Signature &signature) {
  if (flags.input.empty() == flags.sizes.empty())
    fail(SSM_INVALID_ARGUMENT, "give either a safetensors file or --random");
  if (flags.input.empty())
    return createRandomInputs(signature, toWords(flags.sizes),
                              toWords(flags.ranges), toWords(flags.words),
                              flags.seed);
  if (!flags.ranges.empty() || flags.seed.getNumOccurrences())
    fail(SSM_INVALID_ARGUMENT, "--range and --seed need --random");
  NamedTensors tensors =
      readSafetensors(readFile(flags.input)->getBuffer(), flags.input);
  for (const runtime::Parameter &parameter : signature.parameters)
    if (parameter.isOutput() && tensors.contains(parameter.name))
      fail(SSM_INVALID_ARGUMENT, "argument '", parameter.name,
           "' is an output, so the input file must not hold it");
  return tensors;
}

/// The device, and the architecture whose code it runs.
struct Placement {
  Device device;
  std::string arch;
};

Placement choosePlacement(const Flags &flags) {
  bool chosen = flags.device.getNumOccurrences();
  Device device = chosen ? flags.device : Device::Gpu;
  bool needsGpu = flags.bench || flags.tune;
  if (needsGpu && device != Device::Gpu)
    fail(SSM_INVALID_ARGUMENT, flags.tune ? "--tune" : "--bench",
         " needs the GPU");
  if (device == Device::Gpu) {
    const char *card = nullptr;
    ssm_status status = ssm_device_arch(0, &card);
    if (status == SSM_OK)
      return {device, flags.arch.empty() || flags.arch == card
                          ? card
                          : flags.arch + "@" + card};
    if (chosen || needsGpu)
      check(status);
    outs() << "no GPU (" << ssm_last_error() << ")\n";
    device = Device::Emulator;
  }
  return {device, flags.arch.empty() ? "sm_90a" : flags.arch.getValue()};
}

std::unique_ptr<ssm_kernel> createKernel(const Flags &flags,
                                         const Source &source,
                                         const CompileOptions &options,
                                         Device device) {
  if (device == Device::Interpreter)
    return createInterpretedKernel(source, options.bindings);
  if (device == Device::Emulator)
    return createEmulatedKernel(source, options,
                                flags.report ? &outs() : nullptr);
  CompiledVariant compiled = compile(source, options);
  if (flags.report)
    outs() << compiled.report;
  return std::make_unique<ssm_kernel>(runtime::Bundle{
      source.signature, source.path, {std::move(compiled.variant)}});
}

Outcome runOnCpu(const ssm_kernel &kernel, Arguments &arguments) {
  std::vector<const void *> pointers = arguments.getPointers();
  ssm_launch launch{};
  check(ssm_kernel_plan(&kernel, pointers.data(), pointers.size(), nullptr,
                        &launch.workspace_size, nullptr));
  std::vector<char> workspace(launch.workspace_size);
  launch.workspace = workspace.data();
  check(ssm_kernel_call(&kernel, pointers.data(), pointers.size(), &launch));
  Outcome outcome = explainCall(kernel, pointers);
  outcome.results = arguments.getResults();
  return outcome;
}

void printChoice(const Outcome &outcome) {
  outs() << "schedule '" << outcome.schedule << "'";
  if (outcome.general)
    outs() << ", the general candidate";
  if (outcome.microseconds > 0)
    outs() << llvm::format(", expected to take %.2f us", outcome.microseconds);
  outs() << "\n";
}

/// Whether every result is near its reference.
bool compare(const NamedTensors &results, const NamedTensors &reference,
             double tolerance) {
  if (results.empty())
    fail(SSM_INVALID_ARGUMENT, "nothing to check: this call writes no buffer");
  bool passed = true;
  for (const auto &[name, tensor] : results) {
    double error = getRelativeError(tensor, reference.at(name));
    bool near = error <= tolerance;
    outs() << name
           << llvm::format(": error %.2e, at most %.0e: %s\n", error, tolerance,
                           near ? "ok" : "FAILED");
    passed &= near;
  }
  return passed;
}

void run(const Flags &flags, const Source &source) {
  Arguments arguments(source.signature, readInputs(flags, source.signature),
                      toWords(flags.words));
  Words bindings = arguments.getBindings();
  arguments.checkAgreement();
  requireSeed(source.signature, bindings);
  Placement placement = choosePlacement(flags);
  CompileOptions options{bindings, Architecture::parse(placement.arch),
                         splitWords(flags.schedule)};
  if (flags.tune) {
    tune(source, options, arguments, flags.trials);
    options.schedule.clear();
  }
  std::unique_ptr<ssm_kernel> kernel =
      createKernel(flags, source, options, placement.device);
  arguments.allocateOutputs(*kernel);

  // In-place buffers are still as they were given.
  NamedTensors reference;
  if (flags.check)
    reference = computeReference(source, arguments, bindings);
  bool onGpu = placement.device == Device::Gpu;
  Outcome outcome = (onGpu ? runOnGpu : runOnCpu)(*kernel, arguments);
  outs() << "ran " << source.signature.name << " on the ";
  if (placement.device == Device::Interpreter) {
    outs() << "interpreter\n";
  } else {
    outs() << (onGpu ? "GPU (" : "emulator (") << placement.arch << "), ";
    printChoice(outcome);
  }

  if (!flags.output.empty())
    writeFile(flags.output,
              [&](raw_ostream &os) { writeSafetensors(outcome.results, os); });
  if (flags.check && !compare(outcome.results, reference,
                              getTolerance(source, arguments, bindings)))
    fail(SSM_DEVICE_ERROR, "the results differ from the interpreter's");
  if (flags.bench) {
    Timing timing = timeOnGpu(*kernel, arguments);
    outs() << llvm::format(
        "%.2f us a call, %.0f GB/s over its buffers\n", timing.microseconds,
        static_cast<double>(timing.bytes) / timing.microseconds / 1000);
  }
}

void run(const Flags &flags) {
  Source source(readFile(flags.kernel)->getBuffer(), flags.kernel,
                flags.backward);
  try {
    run(flags, source);
  } catch (const runtime::Error &error) {
    // The runtime's advice, to compile another variant, needs the source.
    if (error.status != SSM_MISSING_VARIANT || !source.isLowered)
      throw;
    fail(error.status, "this kernel was lowered for other types, sizes or "
                       "strides than these tensors have; run its source");
  }
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Flags flags;
  cl::SetVersionPrinter(printVersion);
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Runs a kernel\n");
  return runTool("ssm-run", [&] {
    if (flags.output == "-")
      fail(SSM_INVALID_ARGUMENT,
           "-o needs a file; the standard output has the log");
    if (flags.trials.getNumOccurrences() && !flags.tune)
      fail(SSM_INVALID_ARGUMENT, "--trials needs --tune");
    requireDistinct(flags.output, flags.kernel);
    requireDistinct(flags.output, flags.input);
    run(flags);
  });
}
