#include <gmock/gmock.h>

#include <cmath>

#include "tests/plugins/cpu/harness.h"

namespace plait::cpu {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

std::vector<Request> sentences() { return {{1, 1}, {2, 7}, {1, 0}, {1, 300}, {1, 2}}; }

TEST(Narrow, EachRequestKeepsItsOwnQparamsInAWovenMatmul) {
  constexpr std::string_view kText = R"(
    input %x: f32[b, s, 70]  input %skip: f32[b, s, 90]
    constant %u: i8[70, 90] = random  constant %v: i8[70, 90] = random  constant %w: i8[70, 90] = random
    constant %scale: f32[90] = random  constant %zero: i8[90] = random
    %one = choose_grid(%x)  %grid = broadcast(%one) {shape = [b, s, 2]}
    %p = quantized_matmul(%x, %grid, %u, %scale, %zero)  %q = add(%p, %scale)
    %r = quantized_matmul(%x, %grid, %v, %scale, %zero)  %s = relu(%r)
    %t = quantized_matmul(%x, %grid, %w, %scale, %zero)  %y = add(%t, %skip)
    output %q  output %s  output %y)";
  EXPECT_THAT(check(kText, sentences()), Contains("choose_grid"));
  EXPECT_THAT(woven_steps(kText),
              ElementsAre("int8 linear+bias, int8 linear+relu", "int8 linear+residual"));
}

TEST(Narrow, IntegerConvolutionsWeaveWithFixedQparamsAndNeedNoPass) {
  constexpr std::string_view kText = R"(
    input %x: f32[n, 5, 12, 11]  constant %fixed: f32[2] = [0.01, 120]
    constant %w: i8[21, 5, 3, 3] = random  constant %scale: f32[21] = random  constant %zero: i8[21] = random
    %grid = choose_grid(%x)
    %p = quantized_conv(%x, %fixed, %w, %scale, %zero) {strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
    %q = quantized_conv(%x, %grid, %w, %scale, %zero) {strides = [2, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
    %y = relu(%p)  output %y  output %q)";
  EXPECT_THAT(check(kText, {{2}, {1}, {0}, {2}}), Contains("int8 conv"));
  EXPECT_THAT(check(kText, {{1}}, {"channels-last"}), Contains("int8 conv+relu"));
  EXPECT_THAT(woven_steps(kText), Contains("int8 conv+relu"));
  EXPECT_THAT(woven_steps(kText), Not(Contains("int8 conv")));
}

TEST(Narrow, PackedWeightsWeave) {
  constexpr std::string_view kText = R"(
    input %x: f32[b, s, 64]  constant %w: u8[64, 2, 16] = random
    constant %scale: f32[64, 2] = random  constant %zero: u8[] = 1
    %skip = abs(%x)  %p = packed_matmul(%x, %w, %scale, %zero) {bits = 4}  %y = add(%p, %skip)
    output %y)";
  EXPECT_THAT(check(kText, sentences()), ElementsAre("abs", "4-bit linear+residual"));
  EXPECT_THAT(woven_steps(kText), Contains("4-bit linear+residual"));
}

TEST(Narrow, WeightOnlyMatmulsOfOneInputAreOneStep) {
  constexpr std::string_view kText = R"(
    input %x: f32[b, s, 64]  constant %zero: u8[] = 1
    constant %u: u8[70, 2, 16] = random  constant %by_block: f32[70, 2] = random
    constant %v: u8[9, 1, 64] = random  constant %by_column: f32[9, 1] = random
    constant %half: f16[64, 40] = random  %w = cast(%half) {to = "f32"}
    %p = packed_matmul(%x, %u, %by_block, %zero) {bits = 4}  %q = relu(%p)
    %r = packed_matmul(%x, %v, %by_column, %zero) {bits = 8}  %s = matmul(%x, %w)
    output %q  output %r  output %s)";
  EXPECT_THAT(check(kText, sentences()),
              ElementsAre("4-bit linear+relu, 8-bit linear, f16-weight linear"));
  EXPECT_THAT(woven_steps(kText), testing::SizeIs(1));
}

