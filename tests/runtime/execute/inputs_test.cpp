#include <array>

#include "tests/support/tensors.h"

namespace plait::test {
namespace {

using testing::ElementsAre;
constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;

class BadInput : public testing::TestWithParam<const char*> {
 protected:
  /// The request fails with `message`, through `infer` and `submit`, and the next one is served.
  void expect_refusal(const Tensors& inputs, const std::string& message) {
    EXPECT_THAT([&] { model_.infer(inputs); }, fails_with(kInvalid, message));
    const Pending pending = model_.submit(inputs);
    EXPECT_THAT([&] { pending.get(); }, fails_with(kInvalid, message));
    EXPECT_THAT(elements(model_.infer({{"weights", floats({2})}, {"ids", integers({-1})}})["y"]),
                ElementsAre(61));
  }

  const Model model_ = compile_text(R"(
      input %ids: i64[length]  input %weights: f32[length]
      constant %table: f32[3] = [10, 20, 30]  constant %positions: f32[2] = [1, 2]
      %rows = gather(%table, %ids) {axis = 0}  %scaled = mul(%rows, %weights)
      %used = slice(%positions) {starts = 0, steps = 1, shape = min(length, 2)}
      %y = add(%scaled, %used)  output %y)",
                                    {.device = GetParam()});
};

TEST_P(BadInput, Missing) {
  expect_refusal({{"ids", integers({0})}},
                 "input 'weights' is missing: the model takes f32[length]");
}

TEST_P(BadInput, UnknownOrRepeated) {
  expect_refusal({{"idz", integers({0})}}, "no input 'idz'; its inputs are [ids, weights]");
  expect_refusal({{"ids", integers({0})}, {"ids", integers({0})}}, "input 'ids' is given twice");
}

TEST_P(BadInput, WrongTypeOrRank) {
  expect_refusal({{"ids", floats({0})}, {"weights", floats({1})}},
                 "input 'ids' has type f32, but the model takes i64");
  expect_refusal(
      {{"ids", integers({0})}, {"weights", Tensor(DataType::f32, {1, 1})}},
      "input 'weights' has shape [1, 1] of rank 2, but the model takes [length] of rank 1");
}

TEST_P(BadInput, DisagreesOnASymbol) {
  expect_refusal({{"ids", integers({0, 1})}, {"weights", floats({1})}},
                 "input 'weights' has shape [1], but 'ids' sets length = 2");
}

TEST_P(BadInput, LongerThanTheModelAllows) {
  expect_refusal({{"ids", integers({0, 1, 2})}, {"weights", floats({1, 1, 1})}},
                 "input 'ids' sets length = 3, which must be at most 2");
}

TEST_P(BadInput, IndexOutOfRange) {
  expect_refusal({{"ids", integers({3})}, {"weights", floats({1})}}, "index 3");
}

INSTANTIATE_TEST_SUITE_P(Devices, BadInput, testing::Values("cpu", "reference"));

TEST(Inputs, AFixedSizeIsChecked) {
  const Model model = compile_text("input %x: f32[2] %y = neg(%x) output %y");
  EXPECT_THAT([&] { model.infer({{"x", floats({1})}}); },
              fails_with(kInvalid, "input 'x' has shape [1], but the model takes [2]"));
}

TEST(Inputs, AFailedAllocationFailsOnlyItsRequest) {
  // 2^47 bytes, past the address space, as an output and as an activation.
  for (const char* output :
       {"output %cube", "%y = reduce_sum(%cube) {axes = [0, 1, 2]} output %y"}) {
    const Model model = compile_text(
        std::string("input %x: f32[n] %cube = broadcast(%x) {shape = [n, n, n]} ") + output);
    EXPECT_THAT([&] { model.infer({{"x", Tensor(DataType::f32, {1 << 15})}}); },
                fails_with(ErrorCode::out_of_memory, "needs 1407374883553"));
    EXPECT_THAT(elements(model.infer({{"x", floats({5})}})[0]), ElementsAre(5));
  }
}

TEST(Outputs, BelongToTheCallerWhateverTheyAlias) {
  const Model model = compile_text(R"(input %x: f32[n]  constant %c: f32[1] = 7  %y = neg(%x)
      %view = reshape(%x) {shape = [n, 1]}  output %x  output %c  output %y  output %y as twin  output %view)");
  const Tensor x = floats({3});
  const std::array<float, 5> expected{3, 7, -3, -3, 3};
  for (int run = 0; run < 2; ++run) {
    const Tensors outputs = model.infer({{"x", x}});
    for (std::size_t i = 0; i < expected.size(); ++i) {
      Tensor output = outputs[i];
      EXPECT_EQ(std::exchange(output.values<float>()[0], 99), expected[i]) << i;
    }
  }
}

TEST(Model, DescribesItsInputsAndOutputs) {
  const Model model = compile_text("input %x: f32[n, 4] %y = concat(%x, %x) {axis = 0} output %y");
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(model.inputs()[0].shape[0].size, -1);
  EXPECT_EQ(model.inputs()[0].shape[1].size, 4);
  EXPECT_EQ(model.outputs()[0].shape[0].name, "2*n");
}

TEST(Tensor, WrapsTheCallersMemoryAndKeepsItsOwner) {
  auto owner = std::make_shared<std::array<float, 2>>();
  const std::weak_ptr<void> watch = owner;
  const Tensor x = Tensor::wrap(DataType::f32, {2}, owner->data(), 8, owner);
  *owner = {1, 2};
  owner.reset();
  EXPECT_FALSE(watch.expired());
  EXPECT_THAT(
      elements(compile_text("input %x: f32[n] %y = neg(%x) output %y").infer({{"x", x}})["y"]),
      ElementsAre(-1, -2));
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  alignas(4) std::array<std::byte, 9> bytes{};
  EXPECT_THAT([] { Tensor(DataType::f32, {-1}); }, fails_with(kInvalid, "negative"));
  EXPECT_THAT([] { Tensor(DataType::f32, {1LL << 40, 1LL << 40}); },
              fails_with(ErrorCode::out_of_memory));
  EXPECT_THAT([] { Tensor::copy(std::vector<float>{1}, {2}); },
              fails_with(kInvalid, "2 elements, but 1"));
  EXPECT_THAT([&] { Tensor::wrap(DataType::f32, {1}, bytes.data(), 8); },
              fails_with(kInvalid, "4 bytes, but 8"));
  EXPECT_THAT([&] { Tensor::wrap(DataType::f32, {2}, &bytes[1], 8); },
              fails_with(kInvalid, "multiple of 4"));
  EXPECT_THAT([] { elements<double>(floats({1})); }, fails_with(kInvalid, "holds f32, not f64"));
}

}  // namespace
}  // namespace plait::test
