#include "Encoding.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ThreadPool.h"

namespace mlir::ssm {

static void reportCandidate(raw_ostream &os, size_t index,
                            LoweredCandidate lowered,
                            const runtime::Candidate &candidate,
                            Assembly &assembly) {
  os << "candidate " << index << ", schedule '" << candidate.schedule << "'\n";
  if (std::string words = lowered.getScheduleWords(); !words.empty())
    os << "  words: " << words << "\n";
  for (const runtime::Launch &launch : candidate.plan.launches) {
    Operation *function =
        SymbolTable::lookupSymbolIn(lowered.code, launch.symbol);
    auto getCount = [&](StringRef name) {
      auto count = function->getAttrOfType<IntegerAttr>(name);
      return count ? std::to_string(count.getInt()) : "unknown";
    };
    const KernelResources &used = assembly.resources[launch.symbol];
    os << llvm::formatv(
        "  {0}: {1} threads, {2} registers, {3} bytes shared, {4} bytes "
        "spilled, {5} bytes of stack, {6} bank conflicts ({7} on GEMM "
        "operands)\n",
        launch.symbol, launch.threads, used.registers, launch.sharedBytes,
        used.spillStoreBytes, used.stackBytes, getCount("ssm.bank_conflicts"),
        getCount("ssm.gemm_bank_conflicts"));
  }
  for (const std::string &note : assembly.notes)
    os << "  " << note << "\n";
}

CompiledVariant compile(const Source &source, const CompileOptions &options) {
  const Architecture &architecture = options.architecture;
  Session session(source);
  SmallVector<LoweredCandidate> lowered = session.lower(options);
  CompiledVariant result{
      encodeVariant(lowered[0].plan, source.signature, options.bindings)};
  result.variant.capability = architecture.assembled.capability;

  std::vector<DeviceModule> modules;
  for (auto [plan, code] : lowered) {
    result.variant.candidates.push_back(
        {plan.getSchedule().str(), encodePlan(plan, source.signature)});
    FailureOr<DeviceModule> module =
        DeviceModule::translate(code, architecture.lowered);
    session.require(module);
    modules.push_back(std::move(*module));
  }

  size_t count = modules.size();
  result.ptx.resize(count);
  std::vector<Assembly> assemblies(count);
  auto generate = [&](size_t i) -> llvm::Error {
    llvm::Error error = modules[i].emitPtx().moveInto(result.ptx[i]);
    if (error || !options.assemble)
      return error;
    return assemble(result.ptx[i], architecture.assembled, options.ptxas)
        .moveInto(assemblies[i]);
  };
  // A pool of our own, since LLVM's global one does not survive a fork.
  std::vector<std::string> errors(count);
  llvm::DefaultThreadPool pool;
  for (size_t i = 0; i < count; ++i)
    pool.async([&, i] { errors[i] = toString(generate(i)); });
  pool.wait();

  llvm::raw_string_ostream report(result.report);
  for (auto [i, candidate] : llvm::enumerate(result.variant.candidates)) {
    if (!errors[i].empty())
      runtime::fail(SSM_COMPILE_ERROR, errors[i]);
    reportCandidate(report, i, lowered[i], candidate, assemblies[i]);
    result.schedules.push_back(lowered[i].getScheduleWords());
    candidate.cubin = std::move(assemblies[i].cubin);
  }
  report << session.getDiagnostics();
  return result;
}

} // namespace mlir::ssm
