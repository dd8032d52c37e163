#include <gmock/gmock.h>

#include "base/fault.h"
#include "graph/ir/builder.h"
#include "graph/ir/text.h"
#include "kernels/reference/evaluate.h"

namespace plait::ir {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

auto faults_with(const std::string& text) { return testing::ThrowsMessage<Fault>(HasSubstr(text)); }

std::string output_type(const std::string& text) {
  const Graph graph = parse(text + " output %y");
  return to_text(graph.type(graph.outputs[0].value), graph);
}

std::vector<std::string> requirements(const Graph& graph) {
  std::vector<std::string> conditions;
  for (const auto& [lhs, relation, rhs, origin, complaint] : graph.requirements) {
    const char* sign = relation == Relation::equal     ? " == "
                       : relation == Relation::at_most ? " <= "
                                                       : " is 1 or ";
    conditions.push_back(lhs.to_string(graph.symbols) + sign + rhs.to_string(graph.symbols));
  }
  return conditions;
}

std::vector<std::string> requirements(const std::string& text) { return requirements(parse(text)); }

TEST(Text, PrintsWhatItParsed) {
  const std::string text = R"(input %"in/x": f32[n, 2]
constant %0: f32[2, 2] = [1, -2.5, 3, 0.1]
%1 = matmul(%"in/x", %0) : f32[n, 2]
%2 = layer_norm(%1) {axis = 1, epsilon = 1e-05} : f32[n, 2]
%3 = reshape(%2) {shape = 2*n} : f32[2*n]
%y = cast(%3) {to = "f16"} : f16[2*n]
output %y
output %y as again
)";
  EXPECT_EQ(to_text(parse(text)), text);
}

TEST(Text, AnErrorNamesItsLine) {
  EXPECT_THAT([] { parse("input %x: f32[1]\n%y = neg(%z)"); },
              faults_with("line 2: %z is not defined"));
  EXPECT_THAT([] { parse("input %x: f32[1] %y = neg(%x) : f32[2]"); }, faults_with("%y is f32[1]"));
}

TEST(Inference, GivesSymbolicShapes) {
  EXPECT_EQ(output_type("input %a: f32[n, 1, 4] input %b: f32[m, 1] %y = add(%a, %b)"),
            "f32[n, m, 4]");
  EXPECT_EQ(output_type("input %a: f32[n, 4] input %b: f32[m, 4] %y = concat(%a, %b) {axis = 0}"),
            "f32[n + m, 4]");
  EXPECT_EQ(output_type("input %a: f32[5, 7] input %i: i64[n, s] %y = gather(%a, %i) {axis = 0}"),
            "f32[n, s, 7]");
  EXPECT_EQ(output_type(R"(input %x: f32[n, 3, w] constant %k: f32[8, 3, 3] = 1
      %y = conv(%x, %k) {strides = 2, dilations = 1, pads_before = 1, pads_after = 1, groups = 1})"),
            "f32[n, 8, div(w + 1, 2)]");
}

TEST(Inference, KeepsWhatItCannotProveForTheRequest) {
  EXPECT_THAT(requirements("input %a: f32[2, k] input %b: f32[3, 4] %y = matmul(%a, %b)"),
              ElementsAre("k == 3"));
  EXPECT_THAT(requirements("input %a: f32[n] input %b: f32[3] %y = add(%a, %b)"),
              ElementsAre("n is 1 or 3"));
  EXPECT_THAT(requirements(R"(input %x: f32[s] constant %t: f32[512] = 0
      %p = slice(%t) {starts = 0, steps = 1, shape = min(s, 512)} %y = add(%x, %p))"),
              ElementsAre("min(s, 512) is 1 or s"));
}

