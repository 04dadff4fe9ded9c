// A kernel's signature, and the declarations in its body.

#include "SSM/SSMOps.h"
#include "SSM/Syntax.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::ssm;

ArgumentAttr ssm::getArgumentInfo(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return {};
  auto kernel = dyn_cast_or_null<KernelOp>(argument.getOwner()->getParentOp());
  return kernel ? kernel.getInfo(value) : ArgumentAttr();
}

ArgumentAttr KernelOp::getInfo(Value argument) {
  return cast<ArgumentAttr>(
      getSignature()[cast<BlockArgument>(argument).getArgNumber()]);
}

BlockArgument KernelOp::lookupArgument(StringRef name) {
  for (BlockArgument argument : getBody()->getArguments())
    if (getInfo(argument).getName() == name)
      return argument;
  return {};
}

void KernelOp::getAsmBlockArgumentNames(Region &region,
                                        OpAsmSetValueNameFn setName) {
  for (auto [argument, info] : llvm::zip(
           region.getArguments(), getSignature().getAsRange<ArgumentAttr>()))
    setName(argument, info.getName());
}

static bool canStore(Type storage, Type element, ArgumentKind kind) {
  if (element.isInteger())
    return storage.isSignlessInteger(32) || storage.isSignlessInteger(64) ||
           (storage.isSignlessInteger(1) && kind == ArgumentKind::In);
  return isa<Float32Type, Float16Type, BFloat16Type>(storage) ||
         ((storage.isSignlessInteger(8) || isa<Float8E4M3FNType>(storage)) &&
          kind == ArgumentKind::InOut);
}

namespace {
/// An argument of a kernel, as far as it has been parsed.
struct ParsedArgument {
  OpAsmParser::Argument argument;
  ArgumentKind kind = ArgumentKind::In;
  bool optional = false;
  StringAttr like;
  TypedAttr value;
  Type storage;
  StringAttr contiguous;
  ArrayAttr broadcast;
};
} // namespace

/// axes (`:` (`int` | type))? (`like` ssa-id)? (`contiguous` axis)?
/// (`broadcast` axes)?
static ParseResult parseBufferArgument(OpAsmParser &parser,
                                       ParsedArgument &parsed) {
  Builder &builder = parser.getBuilder();
  SMLoc location = parser.getCurrentLocation();
  ArrayAttr axes;
  if (parseAxes(parser, axes))
    return failure();

  bool holdsIntegers = false;
  if (succeeded(parser.parseOptionalColon())) {
    holdsIntegers = succeeded(parser.parseOptionalKeyword("int"));
    if (!holdsIntegers) {
      if (parser.parseType(parsed.storage))
        return failure();
      // An i8 is a quantised float.
      holdsIntegers =
          parsed.storage.isInteger() && !parsed.storage.isInteger(8);
    }
  }
  if (succeeded(parser.parseOptionalKeyword("like"))) {
    OpAsmParser::UnresolvedOperand like;
    if (parser.parseOperand(like))
      return failure();
    parsed.like = builder.getStringAttr(like.name.drop_front());
  }
  if (succeeded(parser.parseOptionalKeyword("contiguous")) &&
      parseAxis(parser, parsed.contiguous))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("broadcast")) &&
      parseAxes(parser, parsed.broadcast))
    return failure();

  Type elementType =
      holdsIntegers ? Type(builder.getI64Type()) : Type(builder.getF32Type());
  SmallVector<StringAttr> names = getAxisNames(axes);
  auto type = parser.getChecked<BufferType>(location, parser.getContext(),
                                            elementType, ArrayRef(names));
  if (!type)
    return failure();
  parsed.argument.type = type;
  DeclaredBuffers::declare(parsed.argument.ssaName.name.drop_front(), type);
  return success();
}

/// `:` type (`=` literal)?
static ParseResult parseNumberArgument(OpAsmParser &parser,
                                       ParsedArgument &parsed) {
  if (parser.parseColonType(parsed.argument.type))
    return failure();
  if (parser.parseOptionalEqual())
    return success();
  return parser.parseAttribute(parsed.value, parsed.argument.type);
}

