// Ops that work across tile axes, and so must not see their padding.

#include "LaunchTiler.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "ssm/Analysis/Rounding.h"
#include "ssm/Schedule/Reductions.h"

using namespace mlir;
using namespace mlir::ssm;
using Predicate = arith::CmpIPredicate;

/// Whether `take` reads its axis at the position along a twin of it.
bool LaunchTiler::isRename(TakeOp take) {
  auto index = take.getIndex().getDefiningOp<IndexOp>();
  if (!index || analysis.variesOver(take.getValue(), index.getAxisAttr()) ||
      getSize(index.getAxisAttr()) != getSize(take.getAxisAttr()))
    return false;
  if (table.getModel(index.getAxisAttr()) == table.getModel(take.getAxisAttr()))
    return true;
  Value twin = table.getDefinition(index.getAxisAttr());
  auto extent = twin ? twin.getDefiningOp<ExtentOp>() : nullptr;
  return (extent && extent.getAxisAttr() == take.getAxisAttr()) ||
         (twin && twin == table.getDefinition(take.getAxisAttr()));
}

Value LaunchTiler::rename(Value tile, TakeOp take) {
  Coord from = space->getBits(take.getAxisAttr());
  Coord to =
      space->getBits(take.getIndex().getDefiningOp<IndexOp>().getAxisAttr());
  if (!(getBits(tile) & from))
    return tile;
  return tile::RenameOp::create(
      b,
      space->getType(tile::getElementType(tile.getType()),
                     (getBits(tile) & ~from) | to),
      tile);
}

/// Whether `take` reads its axis at the position along another tile axis.
bool LaunchTiler::isResize(TakeOp take) {
  auto index = take.getIndex().getDefiningOp<IndexOp>();
  return index && !analysis.variesOver(take.getValue(), index.getAxisAttr()) &&
         getSize(index.getAxisAttr()) > 1;
}

/// `tile` at one position of an axis that is a pair, or null for any other.
Value LaunchTiler::slice(Value tile, StringAttr axis, int64_t position) {
  if ((position != 0 && position != 1) || getSize(axis) != 2 ||
      getConstantIntValue(getExtent(axis)) != 2)
    return {};
  Coord bits = getBits(tile) & ~space->getBits(axis);
  if (bits == getBits(tile))
    return tile;
  return tile::SliceOp::create(
      b, space->getType(tile::getElementType(tile.getType()), bits), tile,
      position);
}

/// `tile` is the take's operand, and `fallback` has the same type.
Value LaunchTiler::convertTake(TakeOp take, Value tile, Value fallback) {
  if (isRename(take))
    return rename(tile, take);
  if (Value sliced = slice(tile, take.getAxisAttr(),
                           getConstantIntValue(take.getIndex()).value_or(-1)))
    return sliced;
  Value index = get(take.getIndex());
  Type element = tile::getElementType(tile.getType());
  if (isResize(take)) {
    tile = rename(tile, take);
  } else if (Coord along = getBits(tile) & space->getBits(take.getAxisAttr())) {
    Coord bits = (getBits(tile) & ~along) | getBits(index);
    Value narrow =
        map(arith::TruncIOp::getOperationName(), b.getI32Type(), index);
    tile = tile::GatherOp::create(b, space->getType(element, bits), tile,
                                  take.getAxisAttr(), broadcast(narrow, bits));
  }
  return mapSelect(
      mapCompare(Predicate::ult, index, getExtent(take.getAxisAttr())), tile,
      fallback ? fallback : b.zero(element));
}

/// Broadcasts `tile` along `axes`, with `identity` in their padding.
Value LaunchTiler::maskPadding(Value tile, Value source,
                               ArrayRef<StringAttr> axes, Attribute identity) {
  // A view reads zeros there, but a window reads its neighbours.
  auto load = source.getDefiningOp<LoadOp>();
  bool isZeroed =
      load && !load.getFallback() && !findWindow(load) &&
      identity == b.getZeroAttr(cast<TypedAttr>(identity).getType());
  Value inBounds;
  for (StringAttr axis : axes) {
    Value extent = getExtent(axis);
    if (getConstantIntValue(extent) == getSize(axis) ||
        (isZeroed && getBits(tile) & space->getBits(axis)))
      continue;
    Value inAxis =
        mapCompare(Predicate::slt, getIota(axis), b.resize(extent, 32));
    inBounds = inBounds ? map<arith::AndIOp>(inBounds, inAxis) : inAxis;
  }
  if (inBounds)
    tile = mapSelect(inBounds, tile, b.constant(identity));
  return broadcast(tile, getBits(axes));
}

