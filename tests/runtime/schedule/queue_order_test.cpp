#include <algorithm>
#include <future>

#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

using namespace std::chrono_literals;

Model weaving_model(CompileOptions options) {
  options.device = "cpu";
  options.hint = Hint::throughput;
  options.profile = true;
  return core::compile_graph(
      ir::parse("input %x: f32[n, 4] constant %w: f32[4, 4] = 1 %y = matmul(%x, %w) output %y"),
      options);
}

Tensors rows(std::int64_t count) { return {{"x", Tensor(DataType::f32, {count, 4})}}; }

TEST(Priority, AHigherOneGoesFirstAndEqualOnesKeepTheirOrder) {
  std::vector<int> order;
  {
    Gate gate;
    const Model model = hooked_model();
    gate.hold(model);
    int number = 0;
    for (const int priority : {0, -1, 5, 0, 5}) {
      const auto note = [&order, own = number++](const Pending&) { order.push_back(own); };
      model.submit(request_of(0), {.on_done = note, .priority = priority});
    }
    Request request = model.create_request();
    for (const auto& [name, tensor] : request_of(0)) request.set_input(name, tensor);
    request.set_priority(3);
    request.set_callback([&](Request&) { order.push_back(5); });
    request.start_async();
    gate.open();
  }
  EXPECT_THAT(order, testing::ElementsAre(2, 4, 5, 0, 3, 1));
}

TEST(Priority, ItDoesNotLiftTheQueuesLimit) {
  Gate gate;
  const Model model = hooked_model({.streams = 1, .queue_limit = 1});
  gate.hold(model);
  model.submit(request_of(1));
  auto blocked =
      std::async(std::launch::async, [&] { return model.submit(request_of(2), {.priority = 1}); });
  EXPECT_EQ(blocked.wait_for(20ms), std::future_status::timeout);
  gate.open();
  EXPECT_THAT(elements(blocked.get().get()["y"]), testing::ElementsAre(-2));
}

TEST(Priority, ShortRequestsDoNotOvertakeOneThatFitsNoGroup) {
  std::vector<std::int64_t> order;
  {
    const Model model = weaving_model({.threads = 1, .streams = 1});
    for (std::int64_t i = 0; i < 200; ++i) {
      const auto note = [&order, i](const Pending&) { order.push_back(i); };
      model.submit(rows(i % 20 == 3 ? 5000 : 2), {.on_done = note});
    }
  }
  EXPECT_EQ(order.size(), 200);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(GroupWait, RequestsWaitUntilTheirGroupIsFull) {
  const Model model = weaving_model({.threads = 2, .group_wait = 1h});
  const Pending first = model.submit(rows(1));
  const Pending second = model.submit(rows(2));
  EXPECT_FALSE(first.wait_for(20ms));
  model.infer(rows(5000));
  first.get();
  EXPECT_EQ(second.timing().group_size, 2);
  EXPECT_EQ(model.profile()[0].calls, 2);
  EXPECT_THAT(model.trace(), testing::HasSubstr("group of 2"));
}

TEST(Timing, ItTellsTheWaitFromTheRun) {
  Gate gate;
  const Model model = hooked_model();
  const Pending held = gate.hold(model);
  const Pending waiting = model.submit(request_of(1));
  const Pending withdrawn = model.submit(request_of(2));
  EXPECT_EQ(model.queued(), 2);
  withdrawn.cancel();
  EXPECT_FALSE(waiting.wait_for(20ms));
  gate.open();
  EXPECT_GE(held.timing().running, 20ms);
  EXPECT_GE(waiting.timing().queued, 20ms);
  EXPECT_EQ(waiting.timing().group_size, 1);
  EXPECT_EQ(withdrawn.timing().group_size, 0);
  EXPECT_EQ(model.queued(), 0);
}

TEST(GroupWait, ItEndsWithItsTimeOrWithTheModel) {
  EXPECT_EQ(weaving_model({.group_wait = 1ms}).infer(rows(1))["y"].size(), 4);
  const Pending pending = weaving_model({.group_wait = 1h}).submit(rows(2));
  EXPECT_EQ(pending.get()["y"].size(), 8);
}

TEST(GroupWait, AnUrgentRequestIsNotGroupedWithLowerPriority) {
  const Model model = weaving_model({.threads = 1, .group_wait = 1h});
  const Pending usual = model.submit(rows(1));
  model.submit(rows(1), {.priority = 1}).get();
  EXPECT_FALSE(usual.wait_for(0s));
}

}  // namespace
}  // namespace plait::test
