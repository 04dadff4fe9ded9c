#include "ssm/Runtime/Error.h"
#include "ssm/Runtime/Kernel.h"

#include <cstring>
#include <gtest/gtest.h>
#include <random>

using namespace ssm::runtime;

namespace {

constexpr size_t versionOffset = 8, checksumOffset = 20, headerSize = 28;

std::string createBundle() {
  Plan plan{{{Opcode::Constant},
             {Opcode::Extent},
             {Opcode::Require, 1},
             {Opcode::Define, 1, 0, 0, 1},
             {Opcode::Stride, 0, 0, 0, SSM_MAX_RANK},
             {Opcode::Workspace, 1},
             {Opcode::Address}},
            {"empty"},
            {{5, 1}},
            {{"copy", 1, 32, 0, false, {4, 5, 6}}}};
  Signature signature{"copy",
                      false,
                      {{"t"}, {"u"}},
                      {{.name = "x", .axes = {0}},
                       {.name = "y",
                        .role = SSM_ROLE_OUTPUT,
                        .optional = true,
                        .axes = {1},
                        .like = 0}}};
  Variant variant{
      90, {{Storage::F32}, {Storage::F32}}, {-1, -1}, {{"only", plan, "code"}}};
  return writeBundle({signature, "copy.mlir", {variant}});
}

/// Loads the bytes and evaluates their plan. Returns the error, if any.
std::string use(const std::string &bytes) {
  ssm_kernel *loaded = nullptr;
  if (ssm_status status =
          ssm_kernel_load(bytes.data(), bytes.size(), &loaded)) {
    EXPECT_EQ(status, SSM_BAD_BUNDLE);
    return ssm_last_error();
  }
  std::unique_ptr<ssm_kernel> kernel(loaded);
  int64_t length = 3;
  DLTensor x{nullptr, {kDLCPU, 0}, 1, getDataType(Storage::F32), &length};
  const void *arguments[] = {&x, SSM_WANTED};
  ssm_output outputs[2];
  return ssm_kernel_outputs(loaded, arguments, 2, outputs) ? ssm_last_error()
                                                           : "";
}

TEST(Bundle, RoundTrips) {
  std::string bytes = createBundle();
  EXPECT_EQ(writeBundle(readBundle(bytes)), bytes);
  EXPECT_EQ(use(bytes), "");
}

TEST(Bundle, RefusesAnotherVersion) {
  std::string bytes = createBundle();
  bytes[versionOffset] = 99;
  EXPECT_TRUE(use(bytes).starts_with("the bundle has format version 99, but"));
}

TEST(Bundle, RefusesEveryTruncationAndFlippedBit) {
  const std::string bytes = createBundle();
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_NE(use(bytes.substr(0, i)), "") << i;
    std::string damaged = bytes;
    damaged[i] ^= static_cast<char>(1 << i % 8);
    EXPECT_NE(use(damaged), "") << i;
  }
}

// Damage that the checksum hides reaches the validation behind it.
TEST(Bundle, SurvivesDamageUnderAValidChecksum) {
  std::mt19937 random(1);
  int invalid = 0, accepted = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string bytes = createBundle();
    bytes[headerSize + random() % (bytes.size() - headerSize)] =
        static_cast<char>(random() >> (random() % 32));
    uint64_t checksum = 0xcbf29ce484222325;
    for (unsigned char byte : bytes.substr(headerSize))
      checksum = (checksum ^ byte) * 0x100000001b3;
    std::memcpy(&bytes[checksumOffset], &checksum, sizeof checksum);
    std::string error = use(bytes);
    invalid += error.find("it has an invalid") != std::string::npos;
    accepted += error.empty();
  }
  EXPECT_GT(invalid, 1000);
  EXPECT_GT(accepted, 1000);
}

} // namespace