TEST(Narrow, MatmulsByBlocksShareTheRoundingOfTheirRowsAndWeave) {
  // Rows of -1 and 1 lose nothing in 8 bits.
  constexpr std::string_view kText = R"(
    input %given: f32[b, s, 64]  input %skip: f32[b, s, 70]
    constant %u: u8[70, 2, 16] = random  constant %v: u8[70, 2, 32] = random
    constant %w: u8[70, 1, 32] = random  constant %one: f32[70, 1] = random
    constant %scale: f32[70, 2] = random  constant %zeros: u8[70, 2] = random
    constant %half: f32[70, 2] = 0.25  constant %middle: u8[] = 8
    %x = sign(%given)
    %p = packed_matmul(%x, %u, %half, %middle) {bits = 4, int8 = 1}  %q = relu(%p)
    %r = packed_matmul(%x, %v, %scale, %zeros) {bits = 8, int8 = 1}
    %s = packed_matmul(%x, %w, %one, %middle) {bits = 4, int8 = 1}
    %t = packed_matmul(%x, %u, %scale, %middle) {bits = 4, int8 = 1}  %y = add(%t, %skip)
    output %q  output %r  output %s  output %y)";
  EXPECT_THAT(check(kText, sentences()),
              ElementsAre("sign", "4-bit integer linear+relu, 8-bit integer linear",
                          "4-bit integer linear", "4-bit integer linear+residual"));
  EXPECT_THAT(woven_steps(kText), testing::SizeIs(4));
}

TEST(Narrow, MatmulsApplyAnyFusedActivation) {
  EXPECT_THAT(check(R"(
    input %x: f32[b, s, 32]  constant %grid: f32[2] = [0.01, 128]
    constant %v: i8[32, 70] = random  constant %step: f32[70] = random  constant %zero: i8[70] = 1
    constant %w: u8[70, 1, 16] = random  constant %scale: f32[70, 1] = random  constant %one: u8[] = 1
    %p = quantized_matmul(%x, %grid, %v, %step, %zero)  %g = sigmoid(%p)  %y = mul(%p, %g)
    %q = packed_matmul(%x, %w, %scale, %one) {bits = 4}  %h = sigmoid(%q)  %z = mul(%q, %h)
    output %y  output %z)",
                    sentences()),
              ElementsAre("quantize", "int8 linear+sigmoid+mul", "4-bit linear+sigmoid+mul"));
}

TEST(Narrow, AMatmulQuantisesAndDequantisesItsResult) {
  // The product is exact, and the steps reach from -3 to 6.
  const std::vector<float> result =
      run(R"(
    input %x: f32[9, 1]  constant %w: f32[1, 1] = 2  constant %step: f32[] = 0.5
    constant %zero: f32[] = 4  constant %least: f32[] = 1  constant %most: f32[] = 10
    %p = matmul(%x, %w)  %n = neg(%p)  %a = div(%n, %step)  %b = round(%a)  %c = add(%b, %zero)
    %d = max(%c, %least)  %e = min(%d, %most)  %f = sub(%e, %zero)  %y = mul(%f, %step)  output %y)",
          {9, 0.625F, 0.1F, -0.125F, -0.375F, -1.5F, -1e30F, INFINITY, NAN});
  EXPECT_THAT(result, ElementsAre(-1.5, -1, 0, 0, 1, 3, 3, -1.5, testing::IsNan()));
  EXPECT_FALSE(std::signbit(result[2]));
}

TEST(Narrow, HalvesAreCastOnlyAtTheEdges) {
  // Small whole numbers, so that f16 rounds nothing.
  constexpr std::string_view kText = R"(
    input %n: u8[b, s, 20]  constant %w: f16[20, 40] = 2  constant %bias: f16[40] = -3
    %wide = cast(%n) {to = "f32"}  %x = cast(%wide) {to = "f16"}
    %p = matmul(%x, %w)  %q = add(%p, %bias)  %r = relu(%q)
    %t = transpose(%r) {perm = [1, 0, 2]}  %y = neg(%t)  output %y)";
  EXPECT_THAT(
      check(kText, sentences()),
      ElementsAre("cast+cast+cast", "f16-weight linear+bias+relu", "transpose", "neg+cast"));
  EXPECT_THAT(check(kText, sentences(), {"widen-halves"}), Contains("reference matmul"));
}

TEST(Narrow, ExplicitCastsAndComparisonsStillRound) {
  EXPECT_THAT(run(R"(input %x: f32[2]  %h = cast(%x) {to = "f16"}  %n = neg(%h)
                     %y = cast(%n) {to = "f32"}  output %y)",
                  {2049, 2051}),
              ElementsAre(-2048, -2052));
  // In f16, 2048 + 1 is 2048.
  EXPECT_THAT(run(R"(input %x: f32[2]  constant %one: f16[] = 1  %h = cast(%x) {to = "f16"}
                     %next = add(%h, %one)  %same = equal(%next, %h)
                     %y = cast(%same) {to = "f32"}  output %y)",
                  {2048, 5}),
              ElementsAre(1, 0));
}

}  // namespace
}  // namespace plait::cpu
