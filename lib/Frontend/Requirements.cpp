#include "Requirements.h"

#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ssm;

/// "'x' has ", for the first input of the variant that names `axis`.
static std::string nameOwner(KernelOp kernel, StringAttr axis) {
  for (Value argument : kernel.getBody()->getArguments()) {
    auto type = dyn_cast<BufferType>(argument.getType());
    ArgumentAttr info = kernel.getInfo(argument);
    if (type && info.getStorage() && info.getKind() != ArgumentKind::Out &&
        llvm::is_contained(type.getAxes(), axis))
      return "'" + info.getName().str() + "' has ";
  }
  return "";
}

static std::string describe(KernelOp kernel, Value condition) {
  std::string text;
  llvm::SetVector<Value> values;
  DenseSet<StringAttr> axes;
  values.insert(condition);
  for (size_t i = 0; i < values.size(); ++i) {
    Operation *op = values[i].getDefiningOp();
    if (op)
      values.insert_range(op->getOperands());
    auto read = dyn_cast_if_present<ExtentOp>(op);
    if (!read || !axes.insert(read.getAxisAttr()).second)
      continue;
    StringAttr axis = read.getAxisAttr();
    if (std::optional<int64_t> extent = getStaticExtent(kernel, axis))
      text += "; " + nameOwner(kernel, axis) + axis.str() + " = " +
              std::to_string(*extent);
    else if (AxisOp declaration = findDeclaration(kernel, axis))
      values.insert_range(declaration->getOperands());
  }
  return text;
}

void ssm::describeStaticExtents(KernelOp kernel) {
  for (RequireOp require : kernel.getOps<RequireOp>()) {
    StringRef message = require.getMessage();
    if (message.trim().empty())
      message = "a requirement of the kernel does not hold";
    require.setMessage(message.str() +
                       describe(kernel, require.getCondition()));
  }
}
