#include "LowerVariant.h"

#include "ssm/Driver/Tuning.h"
#include "ssm/Schedule/Residuals.h"

#include <future>

namespace mlir::ssm {

static Words findTunedSchedules(Session &session, const std::string &kernel,
                                const Words &bindings,
                                const CompileOptions &options) {
  Words schedules;
  std::vector<TunedSchedule> saved =
      loadTuning(kernel, options.architecture.str());
  std::string variant = saved.empty() ? "" : session.describeVariant(bindings);
  for (const TunedSchedule &tuned : saved)
    if (tuned.variant == variant)
      schedules.push_back(tuned.schedule);
  if (!options.tuned.empty())
    schedules.push_back(options.tuned);
  return schedules;
}

static std::vector<OwnedCandidate> lowerAll(const Source &source,
                                            ArrayRef<Recipe> recipes,
                                            const LoweringOptions &options) {
  auto lower = [&](size_t index) -> std::optional<OwnedCandidate> {
    auto session = std::make_unique<Session>(source);
    if (!session->lower(options, recipes[index], /*isNeeded=*/index == 0))
      return std::nullopt;
    return OwnedCandidate{session->findLoweredCandidates().front(),
                          std::move(session)};
  };
  std::vector<std::future<std::optional<OwnedCandidate>>> started;
  for (size_t index = 0; index < recipes.size(); ++index)
    started.push_back(std::async(std::launch::async, lower, index));
  std::vector<OwnedCandidate> candidates;
  for (auto &result : started)
    if (std::optional<OwnedCandidate> candidate = result.get())
      candidates.push_back(std::move(*candidate));
  return candidates;
}

std::vector<OwnedCandidate> lowerVariant(const Source &source,
                                         const CompileOptions &options) {
  Session session(source);
  std::vector<OwnedCandidate> candidates;
  if (size_t count = session.findLoweredCandidates().size()) {
    if (!options.schedule.empty())
      runtime::fail(SSM_COMPILE_ERROR,
                    "a kernel that is already lowered takes no schedule");
    for (size_t i = 0; i < count; ++i) {
      auto own = std::make_unique<Session>(source);
      candidates.push_back({own->findLoweredCandidates()[i], std::move(own)});
    }
    return candidates;
  }

  LoweringOptions lowering{.bindings = options.bindings,
                           .target = options.architecture.lowered,
                           .backward = source.signature.backward,
                           .schedule = options.schedule,
                           .anyStrides = options.anyStrides,
                           .residuals = source.hasResiduals};
  if (source.hasResiduals)
    llvm::erase_if(lowering.bindings, [](StringRef word) {
      return getBoundName(word) == residualsName;
    });
  if (options.schedule.empty())
    lowering.tuned = findTunedSchedules(session, source.signature.name,
                                        lowering.bindings, options);
  try {
    return lowerAll(source, session.listCandidates(lowering), lowering);
  } catch (const runtime::Error &) {
    if (lowering.tuned.empty())
      throw;
  }
  // The kernel or the compiler may have changed since they were saved.
  lowering.tuned.clear();
  candidates =
      lowerAll(source, Session(source).listCandidates(lowering), lowering);
  candidates.front().session->warn(
      "the tuned schedules no longer compile, and are ignored");
  return candidates;
}

} // namespace mlir::ssm
