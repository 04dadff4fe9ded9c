// The ops that walk an axis: scans and carries.

#include "SSM/SSMOps.h"
#include "SSM/Syntax.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace mlir::ssm;

static YieldOp getYield(Block &block) {
  return block.empty() ? YieldOp() : dyn_cast<YieldOp>(block.back());
}

ParseResult ScanOp::parse(OpAsmParser &parser, OperationState &result) {
  constexpr auto parenthesized = AsmParser::Delimiter::Paren;
  Properties &properties = result.getOrAddProperties<Properties>();
  if (parser.parseKeyword("along") || parseAxis(parser, properties.axis))
    return failure();
  properties.reverse = parseFlag(parser, "reverse");
  properties.exclusive = parseFlag(parser, "exclusive");

  SMLoc location = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  SmallVector<OpAsmParser::UnresolvedOperand> inits;
  SmallVector<Attribute> identity;
  SmallVector<Type> types;
  auto parseIdentity = [&]() -> ParseResult {
    TypedAttr element;
    if (parser.parseAttribute(element))
      return failure();
    identity.push_back(element);
    types.push_back(element.getType());
    return success();
  };
  if (parser.parseOperandList(inputs, parenthesized) ||
      (parseFlag(parser, "init") &&
       parser.parseOperandList(inits, parenthesized)) ||
      parser.parseKeyword("identity") ||
      parser.parseCommaSeparatedList(parenthesized, parseIdentity))
    return failure();
  if (inputs.size() != types.size() ||
      (!inits.empty() && inits.size() != types.size()))
    return parser.emitError(
        location, "expected as many inputs, inits and identity elements");
  if (parser.resolveOperands(inputs, types, location, result.operands) ||
      (!inits.empty() &&
       parser.resolveOperands(inits, types, location, result.operands)))
    return failure();

  properties.identity = parser.getBuilder().getArrayAttr(identity);
  properties.operandSegmentSizes = {static_cast<int32_t>(inputs.size()),
                                    static_cast<int32_t>(inits.size())};
  result.addTypes(types);
  result.addTypes(types);
  return failure(parser.parseRegion(*result.addRegion(), {},
                                    /*enableNameShadowing=*/true) ||
                 parser.parseOptionalAttrDict(result.attributes));
}

void ScanOp::print(OpAsmPrinter &printer) {
  printer << " along ";
  printAxis(printer, *this, getAxisAttr());
  printer << (getReverse() ? " reverse" : "")
          << (getExclusive() ? " exclusive" : "") << " (" << getInputs() << ')';
  if (!getInits().empty())
    printer << " init(" << getInits() << ')';
  printer << " identity(";
  llvm::interleaveComma(getIdentity(), printer);
  printer << ") ";
  printer.printRegion(getCombiner());
  printOtherAttributes(printer, *this);
}

LogicalResult ScanOp::verifyRegions() {
  SmallVector<Type> tuple(getInputs().getTypes());
  if (tuple.empty())
    return emitOpError("expected at least one input");
  auto isNumberOf = [](Attribute element, Type type) {
    return isa<IntegerAttr, FloatAttr>(element) &&
           cast<TypedAttr>(element).getType() == type;
  };
  if (!llvm::all_of_zip(getIdentity(), tuple, isNumberOf))
    return emitOpError("expected an identity of types ") << tuple;
  if (!getInits().empty() && !llvm::equal(getInits().getTypes(), tuple))
    return emitOpError("expected inits of types ") << tuple;

  SmallVector<Type> twoTuples = tuple;
  llvm::append_range(twoTuples, tuple);
  if (!llvm::equal(getResultTypes(), twoTuples))
    return emitOpError("expected results of types ") << twoTuples;
  if (!llvm::equal(getBody()->getArgumentTypes(), twoTuples))
    return emitOpError("expected a combiner that takes the earlier tuple and "
                       "the later one: ")
           << twoTuples;
  YieldOp yield = getYield(*getBody());
  if (!yield || !llvm::equal(yield.getOperandTypes(), tuple))
    return emitOpError("expected a combiner that yields ") << tuple;
  if (getLookBack() && (!getExclusive() || !getFinals().use_empty()))
    return emitOpError(
        "expected a look-back to be exclusive, with its last tuple unused");
  return success();
}

