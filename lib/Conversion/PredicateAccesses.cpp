#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Conversion/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_PREDICATEACCESSESPASS
#include "ssm/Conversion/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;

namespace {
/// The parts of one `ld` or `st`. Its operands are the registers, and then the
/// predicate and the address.
class Instruction {
public:
  Instruction(Operation *op, VectorType type, Value pointer, Value mask)
      : b(op->getLoc(), op), type(type), count(type.getNumElements()),
        width(type.getElementTypeBitWidth()),
        // PTX has no 8-bit registers.
        word(b.getIntegerType(std::max(width, 16U))), pointer(pointer),
        isShared(
            cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace() ==
            static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared)),
        mask(mask) {}

  Value buildLoad(Value fallback);
  void buildStore(Value data);

private:
  Value getIndex(int64_t index) {
    return LLVM::ConstantOp::create(b, b.getI32Type(), index);
  }
  SmallVector<Value> split(Value vector);
  /// Builds the assembly, whose `data` are tied to its results if it has any.
  Value build(bool isLoad, Type result, SmallVector<Value> data);

  ImplicitLocOpBuilder b;
  VectorType type;
  int64_t count;
  unsigned width;
  Type word;
  Value pointer;
  bool isShared;
  Value mask;
};
} // namespace

SmallVector<Value> Instruction::split(Value vector) {
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) -> Value {
    Value element = LLVM::ExtractElementOp::create(b, vector, getIndex(index));
    return width < 16 ? LLVM::ZExtOp::create(b, word, element) : element;
  });
}

Value Instruction::build(bool isLoad, Type result, SmallVector<Value> data) {
  StringRef kind = llvm::StringRef("hhrl").substr(llvm::Log2_32(width / 8), 1);
  SmallVector<std::string> constraints, registers;
  for (int64_t index = 0; index < count; ++index) {
    constraints.push_back((isLoad ? "=" : "") + kind.str());
    registers.push_back("$" + std::to_string(index));
  }
  constraints.append({"b", isShared ? "r" : "l"});
  SmallVector<Value> access = {
      LLVM::ExtractElementOp::create(b, mask, getIndex(0)),
      LLVM::PtrToIntOp::create(b, b.getIntegerType(isShared ? 32 : 64),
                               pointer)};
  data.insert(isLoad ? data.begin() : data.end(), access.begin(), access.end());
  for (int64_t index = 0; isLoad && index < count; ++index)
    constraints.push_back(std::to_string(index));
  constraints.push_back("~{memory}");

  std::string list = "{" + llvm::join(registers, ", ") + "}";
  std::string address = "[$" + std::to_string(count + 1) + "]";
  std::string text =
      llvm::formatv("@${0} {1}.{2}{3}.b{4} {5}, {6};", count,
                    isLoad ? "ld" : "st", isShared ? "shared" : "global",
                    count > 1 ? ".v" + std::to_string(count) : "", width,
                    isLoad ? list : address, isLoad ? address : list);
  return LLVM::InlineAsmOp::create(b, result, data, text,
                                   llvm::join(constraints, ","), true, false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

Value Instruction::buildLoad(Value fallback) {
  Type result = count == 1
                    ? word
                    : LLVM::LLVMStructType::getLiteral(
                          b.getContext(), SmallVector<Type>(count, word));
  Value words = build(true, result, split(fallback));
  Value vector = LLVM::PoisonOp::create(b, type);
  for (int64_t index = 0; index < count; ++index) {
    Value element =
        count == 1 ? words : LLVM::ExtractValueOp::create(b, words, index);
    if (width < 16)
      element = LLVM::TruncOp::create(b, type.getElementType(), element);
    vector = LLVM::InsertElementOp::create(b, vector, element, getIndex(index));
  }
  return vector;
}

void Instruction::buildStore(Value data) { build(false, Type(), split(data)); }

namespace {
struct PredicateAccesses
    : ssm::impl::PredicateAccessesPassBase<PredicateAccesses> {
  void runOnOperation() override {
    getOperation().walk([](LLVM::MaskedLoadOp load) {
      load.replaceAllUsesWith(Instruction(load,
                                          cast<VectorType>(load.getType()),
                                          load.getData(), load.getMask())
                                  .buildLoad(load.getPassThru()));
      load.erase();
    });
    getOperation().walk([](LLVM::MaskedStoreOp store) {
      Instruction(store, cast<VectorType>(store.getValue().getType()),
                  store.getData(), store.getMask())
          .buildStore(store.getValue());
      store.erase();
    });
  }
};
} // namespace
