// Several models in one process.
#include <filesystem>
#include <future>
#include <latch>
#include <thread>

#include "base/machine.h"
#include "tests/support/onnx_models.h"
#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

using namespace std::chrono_literals;

int cores() { return base::usable_cores(base::allowed_cpus()); }

std::ptrdiff_t thread_count() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

Model linear(CompileOptions options = {}) {
  options.device = "cpu";
  return compile_text(
      "input %x: f32[n, 256] constant %w: f32[256, 256] = random %y = matmul(%x, %w) output %y",
      options);
}

/// Takes the inputs of `iterations`.
Model negating_loop(const CompileOptions& options) {
  using namespace onnx::test;
  const Strings shape{"1", "4", "d", "8", "8"};
  const std::string body = input("i", {}, 7) + input("go", {}, 9) + input("a", shape) +
                           node("Neg", {"a"}, {"b"}) + output("go") + output("b");
  return compile_onnx(input("count", {}, 7) + input("x", shape) +
                          node("Loop", {"count", "", "x"}, {"y"}, graph_attribute("body", body)) +
                          output("y"),
                      options);
}

TEST(Sharing, ThirtyBusyModelsShareAFewThreads) {
  std::mt19937 random(1);
  const Tensors inputs{{"x", random_floats({32, 256}, random)}};
  std::vector<Model> models;
  for (int i = 0; i < 30; ++i)
    models.push_back(linear({.hint = i % 2 == 0 ? Hint::latency : Hint::throughput}));
  // A sanitizer starts a thread of its own beside the first.
  std::thread([] {}).join();
  const std::ptrdiff_t before = thread_count();
  const Tensor expected = models[0].infer(inputs)[0];
  std::vector<Pending> pending;
  for (int round = 0; round < 4; ++round) {
    for (const Model& model : models) pending.push_back(model.submit(inputs));
  }
  for (const Pending& result : pending) EXPECT_TRUE(same_bits(result.get()[0], expected));
  EXPECT_LE(thread_count() - before, 2 * cores() + 4);
}

TEST(Sharing, EndlessRequestsOfAnyPriorityLeaveOtherModelsTheirTurn) {
  for (const int priority : {0, 1}) {
    const Model busy = negating_loop({.hint = Hint::throughput});
    std::vector<Pending> endless;
    for (int i = 0; i < cores(); ++i)
      endless.push_back(busy.submit(iterations(kEndless), {.priority = priority}));
    while (busy.queued() > 0) std::this_thread::yield();
    const Model other = linear();
    const Tensors inputs{{"x", Tensor(DataType::f32, {1, 256})}};
    EXPECT_EQ(other.infer(inputs)[0].size(), 256);
    EXPECT_EQ(other.submit(inputs).get()[0].size(), 256);
    for (const Pending& pending : endless) pending.cancel();
  }
}

TEST(Sharing, AGroupYieldsToAMoreUrgentOneBetweenKernels) {
  const Model model = hooked_model({.threads = 1});
  Gate first;
  Gate second;
  const Pending usual = first.hold(model, 1);
  const Pending urgent = second.hold(model, 2, {.priority = 1});
  first.open();
  EXPECT_FALSE(usual.wait_for(30ms));
  second.open();
  EXPECT_THAT(elements(usual.get()["y"]), testing::ElementsAre(-1));
  EXPECT_THAT(elements(urgent.get()["y"]), testing::ElementsAre(-2));
}

TEST(Sharing, ADisplacedRequestCanBeCancelled) {
  const Model model = negating_loop({.threads = 1});
  const auto start = [&](int priority) {
    Pending pending = model.submit(iterations(kEndless), {.priority = priority});
    while (model.queued() > 0) std::this_thread::yield();
    return pending;
  };
  const Pending displaced = start(0);
  const Pending urgent = start(1);
  EXPECT_FALSE(displaced.wait_for(20ms));
  displaced.cancel();
  EXPECT_TRUE(displaced.wait_for(60s));
  urgent.cancel();
}

TEST(Sharing, CallbacksThatBlockHoldNoCore) {
  const int count = cores() + 3;
  std::latch all_here(count);
  const Model model = hooked_model({});
  std::vector<Pending> pending;
  for (int i = 0; i < count; ++i) {
    const auto meet = [&](const Pending&) { all_here.arrive_and_wait(); };
    pending.push_back(model.submit(request_of(0), {.on_done = meet}));
  }
  for (const Pending& result : pending) EXPECT_TRUE(result.wait_for(60s));
}

TEST(Sharing, AKernelMayRunAnotherModel) {
  const Model inner = linear();
  const Model outer = hooked_model({});
  std::atomic<std::size_t> total = 0;
  const std::function<void()> hook = [&] {
    total += inner.infer({{"x", Tensor(DataType::f32, {1, 256})}})[0].size();
  };
  std::vector<Pending> pending;
  for (int i = 0; i < cores(); ++i) pending.push_back(outer.submit(request_of(1, &hook)));
  for (const Pending& result : pending) result.get();
  EXPECT_EQ(total, 256 * cores());
}

TEST(Sharing, CallsWeaveUnderTheLatencyHintToo) {
  const Model model = linear({.hint = Hint::latency, .streams = 1});
  const Tensors inputs{{"x", Tensor(DataType::f32, {2, 256})}};
  EXPECT_EQ(submit_together(model, inputs, {inputs, inputs, inputs})[0].timing().group_size, 3);
}

TEST(Sharing, BitsDoNotDependOnHowManyCoresARequestGets) {
  const std::string text =
      "input %x: f32[n, 32, 24, 24] constant %f: f32[32, 32, 3, 3] = random"
      " %c = conv(%x, %f) {dilations = [1, 1], groups = 1, pads_after = [1, 1],"
      " pads_before = [1, 1], strides = [1, 1]} %t = transpose(%c) {perm = [0, 1, 3, 2]}"
      " %m = matmul(%c, %t) %s = softmax(%m) {axis = 3} %y = reduce_sum(%s) {axes = [0, 1, 2]}"
      " output %y";
  const std::array models{compile_text(text, {.device = "cpu", .threads = 2}),
                          compile_text(text, {.device = "cpu", .threads = 3})};
  std::mt19937 random(2);
  const Tensors inputs{{"x", random_floats({2, 32, 24, 24}, random)}};
  const Tensor expected = compile_text(text, {.device = "cpu", .threads = 1}).infer(inputs)[0];
  std::vector<std::future<void>> callers;
  for (int i = 0; i < 4; ++i) {
    callers.push_back(std::async(std::launch::async, [&, i] {
      for (int round = 0; round < 10; ++round)
        EXPECT_TRUE(same_bits(models[i % 2].infer(inputs, {.priority = round % 3})[0], expected));
    }));
  }
}

}  // namespace
}  // namespace plait::test
