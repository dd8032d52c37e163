#include <future>
#include <thread>

#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

using namespace std::chrono_literals;

float y_of(const Pending& pending) { return elements(pending.get()["y"])[0]; }

Request request_for(const Model& model, float x) {
  Request request = model.create_request();
  for (const auto& [name, tensor] : request_of(x)) request.set_input(name, tensor);
  return request;
}

void wait_until_started(const Request& request) {
  while (testing::Value([&] { request.wait_for(0s); }, testing::Throws<Error>()))
    std::this_thread::yield();
}

TEST(Streams, EitherHintRunsRequestsAtOnce) {
  for (const Hint hint : {Hint::latency, Hint::throughput}) {
    const Model model = hooked_model({.hint = hint, .threads = 2});
    EXPECT_EQ(model.streams(), 2);
    Gate gate;
    const Pending held = gate.hold(model);
    EXPECT_EQ(y_of(model.submit(request_of(2))), -2);
    gate.open();
    held.get();
  }
}

TEST(Pending, ATimedWaitGivesUpAndLeavesTheRequestRunning) {
  Gate gate;
  const Model model = hooked_model();
  const Pending held = gate.hold(model, 1);
  EXPECT_FALSE(held.wait_for(0s));
  EXPECT_FALSE(held.wait_for(2ms));
  gate.open();
  EXPECT_TRUE(held.wait_for(std::chrono::nanoseconds::max()));
  EXPECT_EQ(y_of(held), -1);
}

TEST(Pending, CancelStopsQueuedAndRunningRequestsButNotFinishedOnes) {
  Gate gate;
  const Model model = hooked_model();
  const Pending running = gate.hold(model);
  int callbacks = 0;
  const Pending queued =
      model.submit(request_of(1), {.on_done = [&](const Pending&) { ++callbacks; }});
  const Pending kept = model.submit(request_of(2));
  queued.cancel();
  queued.cancel();
  EXPECT_THAT([&] { queued.get(); }, fails_with(ErrorCode::cancelled));
  EXPECT_EQ(callbacks, 1);
  running.cancel();
  gate.open();
  EXPECT_THAT([&] { running.get(); }, fails_with(ErrorCode::cancelled));
  EXPECT_EQ(y_of(kept), -2);
  kept.cancel();
  EXPECT_EQ(y_of(kept), -2);
}

TEST(Queue, PushesBackWhenFull) {
  Gate gate;
  const Model model = hooked_model({.streams = 1, .queue_limit = 1});
  gate.hold(model);
  const Pending queued = model.submit(request_of(1));
  const Pending refused = model.submit(request_of(2), {.wait_for_room = false});
  EXPECT_THAT([&] { refused.get(); }, fails_with(ErrorCode::queue_full, "limit is 1"));
  auto blocked = std::async(std::launch::async, [&] { return model.submit(request_of(3)); });
  EXPECT_EQ(blocked.wait_for(20ms), std::future_status::timeout);
  gate.open();
  EXPECT_EQ(y_of(queued), -1);
  EXPECT_EQ(y_of(blocked.get()), -3);
}

TEST(Kernels, AnExceptionFailsOnlyItsRequest) {
  const Model model = hooked_model();
  const std::function<void()> hook = [] { throw std::bad_alloc(); };
  EXPECT_THAT([&] { model.infer(request_of(1, &hook)); }, fails_with(ErrorCode::out_of_memory));
  EXPECT_EQ(y_of(model.submit(request_of(1))), -1);
}

TEST(Callbacks, WhatOneThrowsArrivesInGet) {
  const Model model = hooked_model();
  const Pending pending =
      model.submit(request_of(1), {.on_done = [](const Pending&) { throw 42; }});
  EXPECT_THROW(pending.get(), int);
  EXPECT_EQ(y_of(model.submit(request_of(2))), -2);
}

TEST(Callbacks, MaySubmitPastAFullQueueAndWaitOnTheOnlyStream) {
  const Model model = hooked_model({.streams = 1, .queue_limit = 1});
  float sum = 0;
  const auto on_done = [&](const Pending& own) {
    const Pending first = model.submit(request_of(2));
    const Pending second = model.submit(request_of(4));
    sum = y_of(own) + y_of(second) + elements(model.infer(request_of(8))["y"])[0] + y_of(first);
  };
  model.submit(request_of(1), {.on_done = on_done}).get();
  EXPECT_EQ(sum, -15);
}

