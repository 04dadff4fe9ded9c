#include "ssm/Runtime/Call.h"

#include <gtest/gtest.h>
#include <random>
#include <set>

using ssm::runtime::overlapsItself;

TEST(Overlap, AgreesWithEnumeration) {
  std::mt19937 random(1);
  int overlapping = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::array<int64_t, 3> shape, strides;
    for (int d = 0; d < 3; ++d) {
      shape[d] = 1 + static_cast<int64_t>(random() % 4);
      strides[d] = static_cast<int64_t>(random() % 25) - 12;
    }
    std::set<int64_t> offsets;
    for (int64_t i = 0; i < shape[0]; ++i)
      for (int64_t j = 0; j < shape[1]; ++j)
        for (int64_t k = 0; k < shape[2]; ++k)
          offsets.insert(i * strides[0] + j * strides[1] + k * strides[2]);
    bool expected = std::ssize(offsets) < shape[0] * shape[1] * shape[2];
    overlapping += expected;
    ASSERT_EQ(overlapsItself(shape.data(), strides.data(), 3), expected)
        << "trial " << trial;
  }
  EXPECT_GT(overlapping, 500);
  EXPECT_LT(overlapping, 4500);
}
