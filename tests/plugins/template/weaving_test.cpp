#include <cmath>
#include <cstdlib>

#include "tests/support/onnx_writer.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

using onnx::test::field;
using onnx::test::initializer;
using onnx::test::input;
using onnx::test::node;
using onnx::test::output;
using onnx::test::raw;
using testing::ElementsAre;
using testing::FloatEq;

Model compile(const std::string& graph, const std::string& device) {
  setenv("PLAIT_PLUGIN_PATH", TEST_PLUGIN_FOLDER, 1);
  const std::string bytes = onnx::test::model(graph);
  return Core().compile_bytes(
      std::as_bytes(std::span(bytes)),
      {.device = device, .hint = Hint::throughput, .threads = 1, .profile = true});
}

std::string normalize(const std::string& x, const onnx::test::Strings& outputs) {
  return node("Normalize", {x}, outputs, field(7, "com.example"));
}

std::int64_t calls_of(const Model& model, const std::string& kernel) {
  std::int64_t calls = 0;
  for (const StepProfile& step : model.profile()) calls += step.kernel == kernel ? step.calls : 0;
  return calls;
}

TEST(Template, ADeviceAndAnOperatorWeaveAcrossAFallback) {
  const Model model =
      compile(input("x", {"b", "n", "2"}) + initializer("w", {2, 2}, field(9, raw({1, 2, -1, 1}))) +
                  node("MatMul", {"x", "w"}, {"p"}) + node("Relu", {"p"}, {"r"}) +
                  normalize("r", {"y", "length"}) + output("y") + output("length"),
              "example");
  std::mt19937 random(1);
  std::vector<Tensors> requests;
  for (int i = 0; i < 6; ++i) requests.push_back({{"x", random_floats({1 + i % 2, i, 2}, random)}});
  const Tensors first{{"x", Tensor::copy(std::vector<float>{7, -2}, {1, 1, 2})}};
  const std::vector<Pending> pending = submit_together(model, first, requests);
  for (const Pending& result : pending) result.get();
  EXPECT_EQ(calls_of(model, "linear"), 2);
  EXPECT_EQ(calls_of(model, "com.example.Normalize"), 2);

  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Tensors lone = model.infer(requests[i]);
    EXPECT_TRUE(same_bits(pending[i].get()[0], lone[0]));
    EXPECT_TRUE(same_bits(pending[i].get()[1], lone[1]));
  }
  // [7, -2] times w is [9, 12].
  const Tensors result = model.infer(first);
  EXPECT_THAT(elements(result[0]), ElementsAre(FloatEq(0.6F), FloatEq(0.8F)));
  EXPECT_THAT(elements(result[1]), ElementsAre(15));
}

TEST(Template, AnOperatorAloneMakesRequestsWeaveButNotOverAConstantsRows) {
  const Model model =
      compile(input("x", {"n", "2"}) + initializer("c", {1, 2}, field(9, raw({3, 4}))) +
                  normalize("x", {"", "length"}) + normalize("c", {"", "five"}) + output("length") +
                  output("five"),
              "cpu");
  const Tensors request{{"x", Tensor::copy(std::vector<float>{5, 12, 8, 15}, {2, 2})}};
  for (const Pending& result : submit_together(model, request, {request, request, request})) {
    EXPECT_THAT(elements(result.get()[0]), ElementsAre(13, 17));
    EXPECT_THAT(elements(result.get()[1]), ElementsAre(5));
  }
  EXPECT_EQ(calls_of(model, "com.example.Normalize"), 2 + 4);
}

}  // namespace
}  // namespace plait::test
