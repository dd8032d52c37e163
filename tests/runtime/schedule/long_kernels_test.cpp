// A model of one step can end as cancelled, once it has begun to write, only from inside the
// kernel.
#include <algorithm>
#include <array>
#include <chrono>

#include "base/fault.h"
#include "tests/support/onnx_models.h"

namespace plait::test {
namespace {

constexpr std::int32_t kUnwritten = -1;

/// Cancels a request of zeros when the first of its results appear.
void expect_to_stop(const Model& model, const Tensors& inputs, DataType type, const Shape& shape) {
  Tensor buffer(type, shape);
  const std::span words(static_cast<std::int32_t*>(buffer.data()), buffer.byte_size() / 4);
  std::ranges::fill(words, kUnwritten);
  const Pending pending = model.submit(inputs, {.buffers = {{"y", buffer}}});
  while (__atomic_load_n(words.data(), __ATOMIC_RELAXED) == kUnwritten &&
         !pending.wait_for(std::chrono::microseconds(100))) {
  }
  pending.cancel();
  EXPECT_THAT([&] { pending.get(); }, fails_with(ErrorCode::cancelled));
  EXPECT_NE(words.front(), kUnwritten);
  EXPECT_EQ(words.back(), kUnwritten);
}

class LongKernel : public testing::TestWithParam<int> {
 protected:
  static Model compile(const std::string& text) {
    return compile_text(text + " output %y", {.device = "cpu", .threads = GetParam()});
  }
  static Tensor zeros(const Shape& shape) { return {DataType::f32, shape}; }
};
INSTANTIATE_TEST_SUITE_P(Threads, LongKernel, testing::Values(1, 2));

TEST_P(LongKernel, AMatMulStops) {
  const Model model = compile("input %x: f32[n, n] %y = matmul(%x, %x)");
  expect_to_stop(model, {{"x", zeros({4096, 4096})}}, DataType::f32, {4096, 4096});
  EXPECT_THAT(elements(model.infer({{"x", Tensor::copy(std::array{3.0F}, {1, 1})}})["y"]),
              testing::ElementsAre(9));
}

TEST_P(LongKernel, AMatMulByWeightsStops) {
  const Model model =
      compile("input %x: f32[n, 2048] constant %w: f32[2048, 2048] = random %y = matmul(%x, %w)");
  expect_to_stop(model, {{"x", zeros({12288, 2048})}}, DataType::f32, {12288, 2048});
}

TEST_P(LongKernel, AReferenceKernelStops) {
  const Model model = compile("input %x: f64[n, n] %y = matmul(%x, %x)");
  const Shape shape{2048, 2048};
  expect_to_stop(model, {{"x", Tensor(DataType::f64, shape)}}, DataType::f64, shape);
}

TEST_P(LongKernel, AttentionStops) {
  const Model model = compile("input %x: f32[1, n, 64] %y = attention(%x, %x, %x) {scale=1.0}");
  expect_to_stop(model, {{"x", zeros({1, 32768, 64})}}, DataType::f32, {1, 32768, 64});
}

TEST_P(LongKernel, ConvolutionsStop) {
  // With channels last, so that no transposition follows.
  const auto check = [](const std::string& x, const std::string& w, const std::string& ones,
                        const std::string& none, const Shape& in, const Shape& out) {
    const Model model = compile(base::str("input %x: f32", x, " constant %w: f32", w,
                                          " = random %y = conv(%x, %w) {groups=1, strides=", ones,
                                          ", dilations=", ones, ", pads_before=", none,
                                          ", pads_after=", none, ", channels_last=1}"));
    expect_to_stop(model, {{"x", zeros(in)}}, DataType::f32, out);
  };
  check("[1, 520, 520, 32]", "[64, 32, 9, 9]", "[1, 1]", "[0, 0]", {1, 520, 520, 32},
        {1, 512, 512, 64});
  check("[1, 68, 68, 68, 32]", "[64, 32, 5, 5, 5]", "[1, 1, 1]", "[0, 0, 0]", {1, 68, 68, 68, 32},
        {1, 64, 64, 64, 64});
}

TEST_P(LongKernel, AConvolutionInManyTasksIsRight) {
  using namespace onnx::test;
  const Model model =
      compile_onnx(input("x", {"1", "32", "44", "44", "44"}) + ones("w", {64, 32, 5, 5, 5}) +
                       node("Conv", {"x", "w"}, {"y"}) + output("y"),
                   {.device = "cpu", .threads = GetParam()});
  Tensor x = zeros({1, 32, 44, 44, 44});
  const auto height = [](std::size_t index, std::size_t side) {
    return static_cast<float>(index / (side * side) % side);
  };
  for (std::size_t i = 0; float& value : x.values<float>()) value = height(i++, 44);
  const Tensor y = model.infer({{"x", x}})["y"];
  std::size_t wrong = 0;
  for (std::size_t i = 0; const float value : y.values<float>())
    wrong += value == 32 * 125 * (height(i++, 40) + 2) ? 0 : 1;
  EXPECT_EQ(wrong, 0);
}

TEST(LongWovenKernel, GoesOnForTheMembersThatAreStillWanted) {
  const Model model = compile_text(
      "input %x: f32[n, 4096] constant %w: f32[4096, 4096] = random %y = matmul(%x, %w) output %y",
      {.device = "cpu",
       .hint = Hint::throughput,
       .threads = 1,
       .group_wait = std::chrono::hours(1)});
  std::mt19937 random(1);
  const Tensors inputs{{"x", random_floats({192, 4096}, random)}};
  const auto second_of_two = [&](bool cancels_first) {
    const Pending first = model.submit(inputs);
    const Pending second = model.submit(inputs);
    while (model.queued() > 0) first.wait_for(std::chrono::microseconds(100));
    first.wait_for(std::chrono::milliseconds(10));
    if (cancels_first) first.cancel();
    return second.get()["y"];
  };
  EXPECT_TRUE(same_bits(second_of_two(true), second_of_two(false)));
}

}  // namespace
}  // namespace plait::test
