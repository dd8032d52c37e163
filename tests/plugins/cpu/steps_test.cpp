#include <gmock/gmock.h>

#include "tests/plugins/cpu/harness.h"

namespace plait::cpu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Steps, MatmulBroadcastsStacksAndTakesEmptyAxes) {
  EXPECT_THAT(check(R"(
    input %a: f32[s, 1, m, k]
    input %b: f32[t, k, n]
    input %r: f32[s, t, m, n]
    %p = matmul(%a, %b)
    %y = add(%p, %r)
    output %y
  )",
                    {{2, 3, 4, 3, 5},
                     {1, 4, 0, 1, 4},
                     {1, 0, 2, 1, 2},
                     {1, 40, 50, 1, 300},
                     {4, 20, 30, 2, 70}}),
              ElementsAre("matmul+residual"));
}

TEST(Steps, AttentionReadsAnyTranspositionAndAnyBias) {
  EXPECT_THAT(check(R"(
    input %q: f32[h, n, 6]
    input %stored_k: f32[h, 6, m]
    input %stored_v: f32[5, m, h]
    input %bias: f32[n, m]
    %k = transpose(%stored_k) {perm = [0, 2, 1]}
    %v = transpose(%stored_v) {perm = [2, 1, 0]}
    %a = attention(%q, %k, %v, %bias) {scale = 0.5}
    %y = transpose(%a) {perm = [0, 2, 1]}
    output %y
  )",
                    {{2, 3, 4}, {1, 1, 9}, {2, 5, 1}, {2, 3, 0}, {2, 150, 70}}),
              ElementsAre("attention", "transpose"));
}

TEST(Steps, NormsAndSumsFollowEachRequestsShape) {
  EXPECT_THAT(check(R"(
    input %x: f32[a, b, c]
    %mvn = layer_norm(%x) {axis = 1, epsilon = 1e-9}
    %soft = softmax(%mvn) {axis = 2}
    %mean = reduce_mean(%soft) {axes = [1]}
    %sum = reduce_sum(%x) {axes = [1, 2]}
    output %mean
    output %sum
  )",
                    {{2, 3, 4}, {0, 3, 4}, {1, 1, 2}, {30, 20, 50}}),
              ElementsAre("layer_norm", "softmax", "reduce_mean", "reduce_sum"));
}

TEST(Steps, FormsWithoutAKernelRunAllTheSame) {
  EXPECT_THAT(
      check(R"(
    input %x: f32[2, 3, 4]
    input %d: f64[2, 3]
    %soft = softmax(%x) {axis = 1}
    %y = reduce_sum(%soft) {axes = [0, 2]}
    %z = gelu(%d)
    output %y
    output %z
  )"),
      testing::IsSupersetOf({"reference reduce_max", "reference reduce_sum", "reference erf"}));
}

TEST(Steps, ScalarsAreTensors) {
  EXPECT_THAT(check(R"(
    input %x: f32[]
    %square = mul(%x, %x)
    %y = broadcast(%square) {shape = [2, 3]}
    output %y
  )"),
              ElementsAre("mul", "broadcast"));
}

TEST(Steps, MovementServesEveryElementSize) {
  for (const std::string type : {"i8", "f16", "f32", "i64"}) {
    EXPECT_THAT(check("input %row: " + type + "[3, 1]\ninput %x: " + type + R"([n, 4, 6]
      input %i: i64[2, 3]
      %t = transpose(%x) {perm = [0, 2, 1]}
      %s = slice(%t) {starts = [0, 5, 1], steps = [1, -2, 1], shape = [n, 3, 3]}
      %b = broadcast(%row) {shape = [n, 3, 3]}
      %c = concat(%s, %b, %s) {axis = 2}
      %y = gather(%c, %i) {axis = 2}
      output %y
    )",
                      {{1}, {0}, {700}}),
                ElementsAre("transpose", "slice", "broadcast", "concat", "gather"));
  }
}

TEST(Steps, GatherNamesAnIndexOutOfRange) {
  const auto gather = [](const std::string& index) {
    return run("input %x: f32[3]\nconstant %i: i32[] = " + index +
                   "\n%y = gather(%x, %i) {axis = 0}\noutput %y",
               {5, 6, 7});
  };
  EXPECT_THAT(gather("-3"), ElementsAre(5));
  for (const std::string index : {"3", "-4"}) {
    EXPECT_THAT([&] { gather(index); }, testing::ThrowsMessage<std::runtime_error>(
                                            HasSubstr("index " + index + " is out of range")));
  }
}

}  // namespace
}  // namespace plait::cpu
