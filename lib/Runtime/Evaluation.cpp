// Runs a plan's bytecode.

#include "ssm/Runtime/Evaluation.h"

#include "Sizes.h"

#include <algorithm>

namespace ssm::runtime {
namespace {

[[noreturn]] void refuseOverflow() {
  throw TooLarge(SSM_INVALID_ARGUMENT,
                 "the call is too large: its sizes overflow 64-bit arithmetic");
}

int64_t add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a))
    refuseOverflow();
  return a;
}

int64_t subtract(int64_t a, int64_t b) {
  if (__builtin_sub_overflow(a, b, &a))
    refuseOverflow();
  return a;
}

int64_t multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a))
    refuseOverflow();
  return a;
}

// An empty axis may be a divisor; nothing that is launched uses the result.
int64_t divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return multiply(a, b);
  return a / b;
}

int64_t remainder(int64_t a, int64_t b) {
  if (b == 0)
    return a;
  if (b > 0 && a >= 0 && (b & (b - 1)) == 0)
    return a & (b - 1);
  return b == -1 ? 0 : a % b;
}

int64_t ceilDivide(int64_t a, int64_t b) {
  return divide(a, b) + (b != 0 && remainder(a, b) != 0 && (a < 0) == (b < 0));
}

int64_t alignUp(int64_t value) {
  return add(value, workspaceAlignment - 1) & -workspaceAlignment;
}

} // namespace

Evaluation::Evaluation(const Call &call, int64_t processors, void *workspace)
    : call(call), workspace(alignUp(reinterpret_cast<int64_t>(workspace))),
      processors(processors) {}

void Evaluation::start(const Variant &newVariant,
                       const Candidate &newCandidate) {
  variant = &newVariant;
  candidate = &newCandidate;
  workspaceUsed = 0;
  estimate.reset();
  std::copy_n(call.extents.begin(), call.signature.axes.size(),
              extents.begin());
  registers[0] = candidate->plan.instructions[0].immediate;
  next = 1;
}

bool Evaluation::run(const Variant &newVariant, const Candidate &newCandidate,
                     Heed heed) {
  start(newVariant, newCandidate);
  return advance(heed, /*stopsAtEstimate=*/false);
}

bool Evaluation::runToEstimate(const Variant &newVariant,
                               const Candidate &newCandidate) {
  start(newVariant, newCandidate);
  return advance(Heed::Preferences, /*stopsAtEstimate=*/true);
}

void Evaluation::finish() {
  if (estimate)
    advance(Heed::Assumptions, /*stopsAtEstimate=*/false);
}

bool Evaluation::advance(Heed heed, bool stopsAtEstimate) {
  const Plan &plan = candidate->plan;
  for (size_t i = next, size = plan.instructions.size(); i < size; ++i) {
    const Instruction &instruction = plan.instructions[i];
    int64_t a = registers[instruction.a], b = registers[instruction.b];
    int64_t immediate = instruction.immediate, result = 0;
    switch (instruction.opcode) {
    case Opcode::Add:
      result = add(a, b);
      break;
    case Opcode::Subtract:
      result = subtract(a, b);
      break;
    case Opcode::Multiply:
      result = multiply(a, b);
      break;
    case Opcode::Divide:
      result = divide(a, b);
      break;
    case Opcode::CeilDivide:
      result = ceilDivide(a, b);
      break;
    case Opcode::Remainder:
      result = remainder(a, b);
      break;
    case Opcode::Min:
      result = std::min(a, b);
      break;
    case Opcode::Max:
      result = std::max(a, b);
      break;
    case Opcode::And:
      result = a & b;
      break;
    case Opcode::Or:
      result = a | b;
      break;
    case Opcode::Xor:
      result = a ^ b;
      break;
    case Opcode::Equal:
      result = a == b;
      break;
    case Opcode::Less:
      result = a < b;
      break;
    case Opcode::Select:
      result = a ? b : registers[instruction.c];
      break;
    case Opcode::Assume:
      if (!a && heed >= Heed::Assumptions)
        return false;
      break;
    case Opcode::Prefer:
      if (!a && heed >= Heed::Preferences)
        return false;
      break;
    case Opcode::Estimate:
      estimate = {a, static_cast<Tier>(immediate)};
      registers[i] = 0;
      next = i + 1;
      if (stopsAtEstimate)
        return true;
      break;
    case Opcode::Workspace:
      result = takeWorkspace(a);
      break;
    case Opcode::Processors:
      result = processors;
      break;
    case Opcode::Constant:
      result = immediate;
      break;
    case Opcode::Require:
      if (!a)
        fail(SSM_INVALID_ARGUMENT, plan.messages[immediate],
             describeSizes(call, plan, instruction.a));
      break;
    case Opcode::Extent:
      result = getExtent(immediate);
      break;
    case Opcode::Define:
      define(immediate, instruction.a);
      break;
    case Opcode::Address:
    case Opcode::Scalar:
      result = call.arguments[immediate].value;
      break;
    case Opcode::Stride:
      result = getStride(immediate / SSM_MAX_RANK, immediate % SSM_MAX_RANK);
      break;
    }
    registers[i] = result;
  }
  if (heed != Heed::Nothing)
    checkGrids();
  if (call.purpose == Call::Purpose::Run)
    checkTensorMaps();
  return true;
}

