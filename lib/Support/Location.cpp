#include "ssm/Support/Location.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

std::string ssm::describeLocation(Location location) {
  if (auto call = dyn_cast<CallSiteLoc>(location))
    return describeLocation(call.getCallee()) + " called from " +
           describeLocation(call.getCaller());
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "an unknown location";
  return llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                       place.getLine(), place.getColumn());
}