/// (keyword `(` (ssa-id `=` ssa-use `:` type),* `)`)?
static ParseResult
parseBoundArguments(OpAsmParser &parser, StringRef keyword,
                    SmallVectorImpl<OpAsmParser::Argument> &arguments,
                    SmallVectorImpl<Value> &values) {
  if (parser.parseOptionalKeyword(keyword))
    return success();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    OpAsmParser::UnresolvedOperand operand;
    return failure(parser.parseArgument(argument) || parser.parseEqual() ||
                   parser.parseOperand(operand) ||
                   parser.parseColonType(argument.type) ||
                   parser.resolveOperand(operand, argument.type, values));
  });
}

static void printBoundArguments(OpAsmPrinter &printer, StringRef keyword,
                                ValueRange arguments, ValueRange values) {
  if (values.empty())
    return;
  printer << ' ' << keyword << '(';
  llvm::interleaveComma(llvm::zip(arguments, values), printer, [&](auto pair) {
    auto [argument, value] = pair;
    printer << argument << " = " << value << " : " << value.getType();
  });
  printer << ')';
}

ParseResult CarryOp::parse(OpAsmParser &parser, OperationState &result) {
  Builder &builder = parser.getBuilder();
  Properties &properties = result.getOrAddProperties<Properties>();
  if (parser.parseKeyword("along") || parseAxis(parser, properties.axis))
    return failure();
  properties.reverse = parseFlag(parser, "reverse");

  int64_t chunk = 0;
  SmallVector<OpAsmParser::Argument> arguments(1);
  arguments.front().type = builder.getI64Type();
  if (parser.parseKeyword("chunk"))
    return failure();
  properties.flexible = parseFlag(parser, "max");
  if (parser.parseInteger(chunk) || parser.parseKeyword("as") ||
      parseAxis(parser, properties.inner) || parser.parseKeyword("at") ||
      parser.parseArgument(arguments.front()) ||
      parseBoundArguments(parser, "inputs", arguments, result.operands))
    return failure();
  auto numInputs = static_cast<int32_t>(result.operands.size());
  if (parseBoundArguments(parser, "states", arguments, result.operands))
    return failure();
  properties.chunk = builder.getI64IntegerAttr(chunk);
  properties.operandSegmentSizes = {
      numInputs, static_cast<int32_t>(result.operands.size()) - numInputs};

  SMLoc location = parser.getCurrentLocation();
  Region *body = result.addRegion();
  if (parser.parseRegion(*body, arguments))
    return failure();
  YieldOp yield = getYield(body->front());
  if (!yield)
    return parser.emitError(location, "expected the body to end in ssm.yield");
  result.addTypes(yield.getOperandTypes());
  return parser.parseOptionalAttrDict(result.attributes);
}

void CarryOp::print(OpAsmPrinter &printer) {
  printer << " along ";
  printAxis(printer, *this, getAxisAttr());
  printer << (getReverse() ? " reverse" : "") << " chunk "
          << (getFlexible() ? "max " : "") << getChunk() << " as ";
  printAxis(printer, *this, getInnerAttr());
  printer << " at " << getStart();
  printBoundArguments(printer, "inputs", getChunkInputs(), getInputs());
  printBoundArguments(printer, "states", getStates(), getInits());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
  printOtherAttributes(printer, *this);
}

LogicalResult CarryOp::verifyRegions() {
  if (getAxis() == getInner())
    return emitOpError("expected a fresh name for the axis of a chunk");
  if (getFlexible() && (getChunk() < 2 || !llvm::isPowerOf2_64(getChunk())))
    return emitOpError("expected the longest chunk to be a power of two, and "
                       "at least 2");
  SmallVector<Type> expected{IntegerType::get(getContext(), 64)};
  llvm::append_range(expected, getOperandTypes());
  if (!llvm::equal(getBody()->getArgumentTypes(), expected))
    return emitOpError("expected a body with arguments of types ") << expected;
  YieldOp yield = getYield(*getBody());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError("expected a body that yields the types of the results");
  if (getNumResults() < getInits().size() ||
      !llvm::equal(getFinals().getTypes(), getInits().getTypes()))
    return yield.emitOpError("expected the outputs and then the next states: ")
           << getInits().getTypes();
  return success();
}

