// Picks the variant and the candidate that run a call.

#include "ssm/Runtime/Error.h"
#include "ssm/Runtime/Kernel.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>

namespace ssm::runtime {
namespace {

/// A cubin runs on later minor versions of its own major version.
bool runsOn(const Variant &variant, uint32_t capability) {
  return capability == 0 || (variant.capability / 10 == capability / 10 &&
                             variant.capability <= capability);
}

bool fits(const Candidate &candidate, const DeviceProperties &device) {
  return std::ranges::all_of(candidate.plan.launches, [&](const Launch &l) {
    return l.sharedBytes <= device.sharedMemoryLimit;
  });
}

bool accepts(const Binding &binding, const Parameter &parameter,
             const Argument &argument) {
  if (!parameter.isBuffer())
    return parameter.role == SSM_ROLE_SCALAR || argument.value == binding.value;
  // An output that the variant cannot produce is reported once it is picked.
  if (parameter.isOutput() && binding.storage == Storage::None)
    return !binding.declined || argument.state == Argument::State::Absent;
  return argument.state == Argument::State::Wanted ||
         argument.storage == binding.storage;
}

bool hasExpectedLayout(const Binding &binding, const Argument &argument) {
  uint8_t unit = binding.contiguous < 0 ? 0 : 1 << binding.contiguous;
  return argument.unit == (unit & argument.spread) &&
         argument.broadcast == (binding.broadcast & argument.spread);
}

/// How many buffers have another layout than `variant` is fastest for, or
/// nothing if it cannot take the call at all.
std::optional<int> countMisfits(const Variant &variant, const Call &call) {
  for (size_t i = 0; i < variant.extents.size(); ++i)
    if (variant.extents[i] >= 0 && call.extents[i] >= 0 &&
        variant.extents[i] != call.extents[i])
      return std::nullopt;
  int misfits = 0;
  for (size_t i = 0; i < variant.bindings.size(); ++i) {
    const Argument &argument = call.arguments[i];
    if (!accepts(variant.bindings[i], call.signature.parameters[i], argument))
      return std::nullopt;
    misfits +=
        argument.isGiven() && !hasExpectedLayout(variant.bindings[i], argument);
  }
  return misfits;
}

void checkOutputsExist(const Variant &variant, const Call &call) {
  for (size_t i = 0; i < variant.bindings.size(); ++i)
    if (call.arguments[i].isGiven() &&
        variant.bindings[i].storage == Storage::None)
      fail(SSM_INVALID_ARGUMENT, "argument '",
           call.signature.parameters[i].name,
           "' must be null: the kernel does not produce it from these inputs");
}

/// Of the candidates that can take the call and are of the first such one's
/// tier, runs the plan of the one that expects to be fastest.
bool runFastest(const Variant &variant, const auto &isEligible,
                Evaluation &evaluation) {
  const Candidate *best = nullptr;
  Evaluation::Estimate least{};
  for (const Candidate &candidate : variant.candidates) {
    if (best && getTier(variant, candidate) > least.tier)
      break;
    if (!isEligible(candidate) || !evaluation.runToEstimate(variant, candidate))
      continue;
    if (!evaluation.estimate)
      return true;
    if (!best || evaluation.estimate->nanoseconds < least.nanoseconds)
      std::tie(best, least) = std::pair(&candidate, *evaluation.estimate);
  }
  if (!best)
    return false;
  if (evaluation.candidate != best)
    evaluation.runToEstimate(variant, *best);
  evaluation.finish();
  return true;
}

bool tryVariant(const Variant &variant, const DeviceProperties &device,
                const char *pinned, Evaluation &evaluation) {
  using Heed = Evaluation::Heed;
  checkOutputsExist(variant, evaluation.call);
  if (evaluation.call.purpose == Call::Purpose::Describe)
    return evaluation.run(variant, variant.candidates.front(), Heed::Nothing);
  auto isEligible = [&](const Candidate &candidate) {
    return (!pinned || candidate.schedule == pinned) && fits(candidate, device);
  };
  return runFastest(variant, isEligible, evaluation) ||
         std::ranges::any_of(variant.candidates, [&](const Candidate &each) {
           return isEligible(each) &&
                  evaluation.run(variant, each, Heed::Assumptions);
         });
}

[[noreturn]] void refuseSchedule(const Variant &variant, const char *pinned) {
  std::set<std::string> names;
  for (const Candidate &candidate : variant.candidates)
    names.insert(candidate.schedule);
  if (names.contains(pinned))
    fail(SSM_INVALID_ARGUMENT, "schedule '", pinned, "' cannot run this call");
  std::string list;
  for (const std::string &name : names)
    list += (list.empty() ? "'" : ", '") + name + "'";
  fail(SSM_INVALID_ARGUMENT, "unknown schedule '", pinned,
       "'; this variant has ", list);
}

} // namespace

bool runsOn(const Variant &variant, const Candidate &candidate,
            const DeviceProperties &device) {
  return runsOn(variant, device.capability) && fits(candidate, device);
}

bool takes(const Variant &variant, const Call &call) {
  return countMisfits(variant, call).has_value();
}

Tier getTier(const Variant &variant, const Candidate &candidate) {
  bool assumes = false;
  for (const Instruction &instruction : candidate.plan.instructions) {
    if (instruction.opcode == Opcode::Estimate)
      return static_cast<Tier>(instruction.immediate);
    assumes |= instruction.opcode == Opcode::Assume;
  }
  // In the first format, the general candidate is the last and assumes nothing.
  return !assumes && &candidate != &variant.candidates.front() &&
                 &candidate == &variant.candidates.back()
             ? Tier::General
             : Tier::Aligned;
}

const char *getArchName(uint32_t capability) {
  if (capability / 10 == 8)
    return capability == 89 ? "sm_89" : capability >= 86 ? "sm_86" : "sm_80";
  if (capability == 90)
    return "sm_90a";
  if (capability / 10 == 10)
    return "sm_100";
  if (capability / 10 == 12)
    return "sm_120";
  fail(SSM_DEVICE_ERROR, "the GPU has compute capability ", capability / 10,
       ".", capability % 10, "; supported are 8.x, 9.0, 10.x and 12.x");
}

void selectCandidate(const Bundle &bundle, const DeviceProperties &device,
                     const char *pinned, Evaluation &evaluation) {
  const Call &call = evaluation.call;
  // The best layout goes first, then the newest architecture.
  using Rank = std::tuple<int, int64_t, const Variant *>;
  std::optional<Rank> tried;
  for (;;) {
    std::optional<Rank> best;
    for (const Variant &variant : bundle.variants) {
      if (!runsOn(variant, device.capability))
        continue;
      std::optional<int> misfits = countMisfits(variant, call);
      if (!misfits)
        continue;
      Rank rank{*misfits, -int64_t{variant.capability}, &variant};
      if ((!tried || rank > *tried) && (!best || rank < *best))
        best = rank;
    }
    if (!best)
      break;
    if (tryVariant(*std::get<2>(*best), device, pinned, evaluation))
      return;
    tried = best;
  }

  if (tried && pinned)
    refuseSchedule(*std::get<2>(*tried), pinned);
  const char *arch =
      device.capability ? getArchName(device.capability) : nullptr;
  fail(SSM_MISSING_VARIANT, call.signature.name,
       tried ? " has a variant for these types and sizes, but no code for "
               "these strides and addresses; pass contiguous tensors with rows "
               "of whole 16-byte vectors, or compile one with: "
             : " has no variant for this call; compile one with: ",
       getCompileCommand(call, bundle.path, arch));
}

} // namespace ssm::runtime
