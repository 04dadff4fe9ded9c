#include "Json.h"

#include "ssm/Runtime/Error.h"

namespace mlir::ssm {

using llvm::StringRef;
using ::ssm::runtime::fail;

/// The JSON parser recurses, and no valid file nests more than three deep.
static bool nestsDeeply(StringRef text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= 16; ++i) {
    char c = text[i];
    if (quoted && c == '\\')
      ++i;
    else if (c == '"')
      quoted = !quoted;
    else if (!quoted)
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > 16;
}

llvm::json::Value parseJson(StringRef text, const llvm::Twine &subject) {
  text.consume_front("\xEF\xBB\xBF");
  if (nestsDeeply(text))
    fail(SSM_INVALID_ARGUMENT, subject.str(), " nests too deeply");
  llvm::Expected<llvm::json::Value> value = llvm::json::parse(text);
  if (!value)
    fail(SSM_INVALID_ARGUMENT, subject.str(),
         " is not JSON: ", toString(value.takeError()));
  return std::move(*value);
}

} // namespace mlir::ssm
