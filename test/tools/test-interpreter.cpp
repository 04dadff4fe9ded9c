// Interprets the specialised kernel of each nested module as it is written,
// with no pass run on it, and prints the buffers that it writes.
//
// The module's `test.inputs` attribute holds the arguments by name, buffers as
// dense f64 or i64 tensors.

#include "SSM/SSMOps.h"
#include "mlir/Parser/Parser.h"
#include "ssm/Interpreter/Interpreter.h"
#include "ssm/Pipeline/Registration.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Format.h"

#include <map>

using namespace mlir;
using namespace mlir::ssm;

static HostTensor makeTensor(std::vector<double> &memory,
                             ArrayRef<int64_t> shape, bool holdsIntegers) {
  HostTensor tensor{
      nullptr, holdsIntegers ? HostTensor::Type::I64 : HostTensor::Type::F64,
      SmallVector<int64_t>(shape), SmallVector<int64_t>(shape)};
  int64_t count = 1;
  for (int64_t &stride : llvm::reverse(tensor.strides))
    count *= std::exchange(stride, count);
  memory.assign(count, std::numeric_limits<double>::quiet_NaN());
  tensor.data = memory.data();
  return tensor;
}

static llvm::Error run(ModuleOp module, KernelOp kernel) {
  HostArguments arguments;
  std::map<StringRef, std::vector<double>> memory;
  for (NamedAttribute input :
       module->getAttrOfType<DictionaryAttr>("test.inputs")) {
    StringRef name = input.getName();
    auto dense = dyn_cast<DenseElementsAttr>(input.getValue());
    if (!dense) {
      arguments.scalars[name] =
          cast<FloatAttr>(input.getValue()).getValueAsDouble();
      continue;
    }
    bool holdsIntegers = dense.getElementType().isInteger();
    arguments.tensors[name] =
        makeTensor(memory[name], dense.getType().getShape(), holdsIntegers);
    if (holdsIntegers)
      llvm::transform(dense.getValues<int64_t>(), memory[name].begin(),
                      [](int64_t x) { return std::bit_cast<double>(x); });
    else
      llvm::copy(dense.getValues<double>(), memory[name].begin());
  }

  if (llvm::Error error = checkCombiners(module))
    return error;
  auto shapes = inferOutputShapes(module, arguments);
  if (!shapes)
    return shapes.takeError();
  for (const auto &[name, shape] : *shapes)
    arguments.tensors[name] = makeTensor(memory[name], shape, false);
  if (llvm::Error error = interpretKernel(module, arguments))
    return error;

  for (auto info : kernel.getSignature().getAsRange<ArgumentAttr>()) {
    if (info.getKind() == ArgumentKind::In || !info.getStorage())
      continue;
    llvm::outs() << kernel.getName() << "." << info.getName().getValue() << ":";
    for (double element : memory[info.getName()])
      llvm::outs() << llvm::format(" %g", element);
    llvm::outs() << "\n";
  }
  return llvm::Error::success();
}

int main(int argc, char **argv) {
  llvm::cl::opt<std::string> path(llvm::cl::Positional, llvm::cl::init("-"));
  llvm::cl::ParseCommandLineOptions(argc, argv);

  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  auto file = parseSourceFile<ModuleOp>(path, &context);
  if (!file)
    return 1;
  for (auto module : file->getOps<ModuleOp>())
    for (auto kernel : module.getOps<KernelOp>())
      if (llvm::Error error = run(module, kernel))
        llvm::outs() << kernel.getName()
                     << ": error: " << toString(std::move(error)) << "\n";
}
