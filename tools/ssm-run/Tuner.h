#ifndef SSM_TOOLS_SSM_RUN_TUNER_H
#define SSM_TOOLS_SSM_RUN_TUNER_H

#include "ssm/Driver/Arguments.h"

namespace mlir::ssm {

/// Searches the first GPU for a faster schedule of the strategy that this call
/// picks, and saves it. `options.schedule` changes where the search starts.
void tune(const Source &source, const CompileOptions &options,
          Arguments arguments, unsigned maxTrials);

} // namespace mlir::ssm

#endif // SSM_TOOLS_SSM_RUN_TUNER_H
