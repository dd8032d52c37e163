#include <gmock/gmock.h>

#include "tests/plugins/cpu/harness.h"

namespace plait::cpu {
namespace {

using testing::Contains;
using testing::ElementsAre;

constexpr std::string_view kEncoderLayer = R"(
  input %x: f32[b, s, 24]
  input %mask: f32[b, 1, 1, s]
  constant %wq: f32[24, 24] = random
  constant %wk: f32[24, 24] = random
  constant %wv: f32[24, 24] = random
  constant %up: f32[24, 100] = random
  constant %down: f32[100, 24] = random
  constant %bias: f32[24] = random
  constant %up_bias: f32[1, 100] = random
  %q0 = matmul(%x, %wq)
  %q1 = add(%bias, %q0)
  %q2 = reshape(%q1) {shape = [b, s, 3, 8]}
  %q = transpose(%q2) {perm = [0, 2, 1, 3]}
  %k0 = matmul(%x, %wk)
  %k1 = reshape(%k0) {shape = [b, s, 3, 8]}
  %k = transpose(%k1) {perm = [0, 2, 1, 3]}
  %v0 = matmul(%x, %wv)
  %v1 = reshape(%v0) {shape = [b, s, 3, 8]}
  %v = transpose(%v1) {perm = [0, 2, 1, 3]}
  %heads = attention(%q, %k, %v, %mask) {scale = 0.1}
  %joined = transpose(%heads) {perm = [0, 2, 1, 3]}
  %mixed = reshape(%joined) {shape = [b, s, 24]}
  %n = layer_norm(%mixed, %bias, %bias) {axis = 2, epsilon = 1e-5}
  %u0 = matmul(%n, %up)
  %u1 = add(%u0, %up_bias)
  %u = gelu(%u1)
  %d0 = matmul(%u, %down)
  %d1 = add(%d0, %bias)
  %y = add(%n, %d1)
  output %y
)";

std::vector<Request> sentences() { return {{1, 1}, {2, 7}, {1, 0}, {1, 90}, {3, 20}}; }

TEST(Fusion, AnEncoderLayerIsFiveStepsAndAllButAttentionWeave) {
  EXPECT_THAT(check(kEncoderLayer, sentences()),
              ElementsAre("linear+bias, linear, linear", "attention", "layer_norm",
                          "linear+bias+gelu", "linear+bias+residual"));
  EXPECT_THAT(woven_steps(kEncoderLayer), ElementsAre("linear+bias, linear, linear", "layer_norm",
                                                      "linear+bias+gelu", "linear+bias+residual"));
}

TEST(Fusion, EachCanBeSwitchedOff) {
  EXPECT_THAT(check(kEncoderLayer, sentences(), {"merge-projections"}),
              Contains("linear").Times(2));
  EXPECT_THAT(check(kEncoderLayer, sentences(), {"fuse-transposes"}),
              Contains("transpose").Times(4));
  EXPECT_THAT(check(kEncoderLayer, sentences(), {"fuse-epilogues"}), Contains("add+gelu"));
  EXPECT_THAT(check(kEncoderLayer, sentences(), {"fuse-epilogues", "fuse-chains"}),
              Contains("gelu"));
}

TEST(Fusion, KeepsAValueThatIsReadElsewhere) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 5]
    constant %w: f32[5, 5] = random
    constant %b: f32[5] = random
    %p = matmul(%x, %w)
    %biased = add(%p, %b)
    %r = relu(%biased)
    %e = exp(%r)
    %y = mul(%e, %biased)
    output %y
    output %r
  )",
                    {{3}, {4}}),
              ElementsAre("linear+bias", "relu+exp+mul"));
}

TEST(Fusion, TakesOnlyAConstantOfOneRowForABias) {
  EXPECT_THAT(check(R"(
    input %x: f32[4, 4]
    constant %w: f32[4, 4] = random
    constant %column: f32[4, 1] = random
    %p = matmul(%x, %w)
    %y = add(%p, %column)
    output %y
  )",
                    {{}, {}}),
              ElementsAre("linear", "add"));
}

TEST(Fusion, AResidualMayBeComputedAfterTheMatmul) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 5]
    constant %w: f32[5, 9] = random
    %first = matmul(%x, %w)
    %t = tanh(%x)
    %second = matmul(%t, %w)
    %sum = add(%second, %first)
    %y = sigmoid(%sum)
    output %y
  )",
                    {{1}, {2}}),
              ElementsAre("tanh", "linear", "linear+residual+sigmoid"));
}

