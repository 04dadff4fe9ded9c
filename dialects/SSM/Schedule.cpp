// A schedule, its words and its attribute.

#include "SSM/Schedule.h"

#include "SSM/SSMAttrs.h"
#include "mlir/IR/OpImplementation.h"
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
    {"aligned", &Schedule::aligned, 0, 1, false},
    {"stall", &Schedule::stall, 0, 1, false},
    {"roles", &Schedule::roles, 0, 1, false},
    {"ahead", &Schedule::ahead, 0, 248, false},
    {"crews", &Schedule::crews, 1, 8, true},
    {"crew", &Schedule::crew, 1, 8, true},
    {"persist", &Schedule::persist, 0, 2, false},
    {"favor", &Schedule::favor, 0, 99, false},
    {"decision", &Schedule::decision, 0, maxSize, false}};
/// Stored tuning files hold these, which steered an earlier scheduler.
static constexpr StringLiteral retiredWords[] = {"fill", "narrow", "shrink"};

StringRef ssm::getStrategyName(Strategy strategy) {
  return strategyNames[static_cast<int>(strategy)];
}

static LogicalResult checkNumber(const Field &field, int64_t value,
                                 const Twine &spelling,
                                 function_ref<InFlightDiagnostic()> emitError) {
  if (value >= field.min && value <= field.max &&
      (!field.isPowerOfTwo || llvm::isPowerOf2_64(value)))
    return success();
  return emitError() << "expected "
                     << (field.isPowerOfTwo ? "a power of two" : "a number")
                     << " from " << field.min << " to " << field.max
                     << " for the schedule's '" << field.name << "', not '"
                     << spelling << "'";
}

static Field getSizeField(StringRef name) {
  return {name, nullptr, 1, maxSize, true};
}

LogicalResult
Schedule::verify(function_ref<InFlightDiagnostic()> emitError) const {
  auto isValid = [&](const Field &field, int64_t value) {
    return succeeded(checkNumber(field, value, Twine(value), emitError));
  };
  auto isSize = [&](const auto &entry) {
    return isValid(getSizeField(entry.first), entry.second);
  };
  return success(llvm::all_of(fields,
                              [&](const Field &field) {
                                return isValid(field, this->*field.member);
                              }) &&
                 llvm::all_of(tiles, isSize) && llvm::all_of(threads, isSize));
}

llvm::hash_code ssm::hash_value(const Schedule &schedule) {
  return llvm::hash_value(schedule.str());
}

static LogicalResult parseNumber(StringRef text, const Field &field,
                                 int64_t &value, Location loc) {
  if (!llvm::to_integer(text, value, 10))
    value = -1;
  return checkNumber(field, value, text, [&] { return emitError(loc); });
}

LogicalResult ScheduleWords::readThreads(StringRef text, Location loc) {
  namesThreads = true;
  values.threads.clear();
  int64_t total = 1;
  for (StringRef entry : llvm::split(text, '+')) {
    auto [axis, count] = entry.split(':');
    if (axis.empty())
      continue;
    int64_t &threads = values.threads.emplace_back(axis, 1).second;
    if (failed(parseNumber(count, getSizeField("threads"), threads, loc)))
      return failure();
    if ((total *= threads) > 1024)
      return emitError(loc)
             << "expected at most 1024 threads in 'threads=" << text << "'";
  }
  if (total > 1) {
    values.warps = llvm::divideCeil(total, 32);
    named.push_back(&Schedule::warps);
  }
  return success();
}

LogicalResult ScheduleWords::read(StringRef word, Location loc) {
  if (const auto *found = llvm::find(strategyNames, word);
      found != std::end(strategyNames)) {
    strategy = values.strategy =
        static_cast<Strategy>(found - std::begin(strategyNames));
    return success();
  }
  auto [name, text] = word.split('=');
  for (const Field &field : fields) {
    if (field.name != name)
      continue;
    named.push_back(field.member);
    return parseNumber(text, field, values.*field.member, loc);
  }
  if (StringRef axis = name; axis.consume_front("tile."))
    return parseNumber(text, getSizeField(name), values.tiles[axis.str()], loc);
  if (name == "threads")
    return readThreads(text, loc);
  if (llvm::is_contained(retiredWords, name))
    return success();
  return emitError(loc) << "unknown schedule word '" << word << "'";
}

FailureOr<ScheduleWords> ScheduleWords::parse(StringRef text, Location loc) {
  SmallVector<StringRef> list;
  llvm::SplitString(text, list);
  ScheduleWords words;
  for (StringRef word : list)
    if (failed(words.read(word, loc)))
      return failure();
  return words;
}

void ScheduleWords::applyTo(Schedule &schedule) const {
  // The first format of tuning files has the fields before `aligned`.
  const Field *firstUnnamed = llvm::find_if(
      fields, [&](const Field &field) { return !names(field.member); });
  if (firstUnnamed == std::end(fields) ||
      firstUnnamed->member == &Schedule::aligned ||
      firstUnnamed->member == &Schedule::decision) {
    schedule.tiles.clear();
    schedule.threads.clear();
  }
  schedule.strategy = strategy.value_or(schedule.strategy);
  for (int64_t Schedule::*field : named)
    schedule.*field = values.*field;
  for (const auto &[axis, size] : values.tiles)
    schedule.tiles[axis] = size;
  if (namesThreads)
    schedule.threads = values.threads;
}

void ScheduleWords::append(const ScheduleWords &later) {
  later.applyTo(values);
  if (later.strategy)
    strategy = later.strategy;
  named.append(later.named);
  namesThreads |= later.namesThreads;
}

std::string Schedule::str(bool complete) const {
  std::string text = getStrategyName(strategy).str();
  llvm::raw_string_ostream os(text);
  for (const auto &[axis, size] : tiles)
    os << " tile." << axis << "=" << size;
  for (auto [i, entry] : llvm::enumerate(threads))
    os << (i ? "+" : " threads=") << entry.first << ":" << entry.second;
  for (const Field &field : fields)
    if ((complete && field.member != &Schedule::decision) ||
        field.member == &Schedule::warps ||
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
      // These steer the dispatch and the scheduler, not the code.
      if (llvm::is_contained(
              {&Schedule::aligned, &Schedule::favor, &Schedule::decision},
              field.member))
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

ParseResult ssm::parseSchedule(AsmParser &parser, ScheduleAttr &schedule) {
  Location loc = parser.getEncodedSourceLoc(parser.getCurrentLocation());
  std::string text;
  if (failed(parser.parseOptionalString(&text)))
    return success();
  FailureOr<ScheduleWords> words = ScheduleWords::parse(text, loc);
  if (succeeded(words))
    schedule = ScheduleAttr::get(parser.getContext(), words->getSchedule());
  return success(succeeded(words));
}

void ssm::printSchedule(AsmPrinter &printer, Operation *,
                        ScheduleAttr schedule) {
  if (schedule)
    printer.printString(schedule.getValue().str());
}

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  ScheduleAttr schedule;
  if (parser.parseLess() || parseSchedule(parser, schedule) ||
      parser.parseGreater())
    return {};
  return schedule ? schedule : get(parser.getContext(), Schedule());
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printSchedule(printer, nullptr, *this);
  printer << '>';
}

LogicalResult
ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                     Schedule schedule) { // NOLINT: ODS declares it so.
  return schedule.verify(emitError);
}
