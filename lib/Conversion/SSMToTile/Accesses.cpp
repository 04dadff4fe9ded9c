// Turns indices into views.

#include "LaunchTiler.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;
using Predicate = arith::CmpIPredicate;

static Value stripBroadcasts(Value value) {
  while (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
    value = broadcast.getSource();
  return value;
}

LaunchTiler::IndexTerms LaunchTiler::splitIndex(Value index) {
  IndexTerms terms;
  terms.uniform = b.i64(0);
  SmallVector<std::pair<Value, Value>> pending = {{index, b.i64(1)}};
  while (!pending.empty()) {
    auto [term, factor] = pending.pop_back_val();
    term = stripBroadcasts(term);
    Operation *op = term.getDefiningOp();
    auto isUniform = [&](unsigned operand) {
      return !getBits(stripBroadcasts(op->getOperand(operand)));
    };
    if (!getBits(term)) {
      terms.uniform = b.add(terms.uniform, b.mul(term, factor));
    } else if (isa_and_nonnull<arith::ExtUIOp>(op) &&
               op->getOperand(0).getDefiningOp<tile::IotaOp>()) {
      Value &step = terms.steps[tile::getLayout(term.getType()).getAxes()[0]];
      step = step ? b.add(step, factor) : factor;
    } else if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
      pending.emplace_back(op->getOperand(0), factor);
      pending.emplace_back(op->getOperand(1), isa<arith::SubIOp>(op)
                                                  ? b.sub(b.i64(0), factor)
                                                  : factor);
    } else if (isa_and_nonnull<arith::MulIOp>(op) &&
               (isUniform(0) || isUniform(1))) {
      unsigned scale = isUniform(1);
      pending.emplace_back(
          op->getOperand(1 - scale),
          b.mul(factor, stripBroadcasts(op->getOperand(scale))));
    } else {
      Value scaled = map<arith::MulIOp>(term, factor);
      terms.rest = terms.rest ? map<arith::AddIOp>(terms.rest, scaled) : scaled;
    }
  }
  return terms;
}

/// The index of a window without its shift and its taps.
LaunchTiler::IndexTerms LaunchTiler::splitStart(const Window &window) {
  IndexTerms terms;
  terms.uniform = b.i64(0);
  terms.steps[window.along] = b.i64(1);
  for (auto [term, factor] : window.start)
    terms.uniform = b.add(terms.uniform, b.mul(get(term), b.i64(factor)));
  return terms;
}

namespace {
/// A window's condition that it stay in a part of its row, such as a sequence:
/// `position` must be from 0 up to `end`.
struct Fence {
  Window position;
  Value end;
};
} // namespace

static bool isNeverNegative(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::MinSIOp>(op))
    return llvm::all_of(op->getOperands(), isNeverNegative);
  if (isa_and_nonnull<arith::MaxSIOp>(op))
    return llvm::any_of(op->getOperands(), isNeverNegative);
  return isa_and_nonnull<ExtentOp>(op) ||
         getConstantIntValue(value).value_or(-1) >= 0;
}

static std::optional<Fence> matchFence(Value condition, const Window &window,
                                       const AxisTable &table,
                                       const AxisAnalysis &analysis) {
  auto check = condition ? condition.getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!check || check.getPredicate() != Predicate::ult ||
      !isNeverNegative(check.getRhs()))
    return std::nullopt;
  std::optional<Window> position = matchWindow(check.getLhs(), table);
  if (!position || position->along != window.along ||
      position->shift != window.shift || position->taps != window.taps)
    return std::nullopt;
  // A view's bounds are the same throughout its tile.
  auto variesInTile = [&](Value value) {
    return llvm::any_of(analysis.getAxes(value), [&](StringAttr axis) {
      return axis == window.along || table.getBound(axis);
    });
  };
  if (variesInTile(check.getRhs()) ||
      llvm::any_of(llvm::make_first_range(position->start), variesInTile))
    return std::nullopt;
  return Fence{*position, check.getRhs()};
}

/// Whether `value` is a multiple of `factor`, provided that the host values it
/// adds to `assumed` are.
bool LaunchTiler::isMultiple(Value value, int64_t factor,
                             SmallVectorImpl<Value> &assumed) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant % factor == 0;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = cast<tile::LoopOp>(argument.getOwner()->getParentOp());
    return loop.getChunk() % factor == 0 &&
           (argument == loop.getStart() ||
            (argument == loop.getCount() &&
             isMultiple(loop.getExtent(), factor, assumed)));
  }
  Operation *op = value.getDefiningOp();
  if (isa<arith::MulIOp>(op)) {
    // Prefer the side that needs no assumption.
    SmallVector<Value> left, right;
    bool byLeft = isMultiple(op->getOperand(0), factor, left);
    bool byRight = isMultiple(op->getOperand(1), factor, right);
    assumed.append(byRight && (!byLeft || right.size() <= left.size()) ? right
                                                                       : left);
    return byLeft || byRight;
  }
  if (host.owns(value)) {
    assumed.push_back(value);
    return true;
  }
  return isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp,
             arith::ExtUIOp, arith::TruncIOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isMultiple(operand, factor, assumed);
         });
}

