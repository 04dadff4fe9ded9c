#include "PTX/PTXOps.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include "PTX/PTXDialect.cpp.inc"

namespace mlir::ssm::ptx {

static bool isColumnCount(unsigned n) { return n && n <= 256 && n % 8 == 0; }
static constexpr StringLiteral columnRule =
    "expects n to be a multiple of 8 from 8 to 256";

static ParseResult parseColumns(OpAsmParser &parser,
                                SmallVectorImpl<Type> &types) {
  SMLoc loc = parser.getCurrentLocation();
  unsigned n = 0;
  if (parser.parseInteger(n))
    return failure();
  if (!isColumnCount(n))
    return parser.emitError(loc, columnRule);
  types.assign(n / 2, parser.getBuilder().getF32Type());
  return success();
}

static void printColumns(OpAsmPrinter &printer, WgmmaOp op, TypeRange) {
  printer << op.getN();
}

} // namespace mlir::ssm::ptx

#define GET_OP_CLASSES
#include "PTX/PTXOps.cpp.inc"

namespace mlir::ssm::ptx {

void PTXDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "PTX/PTXOps.cpp.inc"
      >();
}

LogicalResult WgmmaOp::verify() {
  if (!isa<BFloat16Type, Float16Type, Float32Type>(getElement()))
    return emitOpError("expects bf16, f16 or f32 elements");
  if (getElement().isF32() && (getTransposeA() || getTransposeB()))
    return emitOpError("cannot transpose f32");
  if (!isColumnCount(getN()))
    return emitOpError(columnRule);
  if (!getAccumulators().empty() && getAccumulators().size() != getNumResults())
    return emitOpError("expects no accumulators or ") << getNumResults();
  if ((hasRegisterA() && getA().size() != 4) ||
      !llvm::all_of(getA().getTypes(), [&](Type type) {
        return type.isInteger(hasRegisterA() ? 32 : 64);
      }))
    return emitOpError("expects A to be one i64 or four i32");
  if (hasRegisterA() && getTransposeA())
    return emitOpError("cannot transpose an A that is in registers");
  return success();
}

static std::string getConstraint(Type type) {
  return type.isF32() ? "f" : type.isInteger(64) ? "l" : "r";
}

SmallVector<Value> buildAssembly(ImplicitLocOpBuilder &builder, StringRef text,
                                 TypeRange results, ValueRange operands,
                                 unsigned tied) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back("=" + getConstraint(type));
  for (auto [index, type] : llvm::enumerate(operands.getTypes()))
    constraints.push_back(index < tied ? std::to_string(index)
                                       : getConstraint(type));
  constraints.push_back("~{memory}");

  bool isPacked = results.size() > 1;
  SmallVector<Type> types(results);
  if (isPacked)
    types = {LLVM::LLVMStructType::getLiteral(builder.getContext(), types)};
  auto assembly = LLVM::InlineAsmOp::create(
      builder, types, operands, text, llvm::join(constraints, ","),
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, nullptr, nullptr);
  if (!isPacked)
    return assembly->getResults();
  return llvm::map_to_vector(
      llvm::seq<int64_t>(results.size()), [&](int64_t index) -> Value {
        return LLVM::ExtractValueOp::create(builder, assembly.getRes(), index);
      });
}

LogicalResult checkUnpredicated(Operation *root) {
  using namespace NVVM;
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    if (llvm::TypeSwitch<Operation *, Value>(op)
            .Case<MBarrierInitOp, MBarrierArriveExpectTxOp, PrefetchOp,
                  CpAsyncBulkTensorGlobalToSharedClusterOp,
                  CpAsyncBulkTensorSharedCTAToGlobalOp>(
                [](auto op) { return op.getPredicate(); })
            .Default(Value()))
      return op->emitOpError("cannot take a predicate; branch around it");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

} // namespace mlir::ssm::ptx
