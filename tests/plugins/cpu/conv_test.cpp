#include <gmock/gmock.h>

#include <limits>

#include "plait/plugin.h"
#include "tests/plugins/cpu/harness.h"

namespace plait::cpu {
namespace {

using testing::Contains;
using testing::ElementsAre;

constexpr std::string_view kResidualNetwork = R"(
  input %x: f32[n, 3, h, w]
  constant %stem: f32[16, 3, 5, 5] = random
  constant %square: f32[20, 16, 3, 3] = random
  constant %point: f32[16, 20, 1, 1] = random
  constant %bias: f32[16] = random
  constant %scale: f32[16, 1, 1] = random
  %c0 = conv(%x, %stem, %bias) {groups = 1, strides = [2, 2], dilations = [1, 1], pads_before = [2, 2], pads_after = [2, 2]}
  %r0 = relu(%c0)
  %p = max_pool(%r0) {window = [3, 3], strides = [2, 2], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
  %c1 = conv(%p, %square) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
  %r1 = relu(%c1)
  %c2 = conv(%r1, %point, %bias) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
  %sum = add(%c2, %p)
  %r2 = relu(%sum)
  %scaled = mul(%r2, %scale)
  %y = reduce_mean(%scaled) {axes = [2, 3]}
  output %y
)";

std::vector<Request> images() { return {{1, 20, 20}, {2, 9, 31}, {0, 8, 8}, {1, 1, 1}}; }

TEST(Conv, AResidualNetworkIsTransposedOnce) {
  EXPECT_THAT(check(kResidualNetwork, images()),
              ElementsAre("transpose", "conv+bias+relu", "max_pool", "winograd 2x2 conv+relu",
                          "pointwise conv+bias+residual+relu", "mul+reduce_mean"));
}

TEST(Conv, WinogradAndTheLayoutCanBeSwitchedOff) {
  EXPECT_THAT(check(kResidualNetwork, images(), {"winograd"}), Contains("conv+relu"));
  EXPECT_THAT(check(kResidualNetwork, images(), {"channels-last"}),
              ElementsAre("onednn conv+bias+relu", "max_pool", "onednn conv+relu",
                          "onednn conv+bias+residual+relu", "mul+reduce_mean"));
}

/// A convolution of `x`, whose type is given, by `w`, which is declared in full.
std::string conv(const std::string& x, const std::string& w, const std::string& attributes) {
  return "input %x: f32" + x + "\n" + w + "\n%y = conv(%x, %w) {" + attributes + "}\noutput %y";
}

std::string weights(const std::string& shape) { return "constant %w: f32" + shape + " = random"; }

TEST(Conv, ImagesOfOneSizeWeaveOnWinogradTilesThatSuitThem) {
  const std::string same =
      "groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]";
  const std::string large = conv("[n, 16, 22, 21]", weights("[17, 16, 3, 3]"), same);
  EXPECT_THAT(check(large, {{1}, {4}}), Contains("winograd 2x2 conv"));
  EXPECT_THAT(check_rounded(PLAIT_PRECISION_TF32, large, {{1}, {4}}),
              Contains("winograd 4x4 conv"));
  EXPECT_THAT(woven_steps(large), ElementsAre("transpose", "winograd 2x2 conv", "transpose"));
  EXPECT_THAT(check(conv("[n, 32, 7, 7]", weights("[32, 32, 3, 3]"), same), {{1}, {3}}),
              Contains("winograd 2x2 conv"));
  EXPECT_THAT(check(conv("[n, 32, 2, 2]", weights("[32, 32, 3, 3]"), same), {{1}, {3}}),
              Contains("conv"));
}

TEST(Conv, TakesDilationAndUnevenPadding) {
  EXPECT_THAT(check(conv("[n, 5, h, 30]", weights("[70, 5, 2, 3]"),
                         "groups = 1, strides = [1, 2], dilations = [3, 2], pads_before = [4, 0], "
                         "pads_after = [0, 3]"),
                    {{1, 1}, {2, 20}}),
              Contains("conv"));
  EXPECT_THAT(
      check(conv("[n, 5, l]", weights("[7, 5, 4]"),
                 "groups = 1, strides = [3], dilations = [2], pads_before = [1], pads_after = [2]"),
            {{1, 4}, {2, 50}}),
      Contains("line conv"));
}

TEST(Conv, GroupsServeMoreShapesThanAreCached) {
  const std::vector<Request> shapes{{1, 9, 9}, {2, 5, 12}, {1, 9, 9},  {1, 30, 4},
                                    {3, 6, 6}, {1, 2, 3},  {1, 8, 17}, {2, 5, 12}};
  const std::string window =
      ", strides = [2, 1], dilations = [1, 2], pads_before = [1, 0], pads_after = [0, 2]";
  EXPECT_THAT(
      check(conv("[n, 16, h, w]", weights("[16, 1, 3, 3]"), "groups = 16" + window), shapes),
      Contains("depthwise conv"));
  EXPECT_THAT(check(conv("[n, 16, h, w]", weights("[32, 8, 3, 3]"), "groups = 2" + window), shapes),
              Contains("conv"));
  EXPECT_THAT(check(conv("[n, 16, h, w]", weights("[32, 8, 3, 3]"), "groups = 2" + window), shapes,
                    {"channels-last"}),
              Contains("onednn conv"));
}

TEST(Conv, TakesVolumesAndVariableWeights) {
  EXPECT_THAT(check(conv("[n, 4, d, 5, 6]", weights("[9, 4, 2, 3, 1]"),
                         "groups = 1, strides = [1, 2, 1], dilations = [1, 1, 1], pads_before = "
                         "[1, 1, 0], pads_after = [0, 1, 0]"),
                    {{1, 3}, {2, 4}}),
              Contains("onednn conv"));
  EXPECT_THAT(
      check(conv("[n, 8, l]", "input %w: f32[16, 8, 3]",
                 "groups = 1, strides = [1], dilations = [1], pads_before = [1], pads_after = [1]"),
            {{1, 7}, {2, 12}}),
      Contains("onednn conv"));
}

TEST(Conv, AFusedReluPassesNanOn) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_THAT(run(R"(
    input %x: f32[1, 2, 1, 2]
    constant %w: f32[2, 1, 1, 1] = 2
    %c = conv(%x, %w) {groups = 2, strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
    %y = relu(%c)
    output %y
  )",
                  {kNan, 1, -1, 3}),
              ElementsAre(testing::IsNan(), 2, 0, 6));
}

TEST(Conv, TheLayoutLastsThroughPadsAndConcatenations) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 4, 7, 6]
    input %map: f32[4, 3]
    constant %zero: f32[] = 0
    constant %w: f32[4, 4, 1, 1] = random
    %m = conv(%x, %w) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
    %a = avg_pool(%m) {window = [2, 3], strides = [2, 2], dilations = [1, 1], pads_before = [0, 1], pads_after = [0, 0], ceil_mode = 1, count_pads = 1}
    %b = mul(%a, %map)
    %c = concat(%a, %b) {axis = 1}
    %p = pad(%c, %zero) {before = [0, 1, 0, 2], after = [0, 0, 1, 0], mode = "constant"}
    %y = avg_pool(%p) {window = [2, 2], strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [0, 0]}
    output %y
  )",
                    {{1}, {2}}),
              ElementsAre("transpose", "pointwise conv", "avg_pool", "mul", "concat", "pad",
                          "avg_pool", "transpose"));
}

