#include "ssm/Pipeline/Registration.h"

#include "PTX/PTXOps.h"
#include "Plan/PlanOps.h"
#include "SSM/SSMOps.h"
#include "Tile/TileOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/Passes.h"
#include "ssm/CodeGen/Passes.h"
#include "ssm/Conversion/Passes.h"
#include "ssm/Frontend/Passes.h"
#include "ssm/Pipeline/Lowering.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Tile/Passes.h"

using namespace mlir;

void ssm::registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, gpu::GPUDialect,
                  LLVM::LLVMDialect, math::MathDialect, NVVM::NVVMDialect,
                  scf::SCFDialect, SSMDialect, plan::PlanDialect,
                  ptx::PTXDialect, tile::TileDialect>();
}

void ssm::registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registerFrontendPasses();
  registerSchedulePasses();
  registerTilePasses();
  registerConversionPasses();
  registerCodeGenPasses();
  registerLoweringPipeline();
}
