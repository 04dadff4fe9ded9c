#ifndef SSM_LIB_EMULATOR_HOSTCODE_H
#define SSM_LIB_EMULATOR_HOSTCODE_H

#include "Machine/Program.h"
#include "llvm/IR/Module.h"

namespace mlir::ssm::emulator {

/// Builds, in `host`, a `Program::Entry` called `name` that does what one
/// thread of `kernel` does. Fills in the rest of `program`, whose sites refer
/// to `descriptions`.
llvm::Error buildHostCode(llvm::Function &kernel,
                          llvm::ArrayRef<std::string> descriptions,
                          llvm::Module &host, llvm::StringRef name,
                          Program &program);

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_HOSTCODE_H
