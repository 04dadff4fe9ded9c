#ifndef SSM_SCHEDULE_REDUCTIONS_H
#define SSM_SCHEDULE_REDUCTIONS_H

#include "SSM/SSMOps.h"

#include <limits>

namespace mlir::ssm {

inline float getIdentity(ReduceKind kind) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (kind == ReduceKind::Add)
    return 0;
  return kind == ReduceKind::Max ? -infinity : infinity;
}

/// Combines two partial results of a reduction.
inline Value buildCombination(ImplicitLocOpBuilder &builder, ReduceKind kind,
                              Value a, Value b) {
  if (kind == ReduceKind::Add)
    return arith::AddFOp::create(builder, a, b, arith::FastMathFlags::contract);
  if (kind == ReduceKind::Max)
    return arith::MaximumFOp::create(builder, a, b);
  return arith::MinimumFOp::create(builder, a, b);
}

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_REDUCTIONS_H
