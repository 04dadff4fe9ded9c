#include "ssm/Schedule/Schedule.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::ssm;

namespace {
struct Field {
  StringRef name;
  int64_t Schedule::*member;
  int64_t min, max;
  bool isPowerOfTwo;
};
} // namespace

static constexpr StringLiteral strategyNames[] = {"serial", "parallel",
                                                  "chunked", "lookback"};
static constexpr int64_t maxSize = 1 << 14;
static constexpr Field fields[] = {
    {"warps", &Schedule::warps, 1, 32, true},
    {"chunk", &Schedule::chunk, 1, maxSize, false},
    {"stages", &Schedule::stages, 0, 16, false},
    {"occupancy", &Schedule::occupancy, 1, 16, false},
    {"peel", &Schedule::peel, 0, 1, false},
    {"hoist", &Schedule::hoist, 0, 1, false},
    {"overlap", &Schedule::overlap, 0, 1, false},
    {"wgmma", &Schedule::wgmma, 0, 1, false},
    {"tma", &Schedule::tma, 0, 1, false},
    {"waves", &Schedule::waves, 1, 1024, false},
    {"segment", &Schedule::segment, 0, maxSize, false},
    {"fill", &Schedule::fill, 0, 100000, false},
    {"narrow", &Schedule::narrow, 0, 1, false},
    {"shrink", &Schedule::shrink, 0, 16, false}};

StringRef ssm::getStrategyName(Strategy strategy) {
  return strategyNames[static_cast<int>(strategy)];
}

std::optional<Strategy> ssm::parseStrategy(StringRef name) {
  const auto *found = llvm::find(strategyNames, name);
  if (found == std::end(strategyNames))
    return std::nullopt;
  return static_cast<Strategy>(found - std::begin(strategyNames));
}

static LogicalResult parseNumber(StringRef text, const Field &field,
                                 int64_t &value, Location loc) {
  if (llvm::to_integer(text, value, 10) && value >= field.min &&
      value <= field.max && (!field.isPowerOfTwo || llvm::isPowerOf2_64(value)))
    return success();
  return emitError(loc) << "expected "
                        << (field.isPowerOfTwo ? "a power of two" : "a number")
                        << " from " << field.min << " to " << field.max
                        << " for the schedule's '" << field.name << "', not '"
                        << text << "'";
}

static LogicalResult applyWord(Schedule &schedule, StringRef word,
                               Location loc) {
  if (std::optional<Strategy> strategy = parseStrategy(word)) {
    schedule.strategy = *strategy;
    return success();
  }
  auto [name, text] = word.split('=');
  Field size{name, nullptr, 1, maxSize, true};
  for (const Field &field : fields)
    if (field.name == name)
      return parseNumber(text, field, schedule.*field.member, loc);
  if (StringRef axis = name; axis.consume_front("tile."))
    return parseNumber(text, size, schedule.tiles[axis.str()], loc);
  if (name != "threads")
    return emitError(loc) << "unknown schedule word '" << word << "'";

  schedule.threads.clear();
  int64_t total = 1;
  for (StringRef entry : llvm::split(text, '+')) {
    auto [axis, count] = entry.split(':');
    if (axis.empty())
      continue;
    int64_t &threads = schedule.threads.emplace_back(axis, 1).second;
    if (failed(parseNumber(count, size, threads, loc)))
      return failure();
    if ((total *= threads) > 1024)
      return emitError(loc)
             << "expected at most 1024 threads in '" << word << "'";
  }
  if (total > 1)
    schedule.warps = llvm::divideCeil(total, 32);
  return success();
}

LogicalResult Schedule::update(StringRef words, Location loc) {
  SmallVector<StringRef> list;
  llvm::SplitString(words, list);
  return success(llvm::all_of(list, [&](StringRef word) {
    return succeeded(applyWord(*this, word, loc));
  }));
}

FailureOr<Schedule> Schedule::parse(StringRef words, Operation *op) {
  Schedule schedule;
  if (failed(schedule.update(words, op->getLoc())))
    return failure();
  return schedule;
}

std::string Schedule::str(bool complete) const {
  std::string text = getStrategyName(strategy).str();
  llvm::raw_string_ostream os(text);
  for (const auto &[axis, size] : tiles)
    os << " tile." << axis << "=" << size;
  for (auto [i, entry] : llvm::enumerate(threads))
    os << (i ? "+" : " threads=") << entry.first << ":" << entry.second;
  for (const Field &field : fields)
    if (complete || field.member == &Schedule::warps ||
        this->*field.member != Schedule().*field.member)
      os << " " << field.name << "=" << this->*field.member;
  return text;
}

std::vector<std::string> Schedule::listSteps() const {
  std::vector<std::string> steps;
  auto spell = [](const Twine &name, int64_t value) {
    return (name + "=" + Twine(value)).str();
  };
  for (bool up : {true, false}) {
    auto scale = [&](int64_t value) { return up ? value * 2 : value / 2; };
    for (const Field &field : fields) {
      // These steer the dispatch and the heuristic, not the code.
      if (field.member == &Schedule::fill ||
          field.member == &Schedule::narrow ||
          field.member == &Schedule::shrink)
        continue;
      int64_t value = this->*field.member;
      steps.push_back(spell(
          field.name, field.max > 16 ? scale(value) : value + (up ? 1 : -1)));
    }
    for (const auto &[axis, size] : tiles)
      steps.push_back(spell("tile." + axis, scale(size)));
    for (const auto &[changed, unused] : threads) {
      std::string word = "threads=";
      for (const auto &[axis, count] : threads)
        word += axis + ":" +
                std::to_string(axis == changed ? scale(count) : count) + "+";
      word.pop_back();
      steps.push_back(word);
      // And with each thread's share as it is.
      auto tile = tiles.find(changed);
      steps.push_back(word + " " +
                      (tile == tiles.end()
                           ? spell("chunk", scale(chunk))
                           : spell("tile." + changed, scale(tile->second))));
    }
  }
  return steps;
}
