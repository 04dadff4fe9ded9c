#ifndef SSM_LIB_EMULATOR_HOSTSCALARS_H
#define SSM_LIB_EMULATOR_HOSTSCALARS_H

#include "llvm/IR/IRBuilder.h"

namespace mlir::ssm::emulator {

/// The host scalars that stand for one device value.
using Parts = llvm::SmallVector<llvm::Value *, 4>;

/// Builds host code for a GPU's scalar operations, from instructions that
/// LLVM's fast instruction selector knows. One that it does not know sends the
/// rest of its basic block to the slow selector.
///
/// On the host a pointer is an `i64`, and a 16-bit float an `i16`.
class HostScalarBuilder : public llvm::IRBuilder<> {
public:
  using llvm::IRBuilder<>::IRBuilder;

  /// The host types of the scalars in a device type.
  llvm::SmallVector<llvm::Type *, 4> getPartTypes(llvm::Type *type);

  /// One lane of an elementwise device instruction, or null if it is not one
  /// that can be emulated.
  llvm::Value *emulateLane(llvm::Instruction &instruction, Parts operands);

  /// The same bits as `parts`, in parts of the given types.
  Parts repack(const Parts &parts, llvm::ArrayRef<llvm::Type *> types);

  llvm::Value *choose(llvm::Value *condition, llvm::Value *ifTrue,
                      llvm::Value *ifFalse);

  llvm::Value *callHost(uintptr_t function, llvm::Type *result,
                        llvm::ArrayRef<llvm::Value *> arguments);

private:
  llvm::Value *widen(llvm::Value *value, llvm::Type *deviceType);
  llvm::Value *narrow(llvm::Value *value, llvm::Type *deviceType);
  llvm::Value *emulateWidened(llvm::Instruction &instruction,
                              const Parts &operands, llvm::Type *type);
  llvm::Value *emulateDivision(llvm::Instruction::BinaryOps opcode,
                               llvm::Value *lhs, llvm::Value *rhs);
  llvm::Value *emulateCast(llvm::Instruction::CastOps opcode,
                           llvm::Value *value, llvm::Type *type);
  llvm::Value *emulateIntrinsic(llvm::Intrinsic::ID id, const Parts &operands,
                                llvm::Type *type);
};

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_HOSTSCALARS_H
