// Compiles a variant of a kernel, and joins bundles.

#include "ssm/Driver/Arguments.h"
#include "ssm/Driver/Files.h"
#include "ssm/compiler.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::ssm;
namespace cl = llvm::cl;
using runtime::Bundle;
using runtime::fail;

namespace {

enum class Format : uint8_t { Ptx, Cubin, Bundle, Object };

struct Flags {
  cl::OptionCategory category{"Options"};
  cl::cat shown{category};
  cl::list<std::string> inputs{cl::Positional, cl::OneOrMore, shown,
                               cl::desc("[KERNEL.mlir] [BUNDLE]...")};
  cl::opt<std::string> like{
      "like", cl::value_desc("file"), shown,
      cl::desc("Take types and static sizes from these safetensors")};
  cl::list<std::string> words{
      "D", cl::Prefix, cl::value_desc("name=value"), shown,
      cl::desc("Bind a type, layout, static size or option")};
  cl::list<std::string> archs{
      "arch", cl::CommaSeparated, cl::value_desc("names"), shown,
      cl::desc("The architectures (default: this GPU's, else sm_90a)")};
  cl::opt<bool> backward{"backward", shown, cl::desc("Compile the derivative")};
  cl::opt<bool> residuals{
      "residuals", shown,
      cl::desc("Add the argument that a forward saves for its backward")};
  cl::opt<std::string> schedule{"schedule", cl::value_desc("words"), shown,
                                cl::desc("Pin the schedule, or a part of it")};
  cl::opt<bool> report{
      "report", shown,
      cl::desc("Print registers, shared memory, spills and bank conflicts")};
  cl::opt<Format> format{
      "emit", cl::init(Format::Bundle), shown, cl::desc("What to write"),
      cl::values(clEnumValN(Format::Ptx, "ptx", "one candidate's PTX"),
                 clEnumValN(Format::Cubin, "cubin", "one candidate's cubin"),
                 clEnumValN(Format::Bundle, "bundle", "a bundle (default)"),
                 clEnumValN(Format::Object, "object",
                            "an object file, and its C header beside it"))};
  cl::opt<unsigned> candidate{
      "candidate", cl::value_desc("index"), shown,
      cl::desc("Whose PTX or cubin to write (default: 0)")};
  cl::opt<std::string> output{
      "o", cl::value_desc("file"), shown,
      cl::desc("Where to write (default: PTX to the standard output, the rest "
               "by the kernel's name)")};
};

/// Lowering has fixed all of a variant but what only the bundle records.
void requireOnlyShapes(const runtime::Signature &signature,
                       const Words &bindings) {
  for (StringRef word : bindings)
    if (!word.ends_with("=none") &&
        llvm::none_of(signature.axes, [&](const runtime::Axis &axis) {
          return word.split('=').first == axis.name;
        }))
      fail(SSM_INVALID_ARGUMENT, "'", word.str(),
           "' cannot change a kernel that is already lowered");
}

class Compilation {
public:
  explicit Compilation(const Flags &flags) : flags(flags) {}

  void run() {
    for (const std::string &path : flags.inputs)
      addInput(path);
    if (sourcePath.empty() &&
        (!flags.words.empty() || !flags.like.empty() || !flags.archs.empty() ||
         !flags.schedule.empty() || flags.backward || flags.residuals ||
         flags.report))
      fail(SSM_INVALID_ARGUMENT, "with only bundles, only --emit and -o apply");
    if (flags.candidate.getNumOccurrences() && flags.format != Format::Ptx &&
        flags.format != Format::Cubin)
      fail(SSM_INVALID_ARGUMENT, "--candidate needs --emit ptx or cubin");
    if (flags.report && flags.output.empty() &&
        !flags.format.getNumOccurrences())
      return;
    if (flags.format == Format::Object)
      return writeObject();
    if (bundles.size() > 1)
      fail(SSM_INVALID_ARGUMENT,
           "only an object file can hold several kernels");
    if (flags.format == Format::Bundle)
      return write(getOutput(".bundle"), runtime::writeBundle(bundles[0]));
    writeCandidate();
  }

private:
  void addInput(const std::string &path) {
    std::unique_ptr<llvm::MemoryBuffer> file = readFile(path);
    StringRef contents = file->getBuffer();
    if (runtime::looksLikeBundle(contents) || path.ends_with(".bundle")) {
      try {
        return addBundle(runtime::readBundle(contents));
      } catch (const runtime::Error &error) {
        fail(error.status, path, ": ", error.what());
      }
    }
    if (!sourcePath.empty())
      fail(SSM_INVALID_ARGUMENT, "only one input may be a kernel file");
    sourcePath = path;
    Source source(contents, path, flags.backward);
    addBundle(compileSource(flags.residuals ? addResiduals(source) : source));
  }

