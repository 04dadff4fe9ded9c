#include "InPlace.h"

#include "Rewriting.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ssm;

namespace {
/// An index as a constant plus multiples of terms. A term is the position along
/// an axis, or a value that is no sum.
struct Sum {
  using Term = llvm::PointerUnion<Attribute, Value>;
  llvm::SmallMapVector<Term, int64_t, 4> terms;
  int64_t constant = 0;

  bool hasTermsOf(const Sum &other) const {
    return terms.size() == other.terms.size() &&
           llvm::all_of(terms, [&](const auto &entry) {
             return other.terms.lookup(entry.first) == entry.second;
           });
  }
};

/// A load or a store of an `inout` buffer.
struct Access {
  Operation *op;
  Value buffer, condition;
  ValueRange indices;
  ArrayAttr inBounds;
  CarryOp carry;
};

/// Two accesses that may reach one element from different positions of `axis`.
struct Hazard {
  Access earlier, later;
  StringAttr axis;
  /// Whether only one of them varies over the axis.
  bool isOneSided = false;
  /// The later one's position less the earlier one's, if that is fixed.
  std::optional<int64_t> distance;
};

class HazardFinder {
public:
  HazardFinder(const AxisTable &table, const AxisAnalysis &analysis)
      : table(table), analysis(analysis) {}

  SmallVector<Hazard> run(Block *body);

private:
  Sum decompose(Value index, CarryOp carry) const;
  AxisSet getAxes(Value value, CarryOp carry) const;
  AxisSet getAxes(Sum::Term term, CarryOp carry) const;
  AxisSet getAxes(const Access &access) const;
  AxisSet getLoadedAxes(Value index, CarryOp carry) const;
  bool isOneToOne(const Sum &sum, CarryOp carry) const;
  bool areDisjoint(const Sum &x, const Sum &y, CarryOp carry) const;
  AxisSet getPoolRows(const Access &a, const Access &b, size_t dimension) const;
  void compare(const Access &earlier, const Access &later);

  const AxisTable &table;
  const AxisAnalysis &analysis;
  SmallVector<Hazard> hazards;
};
} // namespace

/// Calls `visit` on `value` and on what it is computed from, while that returns
/// true.
static void visitSources(Value value, function_ref<bool(Value)> visit) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i)
    if (Operation *op = sources[i].getDefiningOp(); visit(sources[i]) && op)
      sources.insert_range(op->getOperands());
}

Sum HazardFinder::decompose(Value index, CarryOp carry) const {
  // Larger constants stay terms, so that no sum of these overflows.
  constexpr int64_t largest = INT32_MAX;
  constexpr int maxSteps = 256;
  auto getSmall = [&](Value value, int64_t factor) -> std::optional<int64_t> {
    std::optional<int64_t> constant = getConstantIntValue(value);
    if (!constant || *constant > largest || *constant < -largest ||
        std::abs(*constant * factor) > largest)
      return std::nullopt;
    return *constant * factor;
  };
  Sum sum;
  SmallVector<std::pair<Value, int64_t>> pending = {{index, 1}};
  for (int step = 0; !pending.empty(); ++step) {
    auto [value, factor] = pending.pop_back_val();
    Operation *op = step < maxSteps ? value.getDefiningOp() : nullptr;
    std::optional<int64_t> product = isa_and_present<arith::MulIOp>(op)
                                         ? getSmall(op->getOperand(1), factor)
                                         : std::nullopt;
    if (std::optional<int64_t> constant = getSmall(value, factor)) {
      sum.constant += *constant;
    } else if (auto position = dyn_cast_if_present<IndexOp>(op)) {
      if (table.getBound(position.getAxisAttr()).value_or(2) > 1 &&
          !analysis.getAxes(position).empty())
        sum.terms[position.getAxisAttr()] += factor;
    } else if (isa_and_present<arith::AddIOp, arith::SubIOp>(op)) {
      pending.emplace_back(op->getOperand(0), factor);
      pending.emplace_back(op->getOperand(1),
                           isa<arith::SubIOp>(op) ? -factor : factor);
    } else if (product) {
      pending.emplace_back(op->getOperand(0), *product);
    } else {
      sum.terms[value] += factor;
    }
  }
  // The start of a chunk and the position within it make that along the walk.
  if (int64_t factor = carry ? sum.terms.lookup(carry.getStart()) : 0;
      factor && (carry.getChunk() == 1 ||
                 sum.terms.lookup(carry.getInnerAttr()) == factor)) {
    sum.terms[carry.getStart()] = sum.terms[carry.getInnerAttr()] = 0;
    sum.terms[carry.getAxisAttr()] = factor;
  }
  sum.terms.remove_if([](const auto &entry) { return entry.second == 0; });
  return sum;
}