TEST(Conv, LongLinesAreCutAnywhereWithTheSameBits) {
  for (const std::string form :
       {"strides = 1, dilations = 5", "strides = 2, dilations = 1", "strides = 2, dilations = 3"}) {
    EXPECT_THAT(check(conv("[n, 192, l]", weights("[40, 96, 3]"),
                           "groups = 2, pads_before = 9, pads_after = 2, " + form),
                      {{1, 0}, {2, 1}, {2, 401}}),
                Contains("line conv"));
  }
}

TEST(Conv, TheLayoutLastsThroughSlicesNormsAndInterleavedPhases) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 4, l]
    constant %w: f32[24, 4, 2] = random
    constant %v: f32[3, 4, 1] = random
    %c = conv(%x, %w) {groups = 1, strides = 1, dilations = 1, pads_before = 1, pads_after = 0}
    %dealt = reshape(%c) {shape = [n, 3, 8, l]}
    %turned = transpose(%dealt) {perm = [0, 2, 3, 1]}
    %long = reshape(%turned) {shape = [n, 8, 3*l]}
    %half = slice(%long) {starts = [0, 4, 0], steps = [1, 1, 1], shape = [n, 4, 3*l]}
    %rows = transpose(%half) {perm = [0, 2, 1]}
    %normal = layer_norm(%rows) {axis = 2, epsilon = 0.1}
    %back = transpose(%normal) {perm = [0, 2, 1]}
    %t = tanh(%back)
    %y = conv(%t, %v) {groups = 1, strides = 1, dilations = 1, pads_before = 0, pads_after = 0}
    output %y
  )",
                    {{1, 1}, {2, 9}, {0, 3}}),
              ElementsAre("transpose", "line conv", "slice", "layer_norm", "tanh", "pointwise conv",
                          "transpose"));
}

TEST(Conv, WinogradTakesABoundedAmountOfMemory) {
  // Tiles of 2×2 add 16 MiB to each layer's 9. With no images, nothing runs.
  std::string text = "input %v0: f32[n, 512, 28, 28]\n" + weights("[512, 512, 3, 3]");
  for (int i = 0; i < 4; ++i) {
    text += " %v" + std::to_string(i + 1) + " = conv(%v" + std::to_string(i) +
            ", %w) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], "
            "pads_after = [1, 1]}";
  }
  EXPECT_THAT(check(text + " output %v4", {{0}}),
              ElementsAre("transpose", "winograd 2x2 conv", "conv", "conv", "conv", "transpose"));
}

}  // namespace
}  // namespace plait::cpu
