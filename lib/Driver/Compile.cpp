#include "Encoding.h"
#include "LowerVariant.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <future>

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
    auto getCount = [&](auto helper) {
      IntegerAttr count = helper.getAttr(function);
      return count ? std::to_string(count.getInt()) : "unknown";
    };
    const KernelResources &used = assembly.resources[launch.symbol];
    os << llvm::formatv(
        "  {0}: {1} threads, {2} registers, {3} bytes shared, {4} bytes "
        "spilled, {5} bytes of stack, {6} bank conflicts ({7} on GEMM "
        "operands)\n",
        launch.symbol, launch.threads, used.registers, launch.sharedBytes,
        used.spillStoreBytes, used.stackBytes,
        getCount(SSMDialect::BankConflictsAttrHelper(function->getContext())),
        getCount(
            SSMDialect::GemmBankConflictsAttrHelper(function->getContext())));
  }
  for (const std::string &note : assembly.notes)
    os << "  " << note << "\n";
}

CompiledVariant compile(const Source &source, const CompileOptions &options) {
  const Architecture &architecture = options.architecture;
  std::vector<OwnedCandidate> lowered = lowerVariant(source, options);
  CompiledVariant result{
      encodeVariant(lowered[0].plan, source.signature, options.bindings)};
  result.variant.capability = architecture.assembled.capability;
  result.ptx.resize(lowered.size());
  for (OwnedCandidate &candidate : lowered)
    result.variant.candidates.push_back(
        {candidate.plan.getSchedule().str(),
         encodePlan(candidate.plan, source.signature)});

  auto generate = [&](size_t i) {
    FailureOr<DeviceModule> module =
        DeviceModule::translate(lowered[i].code, architecture.lowered);
    lowered[i].session->require(module);
    result.ptx[i] = check(module->emitPtx(), SSM_COMPILE_ERROR);
    if (!options.assemble)
      return Assembly();
    return check(assemble(result.ptx[i], architecture.assembled, options.ptxas),
                 SSM_COMPILE_ERROR);
  };
  std::vector<std::future<Assembly>> started;
  for (size_t i = 0; i < lowered.size(); ++i)
    started.push_back(std::async(std::launch::async, generate, i));

  llvm::raw_string_ostream report(result.report);
  for (auto [i, candidate] : llvm::enumerate(result.variant.candidates)) {
    Assembly assembly = started[i].get();
    reportCandidate(report, i, lowered[i], candidate, assembly);
    result.schedules.push_back(lowered[i].getScheduleWords());
    candidate.cubin = std::move(assembly.cubin);
  }
  // One op of the source becomes many, in every candidate.
  llvm::SetVector<StringRef> notes;
  for (OwnedCandidate &candidate : lowered) {
    notes.insert(candidate.session->getWarnings());
    notes.insert_range(candidate.session->getRemarks());
  }
  report << llvm::join(notes, "");
  return result;
}

} // namespace mlir::ssm
