// Loads, stores and takes.

#include "SSM/SSMOps.h"
#include "SSM/Syntax.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// What a load and a store have in common.
struct ParsedAccess {
  Value buffer;
  SmallVector<StringAttr> indexed;
  SmallVector<Value> indices;
  ArrayAttr inBounds;
  Value condition;

  Type getElementType() const {
    return cast<BufferType>(buffer.getType()).getElementType();
  }
};
} // namespace

/// (keyword ssa-use)?
static ParseResult parseOptionalValue(OpAsmParser &parser, StringRef keyword,
                                      Type type, Value &value) {
  if (parser.parseOptionalKeyword(keyword))
    return success();
  SmallVector<Value, 1> values;
  if (parseValue(parser, type, values))
    return failure();
  value = values.front();
  return success();
}

/// buffer (`[` (axis `=` ssa-use),* `]`)? (`in_bounds` axes)? (`if` ssa-use)?
static ParseResult parseAccess(OpAsmParser &parser, ParsedAccess &access) {
  Builder &builder = parser.getBuilder();
  auto parseIndex = [&] {
    return failure(parseAxis(parser, access.indexed.emplace_back()) ||
                   parser.parseEqual() ||
                   parseValue(parser, builder.getI64Type(), access.indices));
  };
  if (parseBuffer(parser, access.buffer) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalSquare,
                                     parseIndex))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("in_bounds")) &&
      parseAxes(parser, access.inBounds))
    return failure();
  return parseOptionalValue(parser, "if", builder.getI1Type(),
                            access.condition);
}

template <typename AccessOp>
static void printAccess(OpAsmPrinter &printer, AccessOp op) {
  printBuffer(printer, op.getBuffer());
  if (!op.getIndices().empty()) {
    printer << '[';
    llvm::interleaveComma(getAxisNames(op.getIndexed()), printer,
                          [&](StringAttr axis) {
                            printAxis(printer, op, axis);
                            printer << " = " << op.getIndex(axis);
                          });
    printer << ']';
  }
  if (op.getInBoundsAttr()) {
    printer << " in_bounds ";
    printAxes(printer, op, op.getInBoundsAttr());
  }
  if (op.getCondition())
    printer << " if " << op.getCondition();
}

template <typename AccessOp>
static LogicalResult verifyAccess(AccessOp op, Type valueType) {
  BufferType type = op.getBuffer().getType();
  if (valueType != type.getElementType())
    return op.emitOpError("expected a value of the buffer's type, ")
           << type.getElementType();
  if (op.getIndexed().size() != op.getIndices().size())
    return op.emitOpError("expected one index for each indexed axis");
  for (ArrayAttr axes : {op.getIndexed(), op.getInBoundsAttr()})
    for (StringAttr axis : getAxisNames(axes))
      if (!llvm::is_contained(type.getAxes(), axis))
        return op.emitOpError("indexes axis '")
               << axis.getValue() << "', which " << type << " does not have";
  return verifyDistinctAxes(op, getAxisNames(op.getIndexed()));
}

static bool isInput(Value buffer) {
  ArgumentAttr info = getArgumentInfo(buffer);
  return info && info.getKind() == ArgumentKind::In;
}

void LoadOp::build(OpBuilder &builder, OperationState &state, Value buffer,
                   ArrayRef<StringAttr> indexed, ValueRange indices,
                   Value condition, Value fallback) {
  build(builder, state, cast<BufferType>(buffer.getType()).getElementType(),
        buffer, indices, condition, fallback,
        getAxesAttr(builder.getContext(), indexed), ArrayAttr());
}

ParseResult LoadOp::parse(OpAsmParser &parser, OperationState &result) {
  ParsedAccess access;
  Value fallback;
  if (parseAccess(parser, access) ||
      parseOptionalValue(parser, "else", access.getElementType(), fallback))
    return failure();
  OpBuilder builder(parser.getContext());
  build(builder, result, access.buffer, access.indexed, access.indices,
        access.condition, fallback);
  result.getOrAddProperties<Properties>().in_bounds = access.inBounds;
  return parser.parseOptionalAttrDict(result.attributes);
}

void LoadOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printAccess(printer, *this);
  if (getFallback())
    printer << " else " << getFallback();
  printOtherAttributes(printer, *this);
}

LogicalResult LoadOp::verify() {
  if (getFallback() && getFallback().getType() != getType())
    return emitOpError("expected an 'else' value of type ") << getType();
  return verifyAccess(*this, getType());
}

void LoadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  // Nothing writes an input, so its loads may be merged and moved freely.
  if (!isInput(getBuffer()))
    effects.emplace_back(MemoryEffects::Read::get(), &getBufferMutable());
}

