#include "HostScalars.h"

#include "Machine/Instruction.h"
#include "llvm/IR/IntrinsicInst.h"

namespace mlir::ssm::emulator {

using llvm::Type;
using llvm::Value;

using Opcode = llvm::Instruction;

llvm::SmallVector<Type *, 4> HostScalarBuilder::getPartTypes(Type *type) {
  llvm::SmallVector<Type *, 4> types;
  auto repeat = [&](Type *element, uint64_t count) {
    for (uint64_t index = 0; index < count; ++index)
      types.append(getPartTypes(element));
  };
  if (auto *vector = llvm::dyn_cast<llvm::FixedVectorType>(type))
    repeat(vector->getElementType(), vector->getNumElements());
  else if (type->isArrayTy())
    repeat(type->getArrayElementType(), type->getArrayNumElements());
  else if (type->isStructTy())
    for (Type *member : type->subtypes())
      repeat(member, 1);
  else if (type->isPointerTy())
    types.push_back(getInt64Ty());
  else if (!type->isVoidTy())
    types.push_back(type->is16bitFPTy() ? getInt16Ty() : type);
  return types;
}

Value *HostScalarBuilder::callHost(uintptr_t function, Type *result,
                                   llvm::ArrayRef<Value *> arguments) {
  llvm::SmallVector<Type *> types;
  for (Value *argument : arguments)
    types.push_back(argument->getType());
  return CreateCall(llvm::FunctionType::get(result, types, false),
                    CreateIntToPtr(getInt64(function), getPtrTy()), arguments);
}

// Only a select of 32 or 64 integer bits needs no branch on every host.
Value *HostScalarBuilder::choose(Value *condition, Value *ifTrue,
                                 Value *ifFalse) {
  Type *type = ifTrue->getType();
  unsigned bits = type->getScalarSizeInBits();
  auto extend = [&](Value *value) {
    return CreateZExt(CreateBitCast(value, getIntNTy(bits)),
                      getIntNTy(std::max(bits, 32U)));
  };
  Value *chosen = CreateSelect(condition, extend(ifTrue), extend(ifFalse));
  return CreateBitCast(CreateTrunc(chosen, getIntNTy(bits)), type);
}

Parts HostScalarBuilder::repack(const Parts &parts,
                                llvm::ArrayRef<Type *> types) {
  unsigned fromBits = parts.front()->getType()->getScalarSizeInBits();
  unsigned toBits = types.front()->getScalarSizeInBits();
  auto getBits = [&](size_t part) {
    return CreateBitCast(parts[part], getIntNTy(fromBits));
  };
  Parts results;
  for (auto [index, type] : llvm::enumerate(types)) {
    size_t first = index * toBits / fromBits;
    Value *bits = getBits(first);
    if (size_t shift = index * toBits % fromBits)
      bits = CreateLShr(bits, shift);
    bits = CreateZExtOrTrunc(bits, getIntNTy(toBits));
    for (size_t next = 1; next < toBits / fromBits; ++next)
      bits = CreateOr(
          bits, CreateShl(CreateZExt(getBits(first + next), getIntNTy(toBits)),
                          next * fromBits));
    results.push_back(CreateBitCast(bits, type));
  }
  return results;
}

Value *HostScalarBuilder::widen(Value *value, Type *deviceType) {
  if (!deviceType->is16bitFPTy())
    return value;
  value = CreateZExt(value, getInt32Ty());
  if (deviceType->isBFloatTy())
    return CreateBitCast(CreateShl(value, 16), getFloatTy());
  return callHost(lookupScalarFunction("widen.f16"), getFloatTy(), value);
}

Value *HostScalarBuilder::narrow(Value *value, Type *deviceType) {
  if (!deviceType->is16bitFPTy())
    return value;
  uintptr_t function = lookupScalarFunction(
      deviceType->isBFloatTy() ? "narrow.bf16" : "narrow.f16");
  return CreateTrunc(callHost(function, getInt32Ty(), value), getInt16Ty());
}

Value *HostScalarBuilder::emulateLane(llvm::Instruction &instruction,
                                      Parts operands) {
  if (llvm::isa<llvm::SelectInst>(instruction))
    return choose(operands[0], operands[1], operands[2]);
  for (auto [operand, original] : llvm::zip(operands, instruction.operands())) {
    if (original->getType()->getScalarType()->isDoubleTy())
      return nullptr;
    operand = widen(operand, original->getType()->getScalarType());
  }
  Type *type = instruction.getType()->getScalarType();
  if (type->isDoubleTy())
    return nullptr;
  Value *result = emulateWidened(
      instruction, operands,
      type->is16bitFPTy() ? getFloatTy() : getPartTypes(type).front());
  return result ? narrow(result, type) : nullptr;
}

Value *HostScalarBuilder::emulateWidened(llvm::Instruction &instruction,
                                         const Parts &operands, Type *type) {
  if (auto *binary = llvm::dyn_cast<llvm::BinaryOperator>(&instruction)) {
    if (binary->isIntDivRem())
      return emulateDivision(binary->getOpcode(), operands[0], operands[1]);
    if (binary->getOpcode() == Opcode::FRem)
      return callHost(lookupScalarFunction("frem"), type, operands);
    return CreateBinOp(binary->getOpcode(), operands[0], operands[1]);
  }
  if (auto *compare = llvm::dyn_cast<llvm::CmpInst>(&instruction))
    return CreateCmp(compare->getPredicate(), operands[0], operands[1]);
  if (auto *cast = llvm::dyn_cast<llvm::CastInst>(&instruction))
    return emulateCast(cast->getOpcode(), operands[0], type);
  if (auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction))
    return emulateIntrinsic(call->getIntrinsicID(), operands, type);
  if (instruction.getOpcode() == Opcode::FNeg)
    return CreateFNeg(operands[0]);
  return nullptr;
}