static ParseResult parseKernelArgument(OpAsmParser &parser,
                                       ParsedArgument &parsed) {
  SMLoc location = parser.getCurrentLocation();
  StringRef keyword;
  std::optional<ArgumentKind> kind;
  if (succeeded(parser.parseOptionalKeyword(&keyword)))
    kind = symbolizeArgumentKind(keyword);
  if (!kind)
    return parser.emitError(
        location, "expected 'in', 'out', 'inout', 'option' or 'scalar'");
  parsed.kind = *kind;
  parsed.optional = succeeded(parser.parseOptionalKeyword("optional"));
  if (parser.parseOperand(parsed.argument.ssaName, /*allowResultNumber=*/false))
    return failure();
  bool isNumber = kind == ArgumentKind::Option || kind == ArgumentKind::Scalar;
  return isNumber ? parseNumberArgument(parser, parsed)
                  : parseBufferArgument(parser, parsed);
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &result) {
  Builder &builder = parser.getBuilder();
  Properties &properties = result.getOrAddProperties<Properties>();
  DeclaredBuffers buffers;
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<Attribute> signature;
  auto parseOne = [&]() -> ParseResult {
    ParsedArgument parsed;
    if (parseKernelArgument(parser, parsed))
      return failure();
    arguments.push_back(parsed.argument);
    signature.push_back(ArgumentAttr::get(
        builder.getContext(),
        builder.getStringAttr(parsed.argument.ssaName.name.drop_front()),
        parsed.kind, parsed.optional, parsed.like, parsed.value, parsed.storage,
        parsed.contiguous, parsed.broadcast));
    return success();
  };
  if (parser.parseSymbolName(properties.sym_name) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOne))
    return failure();
  properties.signature = builder.getArrayAttr(signature);
  if (succeeded(parser.parseOptionalKeyword("specialized")))
    properties.specialized = builder.getUnitAttr();
  if (succeeded(parser.parseOptionalKeyword("exact_strides")))
    properties.exact_strides = builder.getUnitAttr();

  Region *body = result.addRegion();
  if (parser.parseOptionalAttrDictWithKeyword(result.attributes) ||
      parser.parseRegion(*body, arguments))
    return failure();
  if (body->empty())
    body->emplaceBlock();
  return success();
}

static void printKernelArgument(OpAsmPrinter &printer, Value argument,
                                ArgumentAttr info) {
  printer << stringifyArgumentKind(info.getKind())
          << (info.getOptional() ? " optional " : " ") << argument;
  auto type = dyn_cast<BufferType>(argument.getType());
  if (!type) {
    printer << " : " << argument.getType();
    if (info.getValue()) {
      printer << " = ";
      printer.printAttributeWithoutType(info.getValue());
    }
    return;
  }
  printAxes(printer, nullptr, getAxesAttr(type.getContext(), type.getAxes()));
  if (info.getStorage())
    printer << " : " << info.getStorage();
  else if (type.getElementType().isInteger())
    printer << " : int";
  if (info.getLike())
    printer << " like %" << info.getLike().getValue();
  if (info.getContiguous()) {
    printer << " contiguous ";
    printAxis(printer, nullptr, info.getContiguous());
  }
  if (info.getBroadcast()) {
    printer << " broadcast ";
    printAxes(printer, nullptr, info.getBroadcast());
  }
}

void KernelOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  printer << '(';
  printer.increaseIndent();
  printer.increaseIndent();
  llvm::interleave(
      getBody()->getArguments(),
      [&](Value argument) {
        printer.printNewline();
        printKernelArgument(printer, argument, getInfo(argument));
      },
      [&] { printer << ','; });
  printer.decreaseIndent();
  printer.decreaseIndent();
  printer << ')';
  if (getSpecialized())
    printer << " specialized";
  if (getExactStrides())
    printer << " exact_strides";
  printer.printOptionalAttrDictWithKeyword(
      (*this)->getAttrs(),
      {getSymNameAttrName(), getSignatureAttrName(), getSpecializedAttrName(),
       getExactStridesAttrName()});
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

static InFlightDiagnostic emitArgumentError(Value argument) {
  return emitError(argument.getLoc(), "argument '")
         << getArgumentInfo(argument).getName().getValue() << "' ";
}

static LogicalResult verifyNumberArgument(Value argument, ArgumentAttr info) {
  Type type = argument.getType();
  if (!type.isF32() && !type.isSignlessInteger(64) &&
      !type.isSignlessInteger(1))
    return emitArgumentError(argument) << "must be f32, i64 or i1";
  if (info.getOptional())
    return emitArgumentError(argument)
           << "is not a buffer; give it a default instead of 'optional'";
  if (info.getValue() && (info.getValue().getType() != type ||
                          !isa<IntegerAttr, FloatAttr>(info.getValue())))
    return emitArgumentError(argument) << "needs a default of type " << type;
  return success();
}

static LogicalResult verifyBufferArgument(KernelOp kernel, Value argument,
                                          ArgumentAttr info) {
  auto type = dyn_cast<BufferType>(argument.getType());
  if (!type)
    return emitArgumentError(argument) << "must have a buffer type";
  if (Type storage = info.getStorage();
      storage && !canStore(storage, type.getElementType(), info.getKind()))
    return emitArgumentError(argument)
           << "cannot be stored as " << storage
           << "; expected f32, f16 or bf16 for floats, i32 or i64 for integers"
           << "; only an input may be i1, and only an inout buffer 8-bit";

  if (StringAttr name = info.getLike()) {
    Value like = kernel.lookupArgument(name);
    auto likeType = like ? dyn_cast<BufferType>(like.getType()) : BufferType();
    if (!likeType || like == argument ||
        likeType.getElementType() != type.getElementType())
      return emitArgumentError(argument)
             << "is like '" << name.getValue()
             << "', which must be another buffer of " << type.getElementType();
  }

  SmallVector<Attribute> strided;
  if (info.getBroadcast())
    llvm::append_range(strided, info.getBroadcast());
  if (info.getContiguous())
    strided.push_back(info.getContiguous());
  for (Attribute axis : strided)
    if (!llvm::is_contained(type.getAxes(), axis))
      return emitArgumentError(argument) << "has no axis " << axis;
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  if (getSignature().size() != getBody()->getNumArguments())
    return emitOpError("needs one entry in its signature for each argument");
  llvm::StringSet<> names;
  for (Value argument : getBody()->getArguments()) {
    ArgumentAttr info = getInfo(argument);
    if (!names.insert(info.getName()).second)
      return emitArgumentError(argument) << "is declared twice";
    if (failed(info.isBuffer() ? verifyBufferArgument(*this, argument, info)
                               : verifyNumberArgument(argument, info)))
      return failure();
  }
  return success();
}

