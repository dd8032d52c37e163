// Loops, sequences and variants from many threads at once, for the sanitizers to watch.
#include <numeric>
#include <thread>

#include "tests/support/onnx_writer.h"
#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

using onnx::test::graph_attribute;
using onnx::test::input;
using onnx::test::integer_attribute;
using onnx::test::node;
using onnx::test::output;
using testing::ElementsAre;

Model compile_onnx(const std::string& graph, const std::string& device = "cpu") {
  const std::string bytes = onnx::test::model(graph);
  return Core().compile_bytes(std::as_bytes(std::span(bytes)),
                              {.device = device, .hint = Hint::throughput, .threads = 3});
}

void on_four_threads(const std::function<void(std::int64_t)>& check) {
  std::vector<std::jthread> threads;
  for (std::int64_t first = 0; first < 4; ++first) {
    threads.emplace_back([&check, first] {
      for (std::int64_t i = first; i < 48; i += 3) check(i);
    });
  }
}

TEST(ControlFlow, EachRequestRunsItsOwnNumberOfIterations) {
  const std::string body = input("i", {}, 7) + input("go", {}, 9) + input("list", {"k"}) +
                           node("Concat", {"list", "x"}, {"longer"}, integer_attribute("axis", 0)) +
                           output("go") + output("longer") + output("i");
  const Model model = compile_onnx(
      input("count", {}, 7) + input("x", {"n"}) +
      node("Loop", {"count", "", "x"}, {"y", "counted"}, graph_attribute("body", body)) +
      output("y") + output("counted"));
  on_four_threads([&](std::int64_t i) {
    const auto x = static_cast<float>(i);
    const Tensors outputs =
        model.infer({{"count", Tensor::copy(std::array{i}, {})}, {"x", floats({x})}});
    EXPECT_EQ(elements(outputs["y"]), std::vector(i + 1, x));
    EXPECT_THAT(outputs["counted"].shape(), ElementsAre(i));
  });
}

TEST(Variants, TheyAreCompiledUsedAndDroppedWhileOthersRun) {
  const Model model =
      compile_onnx(input("x", {"n"}) + input("start", {"1"}, 7) + input("end", {"1"}, 7) +
                   input("step", {"1"}, 7) +
                   node("Slice", {"x", "start", "end", "", "step"}, {"y"}) + output("y"));
  std::vector<float> x(100);
  std::iota(x.begin(), x.end(), 0);
  on_four_threads([&](std::int64_t i) {
    const Tensors outputs = model.infer({{"x", Tensor::copy(x, {100})},
                                         {"start", integers({0})},
                                         {"end", integers({i + 2})},
                                         {"step", integers({i + 1})}});
    EXPECT_THAT(elements(outputs["y"]), ElementsAre(0, i + 1));
  });
}

TEST(Sequences, AnOutputsItemsOutliveIt) {
  const Model model =
      compile_onnx(input("x", {"n"}) + node("SplitToSequence", {"x"}, {"s"}) + output("s"));
  EXPECT_TRUE(model.outputs()[0].is_sequence);
  Tensor last;
  {
    const Tensor sequence = model.infer({{"x", floats({1, 2, 3})}})["s"];
    ASSERT_EQ(sequence.items().size(), 3);
    last = sequence.items()[2];
  }
  EXPECT_THAT(elements(last), ElementsAre(3));
  EXPECT_THAT([] { Tensor::sequence(DataType::i64, {floats({1})}); },
              fails_with(ErrorCode::invalid_argument, "cannot hold f32"));
}

TEST(Buffers, ARequestWritesEachRunToItsBuffer) {
  Request request =
      compile_onnx(input("x", {"n"}) + node("Neg", {"x"}, {"y"}) + output("y")).create_request();
  std::vector<float> memory(3, 9);
  request.set_buffer("y", Tensor::wrap(std::span(memory), {3}));
  request.set_input("x", floats({1, 2}));
  request.start_async();
  EXPECT_THAT(request.output("y").shape(), ElementsAre(2));
  EXPECT_THAT(memory, ElementsAre(-1, -2, 9));
}

}  // namespace
}  // namespace plait::test
