#include "Hazards.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::in_place;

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

SmallVector<Hazard> in_place::findHazards(Block *body, const AxisTable &table,
                                          const AxisAnalysis &analysis) {
  return HazardFinder(table, analysis).run(body);
}