/// Whether `op`, in a carry, matters even if nothing uses its results.
static bool isObservable(Operation *op) {
  auto visit = [](Operation *nested) {
    bool harmless =
        isa<AxisOp, CarryOp, YieldOp>(nested) || wouldOpBeTriviallyDead(nested);
    return harmless ? WalkResult::advance() : WalkResult::interrupt();
  };
  return op->walk(visit).wasInterrupted();
}

/// The values of the body that a used result or a store depends on.
static DenseSet<Value> findLiveValues(CarryOp carry) {
  Block *body = carry.getBody();
  SmallVector<Value> worklist;
  DenseSet<Operation *> liveOps;
  auto markLive = [&](Operation *op) {
    if (liveOps.insert(op).second)
      op->walk([&](Operation *nested) {
        llvm::append_range(worklist, nested->getOperands());
      });
  };
  for (Operation &op : body->without_terminator())
    if (isa<AxisOp>(op) || isObservable(&op))
      markLive(&op);
  for (OpResult result : carry.getOutputs())
    if (!result.use_empty())
      worklist.push_back(carry.getYieldedOutputs()[result.getResultNumber()]);
  for (auto [last, state] : llvm::zip(carry.getFinals(), carry.getStates()))
    if (!last.use_empty())
      worklist.push_back(state);

  DenseSet<Value> live;
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (value.getParentBlock() != body || !live.insert(value).second)
      continue;
    if (Operation *op = value.getDefiningOp())
      markLive(op);
    for (auto [state, next] :
         llvm::zip(carry.getStates(), carry.getNextStates()))
      if (state == value)
        worklist.push_back(next);
  }
  return live;
}

/// Drops unused outputs and inputs, and states that feed only dead states.
LogicalResult CarryOp::canonicalize(CarryOp carry, PatternRewriter &rewriter) {
  if (carry->use_empty() && !isObservable(carry)) {
    rewriter.eraseOp(carry);
    return success();
  }

  DenseSet<Value> live = findLiveValues(carry);
  Block *body = carry.getBody();
  llvm::BitVector deadArguments(body->getNumArguments());
  llvm::BitVector deadResults(carry.getNumResults());
  auto keepLive = [&](Block::BlockArgListType arguments, ValueRange values) {
    SmallVector<Value> kept;
    for (auto [argument, value] : llvm::zip(arguments, values)) {
      if (live.contains(argument))
        kept.push_back(value);
      else
        deadArguments.set(argument.getArgNumber());
    }
    return kept;
  };
  SmallVector<Value> inputs =
      keepLive(carry.getChunkInputs(), carry.getInputs());
  SmallVector<Value> inits = keepLive(carry.getStates(), carry.getInits());
  for (OpResult output : carry.getOutputs())
    deadResults[output.getResultNumber()] = output.use_empty();
  for (auto [last, state] : llvm::zip(carry.getFinals(), carry.getStates()))
    deadResults[last.getResultNumber()] = !live.contains(state);
  if (deadArguments.none() && deadResults.none())
    return failure();

  Operation *yield = body->getTerminator();
  rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(deadResults); });
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(body->without_terminator()));
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty() && !isa<AxisOp>(op) && !isObservable(op))
      rewriter.eraseOp(op);
  body->eraseArguments(deadArguments);

  auto pruned = CarryOp::create(
      rewriter, carry.getLoc(), TypeRange(yield->getOperands()), inputs, inits,
      carry.getAxisAttr(), carry.getInnerAttr(), carry.getChunkAttr(),
      carry.getReverseAttr(), carry.getFlexibleAttr(), carry.getSummaryAttr());
  pruned->setDiscardableAttrs(carry->getDiscardableAttrDictionary());
  rewriter.inlineRegionBefore(carry.getRegion(), pruned.getRegion(),
                              pruned.getRegion().end());
  unsigned next = 0;
  for (OpResult result : carry.getResults())
    if (!deadResults[result.getResultNumber()])
      rewriter.replaceAllUsesWith(result, pruned.getResult(next++));
  rewriter.eraseOp(carry);
  return success();
}
