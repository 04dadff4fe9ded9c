#ifndef SSM_LIB_DRIVER_SESSION_H
#define SSM_LIB_DRIVER_SESSION_H

#include "Plan/PlanOps.h"
#include "SSM/SSMOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Diagnostics.h"
#include "ssm/Driver/Source.h"
#include "ssm/Pipeline/Lowering.h"
#include "ssm/Support/LLVMScope.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::ssm {

struct LoweredCandidate {
  plan::FuncOp plan;
  gpu::GPUModuleOp code;

  /// The words of its main launch, if the lowering chose them.
  std::string getScheduleWords();
};

/// One parse of a source, in a context of its own that collects diagnostics.
class Session {
public:
  explicit Session(const Source &source) : Session(source, LLVMScope()) {}

  /// If `result` is a failure, throws the diagnostics.
  void require(LogicalResult result) const;

  ModuleOp getModule() { return *module; }
  StringRef getWarnings() const { return diagnostics; }
  ArrayRef<std::string> getRemarks() const { return remarks; }

  /// The candidates that the module holds; none until it is lowered.
  SmallVector<LoweredCandidate> findLoweredCandidates();

  std::vector<Recipe> listCandidates(const LoweringOptions &options);

  /// Rewrites the module into one of those candidates. Returns false if it is
  /// not needed, and is dropped because it does not fit.
  bool lower(const LoweringOptions &options, const Recipe &recipe,
             bool isNeeded);

  void warn(const Twine &message) { stream << "warning: " << message << "\n"; }

  /// Rewrites the module into the variant's core form.
  KernelOp prepare(const Words &bindings);

  /// The variant's words, the same however it was spelled.
  std::string describeVariant(const Words &bindings);

private:
  Session(const Source &source, const LLVMScope &);

  LogicalResult divertRemark(Diagnostic &diagnostic);

  const bool backward;
  std::string diagnostics, remark;
  /// Remarks are kept apart, or they would bury an error that follows them.
  std::vector<std::string> remarks;
  llvm::raw_string_ostream stream{diagnostics}, remarkStream{remark};
  llvm::SourceMgr files;
  MLIRContext context;
  SourceMgrDiagnosticHandler remarkHandler{files, &context, remarkStream};
  SourceMgrDiagnosticHandler handler{files, &context, stream};
  ScopedDiagnosticHandler router{
      &context, [this](Diagnostic &found) { return divertRemark(found); }};
  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::ssm

#endif // SSM_LIB_DRIVER_SESSION_H
