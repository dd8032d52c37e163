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
  EXPECT_THAT(check(R"(
    input %x: f32[2, 3, 4]
    input %d: f64[2, 3]
    %soft = softmax(%x) {axis = 1}
    %y = reduce_prod(%soft) {axes = [0, 2]}
    %z = gelu(%d)
    output %y
    output %z
  )"),
              testing::IsSupersetOf({"reduce_max", "reference reduce_prod", "reference erf"}));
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

TEST(Steps, MasksAndPositionsNeedNoReferenceKernel) {
  EXPECT_THAT(check(R"(
    input %mask: i64[b, s]
    constant %zero: i64[] = 0  constant %open: f32[] = 0  constant %closed: f32[] = -9
    %count = cumsum(%mask) {axis = 1}
    %list = iota() {length = s}
    %length = dims() {values = s, shape = [], to = "i64"}
    %left = sub(%length, %list)
    %short = less(%count, %left)  %set = cast(%mask) {to = "bool"}  %both = bit_and(%short, %set)
    %y = select(%both, %open, %closed)
    %most = reduce_max(%count) {axes = 1}
    %z = pad(%most, %zero) {before = [0, 1], after = [0, 2], mode = "constant"}
    output %y  output %z
  )",
                    {{1, 1}, {2, 0}, {3, 700}}),
              ElementsAre("cumsum", "iota", "dims", "sub", "less+cast+bit_and+select", "reduce_max",
                          "pad"));
}

TEST(Steps, ATiedTableIsKeptOnlyAsPackedWeights) {
  constexpr std::string_view kTied = R"(
    input %ids: i64[n]
    constant %table: f32[70, 9] = random
    %rows = gather(%table, %ids) {axis = 0}
    %columns = transpose(%table) {perm = [1, 0]}
    %y = matmul(%rows, %columns)
    output %y
  )";
  EXPECT_THAT(check(kTied, {{1}, {0}, {40}}), ElementsAre("gather from packed weights", "linear"));
  EXPECT_THAT(check(kTied, {{5}}, {"share-tables"}), ElementsAre("gather", "linear"));
}

TEST(Steps, AttentionReadsBroadcastHeadsInPlace) {
  EXPECT_THAT(check(R"(
    input %q: f32[b, 4, s, 8]
    input %one: f32[b, 1, t, 8]
    %k = broadcast(%one) {shape = [b, 4, t, 8]}
    %v = broadcast(%one) {shape = [b, 4, t, 8]}
    %y = attention(%q, %k, %v) {scale = 0.5}
    output %y
  )",
                    {{1, 1, 1}, {2, 1, 30}, {2, 140, 400}}),
              ElementsAre("attention"));
}

}  // namespace
}  // namespace plait::cpu
