// The devices that carry out plans on CPU tensors.

#include "Encoding.h"
#include "LowerVariant.h"
#include "ssm/Driver/Arguments.h"
#include "ssm/Emulator/Emulator.h"
#include "ssm/Interpreter/Interpreter.h"

#include <mutex>

namespace mlir::ssm {
namespace {

using runtime::Call;
using runtime::Evaluation;

class CpuDevice : public runtime::Device {
public:
  runtime::DeviceProperties getProperties(const Call &call) final {
    if (call.firstBuffer && call.device.device_type != kDLCPU)
      runtime::fail(SSM_INVALID_ARGUMENT, "argument '", call.firstBuffer->name,
                    "' must be on the CPU");
    // Plans choose as they would on an H100.
    return {.processors = 132};
  }

protected:
  /// Held only inside a scope, so that no fork finds it locked.
  std::mutex mutex;
};

class EmulatedDevice final : public CpuDevice {
public:
  EmulatedDevice(std::vector<std::unique_ptr<Emulator>> emulators,
                 raw_ostream *report)
      : emulators(std::move(emulators)), report(report) {}

  void run(const Evaluation &evaluation, void *) override {
    LLVMScope scope;
    std::scoped_lock lock(mutex);
    Emulator &emulator = *emulators[evaluation.candidate -
                                    evaluation.variant->candidates.data()];
    const runtime::Plan &plan = evaluation.candidate->plan;
    const auto &registers = evaluation.registers;

    // NaNs show a read of workspace that nothing wrote.
    std::fill_n(toPointer(evaluation.workspace), evaluation.workspaceUsed, -1);
    for (const runtime::ZeroedPiece &piece : plan.zeroed)
      std::fill_n(toPointer(registers[piece.address]), registers[piece.bytes],
                  0);

    std::vector<MemoryRegion> memory = getRegions(evaluation);
    for (const runtime::Launch &launch : plan.launches) {
      SmallVector<uint64_t> parameters;
      for (runtime::Register argument : launch.arguments)
        parameters.push_back(registers[argument]);
      std::array<runtime::TensorMapDescription, runtime::maxTensorMaps> maps;
      for (auto [map, description] : llvm::zip(launch.tensorMaps, maps)) {
        description = evaluation.describeTensorMap(launch, map);
        parameters[map.argument] = reinterpret_cast<uintptr_t>(&description);
      }
      if (registers[launch.blocks] > 0)
        check(emulator.launch({launch.symbol, registers[launch.blocks],
                               launch.threads, launch.sharedBytes, parameters,
                               memory}),
              SSM_DEVICE_ERROR);
    }
    if (report)
      reportConflicts(emulator);
  }

private:
  static char *toPointer(int64_t address) {
    return std::bit_cast<char *>(address);
  }

  static std::vector<MemoryRegion> getRegions(const Evaluation &evaluation) {
    std::vector<MemoryRegion> regions = {
        {"the workspace", toPointer(evaluation.workspace),
         static_cast<uint64_t>(evaluation.workspaceUsed), true}};
    const Call &call = evaluation.call;
    for (auto [parameter, argument] :
         llvm::zip(call.signature.parameters, call.arguments))
      if (argument.isGiven())
        regions.push_back({parameter.name,
                           toPointer(argument.value + argument.begin),
                           static_cast<uint64_t>(argument.end - argument.begin),
                           parameter.isWritten()});
    return regions;
  }

  void reportConflicts(const Emulator &emulator) {
    for (const auto &[name, seen] : emulator.getStatistics()) {
      *report << name << ": " << seen.conflictingOps.size()
              << " ops with bank conflicts (compiler predicted "
              << seen.predictedConflictingOps << ")\n";
      for (const std::string &op : seen.conflictingOps)
        *report << "  " << op << "\n";
    }
  }

  /// By candidate.
  std::vector<std::unique_ptr<Emulator>> emulators;
  raw_ostream *report;
};

class InterpretedDevice final : public CpuDevice {
public:
  explicit InterpretedDevice(std::unique_ptr<Session> session)
      : session(std::move(session)) {}

  void run(const Evaluation &evaluation, void *) override {
    LLVMScope scope;
    std::scoped_lock lock(mutex);
    check(interpretKernel(session->getModule(),
                          getHostArguments(evaluation.call)),
          SSM_DEVICE_ERROR);
  }

private:
  std::unique_ptr<Session> session;
};

} // namespace

std::unique_ptr<ssm_kernel> createEmulatedKernel(const Source &source,
                                                 const CompileOptions &options,
                                                 raw_ostream *report) {
  std::vector<OwnedCandidate> lowered = lowerVariant(source, options);
  runtime::Variant variant =
      encodeVariant(lowered[0].plan, source.signature, options.bindings);
  std::vector<std::unique_ptr<Emulator>> emulators;
  for (LoweredCandidate &candidate : lowered) {
    auto [plan, code] = candidate;
    variant.candidates.push_back(
        {plan.getSchedule().str(), encodePlan(plan, source.signature)});
    emulators.push_back(check(Emulator::create(code), SSM_COMPILE_ERROR));
  }
  return std::make_unique<ssm_kernel>(
      runtime::Bundle{source.signature, source.path, {std::move(variant)}},
      std::make_unique<EmulatedDevice>(std::move(emulators), report));
}

std::unique_ptr<ssm_kernel> createInterpretedKernel(const Source &source,
                                                    const Words &bindings) {
  if (source.hasResiduals)
    runtime::fail(SSM_COMPILE_ERROR, "the interpreter saves no residuals");
  auto session = std::make_unique<Session>(source);
  KernelOp kernel = session->prepare(bindings);
  runtime::Variant variant = encodeVariant(kernel, source.signature, bindings);
  variant.candidates.push_back(
      {"interpreter", encodePlan(kernel, source.signature)});
  return std::make_unique<ssm_kernel>(
      runtime::Bundle{source.signature, source.path, {std::move(variant)}},
      std::make_unique<InterpretedDevice>(std::move(session)));
}

} // namespace mlir::ssm
