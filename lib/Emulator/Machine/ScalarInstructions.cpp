// Special registers, conversions and maths. An approximate instruction gives
// the host library's result, which is within the error that PTX allows it.

#include "FloatFormats.h"
#include "Machine.h"
#include "llvm/ADT/StringMap.h"

#include <limits>

using llvm::Error;

namespace mlir::ssm::emulator {
namespace {

template <auto read>
Error readRegister(Thread &thread, Site &) {
  thread.setResult<uint32_t>(0, read(thread));
  return Error::success();
}

uint32_t getThreadId(Thread &thread) { return thread.id; }
uint32_t getLaneId(Thread &thread) { return thread.id % warpSize; }
uint32_t getBlockId(Thread &thread) { return thread.block->index; }
uint32_t getBlockSize(Thread &thread) { return thread.block->threads.size(); }
uint32_t getGridSize(Thread &thread) {
  return thread.block->grid.launch.blocks;
}

/// The first operand goes to the upper half.
template <uint32_t (*narrow)(float)>
Error convertPair(Thread &thread, Site &) {
  thread.setResult(0, narrow(thread.getOperand<float>(0)) << 16 |
                          narrow(thread.getOperand<float>(1)));
  return Error::success();
}

constexpr Instruction instructions[] = {
    {"read.ptx.sreg.tid.x", readRegister<getThreadId>},
    {"read.ptx.sreg.laneid", readRegister<getLaneId>},
    {"read.ptx.sreg.ctaid.x", readRegister<getBlockId>},
    {"read.ptx.sreg.ntid.x", readRegister<getBlockSize>},
    {"read.ptx.sreg.nctaid.x", readRegister<getGridSize>},
    {"ff2bf16x2.rn", convertPair<narrowToBF16>},
    {"ff2f16x2.rn", convertPair<narrowToF16>},
};

float flush(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value)
                                                : value;
}

template <float (*function)(float)>
float flushing(float value) {
  return flush(function(flush(value)));
}

float reciprocal(float value) { return 1 / value; }
float reciprocalRoot(float value) { return 1 / std::sqrt(value); }

template <bool flushes>
float divideApproximately(float lhs, float rhs) {
  // The reciprocal of a divisor above 2^126 is denormal, and counts as zero.
  if (flushes)
    return flush(flush(lhs) * flushing<reciprocal>(rhs));
  return std::fabs(rhs) > 0x1p126F ? lhs * std::copysign(0.0F, rhs) : lhs / rhs;
}

// PTX orders -0 before +0.
template <bool propagatesNaN>
float minimum(float lhs, float rhs) {
  if (propagatesNaN && std::isunordered(lhs, rhs))
    return lhs + rhs;
  return lhs < rhs || std::isnan(rhs) || (lhs == rhs && std::signbit(lhs))
             ? lhs
             : rhs;
}

template <bool propagatesNaN>
float maximum(float lhs, float rhs) {
  return -minimum<propagatesNaN>(-lhs, -rhs);
}

/// PTX saturates, and turns NaN into 0.
template <typename Integer>
Integer convertToInteger(float value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value))
    return 0;
  if (value <= static_cast<float>(Limits::min()))
    return Limits::min();
  return value >= static_cast<float>(Limits::max())
             ? Limits::max()
             : static_cast<Integer>(value);
}

float convertFromUnsigned(uint64_t value) { return static_cast<float>(value); }

/// Picks four of eight bytes; a selector's top bit spreads the byte's sign.
uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (unsigned index = 0; index < 4; ++index) {
    unsigned selector = selectors >> 4 * index;
    uint32_t byte = bytes >> 8 * (selector & 7) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * index;
  }
  return result;
}

template <typename Function>
uintptr_t address(Function *function) {
  return reinterpret_cast<uintptr_t>(function);
}

} // namespace

llvm::ArrayRef<Instruction> getScalarInstructions() { return instructions; }

uintptr_t lookupScalarFunction(llvm::StringRef name) {
  static const llvm::StringMap<uintptr_t> functions = {
      {"llvm.nvvm.ex2.approx", address(exp2f)},
      {"llvm.nvvm.ex2.approx.ftz", address(flushing<exp2f>)},
      {"llvm.nvvm.lg2.approx.f", address(log2f)},
      {"llvm.nvvm.lg2.approx.ftz.f", address(flushing<log2f>)},
      {"llvm.nvvm.sin.approx.f", address(sinf)},
      {"llvm.nvvm.sin.approx.ftz.f", address(flushing<sinf>)},
      {"llvm.nvvm.cos.approx.f", address(cosf)},
      {"llvm.nvvm.cos.approx.ftz.f", address(flushing<cosf>)},
      {"llvm.nvvm.sqrt.rn.f", address(sqrtf)},
      {"llvm.nvvm.sqrt.approx.f", address(sqrtf)},
      {"llvm.nvvm.sqrt.approx.ftz.f", address(flushing<sqrtf>)},
      {"llvm.nvvm.rsqrt.approx.f", address(reciprocalRoot)},
      {"llvm.nvvm.rsqrt.approx.ftz.f", address(flushing<reciprocalRoot>)},
      {"llvm.nvvm.rcp.rn.f", address(reciprocal)},
      {"llvm.nvvm.rcp.approx.ftz.f", address(flushing<reciprocal>)},
      {"llvm.nvvm.div.approx.f", address(divideApproximately<false>)},
      {"llvm.nvvm.div.approx.ftz.f", address(divideApproximately<true>)},
      {"llvm.nvvm.f2tf32.rna", address(narrowToTF32<true>)},
      {"llvm.nvvm.f2tf32.rn", address(narrowToTF32<false>)},
      {"llvm.nvvm.prmt", address(permuteBytes)},
      {"llvm.ceil", address(ceilf)},
      {"llvm.copysign", address(copysignf)},
      {"llvm.cos", address(cosf)},
      {"llvm.fabs", address(fabsf)},
      {"llvm.floor", address(floorf)},
      {"llvm.fma", address(fmaf)},
      {"llvm.fmuladd", address(fmaf)},
      {"llvm.maximum", address(maximum<true>)},
      {"llvm.maxnum", address(maximum<false>)},
      {"llvm.minimum", address(minimum<true>)},
      {"llvm.minnum", address(minimum<false>)},
      {"llvm.nearbyint", address(rintf)},
      {"llvm.rint", address(rintf)},
      {"llvm.round", address(roundf)},
      {"llvm.roundeven", address(rintf)},
      {"llvm.sin", address(sinf)},
      {"llvm.sqrt", address(sqrtf)},
      {"llvm.tanh", address(tanhf)},
      {"llvm.trunc", address(truncf)},
      {"frem", address(fmodf)},
      {"fptosi.i32", address(convertToInteger<int32_t>)},
      {"fptosi.i64", address(convertToInteger<int64_t>)},
      {"fptoui.i32", address(convertToInteger<uint32_t>)},
      {"fptoui.i64", address(convertToInteger<uint64_t>)},
      {"uitofp", address(convertFromUnsigned)},
      {"widen.f16", address(widenF16)},
      {"narrow.f16", address(narrowToF16)},
      {"narrow.bf16", address(narrowToBF16)},
  };
  return functions.lookup(name);
}

} // namespace mlir::ssm::emulator
