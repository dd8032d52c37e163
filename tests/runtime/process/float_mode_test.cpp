#include <xmmintrin.h>

#include <array>
#include <bit>
#include <cfenv>

#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

/// Rounds upwards, and flushes subnormal results and operands to zero.
class OddMode {
 public:
  OddMode() { set(); }
  ~OddMode() { std::fesetenv(FE_DFL_ENV); }
  OddMode(const OddMode&) = delete;
  OddMode& operator=(const OddMode&) = delete;

  static void set() {
    std::fesetround(FE_UPWARD);
    _mm_setcsr(_mm_getcsr() | kFlush);
  }
  static bool holds() {
    return std::fegetround() == FE_UPWARD && (_mm_getcsr() & kFlush) == kFlush;
  }

 private:
  static constexpr unsigned kFlush = 0x8040;
};

constexpr float kTiny = 0x1p-140F;
/// Enough for several threads.
constexpr std::size_t kCount = 1 << 18;

/// 1 + tiny rounds to 1, and tiny + tiny is subnormal.
Tensors request() {
  std::vector<float> x(kCount, 1);
  for (std::size_t i = 1; i < kCount; i += 2) x[i] = kTiny;
  return {{"x", floats(x)}, {"tiny", floats({kTiny})}};
}

bool is_right(const Tensors& outputs) {
  const std::span<const float> y = outputs["y"].values<float>();
  for (std::size_t i = 0; i < kCount; ++i) {
    if (std::bit_cast<int>(y[i]) != std::bit_cast<int>(i % 2 == 0 ? 1 : 0x1p-139F)) return false;
  }
  return true;
}

Model adder() {
  return compile_text("input %x: f32[n] input %tiny: f32[1] %y = add(%x, %tiny) output %y",
                      {.device = "cpu", .threads = 2});
}

TEST(FloatMode, TheCallersChangesNoResultAndIsKept) {
  const Tensors inputs = request();
  const OddMode mode;
  const Model model = adder();
  EXPECT_TRUE(is_right(model.infer(inputs)));
  EXPECT_TRUE(is_right(model.submit(inputs).get()));
  EXPECT_THAT([&] { model.infer({}); }, fails_with(ErrorCode::invalid_argument));
  EXPECT_TRUE(OddMode::holds());
}

TEST(FloatMode, TheCallersChangesNoFoldedConstant) {
  ir::Graph graph = ir::parse(
      "constant %a: f32[2] = [1, 1e-30] constant %b: f32[2] = [1e-30, 1e-10] "
      "%sum = add(%a, %b) %product = mul(%a, %b) output %sum output %product");
  Tensors outputs;
  {
    const OddMode mode;
    outputs = core::compile_graph(std::move(graph)).infer({});
  }
  EXPECT_EQ(elements(outputs["sum"])[0], 1);
  EXPECT_EQ(elements(outputs["product"])[1], 1e-30F * 1e-10F);
}

TEST(FloatMode, ACallbacksReachesNeitherLaterRequestsNorOtherCallbacks) {
  const Model model = adder();
  const Tensors inputs = request();
  const auto change = [](const Pending&) {
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    OddMode::set();
  };
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(is_right(model.submit(inputs, {.on_done = change}).get()));
  // This one's callback runs on the caller.
  model.submit({}, {.on_done = change});
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

TEST(FloatMode, AKernelsStaysNeitherInTheStreamNorWithTheCaller) {
  const Model model = hooked_model();
  const std::function<void()> change = [] {
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    OddMode::set();
  };
  for (int i = 0; i < 2; ++i) {
    model.submit(request_of(1, &change)).get();
    model.infer(request_of(1, &change));
  }
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

}  // namespace
}  // namespace plait::test
