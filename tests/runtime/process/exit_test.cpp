// Each test runs in a new process, where no library has made its statics yet.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "tests/runtime/generate/tiny_decoder.h"
#include "tests/support/onnx_models.h"

namespace plait::test {
namespace {

using namespace std::chrono_literals;

constexpr int kStatus = 7;

/// `body` must exit with `kStatus`, after writing what matches `text` to standard error.
void expect_exit(const std::function<void()>& body, const char* text = "") {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((alarm(60), body()), testing::ExitedWithCode(kStatus), text);
}

const Model& global_model() {
  static const Model kModel = convolving_loop({.hint = Hint::throughput, .threads = 2});
  return kModel;
}

void wait_until_running(const Model& model) {
  while (model.queued() > 0) std::this_thread::yield();
}

TEST(Exit, EndsAGlobalModelsRequestsAndCallsEachCallbackOnce) {
  expect_exit(
      [] {
        static std::atomic<int> called = 0;
        std::atexit([] { std::fprintf(stderr, "called %d.", called.load()); });
        for (int i = 0; i < 200; ++i) {
          global_model().submit(iterations(i < 2 ? 1 : kEndless, 1 + i),
                                {.on_done = [](const Pending&) { ++called; }});
        }
        while (called < 2) std::this_thread::yield();
        std::exit(kStatus);
      },
      "called 200\\.");
}

TEST(Exit, MayComeFromAThreadThatHasNeverUsedPlait) {
  expect_exit([] {
    const Pending endless = global_model().submit(iterations(kEndless));
    wait_until_running(global_model());
    std::thread([] { std::exit(kStatus); }).join();
  });
}

TEST(Exit, MayComeFromACallback) {
  expect_exit([] {
    const Pending endless = global_model().submit(iterations(kEndless));
    wait_until_running(global_model());
    global_model().submit(iterations(1), {.on_done = [](const Pending&) { std::exit(kStatus); }});
    endless.get();
  });
}

TEST(Exit, MayComeFromASignalHandlerInTheMiddleOfARequest) {
  expect_exit([] {
    const Model model = compile_text("input %x: f32[n, n] %y = matmul(%x, %x) output %y",
                                     {.device = "cpu", .threads = 1});
    const Tensors inputs{{"x", Tensor(DataType::f32, {2048, 2048})}};
    const Tensors buffers{{"y", Tensor(DataType::f32, {2048, 2048})}};
    model.infer({{"x", Tensor(DataType::f32, {1, 1})}});
    std::signal(SIGUSR1, [](int) { std::exit(kStatus); });
    std::thread([main = pthread_self()] {
      std::this_thread::sleep_for(20ms);
      pthread_kill(main, SIGUSR1);
    }).detach();
    while (true) model.infer(inputs, {.buffers = buffers});
  });
}

TEST(Exit, GivesNoErrorToOtherThreadsThatWouldNotCatchIt) {
  expect_exit([] {
    const Model model = convolving_loop();
    std::atomic<int> done = 0;
    std::thread([&] {
      for (;; ++done) model.infer(iterations(done == 0 ? 1 : kEndless));
    }).detach();
    std::thread([] {
      while (true) convolving_loop();
    }).detach();
    while (done == 0) std::this_thread::yield();
    std::exit(kStatus);
  });
}

TEST(Exit, EndsACallbackThatAlwaysSubmitsAgain) {
  expect_exit([] {
    static const std::function<void(const Pending&)> kAgain = [](const Pending&) {
      global_model().submit(iterations(1), {.on_done = kAgain});
    };
    global_model().submit(iterations(1), {.on_done = kAgain}).get();
    std::exit(kStatus);
  });
}

TEST(Exit, LeavesTheModelToTheDestructorsOfStatics) {
  expect_exit(
      [] {
        global_model().submit(iterations(kEndless));
        static const std::shared_ptr<void> kLastWords(nullptr, [](void*) {
          const Tensor y = global_model().submit(iterations(0, 3)).get()["y"];
          std::fprintf(stderr, "depth %d.", static_cast<int>(y.shape()[2]));
        });
        std::exit(kStatus);
      },
      "depth 3\\.");
}

TEST(Exit, EndsAGlobalGenerator) {
  expect_exit([] {
    static const Generator kGenerator(Core(), TinyDecoder().path(),
                                      {.compile = {.device = "cpu"}, .context_length = 1 << 20});
    const Generation generation = kGenerator.generate({1}, {.max_tokens = 1 << 19});
    generation.next();
    std::exit(kStatus);
  });
}

TEST(Dropping, AModelDoesNotWaitForResultsThatNobodyCouldSee) {
  expect_exit([] {
    {
      const Model model = convolving_loop({.streams = 1});
      const std::array pending{model.submit(iterations(kEndless)),
                               model.submit(iterations(kEndless))};
      while (model.queued() > 1) std::this_thread::yield();
    }
    std::exit(kStatus);
  });
}

}  // namespace
}  // namespace plait::test
