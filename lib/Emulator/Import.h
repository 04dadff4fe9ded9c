#ifndef SSM_LIB_EMULATOR_IMPORT_H
#define SSM_LIB_EMULATOR_IMPORT_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/IR/Module.h"

namespace mlir::ssm::emulator {

/// Per-thread code as LLVM IR for the GPU.
struct DeviceCode {
  std::unique_ptr<llvm::Module> module;
  /// An instruction's debug line indexes these: the op that it came from, that
  /// op's number among those of its name in the kernel, and its location.
  std::vector<std::string> descriptions;
};

llvm::Expected<DeviceCode> importDeviceCode(gpu::GPUModuleOp module,
                                            llvm::LLVMContext &context);

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_IMPORT_H
