#include "ssm/Schedule/Windows.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ssm;

/// No constant of a window is larger, so its distances fit 32 bits.
constexpr int64_t farthest = 1 << 12;

static std::optional<int64_t> getSmallConstant(Value value) {
  std::optional<int64_t> constant =
      value ? getConstantIntValue(value) : std::nullopt;
  return constant && *constant >= -farthest && *constant <= farthest
             ? constant
             : std::nullopt;
}

/// Adds `factor * term` to `window`, with every position as a tap.
static void addTerm(Window &window, Value term, int64_t factor,
                    const AxisTable &table) {
  Operation *op = term.getDefiningOp();
  auto getPosition = [](Value value) {
    auto index = value.getDefiningOp<IndexOp>();
    return index ? index.getAxisAttr() : StringAttr();
  };
  if (std::optional<int64_t> constant = getSmallConstant(term)) {
    window.shift += factor * *constant;
  } else if (StringAttr axis = getPosition(term);
             axis && !table.numbersBlocks(axis)) {
    auto *known =
        llvm::find_if(window.taps, [&](auto tap) { return tap.first == axis; });
    if (known == window.taps.end())
      window.taps.emplace_back(axis, factor);
    else
      known->second += factor;
  } else if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
    addTerm(window, op->getOperand(0), factor, table);
    addTerm(window, op->getOperand(1),
            isa<arith::SubIOp>(op) ? -factor : factor, table);
  } else if (isa_and_nonnull<arith::MulIOp>(op) && std::abs(factor) == 1 &&
             getSmallConstant(op->getOperand(1))) {
    addTerm(window, op->getOperand(0),
            factor * *getSmallConstant(op->getOperand(1)), table);
  } else {
    window.start.emplace_back(term, factor);
  }
}

std::optional<Window> ssm::matchWindow(Value index, const AxisTable &table) {
  Window window;
  addTerm(window, index, 1, table);
  auto getWidth = [&](const std::pair<StringAttr, int64_t> &tap) {
    return getSmallConstant(table.getDefinition(tap.first)).value_or(INT64_MAX);
  };
  auto *longest = llvm::max_element(
      window.taps, [&](auto &a, auto &b) { return getWidth(a) < getWidth(b); });
  if (longest == window.taps.end() || longest->second != 1)
    return std::nullopt;
  window.along = longest->first;
  window.taps.erase(longest);
  // A factor of one position, as in groups of one head, slides nothing.
  llvm::erase_if(window.taps, [&](auto &tap) { return getWidth(tap) == 1; });
  if (llvm::any_of(window.taps, [&](auto &tap) {
        return getWidth(tap) > farthest || !tap.second;
      }))
    return std::nullopt;
  return window;
}

/// Whether `load` varies over the window's axes through that one index alone.
static bool isPlain(LoadOp load, const Window &window,
                    const AxisAnalysis &analysis) {
  SmallVector<Value> others(llvm::make_first_range(window.start));
  for (auto [axis, index] :
       llvm::zip(getAxisNames(load.getIndexed()), load.getIndices()))
    if (axis != window.dimension)
      others.push_back(index);
  return llvm::none_of(others, [&](Value other) {
    return analysis.variesOver(other, window.along) ||
           llvm::any_of(window.taps, [&](auto tap) {
             return analysis.variesOver(other, tap.first);
           });
  });
}

namespace {
using Member = std::pair<LoadOp, Window>;
} // namespace

static bool readSameRow(Member a, Member b) {
  return a.first.getBuffer() == b.first.getBuffer() &&
         a.first->getBlock() == b.first->getBlock() &&
         a.second.dimension == b.second.dimension &&
         a.second.along == b.second.along && a.second.start == b.second.start &&
         llvm::all_of(getAxisNames(a.first.getIndexed()), [&](StringAttr axis) {
           return axis == a.second.dimension ||
                  a.first.getIndex(axis) == b.first.getIndex(axis);
         });
}

/// Adds the loads of one row to `windows`, if they have elements in common.
static void addRow(MutableArrayRef<Member> row, const AxisTable &table,
                   Windows &windows) {
  constexpr size_t fewestShifts = 3;
  llvm::SmallDenseSet<int64_t> shifts;
  bool hasTaps = false;
  int64_t first = INT64_MAX, last = INT64_MIN;
  for (const auto &[load, window] : row) {
    int64_t low = window.shift, high = window.shift;
    for (auto [tap, step] : window.taps) {
      int64_t width = *table.getBound(tap);
      (step < 0 ? low : high) += step * std::max<int64_t>(width - 1, 0);
      // A step that covers the whole axis makes a reshape, not a window.
      hasTaps |=
          std::abs(step) < getSmallConstant(table.getDefinition(window.along))
                               .value_or(INT64_MAX);
    }
    shifts.insert(window.shift);
    first = std::min(first, low);
    last = std::max(last, high);
  }
  if (!hasTaps && shifts.size() < fewestShifts)
    return;
  for (auto &[load, window] : row) {
    window.leader = row.front().first;
    window.reach = last - first;
    windows.try_emplace(load, window);
  }
}

Windows ssm::findWindows(Block *body, const AxisTable &table,
                         const AxisAnalysis &analysis) {
  SmallVector<SmallVector<Member, 1>> rows;
  body->walk([&](LoadOp load) {
    ArgumentAttr info = getArgumentInfo(load.getBuffer());
    Value fallback = load.getFallback();
    if ((info ? info.getKind() != ArgumentKind::In : !load.getType().isF32()) ||
        (fallback && !matchPattern(fallback, m_PosZeroFloat())))
      return;
    for (auto [axis, index] :
         llvm::zip(getAxisNames(load.getIndexed()), load.getIndices())) {
      std::optional<Window> window = matchWindow(index, table);
      if (!window)
        continue;
      // Only a long axis is worth sliding along. The buffer's own may be short,
      // as that of the steps before a sequence is.
      auto isLong = [&](StringRef name) {
        return table.getBound(StringAttr::get(axis.getContext(), name))
                   .value_or(farthest) > 256;
      };
      if (!isLong(axis) &&
          (window->taps.empty() || !isLong(getSourceAxis(window->along))))
        continue;
      window->dimension = axis;
      if (!isPlain(load, *window, analysis))
        continue;
      Member member(load, *window);
      auto *row = llvm::find_if(
          rows, [&](auto &known) { return readSameRow(known[0], member); });
      (row == rows.end() ? rows.emplace_back() : *row).push_back(member);
    }
  });
  Windows windows;
  for (MutableArrayRef<Member> row : rows)
    addRow(row, table, windows);
  return windows;
}
