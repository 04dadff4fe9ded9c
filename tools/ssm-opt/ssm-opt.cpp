// Runs passes on IR.

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "ssm/Pipeline/Registration.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::ssm::registerDialects(registry);
  mlir::ssm::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "The ssm pass driver\n", registry));
}
