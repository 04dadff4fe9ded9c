#include "ssm/Driver/Tensor.h"
#include "ssm/Runtime/Error.h"

#include <gtest/gtest.h>

using namespace mlir::ssm;

namespace {

std::string getError(const std::string &header, size_t dataSize = 8) {
  uint64_t size = header.size();
  std::string file(reinterpret_cast<char *>(&size), sizeof size);
  file += header + std::string(dataSize, '\0');
  return ssm::runtime::guard([&] { readSafetensors(file, "f"); })
             ? ssm_last_error()
             : "";
}

std::string entry(const std::string &type, const std::string &shape,
                  const std::string &offsets) {
  return R"({"dtype":")" + type + R"(","shape":)" + shape +
         R"(,"data_offsets":)" + offsets + "}";
}

std::string getError(const char *type, const char *shape, const char *offsets) {
  return getError(R"({"x":)" + entry(type, shape, offsets) + "}");
}

TEST(Safetensors, WritesStridedTensorsRowMajor) {
  Tensor transposed({kDLInt, 32, 1}, {2, 3}, {1, 2});
  transposed.fillWithPositions();
  std::string file;
  llvm::raw_string_ostream stream(file);
  writeSafetensors({{"x", transposed}, {"empty", Tensor(float64, {4, 0})}},
                   stream);

  NamedTensors read = readSafetensors(file, "f");
  auto *values = reinterpret_cast<int32_t *>(read.at("x").data());
  EXPECT_EQ(std::vector(values, values + 6), (std::vector{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(read.at("empty").shape, (llvm::SmallVector<int64_t>{4, 0}));
}

TEST(Safetensors, NamesWhatIsWrong) {
  EXPECT_EQ(getError("F32", "[2]", "[0,8]"), "");
  EXPECT_EQ(getError(R"({"__metadata__":{"a":"[[[[[[[[[[[[[[[[[[[["}})"), "");
  EXPECT_EQ(getError("U8", "[8]", "[0,8]"),
            "f: tensor 'x' has type U8, which no kernel takes");
  EXPECT_EQ(getError("F32", "[3]", "[0,12]"), "f: tensor 'x' is truncated");
  EXPECT_EQ(getError("F32", "[2]", "[8,0]"),
            "f: tensor 'x' has invalid offsets");
  EXPECT_EQ(getError("F32", "[-2]", "[0,8]"),
            "f: tensor 'x' has a negative extent");
  EXPECT_EQ(getError("F32", "[4611686018427387906]", "[0,8]"),
            "f: tensor 'x' has a shape that does not match its size");
  EXPECT_TRUE(
      getError("F32", "2", "[0,8]").starts_with("f: tensor 'x' is malformed"));
  std::string whole = entry("F32", "[2]", "[0,8]");
  EXPECT_EQ(getError(R"({"x":)" + whole + R"(,"y":)" + whole + "}"),
            "f: its tensors overlap");
  EXPECT_EQ(getError(std::string(100000, '[')),
            "f: the header nests too deeply");
  EXPECT_EQ(getError("[]"), "f: the header is not a JSON object");
  EXPECT_TRUE(getError("{").starts_with("f: the header is not JSON"));
}

} // namespace
