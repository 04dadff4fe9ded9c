#include "SSM/SSMOps.h"
#include "Tile/TileOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/CodeGen/CodeGen.h"
#include "ssm/CodeGen/Passes.h"

namespace mlir::ssm {

#define GEN_PASS_DEF_GENERATECODEPASS
#include "ssm/CodeGen/Passes.h.inc"

namespace {

struct GenerateCodePass : impl::GenerateCodePassBase<GenerateCodePass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<Target> target = Target::lookup(arch);
    if (!target) {
      emitError(getOperation().getLoc(), toString(target.takeError()));
      return signalPassFailure();
    }
    WalkResult unconverted =
        getOperation().walk([&](Operation *op) -> WalkResult {
          if (!isa<KernelOp, tile::LaunchOp>(op))
            return success();
          return emitError(op->getLoc())
                 << getArgument() << " needs per-thread code; run "
                 << (isa<KernelOp>(op) ? "ssm-lower" : "convert-tile-to-nvvm")
                 << " first";
        });
    if (unconverted.wasInterrupted())
      return signalPassFailure();
    SmallVector<gpu::GPUModuleOp> modules;
    getOperation().walk(
        [&](gpu::GPUModuleOp each) { modules.push_back(each); });
    for (gpu::GPUModuleOp module : modules)
      if (failed(replaceWithBinary(module, *target)))
        return signalPassFailure();
  }

  LogicalResult replaceWithBinary(gpu::GPUModuleOp module,
                                  const Target &target) {
    Location loc = module.getLoc();
    FailureOr<DeviceModule> code = DeviceModule::translate(module, target);
    if (failed(code))
      return failure();
    llvm::Expected<std::string> contents = code->emitPtx();
    if (!contents)
      return emitError(loc, toString(contents.takeError()));
    if (cubin) {
      llvm::Expected<Assembly> assembly = assemble(*contents, target);
      if (!assembly)
        return emitError(loc, toString(assembly.takeError()));
      for (const auto &[name, used] : assembly->resources)
        emitRemark(loc) << name << ": " << used.registers << " registers, "
                        << used.spillStoreBytes << " bytes spilled";
      for (const std::string &note : assembly->notes)
        emitRemark(loc) << note;
      *contents = std::move(assembly->cubin);
    }

    OpBuilder builder(module);
    auto object = gpu::ObjectAttr::get(
        NVVM::NVVMTargetAttr::get(&getContext(), 3, "nvptx64-nvidia-cuda",
                                  target.name),
        cubin ? gpu::CompilationTarget::Binary
              : gpu::CompilationTarget::Assembly,
        builder.getStringAttr(*contents));
    gpu::BinaryOp::create(builder, loc, module.getName(), nullptr,
                          builder.getArrayAttr(object));
    module.erase();
    return success();
  }
};

} // namespace
} // namespace mlir::ssm