TEST(Fusion, AMatmulDoesNotWriteOverAResidualThatItAlsoMultiplies) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 100]
    constant %w: f32[100, 100] = random
    %t = tanh(%x)
    %p = matmul(%t, %w)
    %sum = add(%p, %t)
    %y = softmax(%sum) {axis = 1}
    output %y
  )",
                    {{5}, {9}}),
              ElementsAre("tanh", "linear+residual", "softmax"));
}

TEST(Fusion, AChainTakesADiamondButNotWhatItBroadcasts) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, m, 5]
    input %row: f32[5]
    constant %half: f32[] = 0.5
    %small = exp(%row)
    %scaled = mul(%x, %small)
    %gate = sigmoid(%scaled)
    %swish = mul(%scaled, %gate)
    %y = min(%swish, %half)
    output %y
  )",
                    {{2, 3}, {0, 4}, {100, 31}}),
              ElementsAre("exp", "mul+sigmoid+mul+min"));
}

TEST(Fusion, AnEpilogueTakesAnyFunctionOfOneElement) {
  const std::string swish = R"(
    input %x: f32[n, 5]
    constant %w: f32[5, 300] = random
    constant %limit: f32[] = 0.25
    %p = matmul(%x, %w)
    %gate = sigmoid(%p)
    %s = mul(%p, %gate)
    %low = less(%s, %limit)
    %y = select(%low, %s, %limit)
    output %y
  )";
  const std::vector<Request> rows{{1}, {0}, {3}, {20}};
  EXPECT_THAT(check(swish, rows), ElementsAre("linear+sigmoid+mul+less+select"));
  EXPECT_THAT(check(swish + "output %low", rows), ElementsAre("linear+sigmoid+mul", "less+select"));
  EXPECT_THAT(check(swish + "output %gate", rows),
              ElementsAre("linear", "sigmoid+mul+less+select"));
}

TEST(Fusion, AChainFollowsAPerChannelOperandOverPlanesOfAnySize) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 5, size]
    constant %scale: f32[5, 1] = random
    %scaled = mul(%x, %scale)
    %y = add(%scaled, %scale)
    output %y)",
                    {{2, 3}, {2, 256}, {2, 257}, {2, 512}, {3, 1000}}),
              ElementsAre("mul+add"));
}

TEST(Fusion, AChainThatIsTooLongIsCut) {
  std::string text = "input %v0: f32[n]\n";
  for (int i = 0; i < 60; ++i) {
    const std::string c = "%c" + std::to_string(i);
    text += "constant " + c + ": f32[] = random\n%v" + std::to_string(i + 1) + " = sub(" + c +
            ", %v" + std::to_string(i) + ")\n";
  }
  EXPECT_THAT(check(text + "output %v60\n", {{300}}), testing::SizeIs(3));
}

TEST(Fusion, AnAveragePoolComputesTheChainBeforeIt) {
  EXPECT_THAT(check(R"(
    input %x: f32[n, 3, h, 9]
    constant %scale: f32[3, 1, 1] = random
    %scaled = mul(%x, %scale)
    %positive = abs(%scaled)
    %y = avg_pool(%positive) {window = [3, 2], strides = [2, 1], dilations = [1, 1],
                              pads_before = [1, 0], pads_after = [1, 1]}
    output %y)",
                    {{1, 4}, {3, 70}, {0, 5}, {2, 1}}),
              ElementsAre("mul+abs+avg_pool"));
}

TEST(Fusion, AChainReadsTheSwappedHalvesOfAValueThatItMayNotOverwrite) {
  constexpr std::string_view kText = R"(
    input %given: f32[n, 2, 200]  %x = transpose(%given) {perm = [0, 2, 1]}
    %h = reshape(%x) {shape = [n, 2, 200]}
    %r = slice(%h) {starts = [0, 1, 0], steps = [1, -1, 1], shape = [n, 2, 200]}
    %d = sub(%h, %r)  %y = reduce_max(%d) {axes = 0}  %z = cumsum(%d) {axis = 1}
    output %y  output %z)";
  EXPECT_THAT(check(kText, {{1}, {3}}), testing::Not(testing::Contains("slice")));
}

}  // namespace
}  // namespace plait::cpu
