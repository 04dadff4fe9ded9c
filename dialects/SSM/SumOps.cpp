// The ops that sum: reductions, contractions, solves and the matrix recurrence.

#include "SSM/SSMOps.h"
#include "SSM/Syntax.h"

using namespace mlir;
using namespace mlir::ssm;

/// (`like` buffer)? `wide`? (`precision` type)?
static ParseResult parseRounding(OpAsmParser &parser, Value &like,
                                 TypeAttr &precision,
                                 UnitAttr *wide = nullptr) {
  if (succeeded(parser.parseOptionalKeyword("like")) &&
      parseBuffer(parser, like))
    return failure();
  if (wide)
    *wide = parseFlag(parser, "wide");
  if (parser.parseOptionalKeyword("precision"))
    return success();
  Type type;
  if (parser.parseType(type))
    return failure();
  precision = TypeAttr::get(type);
  return success();
}

template <typename GemmOp>
static void printRoundingAndAttributes(OpAsmPrinter &printer, GemmOp op) {
  if (op.getLike()) {
    printer << " like ";
    printBuffer(printer, op.getLike());
  }
  printer << (op.getWide() ? " wide" : "");
  if (op.getPrecision())
    printer << " precision " << *op.getPrecision();
  printOtherAttributes(printer, op);
}

template <typename GemmOp>
static LogicalResult verifyRounding(GemmOp op) {
  if (op.getLike() && !op.getLike().getType().getElementType().isF32())
    return op.emitOpError("expected 'like' to name a buffer of floats");
  if (op.getPrecision() &&
      !isa<Float32Type, Float16Type, BFloat16Type, FloatTF32Type>(
          *op.getPrecision()))
    return op.emitOpError("expected a precision of f32, tf32, f16 or bf16");
  return success();
}

/// `(` ssa-use `)`
static ParseResult parseEnclosedFloat(OpAsmParser &parser,
                                      SmallVectorImpl<Value> &values) {
  return failure(parser.parseLParen() ||
                 parseValue(parser, parser.getBuilder().getF32Type(), values) ||
                 parser.parseRParen());
}

LogicalResult ReduceOp::verify() {
  return verifyDistinctAxes(*this, getAxisNames(getAxes()));
}

ParseResult ContractOp::parse(OpAsmParser &parser, OperationState &result) {
  Properties &properties = result.getOrAddProperties<Properties>();
  Type f32 = parser.getBuilder().getF32Type();
  if (parseValue(parser, f32, result.operands) || parser.parseComma() ||
      parseValue(parser, f32, result.operands) || parser.parseKeyword("over") ||
      parseAxes(parser, properties.axes))
    return failure();
  bool hasInto = succeeded(parser.parseOptionalKeyword("into"));
  Value like;
  if ((hasInto && parseValue(parser, f32, result.operands)) ||
      parseRounding(parser, like, properties.precision, &properties.wide))
    return failure();
  if (like)
    result.addOperands(like);
  properties.operandSegmentSizes = {1, 1, hasInto, like != nullptr};
  result.addTypes(f32);
  return parser.parseOptionalAttrDict(result.attributes);
}

void ContractOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getLhs() << ", " << getRhs() << " over ";
  printAxes(printer, *this, getAxes());
  if (getInto())
    printer << " into " << getInto();
  printRoundingAndAttributes(printer, *this);
}

LogicalResult ContractOp::verify() {
  return failure(failed(verifyDistinctAxes(*this, getAxisNames(getAxes()))) ||
                 failed(verifyRounding(*this)));
}

ParseResult SolveOp::parse(OpAsmParser &parser, OperationState &result) {
  Properties &properties = result.getOrAddProperties<Properties>();
  Type f32 = parser.getBuilder().getF32Type();
  if (parseValue(parser, f32, result.operands) || parser.parseComma() ||
      parseValue(parser, f32, result.operands) ||
      parser.parseKeyword("along") || parseAxis(parser, properties.rows))
    return failure();
  properties.reverse = parseFlag(parser, "reverse");
  Value like;
  if (parser.parseKeyword("over") || parseAxis(parser, properties.columns) ||
      parseRounding(parser, like, properties.precision, &properties.wide))
    return failure();
  if (like)
    result.addOperands(like);
  result.addTypes(f32);
  return parser.parseOptionalAttrDict(result.attributes);
}

void SolveOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getMatrix() << ", " << getRhs() << " along ";
  printAxis(printer, *this, getRowsAttr());
  printer << (getReverse() ? " reverse over " : " over ");
  printAxis(printer, *this, getColumnsAttr());
  printRoundingAndAttributes(printer, *this);
}

LogicalResult SolveOp::verify() {
  return failure(failed(verifyDistinctAxes(*this, getCrossedAxes())) ||
                 failed(verifyRounding(*this)));
}

ParseResult MimoChunkOp::parse(OpAsmParser &parser, OperationState &result) {
  Builder &builder = parser.getBuilder();
  Properties &properties = result.getOrAddProperties<Properties>();
  Type f32 = builder.getF32Type();
  if (parser.parseKeyword("along") || parseAxis(parser, properties.axis))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("reverse")))
    properties.reverse = builder.getUnitAttr();
  if (parser.parseKeyword("keys") || parseAxes(parser, properties.keys) ||
      parser.parseKeyword("values") || parseAxes(parser, properties.values) ||
      parser.parseKeyword("ranks") || parseAxes(parser, properties.ranks) ||
      parser.parseLParen() || parseValue(parser, f32, result.operands) ||
      parser.parseComma() || parseValue(parser, f32, result.operands) ||
      parser.parseComma() || parseValue(parser, f32, result.operands) ||
      parser.parseRParen())
    return failure();
  for (StringRef keyword : {"log_decay", "weight", "self_weight"})
    if (parser.parseKeyword(keyword) ||
        parseEnclosedFloat(parser, result.operands))
      return failure();
  bool turns = succeeded(parser.parseOptionalKeyword("turn"));
  if (turns &&
      (parser.parseLParen() || parseValue(parser, f32, result.operands) ||
       parser.parseKeyword("over") || parseAxis(parser, properties.angles) ||
       parser.parseRParen() || parser.parseKeyword("pairs") ||
       parser.parseLParen() || parseAxis(parser, properties.halves) ||
       parser.parseComma() || parseAxis(parser, properties.pairs) ||
       parser.parseRParen()))
    return failure();
  bool hasInit = succeeded(parser.parseOptionalKeyword("init"));
  Value like;
  if ((hasInit && parseEnclosedFloat(parser, result.operands)) ||
      parseRounding(parser, like, properties.precision))
    return failure();
  if (like)
    result.addOperands(like);
  properties.operandSegmentSizes = {
      1, 1, 1, 1, 1, 1, turns, hasInit, like != nullptr};
  result.addTypes({f32, f32});
  return parser.parseOptionalAttrDict(result.attributes);
}

void MimoChunkOp::print(OpAsmPrinter &printer) {
  printer << " along ";
  printAxis(printer, *this, getAxisAttr());
  printer << (getReverse() ? " reverse keys " : " keys ");
  printAxes(printer, *this, getKeys());
  printer << " values ";
  printAxes(printer, *this, getValues());
  printer << " ranks ";
  printAxes(printer, *this, getRanks());
  printer << " (" << getQ() << ", " << getK() << ", " << getV()
          << ") log_decay(" << getLogDecay() << ") weight(" << getWeight()
          << ") self_weight(" << getSelfWeight() << ')';
  if (getAngle()) {
    printer << " turn(" << getAngle() << " over ";
    printAxis(printer, *this, getAnglesAttr());
    printer << ") pairs(";
    printAxis(printer, *this, getHalvesAttr());
    printer << ", ";
    printAxis(printer, *this, getPairsAttr());
    printer << ')';
  }
  if (getInit())
    printer << " init(" << getInit() << ')';
  printRoundingAndAttributes(printer, *this);
}

LogicalResult MimoChunkOp::verify() {
  if (!llvm::all_equal({!getAngle(), !getAngles(), !getHalves(), !getPairs()}))
    return emitOpError("expected an angle together with its three axes");
  if (getTurnsKeys() && !getAngle())
    return emitOpError("expected an angle for 'turns_keys'");
  if (getSummary() && !getOutput().use_empty())
    return emitOpError("expected the output of a summary to be unused");
  if (getAngle() &&
      failed(verifyDistinctAxes(*this, {getHalvesAttr(), getPairsAttr()})))
    return failure();
  return failure(failed(verifyDistinctAxes(*this, getCrossedAxes())) ||
                 failed(verifyRounding(*this)));
}

LogicalResult MimoGradientOp::verify() {
  if (!getForward() || getForward().getOutput() != getOutput())
    return emitOpError("expected the first result of an ssm.mimo_chunk");
  return success();
}
