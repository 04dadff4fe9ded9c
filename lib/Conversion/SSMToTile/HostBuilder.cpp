#include "HostBuilder.h"

#include "SSM/Schedule.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Schedule/Residuals.h"

using namespace mlir;
using namespace mlir::ssm;

/// Whether a buffer that the variant has names `axis`.
static bool isBufferAxis(KernelOp kernel, StringAttr axis) {
  return llvm::any_of(kernel.getBody()->getArguments(), [&](Value argument) {
    auto type = dyn_cast<BufferType>(argument.getType());
    return type && getArgumentInfo(argument).getStorage() &&
           llvm::is_contained(type.getAxes(), axis);
  });
}

HostBuilder::HostBuilder(KernelOp kernel, const AxisTable &table)
    : kernel(kernel), table(table), builder(kernel) {
  ScheduleAttr main = kernel.getScheduleAttr();
  Strategy strategy = main ? main.getValue().strategy : Strategy::Serial;
  function = plan::FuncOp::create(
      builder, kernel.getSymNameAttr(), kernel.getSignature(),
      builder.getTypeArrayAttr(kernel.getBody()->getArgumentTypes()),
      builder.getStringAttr(getStrategyName(strategy)), main);
  body = &function->getRegion(0).emplaceBlock();
  builder.setInsertionPointToEnd(body);

  for (Operation &op : *kernel.getBody()) {
    if (auto axis = dyn_cast<AxisOp>(op);
        axis && axis.getExtent() && isBufferAxis(kernel, axis.getNameAttr()))
      plan::DefineOp::create(builder, axis.getNameAttr(),
                             convert(axis.getExtent()));
    auto require = dyn_cast<RequireOp>(op);
    if (require && require.getAssumed())
      plan::AssumeOp::create(builder, convert(require.getCondition()));
    else if (require)
      plan::RequireOp::create(builder, convert(require.getCondition()),
                              require.getMessageAttr());
  }
}

Value HostBuilder::getExtent(StringAttr axis) {
  if (Value definition = table.getDefinition(axis))
    return convert(definition);
  Value &extent = extents[axis];
  if (!extent)
    extent = plan::ExtentOp::create(builder, axis);
  return extent;
}

Value HostBuilder::getLargestExtent(StringAttr axis) {
  FoldingBuilder inKernel = table.getHostBuilder();
  return convert(table.buildLargestExtent(inKernel, axis));
}

