#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/fault.h"
#include "tests/support/memory_limit.h"
#include "tests/support/onnx_models.h"
#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

using namespace std::chrono_literals;
using base::Use;

constexpr std::size_t kMiB = 1 << 20;
constexpr std::int64_t kFloatsInMiB = kMiB / sizeof(float);

/// For a hooked model: its output has that size.
Tensors mebibytes(std::int64_t count, const std::function<void()>* hook = nullptr) {
  Tensors inputs = request_of(0, hook);
  inputs.set("x", Tensor(DataType::f32, {count * kFloatsInMiB}));
  return inputs;
}

/// A request that has its memory, and waits in its first kernel.
class Holder {
 public:
  Holder(const Model& model, std::int64_t count)
      : pending_(model.submit(mebibytes(count, &hook_))) {
    entered_.wait(false);
  }
  void finish() {
    open_ = true;
    open_.notify_all();
    pending_.get();
  }

 private:
  std::atomic<bool> entered_ = false;
  std::atomic<bool> open_ = false;
  std::function<void()> hook_ = [this] {
    entered_ = true;
    entered_.notify_all();
    open_.wait(false);
  };
  Pending pending_;
};

/// Zeros, as many as its input says.
Model zeros() {
  using namespace onnx::test;
  return compile_onnx(
      input("size", {"1"}, 7) + node("ConstantOfShape", {"size"}, {"y"}) + output("y"),
      {.device = "cpu"});
}

Tensors size_of(std::int64_t mebibytes) { return {{"size", integers({mebibytes * kFloatsInMiB})}}; }

TEST(Memory, WhatCannotFitFailsAtOnceWithItsNeedAndTheLimit) {
  const Model model = hooked_model();
  const MemoryLimit limit(8 * kMiB);
  Holder holder(model, 1);
  const Pending large = model.submit(mebibytes(9));
  EXPECT_TRUE(large.wait_for(0s));
  // The hook's own output has 8 bytes.
  EXPECT_THAT([&] { large.get(); },
              fails_with(ErrorCode::out_of_memory,
                         base::str("needs ", 9 * kMiB + 8, " bytes, but the memory limit is ",
                                   core::Budget::host().limit(), " bytes")));
  holder.finish();
}

TEST(Memory, ASizeThatIsKnownOnlyInMidRunFailsItsRequestAlone) {
  const Model model = zeros();
  const MemoryLimit limit(8 * kMiB);
  EXPECT_THAT([&] { model.infer(size_of(2400)); },
              fails_with(ErrorCode::out_of_memory, "needs 25165"));
  EXPECT_EQ(model.infer(size_of(7))[0].byte_size(), 7 * kMiB);
}

TEST(Memory, WhatAReferenceKernelWidensCounts) {
  const Model model =
      compile_text("input %x: u8[n] %y = cumsum(%x) {axis = 0} output %y", {.device = "reference"});
  const MemoryLimit limit(8 * kMiB);
  EXPECT_THAT([&] { model.infer({{"x", Tensor(DataType::u8, {2 * kMiB})}}); },
              fails_with(ErrorCode::out_of_memory));
}

TEST(Memory, SequencesLeaveTheBudgetOnDelivery) {
  using namespace onnx::test;
  const Model model = compile_onnx(input("x", {"n"}) + node("Neg", {"x"}, {"a"}) +
                                       node("SequenceConstruct", {"a", "x"}, {"y"}) + output("y"),
                                   {.device = "cpu"});
  const MemoryLimit limit(16 * kMiB);
  std::vector<Tensors> kept;
  for (int i = 0; i < 12; ++i)
    kept.push_back(model.infer({{"x", Tensor(DataType::f32, {kFloatsInMiB})}}));
  EXPECT_EQ(kept.back()[0].items().size(), 2);
}

TEST(Memory, AnEndlessLoopThatGrowsIsRefused) {
  using namespace onnx::test;
  const std::string ports = input("i", {}, 7) + input("go", {}, 9) + input("a", {"m"});
  const std::string loop_inputs = input("count", {}, 7) + input("x", {"1024"});
  const auto loop = [&](const std::string& body, const Strings& outputs) {
    return compile_onnx(
        loop_inputs +
            node("Loop", {"count", "", "x"}, outputs, graph_attribute("body", ports + body)) +
            output("y"),
        {.device = "cpu"});
  };
  const auto concat = [](const Strings& parts) {
    return node("Concat", parts, {"b"}, integer_attribute("axis", 0)) + output("go") + output("b");
  };
  const std::array models{loop(concat({"a", "x"}), {"y"}), loop(concat({"a", "a"}), {"y"}),
                          loop(node("Neg", {"a"}, {"b"}) + node("Abs", {"a"}, {"c"}) +
                                   output("go") + output("b") + output("c"),
                               {"last", "y"})};
  const MemoryLimit limit(8 * kMiB);
  for (const Model& model : models) {
    const Tensors inputs{{"count", Tensor::copy(std::array{kEndless}, {})},
                         {"x", Tensor(DataType::f32, {1024})}};
    EXPECT_THAT([&] { model.infer(inputs); }, fails_with(ErrorCode::out_of_memory, "limit"));
    EXPECT_EQ(used(Use::requests), 0);
  }
}

TEST(Memory, WhatFitsLaterWaitsWhileSmallRequestsGoOn) {
  const std::array models{hooked_model(), hooked_model(), hooked_model()};
  const MemoryLimit limit(16 * kMiB);
  Holder holder(models[0], 10);
  const Pending waiting = models[1].submit(mebibytes(10));
  EXPECT_EQ(models[2].infer(request_of(1))["y"].size(), 1);
  EXPECT_FALSE(waiting.wait_for(30ms));
  holder.finish();
  // The first outputs are still there, but have been delivered.
  EXPECT_EQ(waiting.get()["y"].byte_size(), 10 * kMiB);
}

