#include "tests/support/mixed_shapes.h"

namespace plait::test {
namespace {

class MixedShapes : public testing::TestWithParam<const char*> {};

TEST_P(MixedShapes, TenThousandAsynchronousRequestsEachEqualTheirLoneResult) {
  expect_mixed_shapes_to_equal_lone_results(GetParam(), 10'000);
}

INSTANTIATE_TEST_SUITE_P(Devices, MixedShapes, testing::Values("cpu", "reference"));

}  // namespace
}  // namespace plait::test