/// Inside a carry, the walked axis stands for the chunks and their positions.
AxisSet HazardFinder::getAxes(Value value, CarryOp carry) const {
  AxisSet axes = analysis.getAxes(value);
  if (!carry)
    return axes;
  bool walks = axes.remove(carry.getInnerAttr());
  visitSources(value, [&](Value source) {
    // A load in the body may see what the chunk before has stored.
    walks |= source.getParentBlock() == carry.getBody() &&
             (!source.getDefiningOp() || source.getDefiningOp<LoadOp>());
    return !walks;
  });
  if (walks)
    axes.insert(carry.getAxisAttr());
  return axes;
}

AxisSet HazardFinder::getAxes(Sum::Term term, CarryOp carry) const {
  if (auto value = dyn_cast<Value>(term))
    return getAxes(value, carry);
  auto axis = cast<StringAttr>(cast<Attribute>(term));
  AxisSet axes;
  axes.insert(carry && axis == carry.getInnerAttr() ? carry.getAxisAttr()
                                                    : axis);
  return axes;
}

AxisSet HazardFinder::getAxes(const Access &access) const {
  AxisSet axes;
  for (Value index : access.indices)
    axes.set_union(getAxes(index, access.carry));
  if (CarryOp carry = access.carry)
    axes.insert(carry.getAxisAttr());
  return axes;
}

/// The axes of the parts of `index` that come from a buffer.
AxisSet HazardFinder::getLoadedAxes(Value index, CarryOp carry) const {
  AxisSet axes;
  visitSources(index, [&](Value source) {
    auto argument = dyn_cast<BlockArgument>(source);
    if (argument && carry &&
        llvm::is_contained(carry.getChunkInputs(), argument))
      axes.set_union(
          getLoadedAxes(carry.getInputs()[argument.getArgNumber() - 1], {}));
    if (!source.getDefiningOp<LoadOp>())
      return true;
    axes.set_union(analysis.getAxes(source));
    return false;
  });
  return axes;
}

/// Whether no two positions give one index, apart from what is loaded. The
/// terms must be digits, as the factors of an axis are.
bool HazardFinder::isOneToOne(const Sum &sum, CarryOp carry) const {
  SmallVector<std::pair<int64_t, std::optional<int64_t>>> digits;
  int strided = 0;
  for (auto [term, factor] : sum.terms) {
    auto value = dyn_cast<Value>(term);
    if (!value) {
      digits.emplace_back(std::abs(factor), table.getBound(cast<StringAttr>(
                                                cast<Attribute>(term))));
      continue;
    }
    AxisSet own = getAxes(value, carry);
    own.set_subtract(getLoadedAxes(value, carry));
    if (own.empty())
      continue;
    // The outer factor of an axis, times the run-time extent of the inner.
    auto product = value.getDefiningOp<arith::MulIOp>();
    if (!product || !product.getRhs().getDefiningOp<ExtentOp>() ||
        !isOneToOne(decompose(product.getLhs(), carry), carry))
      return false;
    auto inner = product.getRhs().getDefiningOp<ExtentOp>().getAxisAttr();
    if (sum.terms.size() > 1 && sum.terms.lookup(inner) != factor)
      return false;
    ++strided;
  }
  if (strided)
    return digits.size() <= 1;
  llvm::sort(digits);
  double reach = 0;
  for (auto [weight, bound] : digits) {
    if (static_cast<double>(weight) <= reach)
      return false;
    reach += bound
                 ? static_cast<double>(weight) * static_cast<double>(*bound - 1)
                 : INFINITY;
  }
  return true;
}

