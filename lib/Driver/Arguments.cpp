#include "ssm/Driver/Arguments.h"

#include "Encoding.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::ssm {

using runtime::Parameter;

void check(ssm_status status) {
  if (status != SSM_OK)
    runtime::fail(status, ssm_last_error());
}

std::vector<const Parameter *> findSeeds(const runtime::Signature &signature) {
  std::vector<const Parameter *> seeds;
  for (const Parameter &parameter : llvm::reverse(signature.parameters)) {
    if (!signature.backward || !parameter.name.starts_with("d_"))
      break;
    if (!parameter.isOutput())
      seeds.insert(seeds.begin(), &parameter);
  }
  return seeds;
}

void requireSeed(const runtime::Signature &signature, const Words &bindings) {
  Words missing;
  for (const Parameter *seed : findSeeds(signature)) {
    if (findBinding(bindings, seed->name) != "none")
      return;
    missing.push_back("'" + seed->name + "'");
  }
  if (!missing.empty())
    runtime::fail(SSM_INVALID_ARGUMENT,
                  "--backward needs the gradient of an output, or every result "
                  "would be zero; give ",
                  llvm::join(missing, " or "));
}

static void parseNumber(const Parameter &parameter, StringRef text,
                        Arguments::Slot &slot) {
  static constexpr std::array expected = {"a number", "an integer",
                                          "true or false"};
  double real = 0;
  int64_t integer = 0;
  if (parameter.element == SSM_ELEMENT_FLOAT && !text.empty() &&
      llvm::to_float(text, real))
    slot.real = real;
  else if (parameter.element == SSM_ELEMENT_INTEGER &&
           llvm::to_integer(text, integer, 10))
    slot.integer = integer;
  else if (parameter.element == SSM_ELEMENT_FLAG &&
           llvm::is_contained({"true", "false", "1", "0"}, text))
    slot.integer = text == "true" || text == "1";
  else
    runtime::fail(SSM_INVALID_ARGUMENT, "argument '", parameter.name,
                  "' must be ", expected[parameter.element], ", not '",
                  text.str(), "'");
}

Arguments::Arguments(const runtime::Signature &signature,
                     const NamedTensors &tensors, const Words &words)
    : signature(signature), slots(signature.parameters.size()) {
  const std::vector<Parameter> &parameters = signature.parameters;
  for (auto [parameter, slot] : llvm::zip(parameters, slots))
    slot.wanted = parameter.isOutput();

  for (const auto &[name, tensor] : tensors) {
    int index = findByName(parameters, name);
    if (index >= 0 && parameters[index].isBuffer()) {
      slots[index].tensor = tensor;
      continue;
    }
    auto buffers =
        llvm::make_filter_range(parameters, std::mem_fn(&Parameter::isBuffer));
    runtime::fail(
        SSM_INVALID_ARGUMENT, "unknown argument '", name, "'; the buffers of ",
        signature.name, " are ",
        llvm::join(llvm::map_to_vector(buffers, std::mem_fn(&Parameter::name)),
                   ", "));
  }

  for (const std::string &word : words) {
    auto [name, value] = StringRef(word).split('=');
    int index = findByName(parameters, name);
    if (index >= 0 && !parameters[index].isBuffer()) {
      parseNumber(parameters[index], value, slots[index]);
      continue;
    }
    if (index >= 0 && value == "none")
      slots[index] = {};
    else if (index >= 0)
      slots[index].wanted = parameters[index].isOutput();
    bindings.push_back(word);
  }
}

std::vector<const void *> Arguments::getPointers() {
  std::vector<const void *> pointers;
  for (Slot &slot : slots) {
    if (slot.tensor)
      pointers.push_back(&(slot.view = slot.tensor->view()));
    else if (slot.real)
      pointers.push_back(&*slot.real);
    else if (slot.integer)
      pointers.push_back(&*slot.integer);
    else
      pointers.push_back(slot.wanted ? SSM_WANTED : nullptr);
  }
  return pointers;
}

Words Arguments::getBindings() {
  Words words =
      runtime::nameVariant({signature, getPointers().data(), slots.size(),
                            runtime::Call::Purpose::Describe});
  llvm::append_range(words, bindings);
  return words;
}

void Arguments::checkAgreement() {
  runtime::Call call(signature, getPointers().data(), slots.size(),
                     runtime::Call::Purpose::Describe);
  auto expect = [&](const Parameter &owner, const std::string &name,
                    const std::string &actual) {
    if (StringRef bound = findBinding(bindings, name);
        !bound.empty() && bound != actual)
      runtime::fail(SSM_INVALID_ARGUMENT, "-D ", name, "=", bound.str(),
                    " contradicts the tensors, which have ", name, "=", actual,
                    owner.name == name ? "" : " in '" + owner.name + "'");
  };
  for (auto [parameter, argument] :
       llvm::zip(signature.parameters, call.arguments))
    if (!parameter.isOutput())
      expect(parameter, parameter.name, getName(argument.storage));
  for (auto [axis, extent, owner] :
       llvm::zip(signature.axes, call.extents, call.namedBy))
    if (extent >= 0 && findByName(signature.parameters, axis.name) < 0)
      expect(signature.parameters[owner], axis.name, std::to_string(extent));
}

void Arguments::allocateOutputs(const ssm_kernel &kernel) {
  std::vector<ssm_output> outputs(slots.size());
  check(ssm_kernel_outputs(&kernel, getPointers().data(), slots.size(),
                           outputs.data()));
  for (auto [slot, output] : llvm::zip(slots, outputs)) {
    slot.wanted = false;
    if (output.rank >= 0)
      slot.tensor =
          Tensor(output.dtype, ArrayRef(output.shape).take_front(output.rank),
                 ArrayRef(output.strides).take_front(output.rank));
  }
}

NamedTensors Arguments::getResults() const {
  NamedTensors results;
  for (auto [parameter, slot] : llvm::zip(signature.parameters, slots))
    if (parameter.isWritten() && slot.tensor)
      results.emplace(parameter.name, *slot.tensor);
  return results;
}

} // namespace mlir::ssm
