#include "ssm/Runtime/Call.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>
#include <set>

using namespace ssm::runtime;

namespace {

/// A view of rank 3, whose offset and strides count elements.
struct View {
  int64_t width, offset;
  std::array<int64_t, 3> shape, strides;
  DLTensor tensor{};

  Argument asArgument() {
    tensor.ndim = 3;
    tensor.shape = shape.data();
    tensor.dtype.bits = 8 * width;
    Argument argument{};
    argument.tensor = &tensor;
    argument.value = offset * width;
    argument.end = width;
    for (int d = 0; d < 3; ++d) {
      argument.strides[d] = shape[d] > 1 ? strides[d] : 0;
      int64_t reach = strides[d] * (shape[d] - 1) * width;
      (reach < 0 ? argument.begin : argument.end) += reach;
    }
    return argument;
  }

  std::set<int64_t> listBytes() const {
    std::set<int64_t> bytes;
    for (int64_t i = 0; i < shape[0]; ++i)
      for (int64_t j = 0; j < shape[1]; ++j)
        for (int64_t k = 0; k < shape[2]; ++k) {
          int64_t at =
              offset + i * strides[0] + j * strides[1] + k * strides[2];
          for (int64_t byte = 0; byte < width; ++byte)
            bytes.insert(at * width + byte);
        }
    return bytes;
  }
};

View drawView(std::mt19937 &random) {
  auto draw = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  return {2 << draw(0, 2),
          draw(0, 40),
          {draw(1, 4), draw(1, 4), draw(1, 4)},
          {draw(-12, 12), draw(-12, 12), draw(-12, 12)}};
}

bool overlap(View left, View right) {
  return surelyOverlap(left.asArgument(), right.asArgument());
}

} // namespace

TEST(Overlap, OfOneViewAgreesWithEnumeration) {
  std::mt19937 random(1);
  int overlapping = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    View view = drawView(random);
    bool expected = std::ssize(view.listBytes()) <
                    view.shape[0] * view.shape[1] * view.shape[2] * view.width;
    overlapping += expected;
    ASSERT_EQ(overlapsItself(view.shape.data(), view.strides.data(), 3),
              expected)
        << "trial " << trial;
  }
  EXPECT_GT(overlapping, 500);
  EXPECT_LT(overlapping, 4500);
}

TEST(Overlap, OfTwoViewsAgreesWithEnumeration) {
  std::mt19937 random(1);
  int overlapping = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    View left = drawView(random), right = drawView(random);
    std::set<int64_t> bytes = left.listBytes();
    bool expected = std::ranges::any_of(
        right.listBytes(), [&](int64_t byte) { return bytes.contains(byte); });
    overlapping += expected;
    ASSERT_EQ(overlap(left, right), expected) << "trial " << trial;
  }
  EXPECT_GT(overlapping, 1000);
  EXPECT_LT(overlapping, 9000);
}

TEST(Overlap, IsFoundInLongSlicesOfOneProjection) {
  constexpr int64_t rows = 1 << 24, pitch = 10576;
  auto slice = [](int64_t offset) {
    return View{2, offset, {8, rows, 4096}, {rows * pitch, pitch, 1}};
  };
  EXPECT_FALSE(overlap(slice(0), slice(4096)));
  EXPECT_TRUE(overlap(slice(0), slice(4095)));
  EXPECT_TRUE(overlap(slice(4095), slice(0)));
  EXPECT_TRUE(overlap(slice(0), slice((8 * rows - 1) * pitch + 4095)));
}

TEST(Overlap, IsFoundInTangledViewsThatShareAnEnd) {
  std::mt19937 random(1);
  auto drawTangled = [&] {
    View view{2, 0, {3000, 3000, 3000}, {}};
    for (int64_t &stride : view.strides)
      stride = (int64_t{1} << 40) + 977 * static_cast<int64_t>(random());
    return view;
  };
  for (int trial = 0; trial < 20; ++trial) {
    View left = drawTangled(), right = drawTangled();
    ASSERT_TRUE(overlap(left, right)) << "same start, trial " << trial;
    right.offset = (left.asArgument().end - right.asArgument().end) / 2;
    ASSERT_TRUE(overlap(left, right)) << "same end, trial " << trial;
  }
}