/// Whether the two never meet, as `2 i` and `2 i + 1` do not.
bool HazardFinder::areDisjoint(const Sum &x, const Sum &y,
                               CarryOp carry) const {
  if (!x.hasTermsOf(y))
    return false;
  int64_t period = 0;
  for (auto [term, factor] : x.terms)
    if (!getAxes(term, carry).empty())
      period = std::gcd(period, factor);
  int64_t gap = x.constant - y.constant;
  return (period ? gap % period : gap) != 0;
}

/// The run-time axes whose positions pick their own slots from a pool. That one
/// row's slot is no other's is for the caller to see to.
AxisSet HazardFinder::getPoolRows(const Access &a, const Access &b,
                                  size_t dimension) const {
  StringAttr slots = cast<BufferType>(a.buffer.getType()).getAxes()[dimension];
  auto getRows = [&](const Access &access) {
    Value index = access.indices[dimension];
    if (llvm::is_contained(getAxisNames(access.inBounds), slots) &&
        index.getDefiningOp<IndexOp>())
      return AxisSet();
    // Without a list of slots, row `i` has slot `i`.
    return index.getDefiningOp<IndexOp>() ? analysis.getAxes(index)
                                          : getLoadedAxes(index, access.carry);
  };
  AxisSet rows = getRows(a), others = getRows(b);
  // All rows may also use one slot, such as that of a prefix that they share.
  auto isShared = [&](const Access &access) {
    return isa<LoadOp>(access.op) &&
           getAxes(access.indices[dimension], access.carry).empty();
  };
  if (isShared(a) && !b.indices[dimension].getDefiningOp<IndexOp>())
    rows = others;
  if (isShared(b) && !a.indices[dimension].getDefiningOp<IndexOp>())
    others = rows;
  rows.remove_if([&](StringAttr axis) {
    return !others.contains(axis) || axis == slots || table.getBound(axis);
  });
  return rows;
}

void HazardFinder::compare(const Access &earlier, const Access &later) {
  // The axes along which the two meet only at equal positions.
  AxisSet apart;
  DenseMap<Attribute, int64_t> distances;
  bool isSamePlace = true;
  for (auto [dimension, first, second] :
       llvm::enumerate(earlier.indices, later.indices)) {
    Sum x = decompose(first, earlier.carry), y = decompose(second, later.carry);
    if (areDisjoint(x, y, earlier.carry))
      return;
    bool isSame = x.hasTermsOf(y) && x.constant == y.constant;
    isSamePlace &= isSame;
    apart.set_union(getPoolRows(earlier, later, dimension));
    if (!x.hasTermsOf(y) || !isOneToOne(x, earlier.carry))
      continue;
    if (isSame)
      apart.set_union(getAxes(first, earlier.carry));
    auto positions = llvm::make_filter_range(x.terms, [&](const auto &entry) {
      return isa<Attribute>(entry.first) ||
             getLoadedAxes(cast<Value>(entry.first), earlier.carry).empty();
    });
    if (llvm::hasSingleElement(positions))
      if (auto [term, factor] = *positions.begin(); isa<Attribute>(term))
        distances[cast<Attribute>(term)] = (x.constant - y.constant) / factor;
  }

  AxisSet own = getAxes(earlier), other = getAxes(later), axes = own;
  axes.set_union(other);
  // If a store has the other's indices, it could meet that at another position
  // only by writing an element twice.
  auto storesEverywhere = [&](const Access &access) {
    return isa<StoreOp>(access.op) &&
           (!access.condition ||
            llvm::none_of(analysis.getAxes(access.condition),
                          [&](StringAttr axis) {
                            return axes.contains(axis) && !apart.contains(axis);
                          }));
  };
  if (isSamePlace && !earlier.carry && !later.carry &&
      (storesEverywhere(earlier) || storesEverywhere(later)))
    return;

  axes.set_subtract(apart);
  // The order of one carry's chunks is part of its meaning.
  if (CarryOp carry = earlier.carry; carry && carry == later.carry)
    axes.remove(carry.getAxisAttr());
  for (StringAttr axis : axes) {
    if (table.getBound(axis).value_or(2) <= 1)
      continue;
    hazards.push_back(
        {earlier, later, axis, own.contains(axis) != other.contains(axis)});
    if (auto found = distances.find(axis); found != distances.end())
      hazards.back().distance = found->second;
  }
}

