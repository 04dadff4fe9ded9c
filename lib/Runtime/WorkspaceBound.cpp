// Bounds a plan's workspace over all calls up to a size, by running the plan on
// intervals. The workspace need not grow with the call: fewer rows may be cut
// into more segments.

#include "ssm/Runtime/Error.h"
#include "ssm/Runtime/Kernel.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <queue>

namespace ssm::runtime {
namespace {

/// No product of 64-bit integers overflows it.
using Number = __int128;
constexpr Number unbounded = Number{1} << 63;

struct Interval {
  Number low = -unbounded, high = unbounded;

  bool isTrue() const { return low > 0 || high < 0; }
  bool isFalse() const { return low == 0 && high == 0; }
};

Interval span(std::initializer_list<Number> values) {
  return {std::clamp(std::min(values), -unbounded, unbounded),
          std::clamp(std::max(values), -unbounded, unbounded)};
}

Interval makeFlag(bool surely, bool surelyNot) {
  return {Number(surely), Number(!surelyNot)};
}

Number divideDown(Number a, Number b) { return a / b; }
Number divideUp(Number a, Number b) { return a / b + (a % b > 0); }

/// A plan's quotient by 0 is 0.
Interval divide(Interval a, Interval b, Number (*over)(Number, Number)) {
  if (b.low < 0)
    return {};
  Number least = std::max<Number>(b.low, 1), most = std::max<Number>(b.high, 1);
  Interval quotient = span({over(a.low, least), over(a.low, most),
                            over(a.high, least), over(a.high, most)});
  return b.low > 0 ? quotient : span({quotient.low, quotient.high, 0});
}

/// Near the geometric mean, since quotients change the most at the low end.
Number findMiddle(Interval range) {
  auto countBits = [](Number n) {
    return std::bit_width(static_cast<uint64_t>(n));
  };
  auto shift = (countBits(range.high) - countBits(range.low)) / 2;
  return shift ? range.high >> shift : (range.low + range.high) / 2;
}

Interval compute(Opcode opcode, Interval a, Interval b, Interval c) {
  bool areCounts = a.low >= 0 && b.low >= 0;
  bool areFlags = areCounts && a.high <= 1 && b.high <= 1;
  bool areApart = a.high < b.low || b.high < a.low;
  bool areEqual = a.low == b.high && a.high == b.low;
  switch (opcode) {
  case Opcode::Add:
    return span({a.low + b.low, a.high + b.high});
  case Opcode::Subtract:
    return span({a.low - b.high, a.high - b.low});
  case Opcode::Multiply:
    return span(
        {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  case Opcode::Divide:
    return divide(a, b, divideDown);
  case Opcode::CeilDivide:
    return divide(a, b, divideUp);
  case Opcode::Remainder:
    return span({a.low, 0, b.low > 0 ? std::min(a.high, b.high - 1) : a.high});
  case Opcode::Min:
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  case Opcode::Max:
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  case Opcode::And:
    if (areFlags)
      return {a.low * b.low, a.high * b.high};
    return a.low >= 0 ? Interval{0, a.high} : Interval{};
  case Opcode::Or:
    if (areFlags)
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    return areCounts ? span({0, a.high + b.high}) : Interval{};
  case Opcode::Xor:
    if (areFlags)
      return makeFlag(areApart, areEqual);
    return areCounts ? span({0, a.high + b.high}) : Interval{};
  case Opcode::Equal:
    return makeFlag(areEqual, areApart);
  case Opcode::Less:
    return makeFlag(a.high < b.low, a.low >= b.high);
  case Opcode::Select:
    if (a.isTrue() || a.isFalse())
      return a.isTrue() ? b : c;
    return span({b.low, b.high, c.low, c.high});
  default:
    return {};
  }
}

/// The calls whose extents lie in these intervals, and their largest workspace.
struct Box {
  std::vector<Interval> extents;
  Number bytes = 0;

  bool operator<(const Box &other) const { return bytes < other.bytes; }
};

class Bounder {
public:
  Bounder(const Plan &plan, const Call &call, uint32_t processors)
      : plan(plan), call(call), processors(processors),
        registers(plan.instructions.size()) {}

  Number run() {
    std::vector<Interval> extents;
    for (size_t i = 0; i < call.signature.axes.size(); ++i) {
      Number extent = call.extents[i];
      extents.push_back({call.signature.axes[i].isStatic() ? extent : 0,
                         extent < 0 ? maxExtent : extent});
    }
    // Intervals forget that two terms come from one extent. So the worst box
    // is split again and again, along the axis where that helps the most.
    constexpr int splits = 200;
    std::priority_queue<Box> boxes;
    boxes.push(measure(extents));
    for (int i = 0; i < splits && boxes.top().bytes > 0; ++i) {
      std::optional<std::array<Box, 2>> halves = split(boxes.top());
      if (!halves)
        break;
      boxes.pop();
      for (const Box &half : *halves)
        boxes.push(half);
    }
    return boxes.top().bytes;
  }

private:
  std::optional<std::array<Box, 2>> split(const Box &box) {
    std::optional<std::array<Box, 2>> best;
    auto rank = [](const std::array<Box, 2> &halves) {
      return std::pair(std::max(halves[0].bytes, halves[1].bytes),
                       halves[0].bytes + halves[1].bytes);
    };
    for (size_t i = 0; i < box.extents.size(); ++i) {
      auto [low, high] = box.extents[i];
      if (call.extents[i] < 0 || low == high)
        continue;
      std::vector<Interval> lower = box.extents, upper = box.extents;
      lower[i].high = findMiddle({low, high});
      upper[i].low = lower[i].high + 1;
      std::array halves = {measure(lower), measure(upper)};
      if (!best || rank(halves) < rank(*best))
        best = halves;
    }
    return best;
  }

  Box measure(const std::vector<Interval> &given) {
    std::vector<Interval> extents = given;
    Number bytes = 0;
    for (size_t i = 0; i < registers.size(); ++i) {
      const auto &[opcode, a, b, c, immediate] = plan.instructions[i];
      Interval result =
          compute(opcode, registers[a], registers[b], registers[c]);
      if (opcode == Opcode::Constant)
        result = span({Number(immediate)});
      else if (opcode == Opcode::Processors)
        result = span({processors});
      else if (opcode == Opcode::Extent)
        result = extents[immediate];
      else if (opcode == Opcode::Scalar)
        result = span({Number(call.arguments[immediate].value)});
      else if (opcode == Opcode::Define)
        extents[immediate] = registers[a];
      else if (opcode == Opcode::Workspace && registers[a].high > 0)
        bytes += divideUp(registers[a].high, workspaceAlignment) *
                 workspaceAlignment;
      else if ((opcode == Opcode::Require || opcode == Opcode::Assume) &&
               registers[a].isFalse())
        return {given, 0};
      registers[i] = result;
    }
    return {given, bytes};
  }

  const Plan &plan;
  const Call &call;
  Number processors;
  std::vector<Interval> registers;
};

} // namespace

int64_t boundWorkspace(const Bundle &bundle, const DeviceProperties &device,
                       const Call &call) {
  Number bytes = 0;
  for (const Variant &variant : bundle.variants)
    for (const Candidate &candidate : variant.candidates)
      if (takes(variant, call) && runsOn(variant, candidate, device))
        bytes = std::max(
            bytes, Bounder(candidate.plan, call, device.processors).run());
  if (bytes >= unbounded / 2)
    fail(SSM_INVALID_ARGUMENT,
         "the sizes are too large: their workspace has no 64-bit bound");
  return bytes > 0 ? static_cast<int64_t>(bytes) + workspaceAlignment - 1 : 0;
}

} // namespace ssm::runtime