/// For a sum over a pair of which one is zero, as the gradient of a choice
/// between them is, the other one. Otherwise null.
Value LaunchTiler::sliceOnlyTerm(ReduceOp reduce) {
  auto choice = reduce.getValue().getDefiningOp<arith::SelectOp>();
  auto test =
      choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  auto index = test ? test.getLhs().getDefiningOp<IndexOp>() : nullptr;
  if (!index || reduce.getKind() != ReduceKind::Add ||
      test.getPredicate() != Predicate::eq ||
      reduce.getAxes() != b.getArrayAttr(index.getAxisAttr()) ||
      !matchPattern(test.getRhs(), m_Zero()) ||
      getConstantIntValue(getExtent(index.getAxisAttr())) != 2)
    return {};
  for (int64_t position : {0, 1})
    if (matchPattern(choice.getOperand(2 - position), m_AnyZeroFloat()))
      return slice(get(choice.getOperand(1 + position)), index.getAxisAttr(),
                   position);
  return {};
}

/// Whether `value` comes from a buffer of f16, or goes to a GEMM of f16.
static bool isHeldAsF16(Value value) {
  if (auto load = value.getDefiningOp<LoadOp>(); load && !load.getFallback())
    if (ArgumentAttr info = getArgumentInfo(load.getBuffer());
        info && info.getStorage().isF16())
      return true;
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    auto contract = dyn_cast<ContractOp>(use.getOwner());
    return contract && use.getOperandNumber() < 2 &&
           isa_and_present<Float16Type>(
               contract.getPrecision().value_or(Type()));
  });
}

/// For the largest magnitude of a value that may be rounded to f16 first, the
/// magnitudes in f16, of which a thread compares two at a time. Otherwise null.
Value LaunchTiler::narrowMagnitudes(ReduceOp reduce) {
  auto magnitude = reduce.getValue().getDefiningOp<math::AbsFOp>();
  if (!magnitude || reduce.getKind() != ReduceKind::Max ||
      magnitude.getFastmath() != arith::FastMathFlags::afn ||
      !isHeldAsF16(magnitude.getOperand()))
    return {};
  Value value = magnitude.getOperand();
  Type f16 = b.getF16Type();
  Value tile = getGemmOperand(value, f16);
  SmallVector<StringAttr> axes = getAxisNames(reduce.getAxes());
  llvm::erase_if(axes, [&](StringAttr axis) {
    return summedAxes[value].contains(axis) &&
           !(space->getBits(axis) & ~getBits(tile));
  });
  tile = maskPadding(tile, value, axes, b.getZeroAttr(f16));
  return map(math::AbsFOp::getOperationName(), f16, tile);
}

Value LaunchTiler::convertReduce(ReduceOp reduce) {
  if (Value term = sliceOnlyTerm(reduce))
    return term;
  SmallVector<StringAttr> axes = getAxisNames(reduce.getAxes());
  Value tile = getBits(axes) ? narrowMagnitudes(reduce) : Value();
  if (!tile)
    tile = maskPadding(get(reduce.getValue()), reduce.getValue(), axes,
                       b.getF32FloatAttr(getIdentity(reduce.getKind())));
  if (!getBits(axes))
    return tile;
  return tile::ReduceOp::create(
      b, space->getType(reduce.getType(), getBits(tile) & ~getBits(axes)),
      stringifyReduceKind(reduce.getKind()), tile);
}

/// A value is masked once for all GEMMs, so that they share one copy of it.
void LaunchTiler::findSummedAxes() {
  launch.walk([&](ContractOp contract) {
    for (Value operand : {contract.getLhs(), contract.getRhs()}) {
      SmallVector<StringAttr> axes = getAxisNames(contract.getAxes());
      for (auto take = operand.getDefiningOp<TakeOp>(); take && isRename(take);
           take = operand.getDefiningOp<TakeOp>()) {
        llvm::replace(axes,
                      take.getIndex().getDefiningOp<IndexOp>().getAxisAttr(),
                      take.getAxisAttr());
        operand = take.getValue();
      }
      for (StringAttr axis : axes)
        if (analysis.variesOver(operand, axis))
          summedAxes[operand].insert(axis);
    }
  });
}

/// Whether the kernel allows `value` to be computed in `precision`.
static bool isApproximate(Value value, Type precision) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::SelectOp>(op))
    return llvm::any_of(op->getOperands().drop_front(), [&](Value operand) {
      return isApproximate(operand, precision);
    });
  if (!isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    return false;
  arith::FastMathFlags flags =
      cast<arith::ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue();
  return precision.isBF16()
             ? arith::bitEnumContainsAll(flags, arith::FastMathFlags::afn)
             : flags == staysInF16;
}