/// The longest run along `axis` of which all of `multiples` are multiples.
int64_t LaunchTiler::chooseVector(StringAttr axis, Coord bits,
                                  const BufferPlace &place,
                                  ArrayRef<Value> multiples) {
  // A few elements along a run-time axis are not worth a demand on its length.
  bool isSmall = bits == space->getBits(axis) &&
                 getSize(axis) <= warpSize * schedule.warps &&
                 !getConstantIntValue(getExtent(axis));
  bool isArgument = place.address.getDefiningOp<plan::AddressOp>();
  bool mayAssume =
      isArgument && schedule.aligned && launch.getParentOp().getExactStrides();
  if (isSmall || place.isMinor || (isArgument && !mayAssume))
    return 1;
  int64_t bytes = tile::getElementBytes(place.storage);
  for (int64_t vector = std::min(16 / bytes, getSize(axis)); vector > 1;
       vector /= 2) {
    SmallVector<Value> assumed;
    if (!llvm::all_of(
            multiples,
            [&](Value v) { return isMultiple(v, vector, assumed); }) ||
        (!mayAssume && !assumed.empty()))
      continue;
    for (Value value : assumed)
      host.assumeMultiple(value, vector);
    if (isArgument)
      host.assumeMultiple(place.address, vector * bytes);
    return vector;
  }
  return 1;
}

