// The files that the tools read and write.

#ifndef SSM_DRIVER_FILES_H
#define SSM_DRIVER_FILES_H

#include "ssm/Driver/Source.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::ssm {

std::unique_ptr<llvm::MemoryBuffer> readFile(StringRef path);

/// The file appears whole or not at all. "-" is the standard output.
void writeFile(StringRef path, function_ref<void(raw_ostream &)> write);
void writeFile(StringRef path, StringRef contents);

/// Throws if writing `output` would destroy `input`.
void requireDistinct(StringRef output, StringRef input);

/// Runs a tool's body. If it throws, prints why and returns 1.
int runTool(StringRef name, function_ref<void()> body);

/// What `--version` prints.
void printVersion(raw_ostream &os);

/// An object file for this machine that defines `ssm_embedded_NAME` for each
/// bundle, and holds no code.
std::string createObject(ArrayRef<runtime::Bundle> bundles);

/// The C header of that object. It throws if a name is no C identifier.
std::string createHeader(ArrayRef<runtime::Bundle> bundles);

} // namespace mlir::ssm

#endif // SSM_DRIVER_FILES_H
