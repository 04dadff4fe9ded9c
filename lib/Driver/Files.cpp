#include "ssm/Driver/Files.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::ssm {

std::unique_ptr<llvm::MemoryBuffer> readFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    runtime::fail(SSM_INVALID_ARGUMENT, "cannot read '", path.str(),
                  "': ", buffer.getError().message());
  return std::move(*buffer);
}

void writeFile(StringRef path, function_ref<void(raw_ostream &)> write) {
  SmallString<0> contents;
  llvm::raw_svector_ostream stream(contents);
  write(stream);
  writeFile(path, contents);
}

/// A stream that is destroyed with an error ends the process.
static llvm::Error writeAll(llvm::raw_fd_ostream &stream, StringRef contents) {
  stream << contents;
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return llvm::errorCodeToError(code);
}

static llvm::Error writeThroughTemporary(StringRef path, StringRef contents) {
  namespace fs = llvm::sys::fs;
  // A device or a pipe must be written, not replaced.
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path))) {
    std::error_code code;
    llvm::raw_fd_ostream stream(path, code);
    return code ? llvm::errorCodeToError(code) : writeAll(stream, contents);
  }
  // A link stays, and the file that it names is replaced.
  SmallString<128> target;
  if (fs::real_path(path, target))
    target = path;
  return llvm::writeToOutput(target, [&](raw_ostream &stream) {
    return writeAll(static_cast<llvm::raw_fd_ostream &>(stream), contents);
  });
}

void writeFile(StringRef path, StringRef contents) {
  if (llvm::Error error = writeThroughTemporary(path, contents))
    runtime::fail(SSM_INVALID_ARGUMENT, "cannot write '", path.str(),
                  "': ", llvm::errorToErrorCode(std::move(error)).message());
}

void requireDistinct(StringRef output, StringRef input) {
  if (llvm::sys::fs::is_regular_file(input) &&
      llvm::sys::fs::equivalent(output, input))
    runtime::fail(SSM_INVALID_ARGUMENT, "'", output.str(),
                  "' is an input, and would be overwritten");
}

void printVersion(raw_ostream &os) {
  os << "ssm " << SSM_VERSION_MAJOR << '.' << SSM_VERSION_MINOR << '.'
     << SSM_VERSION_PATCH << '\n';
}

int runTool(StringRef name, function_ref<void()> body) {
  // LLVM's handler would abort.
  std::set_new_handler(nullptr);
  ssm_status status = runtime::guard(body);
  if (llvm::Error error = writeAll(llvm::outs(), "")) {
    llvm::errs() << name << ": error: cannot write the standard output: "
                 << toString(std::move(error)) << "\n";
    if (status == SSM_OK)
      return 1;
  }
  if (status == SSM_OK)
    return 0;
  // A diagnostic already says where and what it is.
  StringRef message = ssm_last_error();
  if (!message.contains("error: "))
    llvm::errs() << name << ": error: ";
  llvm::errs() << message << "\n";
  return 1;
}

} // namespace mlir::ssm
