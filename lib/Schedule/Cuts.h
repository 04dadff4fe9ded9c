// What a walk that is split into segments passes between them.

#ifndef SSM_LIB_SCHEDULE_CUTS_H
#define SSM_LIB_SCHEDULE_CUTS_H

#include "Splitting.h"

namespace mlir::ssm {

/// Moves values between segments and the cuts that part them, by ops ahead of
/// the walk. Cut `c` lies between segments `c` and `c + 1`.
class Cuts {
public:
  Cuts(WalkOpInterface walk, Split split, AxisTable &table);

  /// At each cut, the `value` of the segment that the walk leaves there.
  Value fromSegments(Value value);
  /// In each segment, the `value` of the cut at which the walk enters it.
  Value toSegments(Value value, Value inFirst);

  StringAttr axis;

private:
  Value buildCut(bool isBelow);
  Scratch allocate(Value value, StringAttr along);

  StringAttr block;
  bool reverse;
  AxisTable &table;
  FoldingBuilder b;
};

/// Has the segment that ends a split walk store its `last` state, and the users
/// load that.
void passOnLastState(Value last, Split split, AxisTable &table);

/// Makes the users of a split walk's `last` state see that of the last segment
/// alone. All other ops along the axis must have been split.
void keepLastState(Value last, Split split, AxisTable &table);

} // namespace mlir::ssm

#endif // SSM_LIB_SCHEDULE_CUTS_H