template <typename AccessOp>
LaunchTiler::Access LaunchTiler::buildAccess(AccessOp op, Value valid,
                                             Coord bits, bool asPairs,
                                             const Window *window) {
  struct AxisBox {
    Value stride, low, high;
  };
  DenseMap<StringAttr, AxisBox> box;
  auto getBox = [&](StringAttr axis) -> AxisBox & {
    if (!box.contains(axis))
      box[axis] = {b.i64(0), b.i32(0), b.resize(getExtent(axis), 32)};
    return box[axis];
  };
  Access access;
  auto require = [&](Value condition) {
    if (!getBits(condition))
      valid = b.bitAnd(valid, condition);
    else
      access.mask =
          access.mask ? map<arith::AndIOp>(access.mask, condition) : condition;
  };
  // A window reads all that is in bounds, unless its condition is a fence.
  bool ignoresCondition = window && op.getCondition();
  if (op.getCondition() && !window)
    require(get(op.getCondition()));

  BufferPlace place = host.getPlace(op.getBuffer());
  if (asPairs)
    place = host.pairElements(place);
  Value offset = b.i64(0);
  bool isNatural = static_cast<bool>(place.inPlace);
  for (auto [axis, source, stride, extent] :
       llvm::zip(op.getBuffer().getType().getAxes(), op.getIndices(),
                 place.strides, place.extents)) {
    // A tensor map faults on an empty tensor's null address, even if unread.
    if (schedule.tma && schedule.aligned &&
        launch.getParentOp().getExactStrides() &&
        getArgumentInfo(op.getBuffer()))
      host.assumeNonEmpty(extent);
    bool slides = window && axis == window->dimension;
    Value index = slides ? getIndex(window->along) : get(source);
    bits |= getBits(index);
    IndexTerms terms = slides ? splitStart(*window) : splitIndex(index);
    if (asPairs && axis == getArgumentInfo(op.getBuffer()).getContiguous()) {
      terms.uniform = b.i64(0);
      terms.steps.front().second = b.i64(1);
    }
    offset = b.add(offset, b.mul(terms.uniform, stride));
    if (axis == place.packed)
      offset = b.add(offset, b.mul(get(table.getPacking(axis)->first), stride));
    for (auto [along, step] : terms.steps)
      getBox(along).stride = b.add(getBox(along).stride, b.mul(step, stride));
    if (terms.rest) {
      Value scaled = map<arith::MulIOp>(terms.rest, stride);
      access.offsets =
          access.offsets ? map<arith::AddIOp>(access.offsets, scaled) : scaled;
    }
    // An axis of one position may still be empty, and the grid spans the
    // largest extent of an axis whose extent varies.
    for (StringAttr along : analysis.getAxes(source))
      if (Value length = table.getDefinition(along);
          sizes.lookup(along) == 1 ||
          (grid.contains(along) && length && !isHostValue(length)))
        require(b.compare(Predicate::slt, getIndex(along), getExtent(along)));
    // What follows a sequence in a scratch buffer may be past its end.
    Value end = axis == place.packed ? getExtent(axis) : extent;
    if (slides) {
      auto clamp = [&](Value bound) {
        constexpr int64_t far = int64_t{1} << 30;
        return b.resize(b.max(b.min(bound, b.i64(far)), b.i64(-far)), 32);
      };
      Value low = b.sub(b.i64(0), terms.uniform);
      Value high = b.sub(end, terms.uniform);
      if (std::optional<Fence> fence =
              matchFence(op.getCondition(), *window, table, analysis)) {
        Value start = splitStart(fence->position).uniform;
        low = b.max(low, b.sub(b.i64(0), start));
        high = b.min(high, b.sub(get(fence->end), start));
      }
      getBox(window->along).low = clamp(low);
      getBox(window->along).high = clamp(high);
      continue;
    }
    if (op.isInBounds(axis) && !ignoresCondition)
      continue;
    isNatural &= !getBits(index);
    if (terms.rest || terms.steps.size() != 1 ||
        !matchPattern(terms.steps.front().second, m_One())) {
      require(mapCompare(Predicate::ult, index, end));
      continue;
    }
    StringAttr along = terms.steps.front().first;
    Value size = b.i64(getSize(along));
    auto clamp = [&](Value bound) {
      return b.resize(b.max(b.min(bound, size), b.i64(0)), 32);
    };
    AxisBox &bounds = getBox(along);
    bounds.low = b.max(bounds.low, clamp(b.sub(b.i64(0), terms.uniform)));
    bounds.high = b.min(bounds.high, clamp(b.sub(end, terms.uniform)));
  }

  // A mask may add axes to the tile, or be the bounds check of a shift.
  isNatural &= !access.mask;
  bits |= access.mask ? getBits(access.mask) : 0;
  tile::LayoutAttr axes = space->getAttr(bits);
  SmallVector<Value> strides, lows, highs;
  StringAttr contiguous;
  for (StringAttr axis : axes.getAxes()) {
    strides.push_back(getBox(axis).stride);
    lows.push_back(getBox(axis).low);
    highs.push_back(getBox(axis).high);
    if (matchPattern(strides.back(), m_One()))
      contiguous = axis;
  }

  int64_t vector = 1;
  if (contiguous && !access.offsets &&
      !(access.mask && getBits(access.mask) & space->getBits(contiguous))) {
    SmallVector<Value> multiples = {offset, box[contiguous].low,
                                    box[contiguous].high};
    for (StringAttr axis : axes.getAxes())
      if (axis != contiguous)
        multiples.push_back(box[axis].stride);
    vector = chooseVector(contiguous, bits, place, multiples);
  }
  // Without exact strides, the expected one still guides the layouts.
  if (ArgumentAttr info = getArgumentInfo(op.getBuffer());
      !contiguous && info && info.getContiguous())
    for (auto [axis, step] :
         splitIndex(get(op.getIndex(info.getContiguous()))).steps)
      if (matchPattern(step, m_One()))
        contiguous = axis;

  Value bytes = b.i64(tile::getElementBytes(place.storage));
  access.view = tile::ViewOp::create(
      b, tile::ViewType::get(b.getContext(), place.storage, axes),
      b.add(place.address, b.mul(offset, bytes)), valid, strides, lows, highs,
      contiguous, vector, place.inPlace, isNatural);
  for (Value *part : {&access.mask, &access.offsets})
    if (*part)
      *part = broadcast(*part, bits);
  return access;
}

/// Where a load reads memory, as opposed to giving its fallback. What padding
/// holds does not matter.
Value LaunchTiler::buildInBounds(const Access &access) {
  tile::ViewOp view = access.view;
  Value inBounds = view.getValid();
  auto require = [&](Value condition) {
    inBounds = matchPattern(inBounds, m_One())
                   ? condition
                   : map<arith::AndIOp>(inBounds, condition);
  };
  for (auto [axis, low, high] : llvm::zip(view.getType().getLayout().getAxes(),
                                          view.getLows(), view.getHighs())) {
    if (!matchPattern(low, m_Zero()))
      require(mapCompare(Predicate::sge, getIota(axis), low));
    if (high.getDefiningOp<arith::MinSIOp>() ||
        getConstantIntValue(high).value_or(getSize(axis)) < getSize(axis))
      require(mapCompare(Predicate::slt, getIota(axis), high));
  }
  if (access.mask)
    require(access.mask);
  return inBounds;
}

