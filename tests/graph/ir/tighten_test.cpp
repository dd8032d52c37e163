#include "graph/shape/tighten.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "base/fault.h"
#include "graph/shape/dim_program.h"
#include "kernels/reference/evaluate.h"

namespace plait::ir {
namespace {

class Sizes : public testing::Test {
 protected:
  void require_at_least(const Dim& dim, std::int64_t bound) {
    builder.require(need::at_least("a size", dim, bound));
  }

  Graph graph;
  Builder builder{graph, reference::evaluate};
  const Dim n = builder.symbol("n");
  const Dim s = builder.symbol("s");
  std::mt19937 random{1};
};

TEST_F(Sizes, AClampGoesOnceARequirementDecidesIt) {
  const Dim frames = floor_div(n + 240, 320) - 1;
  EXPECT_NE(tighten(builder, max(frames, 0)), frames);
  require_at_least(frames, 1);
  EXPECT_EQ(tighten(builder, max(frames, 0)), frames);
  EXPECT_EQ(tighten(builder, max(frames - max(frames - 1, 0), 0)), 1);
  require_at_least(s, 1);
  EXPECT_EQ(tighten(builder, s * 2 - min(s * 2, 1)), s * 2 - 1);
}

TEST_F(Sizes, TheLastElementBroadcastsToTheWhole) {
  EXPECT_EQ(broadcast(n, tighten(builder, max(n - max(n - 1, 0), 0))), n);
}

TEST_F(Sizes, TighteningKeepsTheValueWhereTheRequirementsHold) {
  require_at_least(n, 2);
  require_at_least(floor_div(s, 3), 1);
  constexpr std::array kKinds{DimKind::add, DimKind::add, DimKind::mul,
                              DimKind::min, DimKind::max, DimKind::floor_div};
  int changed = 0;
  for (int trial = 0; trial < 150; ++trial) {
    Shape made{n, s, floor_div(s, 3), 0, 1, -2, 3};
    for (int step = 0; step < 8; ++step) {
      const Dim a = made[random() % made.size()] * (random() % 3 == 0 ? -1 : 1);
      const DimKind kind = kKinds[random() % kKinds.size()];
      const Dim dim = apply(kind, a, kind == DimKind::floor_div ? 2 : made[random() % made.size()]);
      const Dim tight = tighten(builder, made.emplace_back(dim));
      changed += tight != dim ? 1 : 0;
      for (const auto& at : {std::array<std::int64_t, 2>{2, 3}, {2, 7}, {5, 4}}) {
        ASSERT_EQ(evaluate(tight, at), evaluate(dim, at)) << dim.to_string(graph.symbols);
        ASSERT_TRUE(!surely_at_most(builder, a, dim) || evaluate(a, at) <= evaluate(dim, at));
      }
    }
  }
  EXPECT_GT(changed, 30);
}

/// The same nodes on numbers go through the reference kernels.
TEST_F(Sizes, FoldedArithmeticGivesWhatItsKernelsDo) {
  const auto compute = [&](const Dim& first, const Dim& second) {
    const ValueId a = builder.dims({first - 2, second, 3}, {3});
    const ValueId b = builder.dims({second, 1, first}, {3});
    const ValueId less = builder.add(Op::less, {a, b});
    const ValueId differ = builder.cast(builder.add(Op::sub, {a, b}), DType::boolean);
    const ValueId at_most = builder.add(Op::less_equal, {a, b});
    Shape all;
    for (const ValueId result :
         {builder.add(Op::equal, {a, b}), builder.add(Op::select, {less, a, b}),
          builder.add(Op::bit_not, {less}), builder.add(Op::bit_and, {differ, at_most}),
          builder.add(Op::bit_or, {differ, less}), builder.add(Op::bit_xor, {differ, less}),
          builder.add(Op::sign, {a}), builder.add(Op::pow, {a, builder.dims({2}, {})}),
          builder.add(Op::reduce_min, {a}, {{"axes", 0}}),
          builder.add(Op::reduce_max, {a}, {{"axes", 0}})}) {
      const Shape elements = builder.contents(result).value_or(Shape());
      all.insert(all.end(), elements.begin(), elements.end());
    }
    return all;
  };
  const Shape folded = compute(n, s);
  ASSERT_EQ(folded.size(), 26);
  for (std::int64_t i = 0; i < 20; ++i) {
    const std::array at{i / 4, i % 4};
    Shape values;
    for (const Dim& dim : folded) values.emplace_back(evaluate(dim, at));
    EXPECT_TRUE(values == compute(at[0], at[1])) << str(at);
  }
}

TEST_F(Sizes, ArithmeticThatOverflowsIsLeftToItsKernel) {
  const ValueId large = builder.dims({n + (std::int64_t{1} << 40)}, {});
  EXPECT_FALSE(builder.contents(builder.add(Op::mul, {large, large})));
}

}  // namespace
}  // namespace plait::ir
