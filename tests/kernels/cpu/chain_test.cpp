#include "kernels/cpu/elementwise/chain.h"

#include "tests/kernels/cpu/fixture.h"

namespace plait::cpu {
namespace {

PLAIT_TEST_ON_EACH_TARGET(ChainTest);

StridedLayout layout_of(std::initializer_list<StridedLayout::Axis> axes) {
  StridedLayout layout;
  for (const auto axis : axes) layout.append(axis);
  return layout;
}

Floats applied(ChainOp op, const Floats& first, const Floats& second) {
  const StridedLayout dense = layout_of({{std::ssize(first), 1}});
  Floats output(first.size());
  const std::vector<ChainStep> steps{{op, 0, 1}};
  evaluate_chain(steps, routines_of(steps), {{{first.data(), &dense}, {second.data(), &dense}}},
                 output.data(), {0, std::ssize(first)});
  return output;
}

TEST_P(ChainTest, FunctionsAreAccurateOverTheWholeRange) {
  struct Case {
    ChainOp op;
    double (*function)(double);
    double absolute;
    double relative;
  };
  const std::vector<Case> cases{
      {ChainOp::neg, [](double x) { return -x; }, 0, 0},
      {ChainOp::abs, [](double x) { return std::abs(x); }, 0, 0},
      {ChainOp::floor, [](double x) { return std::floor(x); }, 0, 0},
      {ChainOp::ceil, [](double x) { return std::ceil(x); }, 0, 0},
      {ChainOp::round, [](double x) { return std::nearbyint(x); }, 0, 0},
      {ChainOp::relu, [](double x) { return activated(Activation::relu, x); }, 0, 0},
      {ChainOp::sqrt, [](double x) { return std::sqrt(x); }, 0, 6e-8},
      {ChainOp::exp, [](double x) { return std::exp(x); }, 2e-45, 2e-7},
      {ChainOp::log, [](double x) { return std::log(x); }, 0, 2e-7},
      {ChainOp::erf, [](double x) { return std::erf(x); }, 0, 3e-7},
      {ChainOp::tanh, [](double x) { return std::tanh(x); }, 0, 3e-7},
      {ChainOp::sigmoid, [](double x) { return activated(Activation::sigmoid, x); }, 2e-38, 3e-7},
      {ChainOp::gelu_erf, [](double x) { return activated(Activation::gelu_erf, x); }, 1e-7, 2e-7},
      {ChainOp::gelu_tanh, [](double x) { return activated(Activation::gelu_tanh, x); }, 1e-7,
       2e-7},
  };
  Floats inputs{0,     0.5,  1.5,   -2.5, 88.7F, 88.8F, -103, 1e10,
                -1e10, 3e38, -3e38, kInf, -kInf, kNan,  1};
  for (const float limit : {1e-20F, 0.01F, 1.0F, 3.0F, 7.0F, 110.0F}) {
    for (const float value : random(2000, limit)) inputs.push_back(value);
  }
  for (const Case& entry : cases) {
    Doubles expected;
    for (const float value : inputs) expected.push_back(entry.function(value));
    EXPECT_TRUE(near(applied(entry.op, inputs, inputs), expected, entry.absolute, entry.relative))
        << "operation " << static_cast<int>(entry.op);
  }
}

// Models such as T5 truncate quotients of these into buckets.
TEST_P(ChainTest, LogOfAPowerOfTwoIsCorrectlyRounded) {
  Floats powers;
  Floats expected;
  for (int exponent = -149; exponent < 128; ++exponent) {
    powers.push_back(std::ldexp(1.0F, exponent));
    expected.push_back(static_cast<float>(std::log(double{powers.back()})));
  }
  EXPECT_TRUE(same_bits(applied(ChainOp::log, powers, powers), expected));
}

TEST_P(ChainTest, MinAndMaxPassOnANanFromEitherSide) {
  const Floats first{kNan, 1, 2, -kInf};
  const Floats second{1, kNan, 3, kInf};
  EXPECT_TRUE(near(applied(ChainOp::min, first, second), {kNan, kNan, 2, -kInf}, 0));
  EXPECT_TRUE(near(applied(ChainOp::max, first, second), {kNan, kNan, 3, kInf}, 0));
}

TEST_P(ChainTest, BroadcastsInputsThroughSeveralStepsInAnySplit) {
  // (a × row + column) / scalar − a
  const std::vector<ChainStep> steps{
      {ChainOp::mul, 0, 1}, {ChainOp::add, 4, 2}, {ChainOp::div, 5, 3}, {ChainOp::sub, 6, 0}};
  for (int trial = 0; trial < 40; ++trial) {
    const Index rows = pick(0, 9);
    const Index columns = trial % 2 == 0 ? pick(1, 5) : pick(1, 400);
    const Floats a = random(rows * columns);
    const Floats row = random(columns);
    const Floats column = random(rows);
    const float scalar = 3;
    const std::vector layouts{
        layout_of({{rows, columns}, {columns, 1}}), layout_of({{rows, 0}, {columns, 1}}),
        layout_of({{rows, 1}, {columns, 0}}), layout_of({{rows, 0}, {columns, 0}})};
    const std::vector<ChainInput> inputs{{a.data(), &layouts[0]},
                                         {row.data(), &layouts[1]},
                                         {column.data(), &layouts[2]},
                                         {&scalar, &layouts[3]}};

    Floats expected;
    for (Index i = 0; i < rows * columns; ++i) {
      expected.push_back((a[i] * row[i % columns] + column[i / columns]) / scalar - a[i]);
    }
    Floats output(a.size());
    const Index parts = pick(1, 4);
    for (Index part = 0; part < parts; ++part) {
      const Range elements = Range{0, rows * columns}.part(part, parts);
      evaluate_chain(steps, routines_of(steps), inputs, output.data() + elements.begin, elements);
    }
    ASSERT_TRUE(same_bits(output, expected)) << rows << " x " << columns;
  }
}

}  // namespace
}  // namespace plait::cpu