/// If `load` reads every other 16-bit element of a row, which of each pair.
std::optional<int64_t> LaunchTiler::matchInterleaved(LoadOp load) {
  ArgumentAttr info = getArgumentInfo(load.getBuffer());
  if (!info || info.getKind() != ArgumentKind::In || !info.getContiguous() ||
      !launch.getParentOp().getExactStrides() || !schedule.aligned ||
      tile::getElementBytes(info.getStorage()) != 2 ||
      !load.isInBounds(info.getContiguous()) ||
      getConstantIntValue(host.getExtent(info.getContiguous())).value_or(1) % 2)
    return std::nullopt;
  IndexTerms terms = splitIndex(get(load.getIndex(info.getContiguous())));
  std::optional<int64_t> first = getConstantIntValue(terms.uniform);
  if (terms.rest || terms.steps.size() != 1 || (first != 0 && first != 1) ||
      getConstantIntValue(terms.steps.front().second) != 2)
    return std::nullopt;
  return first;
}

/// The window by which `load` is best read, if any.
const Window *LaunchTiler::findWindow(LoadOp load) {
  if (!windows)
    windows = findWindows(launch.getBody(), table, analysis);
  auto found = windows->find(load);
  if (found == windows->end() || getSize(found->second.along) == 1)
    return nullptr;
  const Window &window = found->second;
  // Without taps, each shift is a view that a loop can fetch ahead.
  if (window.taps.empty() && schedule.stages && load->getParentOp() != launch)
    return nullptr;
  for (auto [term, factor] : window.start)
    if (getBits(get(term)))
      return nullptr;
  // The other indices must make a box.
  for (auto [axis, index] :
       llvm::zip(load.getBuffer().getType().getAxes(), load.getIndices())) {
    if (axis == window.dimension)
      continue;
    IndexTerms terms = splitIndex(get(index));
    bool isChecked = !load.isInBounds(axis) || load.getCondition();
    if (terms.rest || (isChecked && !terms.steps.empty() &&
                       (terms.steps.size() > 1 ||
                        !matchPattern(terms.steps.front().second, m_One()))))
      return nullptr;
  }
  return &window;
}

Value LaunchTiler::convertWindow(LoadOp load, const Window &window) {
  tile::ViewOp view = buildAccess(load, b.i1(true), 0, false, &window).view;
  Coord bits = getBits(view.getResult());
  SmallVector<StringAttr> taps;
  SmallVector<int64_t> steps;
  for (auto [tap, step] : window.taps) {
    if (getSize(tap) == 1)
      continue;
    bits |= space->getBits(tap);
    taps.push_back(tap);
    steps.push_back(step);
  }
  Type storage = view.getType().getElementType();
  Value tile = tile::WindowOp::create(
      b, space->getType(storage, bits), view, window.along,
      b.getI64IntegerAttr(window.shift), getAxesAttr(b.getContext(), taps),
      b.getDenseI64ArrayAttr(steps));
  tile = decode(tile, load);
  if (load.getCondition() &&
      !matchFence(load.getCondition(), window, table, analysis))
    tile = mapSelect(get(load.getCondition()), tile, b.zero(load.getType()));
  return tile;
}

Value LaunchTiler::convertLoad(LoadOp load) {
  if (const Window *window = findWindow(load))
    return convertWindow(load, *window);
  // Whole pairs move in vectors, and once for the loads of both halves.
  std::optional<int64_t> half = matchInterleaved(load);
  Access access = buildAccess(load, b.i1(true), 0, half.has_value());
  Type storage = access.view.getType().getElementType();
  Value tile = tile::LoadOp::create(
      b, space->getType(storage, getBits(access.view.getResult())), access.view,
      access.mask, access.offsets);
  if (half) {
    storage = getArgumentInfo(load.getBuffer()).getStorage();
    if (*half)
      tile = map<arith::ShRUIOp>(tile, b.i32(16));
    tile = map(arith::TruncIOp::getOperationName(), b.getI16Type(), tile);
    tile = map(arith::BitcastOp::getOperationName(), storage, tile);
  }
  tile = decode(tile, load);
  Value fallback = load.getFallback();
  if (!fallback || matchPattern(fallback, m_Zero()) ||
      matchPattern(fallback, m_PosZeroFloat()))
    return tile;
  return mapSelect(buildInBounds(access), tile, get(fallback));
}

void LaunchTiler::convertStore(StoreOp store) {
  // Of the blocks that hold the same value, the first stores it.
  Value valid = b.i1(true);
  for (auto &[axis, position] : grid)
    if (llvm::none_of(store->getOperands(), [&](Value operand) {
          return analysis.variesOver(operand, axis);
        }))
      valid = b.bitAnd(valid, b.equals(position, 0));

  Value tile = get(store.getValue());
  Access access = buildAccess(store, valid, getBits(tile));
  tile = encode(tile, store, access.view.getType().getElementType());
  tile::StoreOp::create(b, broadcast(tile, getBits(access.view.getResult())),
                        access.view, access.mask, access.offsets);
}
