#ifndef SSM_SUPPORT_LLVMSCOPE_H
#define SSM_SUPPORT_LLVMSCOPE_H

#include "llvm/ADT/STLFunctionalExtras.h"

namespace mlir::ssm {

/// Makes LLVM and MLIR safe to use inside another program. While a scope lives:
///
/// - A `fork` on another thread waits, since the child would inherit their
///   locks and half-built statics with no thread to finish them.
/// - A fatal error on this thread throws, where it would end the process.
///
/// Scopes nest. Inside one, do not wait for another thread that opens one, nor
/// for another process.
class LLVMScope {
public:
  LLVMScope();
  LLVMScope(const LLVMScope &) = delete;
  ~LLVMScope();
};

/// Runs `work` in a scope on a thread with that much stack, waits for it, and
/// throws what it threw. It throws too if there can be no such thread.
void runOnStack(size_t bytes, llvm::function_ref<void()> work);

} // namespace mlir::ssm

#endif // SSM_SUPPORT_LLVMSCOPE_H
