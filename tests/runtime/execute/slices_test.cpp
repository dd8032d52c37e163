#include <thread>

#include "runtime/schedule/scheduler.h"
#include "tests/support/memory_limit.h"
#include "tests/support/random_graph.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

constexpr const char* kTwoLayers =
    "input %x: f32[n, 16] input %bias: f32[16] constant %up: f32[16, 2048] = random"
    " constant %down: f32[2048, 16] = random %h = matmul(%x, %up) %t = tanh(%h)"
    " %z = matmul(%t, %down) %y = add(%z, %bias) output %y";

Tensors two_layers_inputs(std::int64_t items) {
  std::mt19937 random(1);
  return {{"x", random_floats({items, 16}, random)}, {"bias", random_floats({16}, random)}};
}

Model whole_model() {
  return compile_text(kTwoLayers, {.device = "cpu", .disabled_passes = {"slice-batches"}});
}

TEST(Slices, ALargeBatchGetsTheSameBitsInAFractionOfTheMemory) {
  const Tensors inputs = two_layers_inputs(4099);
  const Tensor expected = whole_model().infer(inputs)[0];
  const Model whole = whole_model();
  const Model sliced = compile_text(kTwoLayers, {.device = "cpu", .threads = 2});
  const MemoryLimit limit(8 << 20);
  EXPECT_THAT([&] { whole.infer(inputs); }, fails_with(ErrorCode::out_of_memory));
  EXPECT_TRUE(same_bits(sliced.infer(inputs)[0], expected));
  const Tensor buffer(DataType::f32, {4099, 16});
  EXPECT_EQ(sliced.submit(inputs, {.buffers = {{"y", buffer}}}).get()[0].data(), buffer.data());
  EXPECT_TRUE(same_bits(buffer, expected));
}

TEST(Slices, ShrinkToWhatTheMemoryLimitLeaves) {
  const Tensors inputs = two_layers_inputs(300);
  const Tensor expected = whole_model().infer(inputs)[0];
  const Model model = compile_text(kTwoLayers, {.device = "cpu", .threads = 1});
  // Whole, it would take 2.4 MB.
  const MemoryLimit limit(1 << 20);
  EXPECT_TRUE(same_bits(model.infer(inputs)[0], expected));
}

TEST(Slices, UrgentRequestsGetInBetweenThemOnTheOnlyStream) {
  const Model model = compile_text(kTwoLayers, {.device = "cpu", .threads = 1, .streams = 1});
  const Tensors inputs = two_layers_inputs(20'000);
  const Tensor expected = whole_model().infer(inputs)[0];
  // One that comes too late to overtake shows nothing, and is tried again.
  bool overtook = false;
  for (int round = 0; round < 50 && !overtook; ++round) {
    std::atomic<bool> has_ended = false;
    const Pending large =
        model.submit(inputs, {.on_done = [&](const Pending&) { has_ended = true; }});
    while (model.queued() > 0) std::this_thread::yield();
    const auto note = [&](const Pending&) { overtook = !has_ended; };
    model.submit(two_layers_inputs(1), {.on_done = note, .priority = 1}).get();
    EXPECT_TRUE(same_bits(large.get()[0], expected));
  }
  EXPECT_TRUE(overtook);
}

TEST(Slices, OneBadItemFailsTheBatchAndNotTheNext) {
  const Model model = compile_text(
      "input %i: i64[n] constant %table: f32[3, 512] = 1 constant %w: f32[512, 512] = 1"
      " %e = gather(%table, %i) {axis = 0} %y = matmul(%e, %w) output %y",
      {.device = "cpu", .threads = 1});
  std::vector<std::int64_t> indices(4000);
  indices.back() = 3;
  EXPECT_THAT([&] { model.infer({{"i", integers(indices)}}); },
              fails_with(ErrorCode::invalid_argument, "out of range"));
  indices.back() = 2;
  EXPECT_THAT(elements(model.infer({{"i", integers(indices)}})[0]), testing::Each(512));
}

TEST(Slices, OfAnySizeGiveRandomGraphsTheirBits) {
  int proven = 0;
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const ir::Graph graph = random_graph(random);
    const Model model = core::compile_graph(graph, {.device = "cpu", .threads = 2});
    core::ScheduledModel& scheduled = core::CompiledModel::scheduled(model);
    if (!scheduled.variants()[0].first().program.batch) continue;
    ++proven;
    const Shape shape{7, static_cast<std::int64_t>(1 + random() % 9), 8};
    const Tensors inputs{{"x", random_floats(shape, random)}, {"z", random_floats(shape, random)}};
    const std::shared_ptr<core::Job> job = scheduled.prepare(inputs, {}, nullptr);
    job->work.slice_size = 1 + seed % 3;
    core::Scheduler::instance().run_together(scheduled, {&job, 1});
    for (const auto& [name, whole] : model.infer(inputs))
      EXPECT_TRUE(same_bits(job->result()[name], whole)) << seed << "\n" << ir::to_text(graph);
  }
  EXPECT_GT(proven, 30);
}

}  // namespace
}  // namespace plait::test