SmallVector<Hazard> HazardFinder::run(Block *body) {
  SmallVector<Access> accesses;
  body->walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case([&](AccessOpInterface access) {
      if (ArgumentAttr info = getArgumentInfo(access.getBuffer());
          info && info.getKind() == ArgumentKind::InOut)
        accesses.push_back({op, access.getBuffer(), access.getCondition(),
                            access.getIndices(), access.getInBoundsAttr(),
                            op->getParentOfType<CarryOp>()});
    });
  });
  for (auto [number, later] : llvm::enumerate(accesses))
    // A store in a carry also follows itself, in the chunk before.
    for (const Access &earlier :
         ArrayRef(accesses).take_front(later.carry ? number + 1 : number))
      if (earlier.buffer == later.buffer &&
          earlier.indices.size() == later.indices.size() &&
          (isa<StoreOp>(earlier.op) || isa<StoreOp>(later.op)))
        compare(earlier, later);
  return hazards;
}

AxisSet ssm::getInPlaceAxes(Block *body, const AxisTable &table,
                            const AxisAnalysis &analysis) {
  AxisSet axes;
  for (const Hazard &hazard : HazardFinder(table, analysis).run(body))
    axes.insert(hazard.axis);
  return axes;
}

static bool isInPlaceAccess(Operation *op) {
  auto access = dyn_cast<AccessOpInterface>(op);
  return access && isUpdatedInPlace(access.getBuffer());
}

static bool readsInPlace(Block *body, Value value) {
  Operation *source = value.getDefiningOp();
  return source && source->getBlock() == body &&
         llvm::any_of(getCone(body, source), isInPlaceAccess);
}

static MutableOperandRange getInits(Operation *walk) {
  auto carry = dyn_cast<CarryOp>(walk);
  return carry ? carry.getInitsMutable()
               : cast<MimoChunkOp>(walk).getInitMutable();
}

bool ssm::walksBetweenInPlaceAccesses(Block *body, const AxisTable &table,
                                      const AxisAnalysis &analysis) {
  auto walks = llvm::filter_to_vector(
      llvm::make_pointer_range(*body),
      [&](Operation *op) { return !table.getWalkedAxes(op).empty(); });
  auto carry = walks.size() == 1 ? dyn_cast<CarryOp>(walks[0]) : nullptr;
  if (carry ? carry.getOps<ContractOp>().empty()
            : walks.size() != 1 || !isa<MimoChunkOp>(walks[0]))
    return false;
  Operation *walk = walks.front();
  StringAttr axis = cast<WalkOpInterface>(walk).getAxisAttr();
  if (getInPlaceAxes(body, table, analysis).contains(axis) ||
      (carry && llvm::any_of(llvm::make_pointer_range(*carry.getBody()),
                             isInPlaceAccess)))
    return false;

  // What is loaded in place, and what is computed from that before the walk.
  DenseSet<Value> loaded;
  for (Operation &op : *body) {
    auto isLoaded = [&](OpOperand *use) {
      return loaded.contains(use->get()) &&
             (&op != walk ||
              llvm::none_of(getInits(walk),
                            [&](OpOperand &init) { return &init == use; }));
    };
    if ((isa<LoadOp>(op) && isInPlaceAccess(&op)) ||
        llvm::any_of(getAllOperands(&op), isLoaded)) {
      if (!op.isBeforeInBlock(walk) || isa<StoreOp>(op))
        return false;
      loaded.insert_range(op.getResults());
    }
    auto access = dyn_cast<AccessOpInterface>(op);
    ArgumentAttr info = access ? getArgumentInfo(access.getBuffer()) : nullptr;
    if (info && info.getKind() == ArgumentKind::InOut &&
        (llvm::any_of(op.getOperands(),
                      [&](Value v) { return analysis.variesOver(v, axis); }) ||
         (isa<StoreOp>(op) && !llvm::is_contained(getCone(body, &op), walk))))
      return false;
  }
  return true;
}

