// Names the variant that suits a call, in the words that the compiler binds.

#include "ssm/Runtime/Call.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace ssm::runtime {
namespace {

/// What a buffer is bound to.
struct Choice {
  Storage storage = Storage::None;
  /// A dimension, or -1.
  int contiguous = -1;
};

/// The dimension with stride 1. Beside an axis of extent 1 two may have it, and
/// then `expected` stands, so that a length of 1 needs no variant of its own.
int findContiguous(const Call &call, size_t index, int expected) {
  const Argument &argument = call.arguments[index];
  const int64_t *strides = argument.tensor->strides;
  if (expected < 0 || (argument.unit >> expected & 1))
    return expected;
  bool isSpread = argument.spread >> expected & 1;
  bool isStatic =
      call.signature.axes[call.signature.parameters[index].axes[expected]]
          .isStatic();
  if (!isSpread && !isStatic && (!strides || strides[expected] == 1))
    return expected;
  if (argument.unit)
    return static_cast<int>(std::bit_width(argument.unit)) - 1;
  if (!isSpread)
    return expected;
  for (int d = argument.tensor->ndim - 1; strides && d >= 0; --d)
    if (strides[d] == 1)
      return d;
  return -1;
}

int getLastDimension(const Parameter &parameter) {
  return static_cast<int>(parameter.axes.size()) - 1;
}

/// What an output is bound to when no word names it.
Choice getDefault(const Call &call, const Parameter &output) {
  Choice choice{output.storage, getLastDimension(output)};
  if (output.like < 0)
    return choice;
  const Parameter &like = call.signature.parameters[output.like];
  const Argument &model = call.arguments[output.like];
  if (like.isOutput() || !model.isGiven())
    return {};
  choice.storage = model.storage;
  int contiguous = findContiguous(call, output.like, getLastDimension(like));
  if (contiguous < 0 || (contiguous == getLastDimension(like) && like.like < 0))
    return choice;
  for (size_t d = 0; d < output.axes.size(); ++d)
    if (output.axes[d] == like.axes[contiguous])
      choice.contiguous = static_cast<int>(d);
  return choice;
}

void nameBuffer(const Call &call, size_t index,
                std::vector<std::string> &words) {
  const Parameter &parameter = call.signature.parameters[index];
  const Argument &argument = call.arguments[index];
  // A derivative that is told nothing expects the first output's gradient.
  bool isGradient = call.signature.backward && parameter.name.starts_with("d_");
  if ((parameter.isOutput() || isGradient) &&
      argument.state == Argument::State::Absent)
    words.push_back(parameter.name + "=none");
  if (!argument.isGiven())
    return;
  auto getAxisName = [&](size_t d) {
    return call.signature.axes[parameter.axes[d]].name;
  };

  // An output that follows its default gets no word, so that allocating it
  // does not change the variant's name.
  Choice implied =
      parameter.isOutput() ? getDefault(call, parameter) : Choice{};
  bool follows = implied.storage != Storage::None;
  int expected = follows ? implied.contiguous : getLastDimension(parameter);
  int contiguous = findContiguous(call, index, expected);
  if (argument.storage != implied.storage)
    words.push_back(parameter.name + "=" + getName(argument.storage));
  if (contiguous != expected ||
      (!follows && parameter.like >= 0 && contiguous >= 0))
    words.push_back(parameter.name + ".contiguous=" +
                    (contiguous < 0 ? "none" : getAxisName(contiguous)));

  std::string broadcast;
  for (size_t d = 0; d < parameter.axes.size(); ++d)
    if (argument.broadcast >> d & 1)
      broadcast += (broadcast.empty() ? "" : "+") + getAxisName(d);
  if (!broadcast.empty())
    words.push_back(parameter.name + ".broadcast=" + broadcast);
}

std::string formatOption(const Parameter &option, int64_t value) {
  if (option.element == SSM_ELEMENT_FLAG)
    return value ? "true" : "false";
  if (option.element == SSM_ELEMENT_INTEGER)
    return std::to_string(value);
  std::array<char, 32> text;
  auto number = std::bit_cast<float>(static_cast<uint32_t>(value));
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

std::string quoteForShell(const std::string &word) {
  auto isPlain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           (c >= '0' && c <= '9') ||
           std::string_view("_-+=./").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, isPlain))
    return word;
  std::string quoted = "'";
  for (char c : word)
    quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

} // namespace

std::vector<std::string> nameVariant(const Call &call) {
  const Signature &signature = call.signature;
  std::vector<std::string> words;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    const Parameter &parameter = signature.parameters[i];
    int64_t value = call.arguments[i].value;
    if (parameter.isBuffer())
      nameBuffer(call, i, words);
    else if (parameter.role == SSM_ROLE_OPTION &&
             (!parameter.optional || value != parameter.value))
      words.push_back(parameter.name + "=" + formatOption(parameter, value));
  }
  for (size_t i = 0; i < signature.axes.size(); ++i)
    if (signature.axes[i].isStatic() && call.extents[i] >= 0)
      words.push_back(signature.axes[i].name + "=" +
                      std::to_string(call.extents[i]));
  return words;
}

std::string getCompileCommand(const Call &call, const std::string &path,
                              const char *arch) {
  std::string command =
      "ssm-compile " +
      quoteForShell(path.starts_with('-') ? "./" + path : path);
  if (call.signature.backward)
    command += " --backward";
  for (const std::string &word : nameVariant(call))
    command += " -D " + quoteForShell(word);
  if (arch)
    command += std::string(" --arch ") + arch;
  return command + " -o " + quoteForShell(call.signature.name + ".bundle");
}

} // namespace ssm::runtime
