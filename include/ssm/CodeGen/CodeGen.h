// From per-thread code to machine code: LLVM IR, PTX, cubin.

#ifndef SSM_CODEGEN_CODEGEN_H
#define SSM_CODEGEN_CODEGEN_H

#include "mlir/Support/LLVM.h"
#include "ssm/Support/Target.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace mlir::gpu {
class GPUModuleOp;
} // namespace mlir::gpu

namespace mlir::ssm {

/// Per-thread code as LLVM IR. It shares nothing with the module that it came
/// from, so another thread may compile it.
class DeviceModule {
public:
  /// Errors go to the context's diagnostic handler.
  static FailureOr<DeviceModule> translate(gpu::GPUModuleOp module,
                                           const Target &target);
  DeviceModule(DeviceModule &&) noexcept;
  ~DeviceModule();

  /// Optimises the code and selects its instructions. Call it once.
  llvm::Expected<std::string> emitPtx();

private:
  explicit DeviceModule(const Target &target);

  /// Each kernel has a context of its own, so that each can have a thread.
  struct Kernel {
    std::unique_ptr<llvm::LLVMContext> context;
    std::unique_ptr<llvm::Module> module;
  };

  Target target;
  std::vector<Kernel> kernels;
};

/// What ptxas says of one kernel.
struct KernelResources {
  int registers = 0;
  int stackBytes = 0;
  int spillStoreBytes = 0;
  int spillLoadBytes = 0;
};

struct Assembly {
  std::string cubin;
  /// By kernel name.
  std::map<std::string, KernelResources> resources;
  /// Warnings, and the C75xx notes that tell of serialised GEMMs.
  std::vector<std::string> notes;
};

/// Runs ptxas. With no path, it is $SSM_PTXAS, or the first found beside the
/// running program, on $PATH, or in the CUDA toolkit.
llvm::Expected<Assembly> assemble(StringRef ptx, const Target &target,
                                  StringRef ptxas = "");

/// Reads the output of `ptxas -v` into `assembly`.
void parseAssemblerLog(StringRef log, Assembly &assembly);

} // namespace mlir::ssm

#endif // SSM_CODEGEN_CODEGEN_H
