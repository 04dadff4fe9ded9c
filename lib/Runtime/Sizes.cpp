#include "Sizes.h"

#include <bitset>

namespace ssm::runtime {

using Axes = std::bitset<maxAxes>;
using Scalars = std::bitset<maxParameters>;

static std::string describe(const Call &call, Axes axes, Scalars scalars) {
  std::ostringstream text;
  for (size_t i = 0; i < call.signature.parameters.size(); ++i) {
    const Parameter &parameter = call.signature.parameters[i];
    if (scalars[i] && parameter.element != SSM_ELEMENT_FLOAT)
      text << "; '" << parameter.name << "' is " << call.arguments[i].value;
    bool isNamed = false;
    for (uint8_t axis : parameter.axes) {
      if (!axes[axis] || call.extents[axis] < 0 || call.namedBy[axis] != i)
        continue;
      text << (isNamed ? ", " : "; '" + parameter.name + "' has ")
           << call.signature.axes[axis].name << " = " << call.extents[axis];
      axes.reset(axis);
      isNamed = true;
    }
  }
  return text.str();
}

std::string describeSizes(const Call &call, const Plan &plan, Register result) {
  std::bitset<maxInstructions> needed;
  Axes axes;
  Scalars scalars;
  needed.set(result);
  // Operands name earlier instructions, so one sweep finds them all.
  for (size_t i = result; i > 0; --i) {
    if (!needed[i])
      continue;
    const Instruction &instruction = plan.instructions[i];
    needed.set(instruction.a).set(instruction.b).set(instruction.c);
    if (instruction.opcode == Opcode::Extent)
      axes.set(instruction.immediate);
    if (instruction.opcode == Opcode::Scalar)
      scalars.set(instruction.immediate);
  }
  return describe(call, axes, scalars);
}

std::string describeSizes(const Call &call) {
  return describe(call, Axes().set(), {});
}

} // namespace ssm::runtime