int64_t Evaluation::getExtent(size_t axis) const {
  if (extents[axis] < 0)
    fail(SSM_INVALID_ARGUMENT, "no argument gives the extent of axis ",
         call.signature.axes[axis].name);
  return extents[axis];
}

void Evaluation::define(size_t axis, Register value) {
  int64_t extent = registers[value];
  const std::string &name = call.signature.axes[axis].name;
  if (call.extents[axis] >= 0 && call.extents[axis] != extent)
    fail(SSM_INVALID_ARGUMENT, "argument '",
         call.signature.parameters[call.namedBy[axis]].name, "' has ", name,
         " = ", call.extents[axis], "; expected ", extent,
         describeSizes(call, candidate->plan, value));
  if (extent < 0 || extent > maxExtent)
    fail(SSM_INVALID_ARGUMENT, "axis ", name, " would have extent ", extent,
         "; it must lie between 0 and ", maxExtent,
         describeSizes(call, candidate->plan, value));
  extents[axis] = extent;
}

int64_t Evaluation::getStride(size_t index, size_t dimension) const {
  if (call.arguments[index].isGiven())
    return call.arguments[index].strides[dimension];
  ssm_output output = describeOutput(index);
  return output.shape[dimension] > 1 ? output.strides[dimension] : 0;
}

int64_t Evaluation::takeWorkspace(int64_t bytes) {
  int64_t address = add(workspace, workspaceUsed);
  workspaceUsed = alignUp(add(workspaceUsed, std::max<int64_t>(bytes, 0)));
  return address;
}

void Evaluation::checkGrids() const {
  for (const Launch &launch : candidate->plan.launches)
    if (int64_t blocks = registers[launch.blocks]; blocks > INT32_MAX)
      fail(SSM_INVALID_ARGUMENT, "the call is too large: it needs ", blocks,
           " blocks, and the limit is ", INT32_MAX,
           describeSizes(call, candidate->plan, launch.blocks));
}

TensorMapDescription Evaluation::describeTensorMap(const Launch &launch,
                                                   const TensorMap &map) const {
  TensorMapDescription description{
      .address =
          static_cast<uint64_t>(registers[launch.arguments[map.argument]]),
      .rank = static_cast<uint8_t>(map.dimensions.size()),
      .elementBytes = map.elementBytes,
      .swizzleBytes = map.swizzleBytes};
  for (size_t d = 0; d < map.dimensions.size(); ++d) {
    const TensorMapDimension &dimension = map.dimensions[d];
    description.extents[d] = registers[dimension.extent];
    description.strides[d] = d ? registers[dimension.stride] : map.elementBytes;
    description.box[d] = dimension.box;
  }
  return description;
}

// These are the driver's limits. A plan should assume them, so that another
// candidate takes a call that breaks one.
void Evaluation::checkTensorMaps() const {
  auto require = [](bool holds, const char *what, uint64_t value,
                    const char *rule) {
    if (!holds)
      fail(SSM_INVALID_ARGUMENT, "a tensor map has ", what,
           static_cast<int64_t>(value), "; it must be ", rule);
  };
  for (const Launch &launch : candidate->plan.launches) {
    if (registers[launch.blocks] <= 0)
      continue;
    for (const TensorMap &stored : launch.tensorMaps) {
      TensorMapDescription map = describeTensorMap(launch, stored);
      if (map.isEmpty())
        continue;
      require(map.address % 16 == 0, "the address ", map.address,
              "a multiple of 16");
      for (size_t d = 0; d < map.rank; ++d) {
        require(map.extents[d] <= uint64_t{1} << 32, "an extent of ",
                map.extents[d], "from 0 to 2^32");
        require(d == 0 || (map.strides[d] % 16 == 0 && !(map.strides[d] >> 40)),
                "a byte stride of ", map.strides[d],
                "a multiple of 16 from 0 to below 2^40");
      }
    }
  }
}

ssm_output Evaluation::describeOutput(size_t index) const {
  const std::vector<uint8_t> &axes = call.signature.parameters[index].axes;
  const Binding &binding = variant->bindings[index];
  ssm_output output{getDataType(binding.storage),
                    static_cast<int32_t>(axes.size())};
  int64_t stride = 1;
  auto place = [&](int d) {
    output.shape[d] = getExtent(axes[d]);
    output.strides[d] = stride;
    stride = multiply(stride, std::max<int64_t>(output.shape[d], 1));
  };
  if (binding.contiguous >= 0)
    place(binding.contiguous);
  for (int d = output.rank - 1; d >= 0; --d)
    if (d != binding.contiguous)
      place(d);
  return output;
}

} // namespace ssm::runtime