TEST(Memory, ARequestThatRunsShortInMidRunStartsAgainWhenThereIsRoom) {
  const Model holding = hooked_model();
  const Model model = zeros();
  const MemoryLimit limit(16 * kMiB);
  Holder holder(holding, 10);
  const Pending waiting = model.submit(size_of(10));
  EXPECT_FALSE(waiting.wait_for(30ms));
  holder.finish();
  EXPECT_EQ(waiting.get()[0].byte_size(), 10 * kMiB);
}

TEST(Memory, ACallbackDoesNotWaitForIt) {
  const std::array models{hooked_model(), hooked_model()};
  const MemoryLimit limit(16 * kMiB);
  Holder holder(models[0], 10);
  const auto ask = [&](const Pending&) {
    EXPECT_THAT([&] { models[1].infer(mebibytes(10)); }, fails_with(ErrorCode::out_of_memory));
  };
  models[1].submit(request_of(0), {.on_done = ask}).get();
  holder.finish();
}

TEST(Memory, AWaitingRequestCanBeCancelled) {
  const std::array models{hooked_model(), hooked_model()};
  const MemoryLimit limit(16 * kMiB);
  Holder holder(models[0], 10);
  const Pending first = models[1].submit(mebibytes(10));
  const Pending second = models[1].submit(request_of(1));
  first.cancel();
  EXPECT_EQ(second.get()["y"].size(), 1);
  holder.finish();
}

/// Sums a matrix of n × n, which it holds in its arena.
Model outer_product() {
  return compile_text(
      "input %x: f32[n, 1] %t = reshape(%x) {shape = [1, n]} %m = matmul(%x, %t)"
      " %y = reduce_sum(%m) {axes = [0, 1]} output %y",
      {.device = "cpu"});
}

Tensors ones_of(std::int64_t count) {
  return {{"x", Tensor::copy(std::vector(count, 1.0F), {count, 1})}};
}

TEST(Memory, ManyLargeRequestsAtOnceAllSucceedWithinTheLimit) {
  const std::array models{outer_product(), outer_product(), outer_product()};
  const MemoryLimit limit(6 * kMiB);
  std::atomic<bool> was_within = true;
  const auto check = [&](const Pending&) {
    if (core::Budget::host().used() > core::Budget::host().limit()) was_within = false;
  };
  std::vector<Pending> pending;
  for (int i = 0; i < 30; ++i)
    pending.push_back(models[i % 3].submit(ones_of(1024), {.on_done = check, .priority = i % 2}));
  for (const Pending& result : pending) EXPECT_EQ(elements(result.get()[0])[0], 1024 * 1024);
  EXPECT_TRUE(was_within);
}

TEST(Memory, AnIdleModelGivesItsArenasBack) {
  const Model model = outer_product();
  model.infer(ones_of(1024));
  EXPECT_GE(used(Use::requests), 4 * kMiB);
  for (int i = 0; i < 6000 && used(Use::requests) > 0; ++i) std::this_thread::sleep_for(10ms);
  EXPECT_EQ(used(Use::requests), 0);
  EXPECT_EQ(elements(model.infer(ones_of(3))[0])[0], 9);
}

constexpr const char* kFourMiB =
    "input %x: f32[n, 1024] constant %w: f32[1024, 1024] = 1 %y = matmul(%x, %w) output %y";

TEST(Memory, WeightsCountUntilTheirModelIsDropped) {
  const core::Plugins plugins;
  const std::size_t before = used(Use::weights);
  const MemoryLimit limit(10 * kMiB);
  {
    const Model model = compile_text(kFourMiB, {.device = "cpu"});
    EXPECT_NEAR(used(Use::weights) - before, 4 * kMiB, kMiB / 16.0);
    // Packing takes them twice.
    EXPECT_THAT([] { compile_text(kFourMiB, {.device = "cpu"}); },
                fails_with(ErrorCode::out_of_memory, "the model needs"));
  }
  EXPECT_EQ(used(Use::weights), before);
}

TEST(Memory, ACachedModelCountsOnceHoweverOftenItIsLoaded) {
  const std::string folder = base::str(testing::TempDir(), "plait-memory-", getpid());
  const core::Source source{[] { return kFourMiB; },
                            [] { return onnx::Import{.graph = ir::parse(kFourMiB)}; }};
  const std::size_t before = used(Use::weights);
  std::vector<Model> models;
  for (int i = 0; i < 3; ++i)
    models.push_back(
        core::compile_source(source, {.device = "cpu", .cache_dir = folder}, core::Plugins()));
  EXPECT_NEAR(used(Use::weights) - before, 4 * kMiB, kMiB / 16.0);
  std::filesystem::remove_all(folder);
}

TEST(Memory, TheVariableSetsTheLimitInMebibytes) {
  setenv("PLAIT_MEMORY_LIMIT", " 1024\r", 1);
  const Core core;
  EXPECT_EQ(core::Budget::host().limit(), 1024 * kMiB);
  for (const char* wrong : {"1G", "0", "-5", "1.5", "99999999999999"}) {
    setenv("PLAIT_MEMORY_LIMIT", wrong, 1);
    EXPECT_THAT([] { Core(); }, fails_with(ErrorCode::invalid_argument, "number of mebibytes"));
  }
  unsetenv("PLAIT_MEMORY_LIMIT");
}

}  // namespace
}  // namespace plait::test