TEST(Inference, SaysWhenAnImageIsTooSmall) {
  const std::string pool =
      "%y = max_pool(%x) {window = 5, strides = 2, dilations = 1, pads_before = 1, pads_after = 0}";
  EXPECT_EQ(requirements("input %x: f32[1, 1, w] " + pool)[0], "5 <= w + 1");
  EXPECT_THAT(
      [&] { parse("input %x: f32[1, 1, 2] " + pool); },
      faults_with("axis 2 has size 2 (3 with padding), which is too small for a window of 5"));
}

TEST(Inference, RefusesWhatNoSizesCouldMakeValid) {
  EXPECT_THAT([] { parse("input %a: f32[2] input %b: f32[3] %y = add(%a, %b)"); },
              faults_with("(add): cannot broadcast [2] with [3]"));
  EXPECT_THAT([] { parse("input %a: f32[2] input %b: i64[2] %y = add(%a, %b)"); },
              faults_with("types differ"));
  EXPECT_THAT([] { parse("input %a: f32[2] %y = softmax(%a) {axis = 1}"); },
              faults_with("axis 1 is out of range"));
  EXPECT_THAT([] { parse("input %a: f32[4] %y = slice(%a) {starts = 2, steps = 1, shape = 3}"); },
              faults_with("size 4, which is too small for a slice of length 3 from position 2"));
}

TEST(Verifier, FindsBrokenGraphs) {
  const Graph good = parse("input %x: f32[n] %a = neg(%x) %y = exp(%a) output %y");
  EXPECT_NO_THROW(verify(good));
  Graph reordered = good;
  std::swap(reordered.nodes[0], reordered.nodes[1]);
  EXPECT_THAT([&] { verify(reordered); }, faults_with("before it is defined"));
  Graph retyped = good;
  retyped.values[good.outputs[0].value].type.dtype = DType::f64;
  EXPECT_THAT([&] { verify(retyped); }, faults_with("gives f32[n], but its output is f64[n]"));
}

TEST(Builder, FoldsShapeArithmeticIntoDimensions) {
  Graph graph;
  Builder b(graph, reference::evaluate);
  const Dim n = b.symbol("n");
  const Dim s = b.symbol("s");
  const ValueId shape = b.dims({n, s, 384}, {3});
  const ValueId last_two = b.add(Op::gather, {shape, b.dims({1, -1}, {2})}, {{"axis", 0}});
  const ValueId scaled = b.add(Op::mul, {last_two, b.dims({2}, {})});
  const ValueId joined = b.add(Op::concat, {scaled, b.dims({-1}, {1})}, {{"axis", 0}});
  const ValueId open = b.add(Op::equal, {joined, b.dims({-1}, {})});
  const ValueId filled = b.add(Op::select, {open, b.dims({n}, {1}), joined});
  EXPECT_EQ(b.contents(filled), (Shape{s * 2, 768, n}));
}

TEST(Builder, KnowsThatASizeIsNotNegativeEvenIfItsExpressionCouldBe) {
  Graph graph;
  Builder b(graph, reference::evaluate);
  const Dim n = b.symbol("n");
  b.add(Op::iota, {}, {{"length", n - 2}});
  const ValueId size = b.dims({n - 2}, {});
  const ValueId area = b.add(Op::mul, {size, size});
  EXPECT_EQ(b.contents(b.add(Op::equal, {size, b.dims({-1}, {})})), Shape{0});
  EXPECT_EQ(b.contents(b.add(Op::equal, {area, b.dims({-1}, {})})), Shape{0});
  EXPECT_EQ(b.contents(b.add(Op::div, {size, b.dims({2}, {})})), Shape{floor_div(n, 2) - 1});
}

TEST(Builder, RequiresFoldedI32ArithmeticNotToWrap) {
  Graph graph;
  Builder b(graph, reference::evaluate);
  const ValueId narrow = b.cast(b.dims({b.symbol("n"), (1LL << 32) + 5}, {2}), DType::i32);
  EXPECT_EQ(b.contents(narrow), (Shape{b.symbol("n"), 5}));
  EXPECT_THAT(requirements(graph), ElementsAre("n <= 2147483647"));
}

}  // namespace
}  // namespace plait::ir
