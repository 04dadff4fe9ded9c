// Hands a call to the interpreter.

#include "Session.h"
#include "ssm/Driver/Arguments.h"

namespace mlir::ssm {

using runtime::Storage;

HostArguments getHostArguments(const runtime::Call &call) {
  HostArguments host;
  for (auto [parameter, argument] :
       llvm::zip(call.signature.parameters, call.arguments)) {
    if (argument.isGiven()) {
      const DLTensor &tensor = *argument.tensor;
      host.tensors[parameter.name] = {
          std::bit_cast<void *>(argument.value),
          getHostType(tensor.dtype),
          {tensor.shape, tensor.shape + tensor.ndim},
          {argument.strides.begin(), argument.strides.begin() + tensor.ndim}};
    } else if (parameter.role != SSM_ROLE_SCALAR) {
      continue;
    } else if (parameter.element == SSM_ELEMENT_FLOAT) {
      host.scalars[parameter.name] =
          double{std::bit_cast<float>(static_cast<uint32_t>(argument.value))};
    } else {
      host.scalars[parameter.name] = argument.value;
    }
  }
  return host;
}

// The narrowest float decides. A GEMM rounds f32 operands to tf32, which has
// the precision of f16.
double getTolerance(const Source &source, Arguments &arguments,
                    const Words &bindings) {
  auto has = [&](Storage storage) {
    return llvm::any_of(arguments.slots, [&](const Arguments::Slot &slot) {
      return slot.tensor && runtime::getStorage(slot.tensor->type) == storage;
    });
  };
  bool hasGemm = false;
  Session(source).prepare(bindings).walk(
      [&](Operation *op) { hasGemm |= isa<GemmOpInterface>(op); });
  double tolerance =
      has(Storage::BF16) || has(Storage::I8) || has(Storage::E4M3) ? 1e-2
      : has(Storage::F16) || hasGemm                               ? 2e-3
                                                                   : 2e-5;
  return source.signature.backward ? 2 * tolerance : tolerance;
}

NamedTensors computeReference(const Source &source, Arguments &arguments,
                              const Words &bindings) {
  Session session(source);
  session.prepare(bindings);
  check(checkCombiners(session.getModule()), SSM_COMPILE_ERROR);

  runtime::Call call(source.signature, arguments.getPointers().data(),
                     arguments.slots.size(), runtime::Call::Purpose::Run);
  HostArguments host = getHostArguments(call);
  NamedTensors reference;
  for (const auto &[name, tensor] : arguments.getResults()) {
    // What a kernel stores in a byte is meant to be rounded.
    bool keepsType = tensor.type.code == kDLInt || tensor.type.bits == 8;
    Tensor copy = tensor.convert(keepsType ? tensor.type : float64);
    host.tensors[name] = copy.hostView();
    reference.emplace(name, std::move(copy));
  }
  check(interpretKernel(session.getModule(), host), SSM_DEVICE_ERROR);
  return reference;
}

} // namespace mlir::ssm
