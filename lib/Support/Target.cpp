#include "ssm/Support/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir::ssm;

llvm::ArrayRef<Target> Target::all() {
  static constexpr Target targets[] = {
      {"sm_80", 80, 166912},  {"sm_86", 86, 101376},   {"sm_89", 89, 101376},
      {"sm_90a", 90, 232448}, {"sm_100", 100, 232448}, {"sm_120", 120, 101376}};
  return targets;
}

llvm::Expected<Target> Target::lookup(llvm::StringRef name) {
  for (const Target &target : all())
    if (target.name == name)
      return target;
  auto names = llvm::map_range(all(), [](const Target &t) { return t.name; });
  return llvm::createStringError("unknown architecture '" + name +
                                 "'; expected one of " +
                                 llvm::join(names, ", "));
}