TEST(Callbacks, ResubmittingABadRequestDoesNotGrowTheStack) {
  const Model model = hooked_model();
  int left = 20000;
  std::function<void(const Pending&)> again = [&](const Pending&) {
    if (--left > 0) model.submit({}, {.on_done = again});
  };
  model.submit({}, {.on_done = again});
  EXPECT_EQ(left, 0);
}

TEST(Request, RunsAgainWithNewInputsAndLeavesOldOutputsAlone) {
  Request request = hooked_model().create_request();
  EXPECT_THAT([&] { request.wait(); }, fails_with(ErrorCode::invalid_argument, "not been started"));
  EXPECT_THAT([&] { request.set_input("z", {}); },
              fails_with(ErrorCode::invalid_argument, "no input 'z'"));
  request.set_input("x", floats({1}));
  request.start_async();
  EXPECT_THAT([&] { request.wait(); },
              fails_with(ErrorCode::invalid_argument, "'hook' is missing"));
  request.set_input("hook", integers({0}));
  request.start_async();
  const Tensor first = request.output("y");
  request.set_input("x", floats({2, 3}));
  request.start_async();
  EXPECT_THAT(elements(request.output("y")), testing::ElementsAre(-2, -3));
  EXPECT_THAT(elements(first), testing::ElementsAre(-1));
}

TEST(Request, RunsOnceAtATimeAndCanBeCancelled) {
  Gate gate;
  const Model model = hooked_model();
  gate.hold(model);
  Request request = request_for(model, 1);
  request.start_async();
  EXPECT_FALSE(request.wait_for(1ms));
  EXPECT_THAT([&] { request.start_async(); },
              fails_with(ErrorCode::invalid_argument, "still running"));
  request.cancel();
  EXPECT_THAT([&] { request.wait(); }, fails_with(ErrorCode::cancelled));
  gate.open();
}

TEST(Request, WaitCoversTheRunsThatItsCallbackStarts) {
  Request request = request_for(hooked_model({.streams = 2}), 1);
  std::atomic<int> runs = 0;
  request.set_callback([&](Request& self) {
    self.set_input("x", self.output("y"));
    if (++runs < 101) self.start_async();
  });
  request.start_async();
  request.wait();
  EXPECT_EQ(runs, 101);
  EXPECT_THAT(elements(request.output("y")), testing::ElementsAre(-1));
}

TEST(Dropping, TheModelAndItsRequestsLosesNoWork) {
  std::atomic<int> done = 0;
  std::vector<Pending> pending;
  {
    const Model model = hooked_model({.streams = 2});
    for (int i = 0; i < 50; ++i) {
      pending.push_back(model.submit(request_of(static_cast<float>(i))));
      model.submit(request_of(0), {.on_done = [&](const Pending&) { ++done; }});
    }
  }
  EXPECT_EQ(done, 50);
  for (int i = 0; i < 50; ++i) EXPECT_EQ(y_of(pending[i]), -i);
}

TEST(Dropping, TheLastReferenceMayGoInACallback) {
  Gate gate;
  std::optional<Model> model = hooked_model();
  const Pending first = gate.hold(*model, 1, {.on_done = [&](const Pending&) { model.reset(); }});
  const Pending second = model->submit(request_of(2));
  gate.open();
  EXPECT_EQ(y_of(first), -1);
  EXPECT_EQ(y_of(second), -2);
}

TEST(Dropping, TheLastRequestWaitsForItsCallbackAndEndsItsRestarts) {
  int runs = 0;
  std::optional<ErrorCode> ending;
  {
    Request request = request_for(hooked_model(), 4);
    request.set_callback([&](Request& self) {
      ++runs;
      try {
        self.start_async();
      } catch (const Error& error) {
        ending = error.code();
      }
    });
    request.start_async();
  }
  EXPECT_GT(runs, 0);
  EXPECT_EQ(ending, ErrorCode::cancelled);
}

TEST(Dropping, ACallbackMayDropTheModelWhileASubmitterWaitsForRoom) {
  Gate gate;
  std::optional<Model> model = hooked_model({.streams = 1, .queue_limit = 1});
  std::optional<Request> request = request_for(*model, 3);
  std::promise<float> result;
  request->set_callback([&](Request& self) { result.set_value(elements(self.output("y"))[0]); });
  const auto drop_all = [&](const Pending&) {
    model.reset();
    request.reset();
  };
  gate.hold(*model, 1, {.on_done = drop_all});
  model->submit(request_of(2));
  const std::jthread starter([&] { request->start_async(); });
  wait_until_started(*request);
  gate.open();
  EXPECT_EQ(result.get_future().get(), -3);
}

