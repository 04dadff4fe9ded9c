#include "Encoding.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Schedule/Residuals.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::ssm {

Words splitWords(StringRef text) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  return {words.begin(), words.end()};
}

StringRef findBinding(const Words &words, StringRef name) {
  for (StringRef word : llvm::reverse(words))
    if (word.split('=').first == name)
      return word.split('=').second;
  return {};
}

/// MLIR's parser recurses for each bracket.
static void checkNesting(StringRef text, StringRef path) {
  constexpr int maxNesting = 100;
  int depth = 0, line = 0;
  for (StringRef rest : llvm::split(text, '\n')) {
    ++line;
    for (bool quoted = false; !rest.empty();) {
      if (!quoted && rest.starts_with("//"))
        break;
      if (rest.consume_front("->") || rest.consume_front(">="))
        continue;
      char c = rest.front();
      rest = rest.substr(quoted && c == '\\' ? 2 : 1);
      quoted ^= c == '"';
      if (!quoted)
        depth += StringRef("([{<").contains(c) - StringRef(")]}>").contains(c);
      if (depth > maxNesting)
        runtime::fail(SSM_COMPILE_ERROR, path.str(), ":", line,
                      ": error: brackets nest deeper than the limit of ",
                      maxNesting);
    }
  }
}

std::string cleanText(StringRef contents, StringRef path) {
  contents.consume_front("\xEF\xBB\xBF");
  if (contents.starts_with("ML\xEFR"))
    runtime::fail(SSM_COMPILE_ERROR, path.str(),
                  ": a kernel file must be text, not MLIR bytecode");
  checkNesting(contents, path);
  return llvm::join(llvm::split(contents, "\r\n"), "\n");
}

Source::Source(StringRef contents, StringRef path, bool backward)
    : text(cleanText(contents, path)), path(path) {
  LLVMScope scope;
  Session session(*this);
  SmallVector<LoweredCandidate> candidates = session.findLoweredCandidates();
  if (!candidates.empty()) {
    if (backward)
      refuse(candidates[0].plan, "a lowered kernel has no derivative");
    signature = encodeSignature(candidates[0].plan);
    isLowered = true;
    return;
  }
  FailureOr<KernelOp> kernel = getOnlyKernel(session.getModule());
  session.require(kernel);
  std::string name = kernel->getName().str();
  session.require(prepareSignature(session.getModule(), backward));
  signature = encodeSignature(*getOnlyKernel(session.getModule()));
  signature.name = backward ? name + "_backward" : name;
  signature.backward = backward;
}

Source addResiduals(Source source) {
  runtime::Signature &signature = source.signature;
  if (source.isLowered)
    runtime::fail(SSM_COMPILE_ERROR, "a lowered kernel has no residuals");
  if (findByName(signature.parameters, residualsName) >= 0 ||
      findByName(signature.axes, residualsName) >= 0)
    runtime::fail(SSM_COMPILE_ERROR, signature.name,
                  " already uses the name 'residuals'");
  runtime::Parameter parameter{
      .name = residualsName.str(),
      .role = static_cast<uint8_t>(signature.backward ? SSM_ROLE_INPUT
                                                      : SSM_ROLE_OUTPUT),
      .element = SSM_ELEMENT_INTEGER,
      .storage = runtime::Storage::I32};
  for (StringRef axis : residualAxes) {
    parameter.axes.push_back(signature.axes.size());
    signature.axes.push_back({axis.str()});
  }
  signature.parameters.push_back(parameter);
  if (signature.parameters.size() > runtime::maxParameters ||
      signature.axes.size() > runtime::maxAxes)
    runtime::fail(SSM_COMPILE_ERROR, signature.name,
                  " has too many arguments or axes to add residuals");
  source.hasResiduals = true;
  return source;
}

Architecture Architecture::parse(StringRef name) {
  auto [first, second] = name.split('@');
  Target lowered = check(Target::lookup(first), SSM_INVALID_ARGUMENT);
  if (!name.contains('@'))
    return {lowered, lowered};
  Target assembled = check(Target::lookup(second), SSM_INVALID_ARGUMENT);
  // Code for an "a" architecture runs on no other.
  if (assembled.capability < lowered.capability ||
      (first.ends_with("a") && first != second))
    runtime::fail(SSM_INVALID_ARGUMENT, "code for ", first.str(),
                  " cannot run on ", second.str());
  return {lowered, assembled};
}

std::string Architecture::str() const {
  return lowered.name == assembled.name
             ? lowered.name.str()
             : (lowered.name + "@" + assembled.name).str();
}

} // namespace mlir::ssm