Value LaunchTiler::narrow(Value value, Type precision) {
  Value tile = get(value);
  if (!value.getType().isF32() || precision.isF32())
    return tile;
  if (auto widened = tile.getDefiningOp<arith::ExtFOp>();
      widened && tile::getElementType(widened.getIn().getType()) == precision)
    return widened.getIn();
  if (auto take = value.getDefiningOp<TakeOp>(); take && isResize(take))
    return convertTake(
        take, narrow(take.getValue(), precision),
        take.getFallback() ? narrow(take.getFallback(), precision) : Value());
  if (!isApproximate(value, precision))
    return map(arith::TruncFOp::getOperationName(), precision, tile);
  if (Value known = narrowed.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return narrow(operand, precision);
  });
  return narrowed[value] =
             map(op->getName().getStringRef(), precision, operands);
}

/// Rounds as `cvt.rna.tf32` does: to 10 bits of fraction, ties away from zero.
Value LaunchTiler::roundToTf32(Value tile) {
  StringRef bitcast = arith::BitcastOp::getOperationName();
  Value word = map(bitcast, b.getI32Type(), tile);
  word = map<arith::AndIOp>(map<arith::AddIOp>(word, b.i32(0x1000)),
                            b.i32(-0x2000));
  // The carry may run out of a NaN's fraction.
  Value isNaN =
      map(arith::CmpFOp::getOperationName(), b.getI1Type(), {tile, tile},
          b.getNamedAttr("predicate",
                         arith::CmpFPredicateAttr::get(
                             b.getContext(), arith::CmpFPredicate::UNO)));
  return mapSelect(isNaN, tile, map(bitcast, b.getF32Type(), word));
}

Value LaunchTiler::getGemmOperand(Value value, Type precision) {
  if (Value known = gemmOperands.lookup({value, precision}))
    return known;
  Value tile;
  if (auto take = value.getDefiningOp<TakeOp>(); take && isRename(take)) {
    tile = rename(getGemmOperand(take.getValue(), precision), take);
  } else {
    tile = narrow(value, precision);
    // Every GEMM shares this tile, so no mask may add an axis to it.
    auto axes = llvm::filter_to_vector(summedAxes[value], [&](StringAttr axis) {
      return !(space->getBits(axis) & ~getBits(tile));
    });
    tile = maskPadding(tile, value, axes, b.getZeroAttr(precision));
  }
  return gemmOperands[{value, precision}] = tile;
}

Value LaunchTiler::convertContract(ContractOp contract) {
  SmallVector<StringAttr> axes = getAxisNames(contract.getAxes());
  Value lhs = contract.getLhs();
  Value rhs = contract.getRhs();
  Coord summed = getBits(axes);
  auto countOwn = [&](Value own, Value other) {
    return countPositions(getBits(get(own)) & ~getBits(get(other)) & ~summed);
  };
  if (countOwn(lhs, rhs) < 16 && countOwn(rhs, lhs) >= 16)
    std::swap(lhs, rhs);
  Coord bits = (getBits(get(lhs)) | getBits(get(rhs))) & ~summed;
  Value into = contract.getInto() ? get(contract.getInto()) : b.f32(0);
  bool isGemm = countOwn(lhs, rhs) >= 16 && countOwn(rhs, lhs) >= 8 &&
                countPositions(summed) >= 16 &&
                llvm::all_of(axes, [&](StringAttr axis) {
                  return getConstantIntValue(getExtent(axis)) == 1 ||
                         (analysis.variesOver(lhs, axis) &&
                          analysis.variesOver(rhs, axis));
                });

  Value sum;
  Type precision = contract.getPrecision().value_or(b.getF32Type());
  if (isGemm) {
    auto buildOperand = [&](Value value) {
      Value tile = getGemmOperand(value, precision);
      auto missing = llvm::filter_to_vector(axes, [&](StringAttr axis) {
        return space->getBits(axis) & ~getBits(tile);
      });
      return maskPadding(tile, value, missing, b.getZeroAttr(precision));
    };
    Value left = buildOperand(lhs);
    Value right = buildOperand(rhs);
    bool accumulates = !(getBits(into) & ~bits);
    sum = tile::MmaOp::create(b, left, right,
                              broadcast(accumulates ? into : b.f32(0), bits));
    if (accumulates)
      return sum;
  } else {
    // What a GEMM has rounded is rounded alike here, so that terms of the two
    // can cancel, and a 16-bit operand need not be held in f32 as well.
    auto reuse = [&](Value value) {
      Value operand = gemmOperands.lookup({value, precision});
      if (!operand)
        return get(value);
      return precision.isF32() ? roundToTf32(operand)
                               : map(arith::ExtFOp::getOperationName(),
                                     b.getF32Type(), operand);
    };
    Value left = reuse(lhs);
    sum = maskPadding(map<arith::MulFOp>(left, reuse(rhs)), contract, axes,
                      b.getF32FloatAttr(0));
    if (summed)
      sum = tile::ReduceOp::create(b, space->getType(b.getF32Type(), bits),
                                   "add", sum);
  }
  return contract.getInto() ? map<arith::AddFOp>(into, sum) : sum;
}

