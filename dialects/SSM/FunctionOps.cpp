// Functions that take axes.

#include "SSM/SSMOps.h"
#include "SSM/Syntax.h"

using namespace mlir;
using namespace mlir::ssm;

ParseResult FunctionOp::parse(OpAsmParser &parser, OperationState &result) {
  Properties &properties = result.getOrAddProperties<Properties>();
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(parser.parseSymbolName(properties.sym_name) ||
                 parseAxes(parser, properties.axes) ||
                 parser.parseArgumentList(arguments,
                                          AsmParser::Delimiter::Paren,
                                          /*allowType=*/true) ||
                 parser.parseRegion(*result.addRegion(), arguments) ||
                 parser.parseOptionalAttrDict(result.attributes));
}

void FunctionOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  printAxes(printer, *this, getAxes());
  printer << '(';
  llvm::interleaveComma(
      getBody()->getArguments(), printer,
      [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  printer << ") ";
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
  printOtherAttributes(printer, *this);
}

LogicalResult FunctionOp::verifyRegions() {
  if (llvm::any_of(getBody()->getArgumentTypes(), llvm::IsaPred<BufferType>))
    return emitOpError("expected values, not buffers; load them in the caller");
  if (!isa<YieldOp>(getBody()->back()))
    return emitOpError("expected the body to end in ssm.yield");
  return verifyDistinctAxes(*this, getAxisNames(getAxes()));
}

ParseResult FunctionCallOp::parse(OpAsmParser &parser, OperationState &result) {
  Properties &properties = result.getOrAddProperties<Properties>();
  SMLoc location = parser.getCurrentLocation();
  StringAttr callee;
  SmallVector<OpAsmParser::UnresolvedOperand> values;
  FunctionType type;
  if (parser.parseSymbolName(callee) || parseAxes(parser, properties.axes) ||
      parser.parseOperandList(values, AsmParser::Delimiter::Paren) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(values, type.getInputs(), location,
                             result.operands))
    return failure();
  Value like;
  if (succeeded(parser.parseOptionalKeyword("like"))) {
    if (parseBuffer(parser, like))
      return failure();
    result.addOperands(like);
  }
  properties.callee = FlatSymbolRefAttr::get(callee);
  properties.wide = parseFlag(parser, "wide");
  properties.operandSegmentSizes = {static_cast<int32_t>(values.size()),
                                    like != nullptr};
  result.addTypes(type.getResults());
  return parser.parseOptionalAttrDict(result.attributes);
}

void FunctionCallOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getCalleeAttr();
  printAxes(printer, *this, getAxes());
  printer << '(' << getValues() << ") : ";
  printer.printFunctionalType(getValues().getTypes(), getResultTypes());
  if (getLike()) {
    printer << " like ";
    printBuffer(printer, getLike());
  }
  printer << (getWide() ? " wide" : "");
  printOtherAttributes(printer, *this);
}
