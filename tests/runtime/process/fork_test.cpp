#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/runtime/generate/requests.h"
#include "tests/support/onnx_models.h"

namespace plait::test {
namespace {

/// Runs `body` in a forked child, and returns its result, or -1 if it hung or crashed.
template <class Body>
int in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(body());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

class Fork : public testing::TestWithParam<Hint> {
 protected:
  std::mt19937 random_{3};
  std::optional<Model> model_ = compile_text(
      "input %x: f32[n, 256] constant %w: f32[256, 256] = random %y = matmul(%x, %w) output %y",
      {.hint = GetParam(), .threads = 2, .queue_limit = 4});
  const Tensors inputs_{{"x", random_floats({64, 256}, random_)}};
  const Tensor expected_ = model_->infer(inputs_)[0];
};

TEST_P(Fork, BothSidesGoOnAfterForksUnderLoad) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> load;
  for (int t = 0; t < 3; ++t) {
    load.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const std::array pending{model_->submit(inputs_), model_->submit(inputs_),
                                 model_->submit(inputs_)};
        for (const Pending& one : pending) wrong += same_bits(one.get()[0], expected_) ? 0 : 1;
      }
    });
  }
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(0, in_child([&] {
                const bool right = same_bits(model_->infer(inputs_)[0], expected_) &&
                                   same_bits(model_->submit(inputs_).get()[0], expected_);
                model_.reset();
                return right ? 0 : 1;
              }));
  }
  load.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(ForkWithAQueue, TheChildFailsWhatItInheritsAndTheParentFinishesIt) {
  const Model model = compile_text("input %x: f32[n] %y = neg(%x) output %y", {.streams = 1});
  const Tensors inputs{{"x", floats({1})}};
  std::atomic<bool> worker_is_free = false;
  model.submit(inputs, {.on_done = [&](const Pending&) { worker_is_free.wait(false); }});
  const Pending queued = model.submit(inputs);
  EXPECT_EQ(static_cast<int>(ErrorCode::cancelled), in_child([&] {
              try {
                queued.get();
                return 0;
              } catch (const Error& error) {
                return static_cast<int>(error.code());
              }
            }));
  worker_is_free = true;
  worker_is_free.notify_all();
  EXPECT_THAT(elements(queued.get()[0]), testing::ElementsAre(-1));
}

TEST(ForkDuringCompile, TheChildCanCompileAndRun) {
  const auto works = [] {
    return convolving_loop({.device = "cpu"}).infer(iterations(1))["y"].size() == 2048;
  };
  std::vector<std::jthread> compilers;
  for (int t = 0; t < 2; ++t) {
    compilers.emplace_back([](const std::stop_token& stop) {
      while (!stop.stop_requested()) convolving_loop({.device = "cpu"});
    });
  }
  for (int i = 0; i < 20; ++i) ASSERT_EQ(0, in_child([&] { return works() ? 0 : 1; }));
}

TEST(ForkWithAGenerator, TheChildGeneratesAndWhatItInheritsGoesOnInTheParent) {
  const Generator generator(Core(), TinyDecoder().path(), {.compile = {.device = "cpu"}});
  const Ids expected = ids_of(generator.generate(prompt_of(5), {.max_tokens = 200}));
  for (int i = 0; i < 10; ++i) {
    const Generation inherited = generator.generate(prompt_of(5), {.max_tokens = 200});
    ASSERT_EQ(0, in_child([&] {
                const Ids own = ids_of(generator.generate(prompt_of(5), {.max_tokens = 200}));
                const auto next = [&] { inherited.next(); };
                return own == expected && Value(next, fails_with(ErrorCode::cancelled)) ? 0 : 1;
              }));
    EXPECT_EQ(ids_of(inherited), expected);
  }
}

TEST(ForkInACallback, TheChildCanRunRequests) {
  const Model model = compile_text("input %x: f32[n] %y = neg(%x) output %y");
  const Tensors inputs{{"x", floats({1})}};
  int status = -1;
  const auto fork_here = [&](const Pending&) {
    status = in_child([&] { return elements(model.submit(inputs).get()[0])[0] == -1 ? 0 : 1; });
  };
  model.submit(inputs, {.on_done = fork_here}).get();
  EXPECT_EQ(status, 0);
}

INSTANTIATE_TEST_SUITE_P(Hints, Fork, testing::Values(Hint::latency, Hint::throughput));

}  // namespace
}  // namespace plait::test
