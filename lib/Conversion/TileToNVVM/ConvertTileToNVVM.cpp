#include "LaunchEmitter.h"
#include "PTX/PTXOps.h"
#include "Plan/PlanOps.h"
#include "SSM/SSMOps.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/RegionUtils.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/ThreadOrder.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_CONVERTTILETONVVMPASS
#include "ssm/Conversion/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static LogicalResult checkTarget(const Launch &launch, const Target &target) {
  tile::LaunchOp root = launch.op;
  if (static_cast<int64_t>(root.getShared()) > target.sharedMemoryLimit) {
    InFlightDiagnostic error = root.emitError();
    error << "this needs " << root.getShared()
          << " bytes of shared memory, but a block on " << target.name
          << " has " << target.sharedMemoryLimit;
    auto getBytes = [](AllocOp alloc) {
      return alloc.getSlotBytes() * static_cast<int64_t>(alloc.getSlots());
    };
    SmallVector<AllocOp> allocs;
    root.walk([&](AllocOp alloc) { allocs.push_back(alloc); });
    if (!allocs.empty()) {
      AllocOp largest = *llvm::max_element(allocs, [&](AllocOp a, AllocOp b) {
        return getBytes(a) < getBytes(b);
      });
      error.attachNote(largest.getLoc())
          << "this value takes the most, " << getBytes(largest)
          << " bytes; shorten its static axes, or pin smaller tiles, a shorter "
             "chunk or fewer stages";
    }
    return error;
  }
  WalkResult result = root.walk([&](Operation *op) -> WalkResult {
    if ((isa<WgmmaOp>(op) && !target.hasWarpgroupMma()) ||
        (isa<TensorCopyOp, TensorStoreOp, RoleOp>(op) &&
         !target.hasTensorCopies()))
      return op->emitOpError("does not exist on ") << target.name;
    if (auto store = dyn_cast<TensorStoreOp>(op); store && !store.getMap())
      return op->emitOpError(
          "needs a tensor map; run tile-use-tensor-copies first");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// Code is unrolled over a thread's elements, so this bounds the time and the
/// memory that the rest of a compile takes.
static LogicalResult checkCodeSize(const Launch &launch) {
  constexpr uint64_t maxElements = 500000;
  uint64_t elements = launch.countElements();
  tile::LaunchOp root = launch.op;
  if (elements <= maxElements)
    return success();
  return root.emitError() << "each thread would compute " << elements
                          << " elements in straight-line code; the limit is "
                          << maxElements
                          << ". Shorten the static axes, or pin more warps or "
                             "a shorter chunk";
}

static LogicalResult convertArithmetic(LLVM::LLVMFuncOp function) {
  MLIRContext *context = function.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  ConversionTarget legal(*context);
  legal
      .addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect, ptx::PTXDialect>();
  ConversionConfig config;
  config.allowPatternRollback = false;
  return applyFullConversion(function, legal, std::move(patterns), config);
}

static LLVM::LLVMFuncOp declareKernel(ImplicitLocOpBuilder &builder,
                                      StringRef name, ValueRange arguments) {
  MLIRContext *context = builder.getContext();
  auto types = llvm::map_to_vector(arguments.getTypes(), [&](Type type) {
    return isa<plan::TensorMapType>(type) ? LLVM::LLVMPointerType::get(context)
                                          : type;
  });
  auto function = LLVM::LLVMFuncOp::create(
      builder, name,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context), types));
  for (auto [index, type] : llvm::enumerate(types)) {
    if (!isa<LLVM::LLVMPointerType>(type))
      continue;
    function.setArgAttr(
        index, LLVM::LLVMDialect::getByValAttrName(),
        TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), 128)));
    function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        builder.getI64IntegerAttr(64));
    function.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(),
                        builder.getUnitAttr());
  }
  return function;
}

static LogicalResult convertLaunch(const Launch &launch, const Target &target,
                                   gpu::GPUModuleOp kernels) {
  if (failed(checkTarget(launch, target)) || failed(checkCodeSize(launch)))
    return failure();
  tile::LaunchOp root = launch.op;
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(root.getRegion(), captured);
  captured.remove_if(
      [](Value value) { return value.getDefiningOp<arith::ConstantOp>(); });
  FoldingBuilder host(root);
  auto arguments = llvm::map_to_vector(captured, [&](Value value) {
    return value.getType().isInteger() ? host.resize(value, 64) : value;
  });

  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(root.getLoc(), kernels.getBody());
  auto plan = root->getParentOfType<plan::FuncOp>();
  std::string name =
      llvm::formatv("{0}_{1}_{2}", plan.getSymName(), plan.getSchedule(),
                    llvm::range_size(kernels.getOps<LLVM::LLVMFuncOp>()));
  LLVM::LLVMFuncOp function = declareKernel(builder, name, arguments);
  LaunchEmitter emitter(launch, target, function);
  emitter.run(captured.getArrayRef());

  auto threads = static_cast<int32_t>(warpSize * launch.countWarps());
  auto count = [&](const auto &ops) {
    return builder.getI64IntegerAttr(ops.size());
  };
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    builder.getDenseI32ArrayAttr(threads));
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    builder.getI32IntegerAttr(
                        static_cast<int32_t>(launch.schedule.occupancy)));
  MLIRContext *context = builder.getContext();
  if (!launch.schedule.hoist)
    SSMDialect::NoHoistingAttrHelper(context).setAttr(function,
                                                      builder.getUnitAttr());
  SSMDialect::BankConflictsAttrHelper(context).setAttr(
      function, count(emitter.conflicts));
  SSMDialect::GemmBankConflictsAttrHelper(context).setAttr(
      function, count(emitter.gemmConflicts));
  plan::LaunchOp::create(host,
                         SymbolRefAttr::get(kernels.getNameAttr(),
                                            FlatSymbolRefAttr::get(function)),
                         root.getBlocks(), threads, root.getShared(),
                         launch.schedule.overlap && target.hasDependentLaunch(),
                         arguments)
      ->setDiscardableAttrs(root->getDiscardableAttrDictionary());
  root.erase();
  eraseDeadOps(function);
  return convertArithmetic(function);
}

namespace {
struct ConvertTileToNVVM
    : ssm::impl::ConvertTileToNVVMPassBase<ConvertTileToNVVM> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<Target> target = Target::lookup(arch);
    if (!target) {
      module.emitError(llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    if (failed(requireForm(module, getArgument(), Form::Synchronized)))
      return signalPassFailure();
    if (!module.getOps<gpu::GPUModuleOp>().empty() ||
        !module.getOps<gpu::BinaryOp>().empty()) {
      emitError(module.getLoc())
          << getArgument()
          << " cannot take a module that has per-thread code; run "
          << getArgument() << " only once";
      return signalPassFailure();
    }
    for (auto step : {placeEvaluations, placeGemmWaits, peelLoops})
      (void)forEachRole(module, step);
    auto builder =
        ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
    auto kernels = gpu::GPUModuleOp::create(builder, "kernels");
    builder.setInsertionPointToStart(kernels.getBody());
    LLVM::GlobalOp::create(
        builder, LLVM::LLVMArrayType::get(builder.getI8Type(), 0), false,
        LLVM::Linkage::External, sharedSymbol, Attribute(), 1024, sharedSpace);
    for (plan::FuncOp plan : module.getOps<plan::FuncOp>()) {
      if (failed(forEachLaunch(plan, [&](const Launch &launch) {
            return convertLaunch(launch, *target, kernels);
          })))
        return signalPassFailure();
      eraseDeadOps(plan);
    }
  }
};
} // namespace
