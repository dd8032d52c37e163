// The oracle has no oracle: each expected value here is worked out from the operator's definition.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "base/fault.h"
#include "graph/ir/builder.h"
#include "graph/ir/text.h"
#include "graph/shape/fold.h"
#include "kernels/reference/evaluate.h"

namespace plait::reference {
namespace {

using base::str;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();

/// Evaluates `expression`, in which the operands, such as "f32[2] = [1, 2]", are %a, %b and %c.
template <class T>
std::vector<T> compute(std::string_view expression, const std::vector<std::string>& operands) {
  std::string text;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    text += str("constant %", std::string(1, static_cast<char>('a' + i)), ": ", operands[i], "\n");
  }
  ir::Graph graph = ir::parse(str(text, "%y = ", expression));
  ir::Builder builder(graph);
  const ir::Node node = graph.nodes.back();
  const ir::Type type = graph.type(node.output);
  const ir::ValueId result = ir::fold_constant(builder, node, type, evaluate);
  std::vector<T> values;
  for (std::int64_t i = 0; i < base::element_count(graph.extents(result)); ++i) {
    const std::byte* data = graph.values[result].data.get();
    if constexpr (std::is_integral_v<T>) {
      values.push_back(ir::load_integer(type.dtype, data, i));
    } else {
      values.push_back(ir::load_real(type.dtype, data, i));
    }
  }
  return values;
}

std::vector<double> reals(std::string_view expression, const std::vector<std::string>& operands) {
  return compute<double>(expression, operands);
}

std::vector<std::int64_t> integers(std::string_view expression,
                                   const std::vector<std::string>& operands) {
  return compute<std::int64_t>(expression, operands);
}

constexpr const char* kTwoByThree = "f32[2, 3] = [1, 2, 3, 4, 5, 6]";

TEST(Elementwise, BothOperandsBroadcast) {
  EXPECT_THAT(reals("sub(%a, %b)", {"f32[2, 1] = [10, 20]", "f32[3] = [1, 2, 3]"}),
              ElementsAre(9, 8, 7, 19, 18, 17));
  EXPECT_THAT(reals("mul(%a, %b)", {"f16[] = 3", "f16[] = 0.5"}), ElementsAre(1.5));
  EXPECT_THAT(reals("add(%a, %b)", {"f32[0, 3] = []", "f32[3] = 1"}), IsEmpty());
  EXPECT_THAT(reals("select(%a, %b, %c)", {"bool[2, 1] = [1, 0]", kTwoByThree, "f32[] = -1"}),
              ElementsAre(1, 2, 3, -1, -1, -1));
}

TEST(Elementwise, LongRowsAreWholeAcrossPieces) {
  const auto values = reals("add(%a, %b)", {"f32[2, 700] = 1", "f32[2, 1] = [1, 2]"});
  std::vector<double> expected(700, 2);
  expected.resize(1400, 3);
  EXPECT_EQ(values, expected);
}

TEST(Elementwise, IntegersAreExactAndWrap) {
  EXPECT_THAT(
      integers("add(%a, %b)", {str("i64[2] = [9007199254740993, ", kHighest, "]"), "i64[] = 2"}),
      ElementsAre(9007199254740995, kLowest + 1));
  EXPECT_THAT(integers("mul(%a, %a)", {"u16[2] = [65535, 256]"}), ElementsAre(1, 0));
  EXPECT_THAT(integers("abs(%a)", {"i8[2] = [-128, -5]"}), ElementsAre(-128, 5));
  EXPECT_THAT(
      integers("pow(%a, %b)", {"i64[5] = [3, 2, -1, 0, 2]", "i64[5] = [39, -1, -3, 0, 64]"}),
      ElementsAre(4052555153018976267, 0, -1, 1, 0));
}

TEST(Elementwise, IntegerDivisionTruncatesAndNeverTraps) {
  const std::vector<std::string> operands{str("i64[4] = [-7, 7, 5, ", kLowest, "]"),
                                          "i64[4] = [2, -2, 0, -1]"};
  EXPECT_THAT(integers("div(%a, %b)", operands), ElementsAre(-3, -3, 0, kLowest));
  EXPECT_THAT(integers("rem(%a, %b)", operands), ElementsAre(-1, 1, 0, 0));
}

TEST(Elementwise, TheTopHalfOfU64IsNotNegative) {
  EXPECT_THAT(integers("less(%a, %b)", {"u64[] = 1", "u64[] = -1"}), ElementsAre(1));
  EXPECT_THAT(integers("div(%a, %b)", {"u64[] = -1", "u64[] = 2"}), ElementsAre(kHighest));
  EXPECT_THAT(reals(R"(cast(%a) {to = "f32"})", {"u64[] = -1"}), ElementsAre(0x1p64));
}

TEST(Elementwise, NanPassesThroughComparisonsThatPick) {
  const std::vector<std::string> operands{"f32[2] = [nan, 1]", "f32[2] = [1, nan]"};
  EXPECT_THAT(reals("min(%a, %b)", operands), ElementsAre(IsNan(), IsNan()));
  EXPECT_THAT(reals("max(%a, %b)", operands), ElementsAre(IsNan(), IsNan()));
  EXPECT_THAT(reals("relu(%a)", operands), ElementsAre(IsNan(), 1));
  EXPECT_THAT(reals("reduce_max(%a) {axes = 0}", operands), ElementsAre(IsNan()));
}

TEST(Elementwise, HalvesRoundToEven) {
  EXPECT_THAT(reals("round(%a)", {"f32[4] = [0.5, 1.5, 2.5, -2.5]"}), ElementsAre(0, 2, 2, -2));
  EXPECT_THAT(reals(R"(cast(%a) {to = "f16"})", {"i32[3] = [2049, 2051, 70000]"}),
              ElementsAre(2048, 2052, kInfinity));
  EXPECT_THAT(reals(R"(cast(%a) {to = "bf16"})", {"f32[2] = [257, 259]"}), ElementsAre(256, 260));
}

TEST(Elementwise, CastsSaturateRealsAndWrapIntegers) {
  EXPECT_THAT(integers(R"(cast(%a) {to = "i8"})", {"f32[4] = [-1.9, 300, -inf, nan]"}),
              ElementsAre(-1, 127, -128, 0));
  EXPECT_THAT(integers(R"(cast(%a) {to = "i8"})", {"i32[] = 300"}), ElementsAre(44));
  EXPECT_THAT(integers(R"(cast(%a) {to = "bool"})", {"f32[3] = [0.25, -0.0, nan]"}),
              ElementsAre(1, 0, 1));
}

TEST(Elementwise, NotIsLogicalOnlyOnBool) {
  EXPECT_THAT(integers("bit_not(%a)", {"bool[2] = [0, 1]"}), ElementsAre(1, 0));
  EXPECT_THAT(integers("bit_not(%a)", {"u8[2] = [0, 1]"}), ElementsAre(255, 254));
}

TEST(Movement, CopiesFollowTheirStrides) {
  EXPECT_THAT(reals("transpose(%a) {perm = [1, 0]}", {kTwoByThree}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(reals("slice(%a) {starts = [1, 2], steps = [-1, -2], shape = [2, 2]}", {kTwoByThree}),
              ElementsAre(6, 4, 3, 1));
  EXPECT_THAT(integers("broadcast(%a) {shape = [2, 2, 2]}", {"u8[2, 1] = [1, 2]"}),
              ElementsAre(1, 1, 2, 2, 1, 1, 2, 2));
  EXPECT_THAT(
      reals("concat(%a, %b, %c) {axis = 1}", {kTwoByThree, "f32[2, 0] = []", "f32[2, 1] = [7, 8]"}),
      ElementsAre(1, 2, 3, 7, 4, 5, 6, 8));
}

TEST(Movement, PaddingMayBeLongerThanTheAxis) {
  const auto padded = [](std::string_view mode) {
    return integers(str("pad(%a, %b) {before = 4, after = 1, mode = \"", mode, "\"}"),
                    {"i16[3] = [1, 2, 3]", "i16[] = 9"});
  };
  EXPECT_THAT(padded("constant"), ElementsAre(9, 9, 9, 9, 1, 2, 3, 9));
  EXPECT_THAT(padded("edge"), ElementsAre(1, 1, 1, 1, 1, 2, 3, 3));
  EXPECT_THAT(padded("reflect"), ElementsAre(1, 2, 3, 2, 1, 2, 3, 2));
  EXPECT_THAT(padded("wrap"), ElementsAre(3, 1, 2, 3, 1, 2, 3, 1));
}

TEST(Indexing, NegativeIndicesCountFromTheEnd) {
  EXPECT_THAT(reals("gather(%a, %b) {axis = 1}", {kTwoByThree, "i32[2] = [-1, 0]"}),
              ElementsAre(3, 1, 6, 4));
  const std::vector<std::string> operands{"f32[3] = [1, 2, 3]", "i64[3] = [-1, 0, 2]",
                                          "f32[3] = [10, 20, 30]"};
  EXPECT_THAT(reals(R"(scatter(%a, %b, %c) {combine = "replace"})", operands),
              ElementsAre(20, 2, 30));
  EXPECT_THAT(reals(R"(scatter(%a, %b, %c) {combine = "add"})", operands), ElementsAre(21, 2, 43));
}

TEST(Indexing, AnIndexOutOfRangeIsStatedWithTheRange) {
  for (const std::int64_t index : {std::int64_t{2}, std::int64_t{-3}, kLowest}) {
    EXPECT_THAT([&] { reals("gather(%a, %b) {axis = 0}", {kTwoByThree, str("i64[] = ", index)}); },
                testing::ThrowsMessage<base::Fault>(HasSubstr(
                    str("index ", index, " is out of range: the valid range is -2 to 1"))));
  }
}

TEST(Reduction, SumsAreRoundedOnce) {
  EXPECT_THAT(reals("reduce_sum(%a) {axes = 0}", {"f32[3] = [16777216, 1, -16777216]"}),
              ElementsAre(1));
  EXPECT_THAT(reals("reduce_mean(%a) {axes = 0}", {"f16[4] = 60000"}), ElementsAre(60000));
}

TEST(Reduction, AxesNeedNotBeNeighbours) {
  EXPECT_THAT(
      integers("reduce_sum(%a) {axes = [0, 2]}", {"i32[2, 2, 2] = [1, 2, 3, 4, 5, 6, 7, 8]"}),
      ElementsAre(14, 22));
  EXPECT_THAT(reals("cumsum(%a) {axis = 0}", {kTwoByThree}), ElementsAre(1, 2, 3, 5, 7, 9));
  EXPECT_THAT(reals("cumsum(%a) {axis = 1}", {kTwoByThree}), ElementsAre(1, 3, 6, 4, 9, 15));
}

TEST(Reduction, NoElementsGiveTheIdentity) {
  EXPECT_THAT(reals("reduce_prod(%a) {axes = 0}", {"f32[0] = []"}), ElementsAre(1));
  EXPECT_THAT(reals("reduce_max(%a) {axes = 0}", {"f16[0] = []"}), ElementsAre(-kInfinity));
  EXPECT_THAT(reals("reduce_mean(%a) {axes = 0}", {"f32[0] = []"}), ElementsAre(IsNan()));
  EXPECT_THAT(integers("reduce_max(%a) {axes = 0}", {"i16[0] = []"}), ElementsAre(-32768));
  EXPECT_THAT(integers("reduce_min(%a) {axes = 0}", {"u8[0] = []"}), ElementsAre(255));
  EXPECT_THAT(integers("reduce_min(%a) {axes = 0}", {"bool[0] = []"}), ElementsAre(1));
}

TEST(Matmul, BatchesBroadcast) {
  EXPECT_THAT(reals("matmul(%a, %b)", {kTwoByThree, "f32[2, 3, 1] = [1, 0, -1, 1, 1, 1]"}),
              ElementsAre(-2, -2, 6, 15));
  EXPECT_THAT(
      integers("matmul(%a, %b)", {"i64[1, 2] = [-3000000000, 1]", "i64[2, 1] = [3000000000, 1]"}),
      ElementsAre(-8999999999999999999));
  EXPECT_THAT(reals("matmul(%a, %b)", {"f32[2, 0] = []", "f32[0, 1] = []"}), ElementsAre(0, 0));
}

TEST(Window, ConvolutionHasGroupsPaddingAndEitherLayout) {
  const std::string conv =
      "conv(%a, %b, %c) {groups = 2, strides = 1, dilations = 2, pads_before = 1, pads_after = 0";
  const std::string weights = "f32[2, 1, 2] = [1, 10, -1, 1]";
  const std::string bias = "f32[2] = [100, 0]";
  EXPECT_THAT(reals(conv + "}", {"f32[1, 2, 3] = [1, 2, 3, 4, 5, 6]", weights, bias}),
              ElementsAre(120, 131, 5, 2));
  EXPECT_THAT(
      reals(conv + ", channels_last = 1}", {"f32[1, 3, 2] = [1, 4, 2, 5, 3, 6]", weights, bias}),
      ElementsAre(120, 5, 131, 2));
}

TEST(Window, PoolsCountPaddingOnlyWhenAskedAndNeverPastIt) {
  const std::string window =
      "(%a) {window = 3, strides = 2, dilations = 1, pads_before = 1, pads_after = 0, ceil_mode = "
      "1";
  const std::vector<std::string> x{"f32[1, 1, 5] = [-3, -6, -9, -12, -15]"};
  EXPECT_THAT(reals(str("max_pool", window, "}"), x), ElementsAre(-3, -6, -12));
  EXPECT_THAT(reals(str("avg_pool", window, "}"), x), ElementsAre(-4.5, -9, -13.5));
  EXPECT_THAT(reals(str("avg_pool", window, ", count_pads = 1}"), x), ElementsAre(-3, -9, -13.5));
}

TEST(Window, AHugeWindowCostsOnlyWhatItCovers) {
  EXPECT_THAT(reals("max_pool(%a) {window = 1000000000000, strides = 1, dilations = 1,"
                    " pads_before = 999999999999, pads_after = 0}",
                    {"f32[1, 1, 3] = [2, 1, 3]"}),
              ElementsAre(2, 2, 3));
}

TEST(Irregular, UniformNumbersAreThoseOfSplitMix64) {
  // Its first output for 0 is 0xe220a8397b1dcdaf.
  EXPECT_THAT(reals(R"(uniform(%a) {shape = 2, to = "f32"})", {"i64[] = 0"}),
              ElementsAre(0xa706ddp-24, 0xb382a3p-24));
}

TEST(Irregular, RowsAreRankedAsWordsAndTiesKeepTheirOrder) {
  const std::vector<std::string> rows{"i32[4, 2] = [2, 0, 1, 9, 2, 0, 1, 3]"};
  EXPECT_THAT(integers("top_k(%a) {count = 4}", rows), ElementsAre(3, 1, 0, 2));
  EXPECT_THAT(integers("top_k(%a) {count = 1, largest = 1}", rows), ElementsAre(0));
}

TEST(Irregular, ACumulativeLogSumNeitherOverflowsNorLosesItsStart) {
  EXPECT_THAT(reals("log_cumsum_exp(%a) {axis = 0}", {"f64[3] = [-5000, 5000, 5000]"}),
              ElementsAre(-5000, 5000, testing::DoubleEq(5000 + std::log(2.0))));
}

}  // namespace
}  // namespace plait::reference
