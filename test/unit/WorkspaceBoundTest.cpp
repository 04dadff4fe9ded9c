#include "ssm/Runtime/Kernel.h"

#include <gtest/gtest.h>

using namespace ssm::runtime;

namespace {

class Gpu : public Device {
  DeviceProperties getProperties(const Call &) override {
    return {.processors = 132};
  }
  void run(const Evaluation &, void *) override {}
};

/// Each row of x[b, t] is cut into the segments that fill the GPU, and a cut
/// takes a megabyte. So fewer rows can need more.
Bundle createSplitter() {
  Plan plan{{{Opcode::Constant, 0, 0, 0, 1},
             {Opcode::Extent, 0, 0, 0, 0},
             {Opcode::Extent, 0, 0, 0, 1},
             {Opcode::Processors},
             {Opcode::Divide, 3, 1},
             {Opcode::Max, 4, 0},
             {Opcode::CeilDivide, 2, 5},
             {Opcode::CeilDivide, 2, 6},
             {Opcode::Subtract, 7, 0},
             {Opcode::Multiply, 8, 1},
             {Opcode::Constant, 0, 0, 0, 1 << 20},
             {Opcode::Multiply, 9, 10},
             {Opcode::Workspace, 11}}};
  return {{"split", false, {{"b"}, {"t"}}, {{.name = "x", .axes = {0, 1}}}},
          "split.mlir",
          {{90, {{Storage::F32}}, {-1, -1}, {{"chunked", plan}}}}};
}

TEST(WorkspaceBound, CoversEverySmallerCallAndLittleMore) {
  ssm_kernel kernel(createSplitter(), std::make_unique<Gpu>());
  std::array<int64_t, 2> shape = {200, 300};
  DLTensor x{nullptr, {kDLCUDA, 0}, 2, getDataType(Storage::F32), shape.data()};
  const void *argument = &x;
  size_t bound = 0, size = 0, most = 0;
  ASSERT_EQ(ssm_kernel_workspace_bound(&kernel, &argument, 1, &bound), SSM_OK);
  for (shape[0] = 200; shape[0] >= 0; --shape[0])
    for (shape[1] = 300; shape[1] >= 0; --shape[1]) {
      ASSERT_EQ(ssm_kernel_plan(&kernel, &argument, 1, nullptr, &size, nullptr),
                SSM_OK);
      most = std::max(most, size);
    }
  EXPECT_GT(most, 100U << 20);
  EXPECT_GE(bound, most);
  EXPECT_LE(bound, 2 * most);
}

} // namespace
