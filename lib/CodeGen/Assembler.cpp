// Runs ptxas and reads what it reports.

#include "ssm/CodeGen/CodeGen.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

#include <sys/wait.h>

namespace mlir::ssm {

using llvm::createStringError;
namespace sys = llvm::sys;

static llvm::Expected<std::string> findAssembler() {
  if (std::optional<std::string> path = sys::Process::GetEnv("SSM_PTXAS"))
    return *path;
  std::string program = sys::fs::getMainExecutable("", nullptr);
  std::string path = sys::Process::GetEnv("PATH").value_or("");
  std::string toolkit =
      sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") + "/bin";
  SmallVector<StringRef> folders = {sys::path::parent_path(program)};
  StringRef(path).split(folders, ':', -1, /*KeepEmpty=*/false);
  folders.push_back(toolkit);
  if (llvm::ErrorOr<std::string> found =
          sys::findProgramByName("ptxas", folders))
    return *found;
  return createStringError("cannot find ptxas; put it on PATH or name it in "
                           "SSM_PTXAS (the PyPI package nvidia-cuda-nvcc has "
                           "it)");
}

void parseAssemblerLog(StringRef log, Assembly &assembly) {
  llvm::Regex function("Function properties for (.*)");
  llvm::Regex memory("([0-9]+) bytes stack frame, ([0-9]+) bytes spill stores, "
                     "([0-9]+) bytes spill loads");
  llvm::Regex registers("Used ([0-9]+) registers");
  llvm::Regex note("^ptxas warning|C75[0-9][0-9]");
  KernelResources *current = nullptr;
  SmallVector<StringRef> groups;
  for (StringRef line : llvm::split(log, '\n')) {
    if (note.match(line)) {
      assembly.notes.push_back(line.str());
    } else if (function.match(line, &groups)) {
      current = &assembly.resources[groups[1].str()];
    } else if (current && memory.match(line, &groups)) {
      llvm::to_integer(groups[1], current->stackBytes);
      llvm::to_integer(groups[2], current->spillStoreBytes);
      llvm::to_integer(groups[3], current->spillLoadBytes);
    } else if (current && registers.match(line, &groups)) {
      llvm::to_integer(groups[1], current->registers);
    }
  }
}

static llvm::Expected<std::string> readFile(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return llvm::createFileError(path, buffer.getError());
  return (*buffer)->getBuffer().str();
}

/// `llvm::writeToOutput` would install signal handlers, and a stream that is
/// destroyed with an error ends the process.
static llvm::Error writeFile(StringRef path, StringRef contents) {
  std::error_code code;
  llvm::raw_fd_ostream stream(path, code);
  if (!code) {
    stream << contents;
    stream.close();
    code = stream.error();
    stream.clear_error();
  }
  if (code)
    return createStringError("cannot write the temporary file '" + path +
                             "': " + code.message());
  return llvm::Error::success();
}

namespace {
struct Outcome {
  /// False if the host ignores SIGCHLD, or has reaped the child itself.
  bool isKnown = true;
  /// Empty unless it is known to have failed.
  std::string failure;
};
} // namespace

static Outcome run(ArrayRef<StringRef> arguments, StringRef log) {
  std::string reason;
  bool hasFailed = false;
  sys::ProcessInfo child =
      sys::ExecuteNoWait(arguments[0], arguments, std::nullopt,
                         {StringRef(), log, log}, 0, &reason, &hasFailed);
  if (hasFailed)
    return {.failure = "cannot be run: " + reason};
  // Even where it gives no status, this returns only once the child has ended.
  int status = 0;
  if (sys::RetryAfterSignal(-1, waitpid, child.Pid, &status, 0) < 0)
    return {.isKnown = false};
  if (WIFSIGNALED(status))
    return {.failure = "was ended by signal " + llvm::itostr(WTERMSIG(status))};
  if (status != 0)
    return {.failure =
                "failed with status " + llvm::itostr(WEXITSTATUS(status))};
  return {};
}

/// A cubin ends with its tables of sections and segments.
static bool isWholeElf(StringRef bytes) {
  auto file =
      llvm::expectedToOptional(llvm::object::ELF64LEFile::create(bytes));
  return file && file->getHeader().checkMagic() &&
         llvm::expectedToOptional(file->sections()) &&
         llvm::expectedToOptional(file->program_headers());
}

/// ptxas reports success when a full disk cuts its output short.
static std::string findFailure(const Outcome &outcome, StringRef cubin,
                               StringRef path) {
  if (!outcome.failure.empty())
    return outcome.failure;
  if (cubin.starts_with(llvm::ELF::ElfMagic)
          ? isWholeElf(cubin)
          : outcome.isKnown && !cubin.empty())
    return "";
  return (cubin.empty() ? "wrote no cubin in '"
                        : "wrote part of a cubin in '") +
         sys::path::parent_path(path).str() + "'";
}

llvm::Expected<Assembly> assemble(StringRef ptx, const Target &target,
                                  StringRef ptxas) {
  std::string program = ptxas.str();
  if (program.empty())
    if (llvm::Error error = findAssembler().moveInto(program))
      return error;

  std::array<SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover, suffix] :
       llvm::zip(paths, removers, std::array{"ptx", "cubin", "log"})) {
    if (std::error_code code =
            sys::fs::createTemporaryFile("ssm", suffix, path))
      return createStringError("cannot create the temporary file '" + path +
                               "': " + code.message());
    remover.setFile(path);
  }
  StringRef input = paths[0], output = paths[1], logPath = paths[2];
  if (llvm::Error error = writeFile(input, ptx))
    return error;

  SmallVector<StringRef> arguments = {
      program, "-v", "-arch", target.name,
      input,   "-o", output,  "--split-compile=0"};
  // Accumulators leave no registers to trade for speed.
  if (ptx.contains("wgmma."))
    arguments.push_back("--register-usage-level=2");
  Outcome outcome = run(arguments, logPath);
  llvm::Expected<std::string> log = readFile(logPath);
  if (!log)
    return log.takeError();
  Assembly assembly;
  // ptxas removes its output when it fails.
  assembly.cubin = llvm::expectedToOptional(readFile(output)).value_or("");
  if (std::string failure = findFailure(outcome, assembly.cubin, output);
      !failure.empty()) {
    // Another candidate's files may have gone by now, so free space tells
    // nothing.
    StringRef said = StringRef(*log).rtrim();
    bool isExplained = !outcome.failure.empty() || said.contains("error") ||
                       said.contains("fatal");
    return createStringError("'" + program + "' " + failure +
                             (isExplained ? "" : "; is that disk full?") +
                             (said.empty() ? "" : "\n") + said);
  }
  parseAssemblerLog(*log, assembly);
  return assembly;
}

} // namespace mlir::ssm
