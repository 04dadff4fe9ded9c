// Runs ptxas and reads what it reports.

#include "ssm/CodeGen/CodeGen.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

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
  if (llvm::Error error = llvm::writeToOutput(input, [&](raw_ostream &stream) {
        stream << ptx;
        return llvm::Error::success();
      }))
    return error;

  std::string failure;
  SmallVector<StringRef> arguments = {
      program, "-v", "-arch", target.name,
      input,   "-o", output,  "--split-compile=0"};
  // Accumulators leave no registers to trade for speed.
  if (ptx.contains("wgmma."))
    arguments.push_back("--register-usage-level=2");
  int status =
      sys::ExecuteAndWait(program, arguments, std::nullopt,
                          {StringRef(), logPath, logPath}, 0, 0, &failure);
  llvm::Expected<std::string> log = readFile(logPath);
  if (!log)
    return log.takeError();
  if (status != 0)
    return createStringError("'" + program + "' failed with status " +
                             Twine(status) + ": " + failure +
                             StringRef(*log).rtrim());

  Assembly assembly;
  parseAssemblerLog(*log, assembly);
  if (llvm::Error error = readFile(output).moveInto(assembly.cubin))
    return error;
  if (assembly.cubin.empty())
    return createStringError("'" + program + "' wrote no cubin");
  return assembly;
}

} // namespace mlir::ssm