  void addBundle(Bundle bundle) {
    for (Bundle &known : bundles) {
      if (known.signature.name != bundle.signature.name)
        continue;
      if (known.signature != bundle.signature)
        fail(SSM_INVALID_ARGUMENT, "two kernels named ", known.signature.name,
             " have different signatures");
      return llvm::append_range(known.variants, bundle.variants);
    }
    bundles.push_back(std::move(bundle));
  }

  Bundle compileSource(const Source &source) {
    Words bindings(flags.words.begin(), flags.words.end());
    if (source.isLowered)
      requireOnlyShapes(source.signature, bindings);
    if (!flags.like.empty())
      bindings = Arguments(source.signature,
                           readSafetensors(readFile(flags.like)->getBuffer(),
                                           flags.like),
                           bindings)
                     .getBindings();
    requireSeed(source.signature, bindings);
    Words archs(flags.archs.begin(), flags.archs.end());
    if (const char *arch = nullptr; archs.empty())
      archs = {ssm_device_arch(0, &arch) == SSM_OK ? arch : "sm_90a"};

    Bundle bundle{source.signature, source.path};
    for (const std::string &arch : archs) {
      CompiledVariant compiled = compile(
          source, {.bindings = bindings,
                   .architecture = Architecture::parse(arch),
                   .schedule = splitWords(flags.schedule),
                   .assemble = flags.format != Format::Ptx || flags.report});
      if (flags.report)
        (writesToTerminal() ? llvm::errs() : llvm::outs())
            << source.signature.name << " for " << arch << "\n"
            << compiled.report;
      bundle.variants.push_back(std::move(compiled.variant));
      ptx = std::move(compiled.ptx);
    }
    return bundle;
  }

  bool writesToTerminal() const {
    return flags.output == "-" ||
           (flags.output.empty() && flags.format == Format::Ptx);
  }

  std::string getOutput(StringRef extension) const {
    if (writesToTerminal())
      return "-";
    if (!flags.output.empty())
      return flags.output;
    return (llvm::sys::path::filename(bundles[0].signature.name) + extension)
        .str();
  }

  /// A bundle that is joined may be replaced by the result; no other input may.
  void requireWritable(StringRef path) const {
    requireDistinct(path, flags.like);
    for (const std::string &input : flags.inputs)
      if (input == sourcePath || flags.format != Format::Bundle)
        requireDistinct(path, input);
  }

  void write(StringRef path, StringRef contents) const {
    requireWritable(path);
    writeFile(path, contents);
  }

  void writeObject() {
    std::string header = createHeader(bundles), path = getOutput(".o");
    SmallString<128> headerPath(path);
    llvm::sys::path::replace_extension(headerPath, "h");
    if (writesToTerminal() || headerPath == path)
      fail(SSM_INVALID_ARGUMENT, "an object needs a file name such as NAME.o, "
                                 "for NAME.h to go beside");
    // A build takes the object's presence to mean that both were written.
    std::string object = createObject(bundles);
    requireWritable(path);
    write(headerPath, header);
    write(path, object);
  }

  void writeCandidate() {
    if (sourcePath.empty() || bundles[0].variants.size() != 1)
      fail(SSM_INVALID_ARGUMENT,
           "PTX or a cubin comes from one kernel file, for one architecture");
    if (flags.candidate >= ptx.size())
      fail(SSM_INVALID_ARGUMENT, "--candidate must be below ", ptx.size());
    if (flags.format == Format::Ptx)
      return write(getOutput(".ptx"), ptx[flags.candidate]);
    write(getOutput(".cubin"),
          bundles[0].variants[0].candidates[flags.candidate].cubin);
  }

  const Flags &flags;
  std::string sourcePath;
  std::vector<Bundle> bundles;
  std::vector<std::string> ptx;
};

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Flags flags;
  cl::SetVersionPrinter(printVersion);
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a variant of a kernel\n");
  return runTool("ssm-compile", [&] { Compilation(flags).run(); });
}