LogicalResult LoadOp::canonicalize(LoadOp op, PatternRewriter &rewriter) {
  Value condition = op.getCondition();
  Value fallback = op.getFallback();
  if (condition && matchPattern(condition, m_Zero())) {
    if (!fallback)
      fallback = arith::ConstantOp::create(rewriter, op.getLoc(),
                                           rewriter.getZeroAttr(op.getType()));
    rewriter.replaceOp(op, fallback);
    return success();
  }
  if (condition && matchPattern(condition, m_One())) {
    rewriter.modifyOpInPlace(op, [&] { op.getConditionMutable().clear(); });
    return success();
  }
  if (fallback && (matchPattern(fallback, m_Zero()) ||
                   matchPattern(fallback, m_PosZeroFloat()))) {
    rewriter.modifyOpInPlace(op, [&] { op.getFallbackMutable().clear(); });
    return success();
  }
  return failure();
}

void StoreOp::build(OpBuilder &builder, OperationState &state, Value value,
                    Value buffer, ArrayRef<StringAttr> indexed,
                    ValueRange indices, Value condition) {
  build(builder, state, value, buffer, indices, condition,
        getAxesAttr(builder.getContext(), indexed), ArrayAttr());
}

ParseResult StoreOp::parse(OpAsmParser &parser, OperationState &result) {
  OpAsmParser::UnresolvedOperand operand;
  ParsedAccess access;
  SmallVector<Value, 1> value;
  if (parser.parseOperand(operand) || parser.parseComma() ||
      parseAccess(parser, access) ||
      parser.resolveOperand(operand, access.getElementType(), value))
    return failure();
  OpBuilder builder(parser.getContext());
  build(builder, result, value.front(), access.buffer, access.indexed,
        access.indices, access.condition);
  result.getOrAddProperties<Properties>().in_bounds = access.inBounds;
  return parser.parseOptionalAttrDict(result.attributes);
}

void StoreOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getValue() << ", ";
  printAccess(printer, *this);
  printOtherAttributes(printer, *this);
}

LogicalResult StoreOp::verify() {
  auto mimo = getValue().getDefiningOp<MimoChunkOp>();
  auto scan = getValue().getDefiningOp<ScanOp>();
  bool isLast = (mimo && mimo.getLast() == getValue()) ||
                (scan && llvm::is_contained(scan.getFinals(), getValue()));
  if (getEachChunk() && (!isLast || !getBuffer().getDefiningOp<ScratchOp>()))
    return emitOpError("expected 'each_chunk' to store the last state of an "
                       "ssm.mimo_chunk or a scan to scratch");
  return verifyAccess(*this, getValue().getType());
}

LogicalResult StoreOp::canonicalize(StoreOp op, PatternRewriter &rewriter) {
  Value condition = op.getCondition();
  if (condition && matchPattern(condition, m_Zero())) {
    rewriter.eraseOp(op);
    return success();
  }
  if (condition && matchPattern(condition, m_One())) {
    rewriter.modifyOpInPlace(op, [&] { op.getConditionMutable().clear(); });
    return success();
  }
  return failure();
}

ParseResult TakeOp::parse(OpAsmParser &parser, OperationState &result) {
  OpAsmParser::UnresolvedOperand value;
  OpAsmParser::UnresolvedOperand index;
  SmallVector<OpAsmParser::UnresolvedOperand, 1> fallback;
  Type type;
  if (parser.parseOperand(value) || parser.parseLSquare() ||
      parseAxis(parser, result.getOrAddProperties<Properties>().axis) ||
      parser.parseEqual() || parser.parseOperand(index) ||
      parser.parseRSquare())
    return failure();
  if (succeeded(parser.parseOptionalKeyword("else")) &&
      parser.parseOperand(fallback.emplace_back()))
    return failure();
  if (parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseColonType(type))
    return failure();
  result.addTypes(type);
  return failure(parser.resolveOperand(value, type, result.operands) ||
                 parser.resolveOperand(index, parser.getBuilder().getI64Type(),
                                       result.operands) ||
                 parser.resolveOperands(fallback, type, result.operands));
}

void TakeOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getValue() << '[';
  printAxis(printer, *this, getAxisAttr());
  printer << " = " << getIndex() << ']';
  if (getFallback())
    printer << " else " << getFallback();
  printOtherAttributes(printer, *this);
  printer << " : " << getType();
}

LogicalResult TakeOp::verify() {
  if (getFallback() && getFallback().getType() != getType())
    return emitOpError("expected an 'else' value of type ") << getType();
  return success();
}
