// Holds a rewrite of each kernel in a file against the interpreter's run of the
// kernel itself, on seeded inputs between -1 and 1.
//
// It compares derived gradients with finite differences or, with
// --approximate, approximated outputs with exact ones.

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Interpreter/Interpreter.h"
#include "ssm/Pipeline/Registration.h"
#include "llvm/Support/CommandLine.h"

#include <map>
#include <random>

using namespace mlir;
using namespace mlir::ssm;
namespace cl = llvm::cl;

static cl::opt<std::string> path(cl::Positional, cl::Required);
static cl::list<std::string> options("D", cl::desc("A binding"));
static cl::list<std::string> extents("extents", cl::CommaSeparated,
                                     cl::desc("axis=extent; the default is 3"));
static cl::list<int64_t> bounds("bounds", cl::CommaSeparated,
                                cl::desc("The bounds of packed sequences"));
static cl::opt<bool> requiredOnly("required-only",
                                  cl::desc("Leave out optional inputs"));
static cl::opt<bool>
    saved("saved", cl::desc("Give the derivative the outputs it takes"));
static cl::opt<bool> approximate("approximate");
static llvm::ExitOnError check;

static int64_t getExtent(StringRef axis) {
  int64_t extent = 3;
  for (StringRef word : extents)
    if (word.split('=').first == axis)
      extent = std::stoll(word.split('=').second.str());
  return extent;
}

static void require(LogicalResult result) {
  if (failed(result))
    check(llvm::createStringError("the kernel does not compile"));
}

namespace {
class Experiment {
public:
  explicit Experiment(ModuleOp source)
      : source(source), bindings(options.begin(), options.end()) {
    KernelOp kernel = *getOnlyKernel(source);
    SequencesOp sequences = findSequences(kernel);
    for (Value argument : kernel.getBody()->getArguments()) {
      ArgumentAttr info = kernel.getInfo(argument);
      if (sequences && argument == sequences.getBounds())
        addBounds(info.getName().str());
      else if (info.getKind() == ArgumentKind::In &&
               !(info.getOptional() && requiredOnly) &&
               !llvm::is_contained(options, info.getName().str() + "=none"))
        addInput(info.getName().str(), cast<BufferType>(argument.getType()));
    }
    for (AxisOp axis : kernel.getOps<AxisOp>())
      if (!axis.getExtent())
        bindings.push_back(axis.getName().str() + "=" +
                           std::to_string(getExtent(axis.getName())));
    forward = prepare(/*backward=*/false);
    outputs = allocateOutputs(*forward);
    check(interpretKernel(*forward, arguments));
  }

  void checkGradients() {
    OwningOpRef<ModuleOp> signature = source.clone();
    require(prepareSignature(*signature, /*backward=*/true));
    HostArguments forwardArguments = arguments;
    for (const std::string &output : outputs) {
      addFloats("d_" + output, forwardArguments.tensors[output].shape);
      bindings.push_back("d_" + output + "=f32");
      if (saved && getOnlyKernel(*signature)->lookupArgument(output))
        bindings.push_back(output + "=f32");
      else
        arguments.tensors.erase(output);
    }
    OwningOpRef<ModuleOp> backward = prepare(/*backward=*/true);
    allocateOutputs(*backward);
    check(interpretKernel(*backward, arguments));

    arguments = forwardArguments;
    for (const std::string &input : inputs) {
      std::vector<double> slopes;
      for (double &element : floats[input])
        slopes.push_back(measureSlope(element));
      report("d_" + input, slopes, /*floor=*/0.1);
    }
  }

  void checkApproximations() {
    auto exact = floats;
    PassManager manager(source.getContext());
    manager.addPass(createApproximateMathPass());
    require(manager.run(*forward));
    check(interpretKernel(*forward, arguments));
    for (const std::string &output : outputs)
      report(output, exact[output], /*floor=*/0);
  }

private:
  OwningOpRef<ModuleOp> prepare(bool backward) {
    OwningOpRef<ModuleOp> module = source.clone();
    require(prepareKernel(*module, bindings, backward, /*exactStrides=*/true));
    return module;
  }

