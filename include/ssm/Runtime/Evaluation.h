#ifndef SSM_RUNTIME_EVALUATION_H
#define SSM_RUNTIME_EVALUATION_H

#include "ssm/Runtime/Call.h"
#include "ssm/Runtime/TensorMap.h"

#include <optional>

namespace ssm::runtime {

inline constexpr int64_t workspaceAlignment = 256;

/// The values that one candidate's plan takes in one call.
class Evaluation {
public:
  /// Which of a plan's conditions can pass it over.
  enum class Heed : uint8_t { Nothing, Assumptions, Preferences };

  Evaluation(const Call &call, int64_t processors, void *workspace);

  /// False if a heeded condition fails. Throws if the plan refuses the call.
  bool run(const Variant &variant, const Candidate &candidate, Heed heed);

  /// Runs the plan only as far as its estimate, heeding every condition.
  bool runToEstimate(const Variant &variant, const Candidate &candidate);
  /// Runs the rest of it.
  void finish();

  /// A dense tensor for that output.
  ssm_output describeOutput(size_t index) const;

  TensorMapDescription describeTensorMap(const Launch &launch,
                                         const TensorMap &map) const;

  /// The bytes to ask of the caller, whose workspace may have any alignment.
  int64_t getWorkspaceSize() const {
    return workspaceUsed ? workspaceUsed + workspaceAlignment - 1 : 0;
  }

  const Call &call;
  const Variant *variant = nullptr;
  const Candidate *candidate = nullptr;
  /// The aligned start of the workspace, and the bytes that are used from it.
  int64_t workspace;
  int64_t workspaceUsed = 0;
  std::array<int64_t, maxInstructions> registers;

  struct Estimate {
    int64_t nanoseconds;
    Tier tier;
  };
  /// Plans of the first format have none.
  std::optional<Estimate> estimate;

private:
  void start(const Variant &variant, const Candidate &candidate);
  bool advance(Heed heed, bool stopsAtEstimate);
  int64_t getExtent(size_t axis) const;
  void define(size_t axis, Register value);
  int64_t getStride(size_t index, size_t dimension) const;
  int64_t takeWorkspace(int64_t bytes);
  void checkGrids() const;
  void checkTensorMaps() const;

  int64_t processors;
  /// The next instruction.
  size_t next = 0;
  std::array<int64_t, maxAxes> extents;
};

} // namespace ssm::runtime

#endif // SSM_RUNTIME_EVALUATION_H
