#include "ssm/Driver/Tuning.h"

#include "Json.h"
#include "Session.h"
#include "ssm/Driver/Files.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

namespace mlir::ssm {

namespace json = llvm::json;
namespace sys = llvm::sys;
using runtime::fail;

static constexpr int64_t formatVersion = 1;

static bool fromJSON(const json::Value &value, TunedSchedule &tuned,
                     json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("kernel", tuned.kernel) &&
         fields.map("variant", tuned.variant) &&
         fields.map("arch", tuned.arch) &&
         fields.map("schedule", tuned.schedule) &&
         fields.mapOptional("note", tuned.note);
}

static json::Value toJSON(const TunedSchedule &tuned) {
  return json::Object{{"kernel", tuned.kernel},
                      {"variant", tuned.variant},
                      {"arch", tuned.arch},
                      {"schedule", tuned.schedule},
                      {"note", tuned.note}};
}

std::vector<TunedSchedule> parseTuning(StringRef text, StringRef path) {
  json::Value file = parseJson(text, path + ": the tuning file");
  json::Path::Root root;
  json::ObjectMapper fields(file, root);
  int64_t version = formatVersion;
  std::vector<TunedSchedule> schedules;
  if (fields && fields.map("version", version) && version == formatVersion &&
      fields.map("schedules", schedules))
    return schedules;
  if (version != formatVersion)
    fail(SSM_INVALID_ARGUMENT, path.str(),
         ": the tuning file has format version ", version,
         ", but this compiler reads version ", formatVersion);
  fail(SSM_INVALID_ARGUMENT, path.str(),
       ": the tuning file is malformed: ", toString(root.getError()));
}

/// It lies beside the Python package's cache, whose keys depend on it.
static std::string getUserPath() {
  SmallString<128> path(sys::Process::GetEnv("SSM_CACHE_DIR").value_or(""));
  if (path.empty()) {
    sys::path::cache_directory(path);
    sys::path::append(path, "ssm");
  }
  sys::path::append(path, "tuning.json");
  return std::string(path);
}

static std::vector<TunedSchedule> readUserFile(StringRef path) {
  if (!sys::fs::exists(path))
    return {};
  return parseTuning(readFile(path)->getBuffer(), path);
}

std::vector<TunedSchedule> loadTuning(StringRef kernel, StringRef arch) {
  std::vector<TunedSchedule> all = readUserFile(getUserPath());
  llvm::erase_if(all, [&](const TunedSchedule &tuned) {
    return tuned.kernel != kernel || tuned.arch != arch;
  });
  return all;
}

static auto getKey(const TunedSchedule &tuned) {
  return std::tuple<StringRef, StringRef, StringRef, StringRef>(
      tuned.arch, tuned.kernel, tuned.variant,
      StringRef(tuned.schedule).split(' ').first);
}

std::string saveTuning(const Source &source, const CompileOptions &options,
                       StringRef schedule, StringRef note) {
  TunedSchedule winner{source.signature.name,
                       Session(source).describeVariant(options.bindings),
                       options.architecture.str(), schedule.str(), note.str()};
  std::string path = getUserPath();
  auto require = [&](std::error_code code) {
    if (code)
      fail(SSM_INVALID_ARGUMENT, "cannot write '", path, "': ", code.message());
  };

  // The file is replaced whole, so readers need no lock and it cannot hold one.
  int lock = -1;
  require(sys::fs::create_directories(sys::path::parent_path(path)));
  require(sys::fs::openFileForWrite(path + ".lock", lock));
  llvm::scope_exit unlock([&] { (void)sys::fs::closeFile(lock); });
  require(sys::fs::lockFile(lock));

  std::vector<TunedSchedule> all = readUserFile(path);
  llvm::erase_if(all, [&](const TunedSchedule &tuned) {
    return getKey(tuned) == getKey(winner);
  });
  all.push_back(winner);
  llvm::sort(all, [](auto &a, auto &b) { return getKey(a) < getKey(b); });
  json::Value file =
      json::Object{{"version", formatVersion}, {"schedules", all}};
  writeFile(path, llvm::formatv("{0:2}\n", file).str());
  return path;
}

} // namespace mlir::ssm
