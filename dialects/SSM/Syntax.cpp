#include "SSM/Syntax.h"

using namespace mlir;
using namespace mlir::ssm;

ParseResult ssm::parseAxis(AsmParser &parser, StringAttr &axis) {
  std::string name;
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseOptionalKeywordOrString(&name) || name.empty())
    return parser.emitError(location, "expected the name of an axis");
  axis = parser.getBuilder().getStringAttr(name);
  return success();
}

void ssm::printAxis(AsmPrinter &printer, Operation *, StringAttr axis) {
  printer.printKeywordOrString(axis);
}

ParseResult ssm::parseAxes(AsmParser &parser, ArrayAttr &axes) {
  SmallVector<StringAttr> names;
  if (parser.parseCommaSeparatedList(
          AsmParser::Delimiter::Square,
          [&] { return parseAxis(parser, names.emplace_back()); },
          " in a list of axes"))
    return failure();
  axes = getAxesAttr(parser.getContext(), names);
  return success();
}

void ssm::printAxes(AsmPrinter &printer, Operation *, ArrayAttr axes) {
  printer << '[';
  llvm::interleaveComma(getAxisNames(axes), printer, [&](StringAttr axis) {
    printer.printKeywordOrString(axis);
  });
  printer << ']';
}

thread_local DeclaredBuffers *DeclaredBuffers::current = nullptr;

void DeclaredBuffers::declare(StringRef name, BufferType type) {
  if (current)
    current->types[name] = type;
}

BufferType DeclaredBuffers::lookup(StringRef name) {
  return current ? current->types.lookup(name) : BufferType();
}

ParseResult ssm::parseBuffer(OpAsmParser &parser, Value &buffer) {
  OpAsmParser::UnresolvedOperand operand;
  if (parser.parseOperand(operand))
    return failure();
  BufferType type = DeclaredBuffers::lookup(operand.name.drop_front());
  if (succeeded(parser.parseOptionalColon()) && parser.parseType(type))
    return failure();
  if (!type)
    return parser.emitError(operand.location)
           << "expected a buffer of the kernel, but '" << operand.name
           << "' is not one";
  SmallVector<Value, 1> resolved;
  if (parser.resolveOperand(operand, type, resolved))
    return failure();
  buffer = resolved.front();
  return success();
}

void ssm::printBuffer(OpAsmPrinter &printer, Value buffer) {
  printer << buffer;
  auto scratch = buffer.getDefiningOp<ScratchOp>();
  if (!getArgumentInfo(buffer) &&
      !(scratch && scratch->getParentOfType<KernelOp>()))
    printer << " : " << buffer.getType();
}

ParseResult ssm::parseScratchType(OpAsmParser &parser, Type &type) {
  BufferType buffer;
  if (parser.parseType(buffer))
    return failure();
  DeclaredBuffers::declare(parser.getResultName(0).first, buffer);
  type = buffer;
  return success();
}

void ssm::printScratchType(OpAsmPrinter &printer, Operation *, Type type) {
  printer << type;
}

ParseResult ssm::parseValue(OpAsmParser &parser, Type type,
                            SmallVectorImpl<Value> &values) {
  OpAsmParser::UnresolvedOperand operand;
  return failure(parser.parseOperand(operand) ||
                 parser.resolveOperand(operand, type, values));
}

LogicalResult ssm::verifyDistinctAxes(Operation *op,
                                      ArrayRef<StringAttr> axes) {
  llvm::SmallDenseSet<StringAttr, 8> seen;
  for (StringAttr axis : axes)
    if (!seen.insert(axis).second)
      return op->emitOpError("names axis '") << axis.getValue() << "' twice";
  return success();
}

void ssm::printOtherAttributes(OpAsmPrinter &printer, Operation *op) {
  SmallVector<NamedAttribute> attributes(op->getDiscardableAttrs());
  if (auto marked = dyn_cast<InternalAttrsOpInterface>(op))
    for (StringAttr name : marked.getInternalAttrNames())
      if (Attribute value = op->getAttr(name))
        attributes.emplace_back(name, value);
  printer.printOptionalAttrDict(attributes);
}

UnitAttr ssm::parseFlag(OpAsmParser &parser, StringRef keyword) {
  return succeeded(parser.parseOptionalKeyword(keyword))
             ? parser.getBuilder().getUnitAttr()
             : UnitAttr();
}