// A GPU does not trap on a divisor of 0, nor on overflow. The result of the
// first is unspecified; here it is all ones.
Value *HostScalarBuilder::emulateDivision(Opcode::BinaryOps opcode, Value *lhs,
                                          Value *rhs) {
  auto *constant = llvm::dyn_cast<llvm::ConstantInt>(rhs);
  if (constant && constant->getValue().isStrictlyPositive())
    return CreateBinOp(opcode, lhs, rhs);
  auto *type = llvm::cast<llvm::IntegerType>(lhs->getType());
  Value *ones = llvm::Constant::getAllOnesValue(type);
  Value *byZero = CreateIsNull(rhs), *traps = byZero;
  if (opcode == Opcode::SDiv || opcode == Opcode::SRem) {
    Value *least = getInt(llvm::APInt::getSignedMinValue(type->getBitWidth()));
    traps = CreateOr(
        traps, CreateAnd(CreateICmpEQ(lhs, least), CreateICmpEQ(rhs, ones)));
  }
  Value *divisor = choose(traps, llvm::ConstantInt::get(type, 1), rhs);
  return choose(byZero, ones, CreateBinOp(opcode, lhs, divisor));
}

Value *HostScalarBuilder::emulateCast(Opcode::CastOps opcode, Value *value,
                                      Type *type) {
  switch (opcode) {
  case Opcode::FPExt:
  case Opcode::FPTrunc:
    return value;
  case Opcode::PtrToInt:
  case Opcode::IntToPtr:
    return CreateZExtOrTrunc(value, type);
  case Opcode::SIToFP:
    return CreateSIToFP(CreateSExt(value, getInt64Ty()), type);
  case Opcode::UIToFP:
    return callHost(lookupScalarFunction("uitofp"), type,
                    CreateZExt(value, getInt64Ty()));
  case Opcode::FPToSI:
  case Opcode::FPToUI: {
    unsigned bits = type->getScalarSizeInBits() > 32 ? 64 : 32;
    uintptr_t function = lookupScalarFunction(
        (Opcode::getOpcodeName(opcode) + (".i" + llvm::Twine(bits))).str());
    return CreateTrunc(callHost(function, getIntNTy(bits), value), type);
  }
  case Opcode::Trunc:
  case Opcode::ZExt:
  case Opcode::SExt:
    return CreateCast(opcode, value, type);
  default:
    return nullptr;
  }
}

Value *HostScalarBuilder::emulateIntrinsic(llvm::Intrinsic::ID id,
                                           const Parts &operands, Type *type) {
  if (uintptr_t host = lookupScalarFunction(llvm::Intrinsic::getBaseName(id)))
    return callHost(host, type, operands);
  switch (id) {
  case llvm::Intrinsic::smin:
  case llvm::Intrinsic::smax:
  case llvm::Intrinsic::umin:
  case llvm::Intrinsic::umax:
    return choose(CreateICmp(llvm::MinMaxIntrinsic::getPredicate(id),
                             operands[0], operands[1]),
                  operands[0], operands[1]);
  case llvm::Intrinsic::fptosi_sat:
    return emulateCast(Opcode::FPToSI, operands[0], type);
  case llvm::Intrinsic::fptoui_sat:
    return emulateCast(Opcode::FPToUI, operands[0], type);
  case llvm::Intrinsic::abs:
  case llvm::Intrinsic::bitreverse:
  case llvm::Intrinsic::ctlz:
  case llvm::Intrinsic::ctpop:
  case llvm::Intrinsic::cttz:
  case llvm::Intrinsic::fshl:
  case llvm::Intrinsic::fshr:
  case llvm::Intrinsic::is_fpclass:
    return CreateIntrinsic(type, id, operands);
  default:
    return nullptr;
  }
}

} // namespace mlir::ssm::emulator
