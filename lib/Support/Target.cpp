#include "ssm/Support/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir::ssm;

llvm::ArrayRef<Target> Target::all() {
  // The cards are the A100, RTX 3090, RTX 4090, H100, B200 and RTX 5090.
  static constexpr Target targets[] = {
      {"sm_80", 80, 166912, 64, 32, 108, 1410, 11.5, 1024},
      {"sm_86", 86, 101376, 48, 16, 82, 1700, 6, 256},
      {"sm_89", 89, 101376, 48, 24, 128, 2500, 2.9, 256},
      {"sm_90a", 90, 232448, 64, 32, 132, 1750, 13, 1400},
      {"sm_100", 100, 232448, 64, 32, 148, 1900, 24, 1400},
      {"sm_120", 120, 101376, 48, 24, 170, 2400, 3.9, 256}};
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