void ssm::saveFirstStates(Block *body, AxisTable &table) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*body)))
    if (isa<CarryOp, MimoChunkOp>(op))
      for (OpOperand &init : getInits(op))
        if (readsInPlace(body, init.get()))
          init.set(passThroughScratch(init.get(), table));
}

/// Whether a block that walks the axis in chunks keeps the order. An access
/// that does not vary over it stays before the loop, or after it.
static bool isKeptByWalk(const Hazard &hazard, LaunchOp launch) {
  bool reverse = llvm::any_of(*launch.getBody(), [&](Operation &op) {
    auto walk = dyn_cast<WalkOpInterface>(op);
    return walk && walk.getReverse() && walk.getAxisAttr() == hazard.axis;
  });
  return hazard.isOneSided ||
         (hazard.distance &&
          (reverse ? *hazard.distance <= 0 : *hazard.distance >= 0));
}

static LogicalResult refuse(const Hazard &hazard, const Twine &reason) {
  // Blame the access that is not simply at its own position.
  const Access *blamed = &hazard.earlier, *other = &hazard.later;
  auto countOwn = [](const Access *access) {
    return getAxisNames(access->inBounds).size();
  };
  if (countOwn(other) < countOwn(blamed))
    std::swap(blamed, other);
  InFlightDiagnostic error =
      emitError(blamed->op->getLoc())
      << "an in-place buffer must be read and written in order, but two "
         "accesses may reach one element of '"
      << getArgumentInfo(blamed->buffer).getName().getValue()
      << "' from different positions of '" << getSourceAxis(hazard.axis)
      << "', " << reason;
  error.attachNote(other->op->getLoc()) << "the other access is here";
  return error;
}

/// A block must hold the whole of the hazard's axis, or walk it the right way.
static LogicalResult checkOwner(const Hazard &hazard, LaunchOp launch,
                                const AxisTable &table) {
  bool isWalked = hazard.axis == table.getWalkedAxis(launch.getBody());
  if (isWalked && !isKeptByWalk(hazard, launch))
    return refuse(hazard, "which is walked a chunk at a time; write to an "
                          "'out' buffer");
  if (!isWalked && !table.getBound(hazard.axis))
    return refuse(hazard, "which no one block holds; declare it with "
                          "`ssm.axis` and a `max`, or write to an 'out' "
                          "buffer");
  return success();
}

LogicalResult ssm::checkInPlaceOrder(LaunchOp launch, const Schedule &schedule,
                                     const AxisTable &table) {
  KernelOp kernel = launch.getParentOp();
  // Indices are plainer before any axis is split, and were checked then.
  if (llvm::any_of(kernel.getOps<AxisOp>(), [&](AxisOp axis) {
        return table.numbersBlocks(axis.getNameAttr());
      }))
    return success();
  AxisAnalysis analysis(kernel);
  StringAttr walked = table.getWalkedAxis(launch.getBody());
  for (const Hazard &hazard :
       HazardFinder(table, analysis).run(launch.getBody())) {
    std::optional<int64_t> bound = table.getBound(hazard.axis);
    auto tile = schedule.tiles.find(hazard.axis.str());
    if (failed(checkOwner(hazard, launch, table)))
      return failure();
    if (hazard.axis == walked && schedule.strategy >= Strategy::Chunked)
      return refuse(hazard, "which the '" + getStrategyName(schedule.strategy) +
                                "' schedule splits across blocks");
    if (tile != schedule.tiles.end() && (!bound || tile->second < *bound))
      return refuse(hazard, "which the schedule tiles");
  }
  return success();
}

LogicalResult ssm::checkInPlaceWalk(LaunchOp part, StringAttr axis,
                                    const AxisTable &table) {
  AxisAnalysis analysis(part.getParentOp());
  // A static axis that the launch held whole may be the part's walk.
  for (const Hazard &hazard : HazardFinder(table, analysis).run(part.getBody()))
    if ((hazard.axis == axis || table.getBound(hazard.axis)) &&
        failed(checkOwner(hazard, part, table)))
      return failure();
  return success();
}
