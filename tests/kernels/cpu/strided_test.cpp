#include "kernels/cpu/movement/strided.h"

#include <cstring>

#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(StridedTest);

TEST_P(StridedTest, CopiesTransposedReversedAndBroadcastAxesInAnySplit) {
  for (int trial = 0; trial < 300; ++trial) {
    const Index size = trial % 2 == 0 ? 4 : Index{1} << pick(0, 3);
    std::vector<StridedLayout::Axis> axes(pick(0, 4));
    Index count = 1;
    Index origin = 0;
    for (auto& axis : axes) {
      axis = {pick(1, axes.size() < 3 ? 40 : 7), count * (pick(0, 3) > 0 ? 1 : pick(-1, 0))};
      if (axis.stride < 0) origin -= axis.stride * (axis.size - 1);
      count *= axis.size;
    }
    for (Index i = 1; i < std::ssize(axes); ++i) std::swap(axes[i], axes[pick(0, i)]);
    std::vector<unsigned char> input(count * size);
    for (auto& byte : input) byte = static_cast<unsigned char>(pick(0, 255));

    std::vector<unsigned char> expected(input.size());
    for (Index i = 0; i < count; ++i) {
      Index source = origin;
      Index inner = count;
      for (const auto& axis : axes) source += i / (inner /= axis.size) % axis.size * axis.stride;
      std::memcpy(&expected[i * size], &input[source * size], size);
    }

    StridedLayout layout;
    for (const auto& axis : axes) layout.append(axis);
    std::vector<unsigned char> output(input.size());
    const Index parts = pick(1, 3);
    for (Index part = 0; part < parts; ++part) {
      const Range steps = Range{0, count}.part(part, parts);
      copy_strided(layout, size, &input[origin * size], output.data() + steps.begin * size, steps);
    }
    ASSERT_TRUE(output == expected) << "trial " << trial;
  }
}

}  // namespace
}  // namespace plait::cpu
