#include "runtime/server/service.h"

#include <algorithm>
#include <future>
#include <random>
#include <thread>

#include "tests/runtime/server/failures.h"

namespace plait::server {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

/// Gives back its input: at the times that its delay says, or when it is cancelled.
class Echo final : public Executor {
 public:
  explicit Echo(Clock::duration delay) : delay_(delay) {}

  std::shared_ptr<Runnable> load(const ModelSpec&) override {
    return std::make_shared<Model>(*this);
  }
  void close() override { timers_.finish(); }

 private:
  struct Model final : Runnable {
    explicit Model(Echo& owner) : echo(owner) {}

    const Ports& ports() const override { return both; }
    int queued() const override { return 0; }
    Cancel submit(const Tensors& inputs, int, Done done) override {
      const auto open = std::make_shared<std::pair<std::atomic<bool>, Done>>(true, std::move(done));
      const auto end = [open](Outcome outcome) {
        if (open->first.exchange(false)) std::exchange(open->second, nullptr)(std::move(outcome));
      };
      echo.timers_.after(echo.delay_, [end, inputs] { end({.outputs = inputs}); });
      return [end] { end({Failure(Status::cancelled, "by the model")}); };
    }

    Echo& echo;
    const Ports both{{{"x", DataType::i32}}, {{"x", DataType::i32}}};
  };

  const Clock::duration delay_;
  TimerQueue timers_;
};

std::unique_ptr<Service> start(Clock::duration delay, Options options) {
  // The executor never opens it.
  options.models = {"m=/dev/null"};
  options.allow_load = true;
  auto service = std::make_unique<Service>(options, std::make_unique<Echo>(delay));
  service->start();
  return service;
}

InferRequest request_of(int value, std::size_t count = 1) {
  return {.model = "m",
          .inputs = {
              {"x", Tensor::copy(std::vector(count, value), {static_cast<std::int64_t>(count)})}}};
}

Status status_of(const InferResponse& response) {
  return response.failure ? response.failure->status() : Status::ok;
}

TEST(TimerQueue, TimersRunInOrderUnlessCancelledOrDropped) {
  std::vector<int> ran;
  std::promise<void> last;
  const auto held = std::make_shared<int>();
  TimerQueue timers;
  timers.after(1h, [&, held] { ran.push_back(-1); });
  // On its own thread, so that nothing comes due meanwhile.
  timers.post([&] {
    timers.cancel(timers.after(0s, [&] { ran.push_back(-2); }));
    timers.after(1ms, [&] { ran.push_back(1); });
    timers.after(2ms, [&] { last.set_value(); });
  });
  last.get_future().wait();
  timers.post([&] { ran.push_back(2); });
  timers.finish();
  timers.after(0s, [&] { ran.push_back(-3); });
  timers.post([&] { ran.push_back(3); });
  EXPECT_THAT(ran, ElementsAre(1, 2, 3));
  EXPECT_EQ(held.use_count(), 1);
}

TEST(Service, AFullQueueDropsItsNewestRequestOfTheLowestPriority) {
  const auto service = start(1h, {.queue_limit = 3});
  std::vector<int> refused;
  int number = 0;
  for (const std::uint64_t priority : {0, 5, 0, 0, 5, 1, 5, 2}) {
    InferRequest request = request_of(0);
    request.priority = priority;
    service->infer(request, {}, [&refused, own = number++](const InferResponse& response) {
      if (status_of(response) == Status::queue_full) refused.push_back(own);
    });
  }
  service->close();
  EXPECT_THAT(refused, ElementsAre(3, 2, 0, 6, 4));
}

TEST(Service, LargeInputsHaveABudgetThatSmallOnesDoNotNeed) {
  const auto service = start(1h, {.max_request_size = 1 << 20});
  int refused = 0;
  const auto count = [&](const InferResponse& r) { refused += status_of(r) == Status::queue_full; };
  std::stop_source first;
  service->infer(request_of(0, 1 << 18), first.get_token(), count);
  for (int i = 0; i < 17; ++i) service->infer(request_of(0, 1 << 18), {}, count);
  EXPECT_EQ(refused, 2);
  first.request_stop();
  service->infer(request_of(0, 1 << 18), {}, count);
  service->infer(request_of(0), {}, count);
  EXPECT_EQ(refused, 2);
  service->close();
}

TEST(Service, EachRequestIsAnsweredOnceWhateverRaces) {
  constexpr int kThreads = 3;
  constexpr int kEach = 600;
  const auto service = start(50us, {.queue_limit = 16});
  std::vector<std::atomic<int>> answers(kThreads * kEach);
  std::atomic<int> right = 0;
  const auto send = [&](int first) {
    std::mt19937 random(first);
    std::stop_source previous;
    for (int i = first; i < first + kEach; ++i) {
      InferRequest request = request_of(i);
      request.priority = random() % 3;
      request.timeout = random() % 2 * (random() % 100);
      const std::stop_source stop;
      service->infer(request, stop.get_token(), [&, i](const InferResponse& response) {
        ++answers[i];
        if (response.failure) return;
        EXPECT_EQ(response.outputs[0].tensor.values<int>()[0], i);
        ++right;
      });
      if (random() % 4 == 0) previous.request_stop();
      previous = stop;
      if (i % 8 == 0) std::this_thread::sleep_for(60us);
      if (i % 300 != 150) continue;
      std::promise<void> reloaded;
      service->unload("m", [](const auto&) {});
      service->load("m", {}, [&](const auto&) { reloaded.set_value(); });
      reloaded.get_future().wait();
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < kThreads; ++t) threads.emplace_back(send, t * kEach);
  }
  service->close();
  EXPECT_TRUE(
      std::ranges::all_of(answers, [](const std::atomic<int>& count) { return count == 1; }));
  EXPECT_GT(right, 0);
}

}  // namespace
}  // namespace plait::server