LogicalResult AxisOp::verify() {
  if (!getExtent() && !getLimitAttr() && !getModel())
    return emitOpError("expected '= %extent' or 'max' and a limit");
  if (getModelAttr() == getNameAttr())
    return emitOpError("expected a twin of another axis");
  if (getLimitAttr() && getLimitAttr().getInt() < 1)
    return emitOpError("expected a limit of at least 1");
  if (getBlocks() && (getTile() || getLimitAttr()))
    return emitOpError(
        "expected an axis of blocks to be no tile, and to have no limit");
  if (getTile() && !getExtent())
    return emitOpError("expected a tile to have an extent");
  return success();
}

LogicalResult PositionOp::verify() {
  if (getAxes().empty() || getAxes().size() != getPositions().size())
    return emitOpError("expected one position for each of one or more axes");
  if (*getParentOp().getOps<PositionOp>().begin() != *this)
    return emitOpError("expected at most one in a launch");
  auto axes = llvm::to_vector(getAxes().getAsRange<StringAttr>());
  axes.push_back(getItemsAttr());
  return verifyDistinctAxes(*this, axes);
}

LogicalResult FactorOp::canonicalize(FactorOp op, PatternRewriter &rewriter) {
  APInt swapped;
  if (!op.getSwapped() ||
      !matchPattern(op.getSwapped(), m_ConstantInt(&swapped)))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    if (swapped.getBoolValue())
      std::swap(op.getProperties().outer, op.getProperties().inner);
    op.getSwappedMutable().clear();
  });
  return success();
}

LogicalResult FactorOp::verify() {
  if (getPadded() && getSwapped())
    return emitOpError("cannot be both padded and swapped");
  return verifyDistinctAxes(*this,
                            {getAxisAttr(), getOuterAttr(), getInnerAttr()});
}

ParseResult SequencesOp::parse(OpAsmParser &parser, OperationState &result) {
  Properties &properties = result.getOrAddProperties<Properties>();
  return failure(parseAxis(parser, properties.sequence) ||
                 parser.parseKeyword("in") || parser.parseLSquare() ||
                 parseAxis(parser, properties.batch) || parser.parseComma() ||
                 parseAxis(parser, properties.time) || parser.parseRSquare() ||
                 parser.parseKeyword("at") ||
                 parseBuffer(parser, result.operands.emplace_back()) ||
                 parser.parseOptionalAttrDict(result.attributes));
}

void SequencesOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printAxis(printer, *this, getSequenceAttr());
  printer << " in ";
  printAxes(printer, *this,
            getAxesAttr(getContext(), {getBatchAttr(), getTimeAttr()}));
  printer << " at ";
  printBuffer(printer, getBounds());
  printer.printOptionalAttrDict((*this)->getAttrs(), getAttributeNames());
}

LogicalResult SequencesOp::verify() {
  BufferType type = getBounds().getType();
  ArgumentAttr info = getArgumentInfo(getBounds());
  if (!info || info.getKind() != ArgumentKind::In ||
      type.getElementType().isF32() || type.getAxes().size() != 1)
    return emitOpError("expected an input of integers with one axis");
  return verifyDistinctAxes(*this, {getSequenceAttr(), getBatchAttr(),
                                    getTimeAttr(), type.getAxes().front()});
}

ParseResult LimitsOp::parse(OpAsmParser &parser, OperationState &result) {
  result.types.assign(3, parser.getBuilder().getF32Type());
  return failure(parseBuffer(parser, result.operands.emplace_back()) ||
                 parser.parseOptionalAttrDict(result.attributes));
}

void LimitsOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printBuffer(printer, getBuffer());
  printer.printOptionalAttrDict((*this)->getAttrs());
}

LogicalResult LimitsOp::verify() {
  if (!getBuffer().getType().getElementType().isF32())
    return emitOpError("expected a buffer of floats");
  return success();
}

ParseResult PresentOp::parse(OpAsmParser &parser, OperationState &result) {
  result.addTypes(parser.getBuilder().getI1Type());
  return failure(parseBuffer(parser, result.operands.emplace_back()) ||
                 parser.parseOptionalAttrDict(result.attributes));
}

void PresentOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printBuffer(printer, getBuffer());
  printer.printOptionalAttrDict((*this)->getAttrs());
}
