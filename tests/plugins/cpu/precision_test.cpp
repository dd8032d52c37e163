#include <gmock/gmock.h>
#include <hwy/targets.h>

#include "kernels/cpu/gemm/bf16_gemm.h"
#include "plait/plugin.h"
#include "tests/plugins/cpu/harness.h"

namespace plait::cpu {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;

/// SSE2 has the imitation of the bf16 instruction, and 0 stands for the CPU's best target.
class Bf16Test : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};
INSTANTIATE_TEST_SUITE_P(, Bf16Test, testing::Values<std::int64_t>(has_bf16_gemm() ? 0 : HWY_SSE2));

constexpr std::string_view kProducts = R"(
    input %x: f32[s, 70]  input %skip: f32[s, 33]
    constant %u: f32[70, 90] = random  constant %v: f32[33, 70] = random
    constant %w: f32[90, 33] = random  constant %odd: f32[33, 5] = random
    %p = matmul(%x, %u)  %q = relu(%p)
    %t = transpose(%v) {perm = [1, 0]}  %r = matmul(%x, %t)
    %m = matmul(%q, %w)  %n = add(%m, %skip)  %y = matmul(%skip, %odd)
    output %r  output %n  output %y)";

TEST_P(Bf16Test, MatmulsOfEvenKRoundBothOperands) {
  EXPECT_THAT(check_rounded(PLAIT_PRECISION_BF16, kProducts, {{1}, {7}, {0}, {400}}),
              ElementsAre("bf16 linear+relu, bf16 linear", "bf16 linear+residual", "linear"));
}

TEST_P(Bf16Test, ConvolutionsRoundTooUnlessWinogradIsFaster) {
  EXPECT_THAT(check_rounded(PLAIT_PRECISION_BF16, R"(
    input %x: f32[n, 16, 24, 24]
    constant %a: f32[20, 16, 3, 3] = random  constant %b: f32[18, 20, 1, 1] = random
    constant %c: f32[34, 9, 2, 3] = random  constant %d: f32[16, 34, 3, 3] = random
    %p = conv(%x, %a) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
    %q = conv(%p, %b) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
    %r = conv(%q, %c) {groups = 2, strides = [4, 4], dilations = [1, 1], pads_before = [1, 0], pads_after = [0, 1]}
    %y = conv(%r, %d) {groups = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
    output %y)",
                            {{1}, {2}}),
              IsSupersetOf({"winograd 4x4 conv", "bf16 pointwise conv", "bf16 conv", "bf16 conv"}));
}

TEST_P(Bf16Test, AConvolutionPadsAnOddK) {
  EXPECT_THAT(check_rounded(PLAIT_PRECISION_BF16, R"(
    input %x: f32[n, 3, 30, 41]
    constant %a: f32[45, 3, 7, 7] = random  constant %b: f32[27, 15, 13, 11] = random
    %p = conv(%x, %a) {groups = 1, strides = [2, 2], dilations = [1, 1], pads_before = [3, 3], pads_after = [3, 3]}
    %y = conv(%p, %b) {groups = 3, strides = [3, 3], dilations = [1, 1], pads_before = [1, 0], pads_after = [0, 1]}
    output %y)",
                            {{1}, {3}}),
              IsSupersetOf({"bf16 conv", "bf16 conv"}));
}

TEST_P(Bf16Test, ATiedTableIsStillReadInF32) {
  EXPECT_THAT(check_rounded(PLAIT_PRECISION_BF16, R"(
    input %i: i64[s]  constant %table: f32[40, 6] = random
    %x = gather(%table, %i) {axis = 0}  %t = transpose(%table) {perm = [1, 0]}  %y = matmul(%x, %t)
    output %y)",
                            {{9}}),
              ElementsAre("gather", "bf16 linear"));
}

TEST(Precision, F16RoundsTheWeightsAlone) {
  EXPECT_THAT(check_rounded(PLAIT_PRECISION_F16, kProducts, {{1}, {7}, {0}, {400}}),
              ElementsAre("f16-weight linear+relu, f16-weight linear", "f16-weight linear+residual",
                          "f16-weight linear"));
}

}  // namespace
}  // namespace plait::cpu
