// Tells which arguments have the sizes that a call is refused for.

#ifndef SSM_LIB_RUNTIME_SIZES_H
#define SSM_LIB_RUNTIME_SIZES_H

#include "ssm/Runtime/Call.h"
#include "ssm/Runtime/Error.h"

namespace ssm::runtime {

/// An overflow, which any of the call's sizes may have had a part in.
struct TooLarge : Error {
  using Error::Error;
};

/// Each gives clauses to end a message with: "; 'x' has h = 6; 'B' has g = 4".

/// The extents and scalars from which `plan` computes `result`.
std::string describeSizes(const Call &call, const Plan &plan, Register result);

/// Every extent of the call.
std::string describeSizes(const Call &call);

} // namespace ssm::runtime

#endif // SSM_LIB_RUNTIME_SIZES_H
