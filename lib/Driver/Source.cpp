#include "Encoding.h"
#include "ssm/Frontend/Frontend.h"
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

Source::Source(StringRef contents, StringRef path, bool backward) : path(path) {
  contents.consume_front("\xEF\xBB\xBF");
  text = llvm::join(llvm::split(contents, "\r\n"), "\n");

  Session session(*this);
  SmallVector<LoweredCandidate> candidates = session.findLoweredCandidates();
  if (!candidates.empty()) {
    if (backward)
      refuse(candidates[0].plan, "a lowered kernel has no derivative");
    signature = encodeSignature(candidates[0].plan);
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
