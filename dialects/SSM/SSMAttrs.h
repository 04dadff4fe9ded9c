// The dialect's attributes, which the lower dialects use too.

#ifndef SSM_SSMATTRS_H
#define SSM_SSMATTRS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

namespace mlir::ssm {
struct Schedule;
} // namespace mlir::ssm

#include "SSM/SSMEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "SSM/SSMAttrs.h.inc"

namespace mlir::ssm {

/// An op's schedule, as its words in quotes. It may be missing.
ParseResult parseSchedule(AsmParser &parser, ScheduleAttr &schedule);
void printSchedule(AsmPrinter &printer, Operation *, ScheduleAttr schedule);

} // namespace mlir::ssm

#endif // SSM_SSMATTRS_H