  /// Returns the number of elements.
  int64_t addTensor(StringRef name, ArrayRef<int64_t> shape) {
    HostTensor &tensor = arguments.tensors[name];
    tensor.shape.assign(shape);
    tensor.strides.resize(shape.size());
    int64_t size = 1;
    for (size_t d = shape.size(); d-- > 0; size *= shape[d])
      tensor.strides[d] = size;
    return size;
  }

  void addFloats(const std::string &name, ArrayRef<int64_t> shape) {
    std::vector<double> &data = floats[name];
    data.resize(addTensor(name, shape));
    for (double &element : data)
      element = std::uniform_real_distribution(-1.0, 1.0)(random);
    arguments.tensors[name].data = data.data();
    arguments.tensors[name].type = HostTensor::Type::F64;
  }

  void addInput(const std::string &name, BufferType type) {
    SmallVector<int64_t> shape = llvm::map_to_vector(type.getAxes(), getExtent);
    if (type.getElementType().isF32()) {
      inputs.push_back(name);
      bindings.push_back(name + "=f32");
      addFloats(name, shape);
      return;
    }
    for (int64_t &element : addIntegers(name, shape))
      element = std::uniform_int_distribution(-1, 3)(random);
  }

  void addBounds(const std::string &name) {
    if (!bounds.empty())
      llvm::copy(bounds, addIntegers(name, std::ssize(bounds)).begin());
  }

  std::vector<int64_t> &addIntegers(const std::string &name,
                                    ArrayRef<int64_t> shape) {
    bindings.push_back(name + "=i64");
    std::vector<int64_t> &data = integers[name];
    data.resize(addTensor(name, shape));
    arguments.tensors[name].data = data.data();
    arguments.tensors[name].type = HostTensor::Type::I64;
    return data;
  }

  std::vector<std::string> allocateOutputs(ModuleOp module) {
    auto shapes = check(inferOutputShapes(module, arguments));
    std::vector<std::string> names(shapes.keys().begin(), shapes.keys().end());
    llvm::sort(names);
    for (const std::string &name : names)
      addFloats(name, shapes[name]);
    return names;
  }

  double computeLoss() {
    check(interpretKernel(*forward, arguments));
    double loss = 0;
    for (const std::string &output : outputs)
      for (auto [value, weight] :
           llvm::zip(floats[output], floats["d_" + output]))
        loss += value * weight;
    return loss;
  }

  double measureSlope(double &element) {
    constexpr double step = 1e-6;
    double centre = element;
    element = centre + step;
    double above = computeLoss();
    element = centre - step;
    double below = computeLoss();
    element = centre;
    return (above - below) / (2 * step);
  }

  /// Errors are relative to `floor` where the expected value is smaller.
  void report(const std::string &name, ArrayRef<double> expected,
              double floor) {
    constexpr double tolerance = 4e-7;
    llvm::outs() << " " << name;
    for (auto [actual, wanted] : llvm::zip_equal(floats[name], expected))
      if (!(std::abs(actual - wanted) <=
            tolerance * std::max(std::abs(wanted), floor)))
        check(llvm::createStringError("%s is %.12g, but should be %.12g",
                                      name.c_str(), actual, wanted));
    if (llvm::all_of(expected, [](double value) { return value == 0; }))
      llvm::outs() << "=0";
  }

  ModuleOp source;
  std::vector<std::string> bindings;
  OwningOpRef<ModuleOp> forward;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, std::vector<double>> floats;
  std::map<std::string, std::vector<int64_t>> integers;
  HostArguments arguments;
  std::mt19937 random;
};
} // namespace

int main(int argc, char **argv) {
  cl::ParseCommandLineOptions(argc, argv);
  DialectRegistry registry;
  ssm::registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> file = parseSourceFile<ModuleOp>(path, &context);
  require(success(file.get() != nullptr));
  PassManager manager(&context);
  manager.addPass(createInlinePass());
  require(manager.run(*file));

  for (KernelOp kernel : file->getOps<KernelOp>()) {
    OwningOpRef<ModuleOp> source = ModuleOp::create(kernel.getLoc());
    source->push_back(kernel.clone());
    llvm::outs() << kernel.getSymName() << " agrees:";
    Experiment experiment(*source);
    if (approximate)
      experiment.checkApproximations();
    else
      experiment.checkGradients();
    llvm::outs() << "\n";
  }
}
