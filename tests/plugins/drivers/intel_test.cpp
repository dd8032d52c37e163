#include "tests/plugins/drivers/fixture.h"

namespace plait::test {
namespace {

using testing::ElementsAre;

/// Through OpenCL or Level Zero.
class Intel : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    control_.poses_as_intel = true;
  }
};

// Level Zero's mock ends the process if it is not.
TEST_F(Intel, IsAskedForExactDivisionThoughItAdvertisesNone) {
  const FreshCache cache;
  const Model model = compile("input %x: f32[n]  input %d: f32[n]  %y = div(%x, %d)  output %y");
  EXPECT_THAT(elements(model.infer({{"x", floats({41})}, {"d", floats({41})}})["y"]),
              ElementsAre(1));
  if (plugin_ == "opencl")
    EXPECT_THAT(control_.build_options,
                testing::HasSubstr("-cl-fp32-correctly-rounded-divide-sqrt"));
}

TEST_F(Intel, GetsTilesOf64OnceTheyFillItsSubslices) {
  const Model model =
      compile("input %x: f32[n, 1]  constant %w: f32[1, 256] = 1  %y = matmul(%x, %w)  output %y");
  for (const int rows : {512, 2048}) {
    model.infer({{"x", Tensor(DataType::f32, {rows, 1})}});
    EXPECT_EQ(control_.work_groups, rows / 64 * 256 / 64);
  }
}

TEST_F(Intel, NeedsNoBarriersWhereListsCanBeInOrder) {
  if (plugin_ != "level_zero") GTEST_SKIP() << "OpenCL's queues are in order";
  // The last barrier signals the end. Before it come a copy up, two kernels and two copies down.
  for (const auto& [version, barriers] : {std::pair(6, 5), {7, 1}}) {
    control_.api_version = version;
    const Model model = compile(kLookUp);
    const Tensors request{{"i", integers({2, 0})}};
    model.infer(request);
    reset();
    EXPECT_THAT(elements(model.infer(request)["y"]), ElementsAre(56, 12));
    EXPECT_EQ(calls_of("zeCommandListAppendBarrier"), barriers);
  }
}

}  // namespace
}  // namespace plait::test
