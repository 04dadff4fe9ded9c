#include "ssm/CodeGen/CodeGen.h"

#include <gtest/gtest.h>

TEST(AssemblerLog, GivesEachKernelsResourcesAndTheNotes) {
  mlir::ssm::Assembly assembly;
  mlir::ssm::parseAssemblerLog(R"(
ptxas info    : (C7514) Potential Performance Loss: serialized in 'second'
ptxas info    : Function properties for first
    24 bytes stack frame, 16 bytes spill stores, 40 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers
ptxas info    : Function properties for second
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 12 registers, used 0 barriers
)",
                               assembly);
  const mlir::ssm::KernelResources &first = assembly.resources.at("first");
  EXPECT_EQ(first.registers, 255);
  EXPECT_EQ(first.stackBytes, 24);
  EXPECT_EQ(first.spillStoreBytes, 16);
  EXPECT_EQ(first.spillLoadBytes, 40);
  EXPECT_EQ(assembly.resources.at("second").registers, 12);
  EXPECT_EQ(assembly.notes.size(), 1U);
}