Value HostBuilder::convert(Value value) {
  if (Value known = converted.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  Value result;
  if (!op) {
    result = plan::ScalarOp::create(builder, value.getType(),
                                    getArgumentInfo(value).getName());
  } else if (auto extent = dyn_cast<ExtentOp>(op)) {
    result = getExtent(extent.getAxisAttr());
  } else if (isa<ProcessorsOp>(op)) {
    result = plan::ProcessorsOp::create(builder);
  } else {
    for (Value operand : op->getOperands())
      convert(operand);
    result = builder.clone(*op, converted)->getResult(0);
  }
  converted.map(value, result);
  return result;
}

/// Whether the rows of `buffer` have a run-time length, and another argument
/// has many elements for each of its own, as `x[b, t, h, p]` for `dt[b, t, h]`.
static bool isMinor(Value buffer, KernelOp kernel, const AxisTable &table) {
  constexpr int64_t many = 32;
  StringAttr contiguous = getArgumentInfo(buffer).getContiguous();
  ArrayRef<StringAttr> own = cast<BufferType>(buffer.getType()).getAxes();
  if (!contiguous || table.getBound(contiguous))
    return false;
  return llvm::any_of(kernel.getBody()->getArguments(), [&](Value other) {
    auto type = dyn_cast<BufferType>(other.getType());
    if (!type || !getArgumentInfo(other).getStorage())
      return false;
    int64_t volume = 1;
    size_t shared = 0;
    for (StringAttr axis : type.getAxes())
      if (llvm::is_contained(own, axis))
        ++shared;
      else
        volume = std::min(volume * table.getBound(axis).value_or(1), many);
    return shared == own.size() && volume == many;
  });
}

BufferPlace HostBuilder::placeArgument(Value buffer) {
  ArgumentAttr info = getArgumentInfo(buffer);
  BufferPlace place;
  place.address = plan::AddressOp::create(builder, info.getName());
  // Loads and stores decode and encode what takes a byte.
  place.storage = info.getStorage().getIntOrFloatBitWidth() <= 8
                      ? builder.getI8Type()
                      : info.getStorage();
  place.isMinor = isMinor(buffer, kernel, table);
  if (info.getKind() == ArgumentKind::InOut)
    place.inPlace = info.getName();
  for (auto [dimension, axis] :
       llvm::enumerate(cast<BufferType>(buffer.getType()).getAxes())) {
    Value extent = getExtent(axis);
    Value stride = plan::StrideOp::create(builder, info.getName(), dimension);
    bool isContiguous = axis == info.getContiguous();
    if (getConstantIntValue(extent).value_or(2) <= 1 && !isContiguous) {
      stride = builder.i64(0);
    } else if (kernel.getExactStrides() &&
               (isContiguous || info.isBroadcast(axis))) {
      Value isShort = builder.compare(FoldingBuilder::Predicate::sle, extent,
                                      builder.i64(1));
      plan::AssumeOp::create(
          builder,
          builder.bitOr(builder.equals(stride, isContiguous), isShort));
      stride = builder.i64(isContiguous);
    }
    place.strides.push_back(stride);
    place.extents.push_back(extent);
  }
  return place;
}

BufferPlace HostBuilder::placeScratch(Value buffer) {
  BufferPlace place;
  place.storage = buffer.getDefiningOp<ScratchOp>().getStorage().value_or(
      cast<BufferType>(buffer.getType()).getElementType());
  Value volume = builder.i64(1);
  ArrayRef<StringAttr> axes = cast<BufferType>(buffer.getType()).getAxes();
  std::optional<Packing> packing;
  for (StringAttr axis : axes)
    if (std::optional<Packing> own = table.getPacking(axis);
        own && (!packing || (own->segment && !packing->segment)))
      std::tie(packing, place.packed) = std::pair(own, axis);
  for (StringAttr axis : llvm::reverse(axes)) {
    Value extent = getLargestExtent(axis);
    bool isSequence =
        packing && (axis == packing->sequence || axis == packing->segment);
    place.strides.insert(place.strides.begin(),
                         isSequence ? builder.i64(0) : volume);
    place.extents.insert(place.extents.begin(), extent);
    if (!isSequence)
      volume = builder.mul(
          volume, axis == place.packed ? convert(packing->total) : extent);
  }
  if (auto offset = buffer.getDefiningOp()->getAttrOfType<StringAttr>(
          SSMDialect::ResidualAttrHelper::getNameStr())) {
    Value start = plan::AddressOp::create(builder, residualsName);
    Value rows = plan::StrideOp::create(builder, residualsName, 0);
    Value isDense = builder.bitOr(
        builder.equals(rows, 0),
        builder.compare(FoldingBuilder::Predicate::eq, rows,
                        getExtent(builder.getStringAttr(residualAxes[1]))));
    plan::RequireOp::create(
        builder,
        builder.bitAnd(isDense,
                       builder.equals(builder.rem(start, builder.i64(16)), 0)),
        "'residuals' must be dense, and aligned to 16 bytes");
    place.address = builder.add(
        start, builder.mul(getExtent(offset), builder.i64(residualPageBytes)));
    return place;
  }
  place.address = plan::WorkspaceOp::create(
      builder,
      builder.mul(volume,
                  builder.i64(place.storage.getIntOrFloatBitWidth() / 8)),
      false);
  return place;
}

BufferPlace HostBuilder::getPlace(Value buffer) {
  if (!places.contains(buffer))
    places[buffer] =
        buffer.getDefiningOp() ? placeScratch(buffer) : placeArgument(buffer);
  return places[buffer];
}

BufferPlace HostBuilder::pairElements(BufferPlace place) {
  place.storage = builder.getI32Type();
  assumeMultiple(place.address, 4);
  for (Value &stride : place.strides) {
    if (getConstantIntValue(stride) == 1)
      continue;
    assumeMultiple(stride, 2);
    stride = builder.createOrFold<arith::DivSIOp>(stride, builder.i64(2));
  }
  return place;
}

void HostBuilder::assumeMultiple(Value value, int64_t factor) {
  if (assumed.insert({value, factor}).second)
    plan::AssumeOp::create(
        builder, builder.equals(builder.rem(value, builder.i64(factor)), 0));
}

void HostBuilder::assumeNonEmpty(Value extent) {
  if (assumed.insert({extent, 0}).second)
    plan::AssumeOp::create(builder, builder.compare(arith::CmpIPredicate::sgt,
                                                    extent, builder.i64(0)));
}
