// The dialect, its buffer type and the generated code.

#include "SSM/SSMOps.h"
#include "SSM/Schedule.h"
#include "SSM/Syntax.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

#include "SSM/SSMDialect.cpp.inc"
#include "SSM/SSMEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "SSM/SSMAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "SSM/SSMTypes.cpp.inc"

#define GET_OP_CLASSES
#include "SSM/SSMOps.cpp.inc"

void SSMDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "SSM/SSMAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "SSM/SSMTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "SSM/SSMOps.cpp.inc"
      >();
}

SmallVector<StringAttr> ssm::getAxisNames(ArrayAttr axes) {
  if (!axes)
    return {};
  return SmallVector<StringAttr>(axes.getAsRange<StringAttr>());
}

ArrayAttr ssm::getAxesAttr(MLIRContext *context, ArrayRef<StringAttr> axes) {
  return ArrayAttr::get(context, SmallVector<Attribute>(axes));
}

StringRef ssm::getSourceAxis(StringRef axis) { return axis.split('.').first; }

LogicalResult SSMDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  StringAttr name = attribute.getName();
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return op->emitError() << "expected '" << name.getValue() << "' to be "
                           << what;
  };
  bool isUnit = isa<UnitAttr>(attribute.getValue());
  bool isFunction = isa<FunctionOpInterface>(op);
  if (name == CostlyAttrHelper::getNameStr())
    return expect(isUnit && op->getNumResults(),
                  "a unit on an op with results");
  if (name == RaiseAttrHelper::getNameStr())
    return expect(isa<BoolAttr>(attribute.getValue()) &&
                      isa<RecurrenceOp, ScanOp, CarryOp>(op),
                  "true or false, on a recurrence, a scan or a carry");
  if (name == DetachedAttrHelper::getNameStr())
    return expect(isUnit && op->getName().getStringRef() == "math.copysign",
                  "a unit on a math.copysign");
  if (name == ResidualAttrHelper::getNameStr())
    return expect(isa<ScratchOp>(op) && isa<StringAttr>(attribute.getValue()),
                  "the name of an axis, on an ssm.scratch");
  if (name == JoinsAttrHelper::getNameStr())
    return expect(isUnit && op->getName().stripDialect() == "launch",
                  "a unit on a launch");
  if (name == NoHoistingAttrHelper::getNameStr())
    return expect(isUnit && isFunction, "a unit on a function");
  if (name == WholeLineAttrHelper::getNameStr())
    return expect(isUnit && op->getName().getStringRef() ==
                                "nvvm.cp.async.shared.global",
                  "a unit on an asynchronous copy");
  if (name == BankConflictsAttrHelper::getNameStr() ||
      name == GemmBankConflictsAttrHelper::getNameStr()) {
    auto count = dyn_cast<IntegerAttr>(attribute.getValue());
    return expect(count && count.getType().isSignlessInteger(64) &&
                      count.getInt() >= 0 && isFunction,
                  "a count on a function");
  }
  return op->emitError() << "unknown attribute '" << name.getValue() << "'";
}

LogicalResult TimesAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t busy, int64_t busyEach, int64_t latency,
                                int64_t latencyEach, int64_t memory,
                                int64_t memoryEach, int64_t resident) {
  for (int64_t time :
       {busy, busyEach, latency, latencyEach, memory, memoryEach})
    if (time < 0 || time > longest)
      return emitError() << "expected times from 0 to " << longest;
  if (resident < 1)
    return emitError() << "expected at least one resident block";
  return success();
}

Type BufferType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  Type elementType;
  ArrayAttr axes;
  if (parser.parseLess() || parser.parseType(elementType) ||
      parser.parseComma() || parseAxes(parser, axes) || parser.parseGreater())
    return {};
  SmallVector<StringAttr> names = getAxisNames(axes);
  return parser.getChecked<BufferType>(location, parser.getContext(),
                                       elementType, ArrayRef(names));
}

void BufferType::print(AsmPrinter &printer) const {
  printer << '<' << getElementType() << ", ";
  printAxes(printer, nullptr, getAxesAttr(getContext(), getAxes()));
  printer << '>';
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Type elementType, ArrayRef<StringAttr> axes) {
  if (!elementType.isF32() && !elementType.isSignlessInteger(64))
    return emitError() << "expected a buffer of f32 or i64, not of "
                       << elementType;
  llvm::SmallDenseSet<StringAttr, 8> seen;
  for (StringAttr axis : axes)
    if (!seen.insert(axis).second)
      return emitError() << "the buffer names axis '" << axis.getValue()
                         << "' twice";
  return success();
}