static void cloneCombiner(ScanOp scan, Region &region) {
  IRMapping mapping;
  scan.getCombiner().cloneInto(&region, mapping);
  Operation *end = region.front().getTerminator();
  FoldingBuilder builder(end);
  tile::YieldOp::create(builder, end->getOperands());
  end->erase();
}

void LaunchTiler::convertScan(ScanOp scan) {
  StringAttr axis = scan.getAxisAttr();
  Coord along = space->getBits(axis);
  Coord bits = along;
  for (Value operand : scan->getOperands())
    bits |= getBits(get(operand));
  SmallVector<Value> inputs, inits;
  for (auto [input, init, identity] :
       llvm::zip(scan.getInputs(), scan.getInits(), scan.getIdentity())) {
    inputs.push_back(
        broadcast(maskPadding(get(input), input, axis, identity), bits));
    inits.push_back(broadcast(get(init), bits & ~along));
  }
  auto combine = [&](ValueRange earlier) {
    Block *combiner = scan.getBody();
    for (auto [argument, tile] :
         llvm::zip(combiner->getArguments(),
                   llvm::concat<Value>(earlier, ValueRange(inputs))))
      converted.map(Value(argument), Value(tile));
    for (Operation &op : combiner->without_terminator())
      converted.map(op.getResult(0), convertElementwise(&op));
    return llvm::map_to_vector(combiner->getTerminator()->getOperands(),
                               [&](Value member) { return get(member); });
  };

  SmallVector<Value> prefixes = inits;
  if (along) {
    SmallVector<Type> types(ValueRange(inputs).getTypes());
    llvm::append_range(types, ValueRange(inits).getTypes());
    auto tiled = tile::ScanOp::create(b, types, inputs, inits, ValueRange(),
                                      axis.getValue(), scan.getIdentity(),
                                      scan.getReverse());
    cloneCombiner(scan, tiled.getCombiner());
    prefixes = tiled.getPrefixes();
    converted.map(scan.getFinals(), tiled.getFinals());
  } else {
    converted.map(scan.getFinals(), combine(inits));
  }
  converted.map(scan.getPrefixes(),
                scan.getExclusive() ? prefixes : combine(prefixes));
}

void LaunchTiler::convertLookBack(ScanOp scan) {
  Coord bits = 0;
  for (Value operand : scan->getOperands())
    bits |= getBits(get(operand));
  auto widen = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return broadcast(get(value), bits); });
  };
  SmallVector<Value> inputs = widen(scan.getInputs());

  // Each member of a record is a float beside a flag.
  auto bytes = static_cast<int64_t>(8 * inputs.size() * countPositions(bits));
  FoldingBuilder &onHost = host.getBuilder();
  Value count = result.getBlocks();
  Value own = chain;
  // A record is written once, so each iteration of a loop has its own.
  if (auto carry = scan->getParentOfType<CarryOp>()) {
    auto loop = cast<tile::LoopOp>(b.getBlock()->getParentOp());
    own = b.add(own, b.mul(b.resize(loop.getIteration(), 64), count));
    count = onHost.mul(
        count,
        onHost.ceilDiv(host.getLargestExtent(carry.getAxisAttr()),
                       onHost.i64(static_cast<int64_t>(carry.getChunk()))));
  }
  Value records = plan::WorkspaceOp::create(
      onHost, onHost.mul(count, onHost.i64(bytes)), true);
  auto tiled = tile::LookBackOp::create(
      b, ValueRange(inputs).getTypes(), inputs, widen(scan.getInits()),
      b.add(records, b.mul(own, b.i64(bytes))), chainPosition,
      scan.getIdentity());
  cloneCombiner(scan, tiled.getCombiner());
  converted.map(scan.getPrefixes(), tiled.getResults());
}