TEST(Request, OneThatWaitsForRoomCanBeAwaitedByACallbackOrCancelled) {
  for (const bool cancel : {false, true}) {
    Gate gate;
    const Model model = hooked_model({.streams = 1, .queue_limit = 1});
    Request request = request_for(model, 5);
    float seen = 0;
    const auto await = [&](const Pending&) { seen = elements(request.output("y"))[0]; };
    const Pending first = gate.hold(model, 0, {.on_done = await});
    model.submit(request_of(1));
    std::jthread starter([&] { request.start_async(); });
    wait_until_started(request);
    if (cancel) {
      request.cancel();
      starter.join();
    }
    gate.open();
    first.wait_for(1h);
    EXPECT_EQ(seen, cancel ? 0 : -5);
  }
}

TEST(Request, EachCallbackSeesItsOwnRun) {
  const Model model = hooked_model();
  Request request = request_for(model, 0);
  std::vector<float> seen;
  request.set_callback([&](Request& self) { seen.push_back(elements(self.output("y"))[0]); });
  const auto run_three = [&](const Pending&) {
    for (const float x : {1, 2, 3}) {
      request.set_input("x", floats({x}));
      request.start_async();
      request.wait();
    }
  };
  model.submit(request_of(0), {.on_done = run_three}).get();
  request.wait();
  EXPECT_THAT(seen, testing::ElementsAre(-1, -2, -3));
}

TEST(Request, WhatACallbackThrowsAfterRestartingIsNotLost) {
  Request request = request_for(hooked_model({.streams = 2}), 1);
  request.set_callback([](Request& self) {
    self.set_callback(nullptr);
    self.start_async();
    throw 42;
  });
  request.start_async();
  EXPECT_THROW(request.wait(), int);
  EXPECT_NO_THROW(request.wait());
}

TEST(Callbacks, ASlowOneDoesNotHoldUpItsGroup) {
  const Model model =
      compile_text("input %x: f32[n, 1] constant %w: f32[1, 1] = 2 %y = matmul(%x, %w) output %y",
                   {.hint = Hint::throughput, .threads = 1, .streams = 1});
  const Tensors inputs{{"x", Tensor(DataType::f32, {1, 1})}};
  std::promise<void> neighbour_returned;
  std::optional<Pending> slow;
  std::optional<Pending> neighbour;
  const auto submit_both = [&](const Pending&) {
    slow = model.submit(
        inputs, {.on_done = [&](const Pending&) { neighbour_returned.get_future().wait(); }});
    neighbour = model.submit(inputs);
  };
  model.submit(inputs, {.on_done = submit_both}).get();
  EXPECT_TRUE(neighbour->wait_for(60s));
  neighbour_returned.set_value();
  slow->get();
}

TEST(Scheduling, EveryRequestEndsOnceAmidCancelsAndNestedWaits) {
  constexpr int kThreads = 4;
  constexpr int kEach = 500;
  std::atomic<int> callbacks = 0;
  std::atomic<int> wrong = 0;
  {
    const Model model = hooked_model({.hint = Hint::throughput, .threads = 2, .queue_limit = 3});
    std::vector<std::jthread> threads;
    for (int t = 0; t < kThreads; ++t) {
      threads.emplace_back([&] {
        for (int i = 0; i < kEach; ++i) {
          const auto x = static_cast<float>(i);
          const Pending pending =
              model.submit(request_of(x), {.on_done = [&, model, i, x](const Pending& own) {
                             if (i % 7 == 0 && y_of(model.submit(request_of(x))) != -x) ++wrong;
                             if (i % 3 != 0 && y_of(own) != -x) ++wrong;
                             ++callbacks;
                           }});
          if (i % 3 == 0) pending.cancel();
          if (i % 5 == 0 && elements(model.infer(request_of(x))["y"])[0] != -x) ++wrong;
        }
      });
    }
  }
  // The callbacks hold the model, so leaving the scope has not waited for them.
  while (callbacks < kThreads * kEach) std::this_thread::yield();
  EXPECT_EQ(callbacks, kThreads * kEach);
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace plait::test
