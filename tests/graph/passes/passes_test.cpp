#include "graph/passes/passes.h"

#include <gmock/gmock.h>

#include "base/fault.h"
#include "graph/ir/text.h"
#include "kernels/reference/evaluate.h"

namespace plait::ir {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

Graph optimised(const std::string& text, const std::string& disabled = {}) {
  Graph graph = parse(text + " output %y");
  optimise(graph, [&](const std::string& pass) { return pass != disabled; }, reference::evaluate);
  verify(graph);
  return graph;
}

std::vector<std::string> ops(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) names.push_back(str(node.op));
  return names;
}

std::vector<float> operand(const Graph& graph, int index) {
  const ValueId id = graph.nodes.back().inputs[index];
  const auto* data = reinterpret_cast<const float*>(graph.values[id].data.get());
  return {data, data + element_count(graph.extents(id))};
}

TEST(FoldConstants, ComputesWhatNeedsNoInput) {
  const std::string text =
      "input %x: f32[n, 2] constant %c: f32[2] = [4, 9] %r = sqrt(%c) %y = add(%x, %r)";
  EXPECT_THAT(operand(optimised(text), 1), ElementsAre(2, 3));
  EXPECT_THAT(ops(optimised(text, "fold-constants")), ElementsAre("sqrt", "add"));
}

TEST(FoldConstants, LeavesAHugeBroadcast) {
  EXPECT_THAT(
      ops(optimised("constant %c: f32[] = 1 %y = broadcast(%c) {shape = [100000, 100000]}")),
      ElementsAre("broadcast"));
}

TEST(HoistSelection, TakesTheRowBeforeTheWorkUnlessOthersAreRead) {
  const std::string text = R"(input %x: f32[b, 9, 4]  constant %w: f32[4, 4] = random
      %p = matmul(%x, %w)  %e = exp(%p)
      constant %i: i64[] = 2  %y = gather(%e, %i) {axis = 1})";
  EXPECT_THAT(ops(optimised(text)), ElementsAre("gather", "matmul", "exp", "reshape"));
  EXPECT_THAT(ops(optimised(text + " output %e")), ElementsAre("matmul", "exp", "gather"));
}

TEST(Simplify, CancelsMovementThatChangesNothing) {
  EXPECT_THAT(ops(optimised(R"(input %x: f32[n, 2, 3]
      %a = transpose(%x) {perm = [1, 2, 0]}  %b = transpose(%a) {perm = [2, 0, 1]}
      %c = reshape(%b) {shape = 6*n}         %d = reshape(%c) {shape = [n, 2, 3]}
      %y = exp(%d))")),
              ElementsAre("exp"));
}

TEST(ShortenRotary, MovesTheSignsToTheSinesAndTheTranspositionToTheEnd) {
  const std::string text = R"(input %q: f32[n, 3, 8]  input %c: f32[1, n, 8]  input %s: f32[1, n, 8]
      %x = transpose(%q) {perm = [1, 0, 2]}
      %low = slice(%x) {starts = [0, 0, 0], steps = [1, 1, 1], shape = [3, n, 4]}
      %high = slice(%x) {starts = [0, 0, 4], steps = [1, 1, 1], shape = [3, n, 4]}
      %negated = neg(%high)  %turned = concat(%negated, %low) {axis = 2}
      %a = mul(%x, %c)  %b = mul(%turned, %s)  %y = add(%a, %b))";
  std::vector<std::string> names = ops(optimised(text));
  std::erase(names, "reshape");
  EXPECT_THAT(names, ElementsAre("slice", "mul", "mul", "mul", "add", "transpose"));
  EXPECT_THAT(ops(optimised(text, "shorten-rotary")), Contains("concat"));
}

TEST(Simplify, KeepsAReversal) {
  EXPECT_THAT(ops(optimised("input %x: f32[4] %y = slice(%x) {starts = 3, steps = -1, shape = 4}")),
              ElementsAre("slice"));
}

TEST(FoldConstants, LeavesTheTranspositionOfWeightsToPacking) {
  const std::string text = R"(input %x: f32[n, 2]  constant %w: f32[3, 2] = random
      %t = transpose(%w) {perm = [1, 0]}  %y = matmul(%x, %t))";
  EXPECT_THAT(ops(optimised(text)), ElementsAre("transpose", "matmul"));
  EXPECT_THAT(ops(optimised(text + " output %t")), ElementsAre("matmul"));
}

TEST(Simplify, BroadcastsAfterTheArithmetic) {
  EXPECT_THAT(ops(optimised(R"(input %x: f32[n, 1]
      %wide = broadcast(%x) {shape = [n, 9]}  %e = exp(%wide)  %y = add(%e, %wide))")),
              ElementsAre("exp", "add", "broadcast"));
}

TEST(Simplify, DropsTheReshapesAroundAGemm) {
  EXPECT_THAT(ops(optimised(R"(input %x: f32[a, b, 2]
      constant %w: f32[2, 3] = random  constant %bias: f32[3] = random
      %rows = reshape(%x) {shape = [a*b, 2]}  %p = matmul(%rows, %w)  %s = add(%p, %bias)
      %y = reshape(%s) {shape = [a, b, 3]})")),
              ElementsAre("matmul", "add"));
}

TEST(Simplify, MovesOnlyZeroPaddingIntoAConvolution) {
  const std::string text = R"(input %x: f32[n, 1, l]  constant %w: f32[2, 1, 3] = random
      %p = pad(%x, %value) {before = [0, 0, 2], after = [0, 0, 0], mode = "constant"}
      %y = conv(%p, %w) {strides = 1, dilations = 1, pads_before = 1, pads_after = 0, groups = 1})";
  const Graph graph = optimised("constant %value: f32[] = 0 " + text);
  ASSERT_THAT(ops(graph), ElementsAre("conv"));
  EXPECT_EQ(graph.nodes[0].attrs.integer("pads_before"), 3);
  EXPECT_THAT(ops(optimised("constant %value: f32[] = 1 " + text)), ElementsAre("pad", "conv"));
}

TEST(MergeDuplicates, MergesEqualNodesOnly) {
  EXPECT_THAT(ops(optimised(R"(input %x: f32[n, n] constant %p: f32[] = 2 constant %q: f32[] = 2
      %a = add(%x, %p)  %b = add(%x, %q)
      %c = softmax(%a) {axis = 0}  %d = softmax(%b) {axis = 1}  %y = sub(%c, %d))")),
              ElementsAre("add", "softmax", "softmax", "sub"));
}

std::string gelu_text(const std::string& root, const std::string& product) {
  return "input %x: f32[n, 8] constant %root: f32[] = " + root + R"(
      constant %one: f32[] = 1  constant %half: f32[] = 0.5
      %u = div(%x, %root)  %e = erf(%u)  %gate = add(%e, %one) )" +
         product;
}

TEST(RecogniseComposites, FindsGeluHoweverItIsBracketed) {
  for (const char* product :
       {"%p = mul(%x, %gate) %y = mul(%p, %half)", "%p = mul(%half, %x) %y = mul(%p, %gate)",
        "%p = mul(%gate, %half) %y = mul(%x, %p)"}) {
    EXPECT_THAT(ops(optimised(gelu_text("1.4142135", product))), ElementsAre("gelu")) << product;
    EXPECT_THAT(ops(optimised(gelu_text("1.5", product))), Not(Contains("gelu"))) << product;
  }
}

TEST(RecogniseComposites, FindsBothFormsOfGeluInTheirDecompositions) {
  for (const std::string node : {"gelu(%x) {tanh = 1}", "gelu(%x) {tanh = 0}"}) {
    Graph graph = parse("input %x: f32[n, 8] %y = " + node + " output %y");
    const std::string before = to_text(graph);
    rewrite(graph,
            [](Rewriter& rewriter, const Node& composite) { return expand(rewriter, composite); });
    ASSERT_GT(graph.nodes.size(), 1);
    recognise_composites(graph);
    EXPECT_EQ(to_text(graph), before);
  }
}

std::string norm_text(int axis) {
  return str(R"(input %x: f32[n, 2] constant %two: f32[] = 2 constant %eps: f32[] = 0.25
      constant %g: f32[2] = [3, 4]  constant %b: f32[2] = [5, 6]
      %m = reduce_mean(%x) {axes = )",
             axis, R"(}  %d = sub(%x, %m)  %s = pow(%d, %two)
      %v = reduce_mean(%s) {axes = )",
             axis, R"(}  %e = add(%v, %eps)  %r = sqrt(%e)
      %q = div(%d, %r)  %scaled = mul(%q, %g)  %y = add(%scaled, %b))");
}

TEST(RecogniseComposites, FindsLayerNormWithItsScaleAndShift) {
  const Graph graph = optimised(norm_text(1));
  ASSERT_THAT(ops(graph), ElementsAre("layer_norm"));
  EXPECT_EQ(graph.nodes[0].attrs.real("epsilon"), 0.25);
  EXPECT_THAT(operand(graph, 1), ElementsAre(3, 4));
  EXPECT_THAT(operand(graph, 2), ElementsAre(5, 6));
  EXPECT_THAT(ops(optimised(norm_text(0))), Not(Contains("layer_norm")));
}

const std::string kAttention = R"(
    input %q: f32[n, 2, s, 4]  input %k: f32[n, 2, t, 4]  input %v: f32[n, 2, t, 4]
    input %mask: f32[n, 1, 1, t]  constant %root: f32[] = 2
    %kt = transpose(%k) {perm = [0, 1, 3, 2]}  %p = matmul(%q, %kt)  %s = div(%p, %root)
    %l = add(%mask, %s)  %w = softmax(%l) {axis = 3}  %y = matmul(%w, %v))";

TEST(RecogniseComposites, FindsMaskedAttention) {
  const Graph graph = optimised(kAttention);
  ASSERT_THAT(ops(graph), ElementsAre("attention"));
  EXPECT_THAT(graph.nodes[0].inputs, ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(graph.nodes[0].attrs.real("scale"), 0.5);
}

TEST(RecogniseComposites, LeavesAttentionWhoseWeightsAreAnOutput) {
  EXPECT_THAT(ops(optimised(kAttention + " output %w")), Not(Contains("attention")));
}

TEST(RecogniseComposites, FindsRmsNormByDivisionAndByReciprocal) {
  const std::string root =
      R"(input %x: f32[n, 2]  constant %one: f32[] = 1  constant %g: f32[2] = [3, 4]
      %s = mul(%x, %x)  %m = reduce_mean(%s) {axes = 1}  %e = add(%m, %one)  %r = sqrt(%e) )";
  for (const char* normal : {"%q = div(%x, %r)", "%i = div(%one, %r)  %q = mul(%x, %i)"}) {
    const Graph graph = optimised(root + normal + " %y = mul(%g, %q)");
    ASSERT_THAT(ops(graph), ElementsAre("rms_norm")) << normal;
    EXPECT_THAT(operand(graph, 1), ElementsAre(3, 4));
  }
}

TEST(RecogniseComposites, FindsAttentionThroughReshapesMasksAndTheNanGuard) {
  const auto text = [](const char* closed) {
    return str("constant %closed: f32[] = ", closed, R"(
      input %q: f32[n, 2, s, 4]  input %k: f32[n, 2, t, 4]  input %v: f32[n, 2, t, 4]
      input %seen: bool[s, t]  constant %zero: f32[] = 0
      %q3 = reshape(%q) {shape = [2*n, s, 4]}  %k3 = reshape(%k) {shape = [2*n, t, 4]}
      %v3 = reshape(%v) {shape = [2*n, t, 4]}  %kt = transpose(%k3) {perm = [0, 2, 1]}
      %p = matmul(%q3, %kt)  %p4 = reshape(%p) {shape = [n, 2, s, t]}
      %m = select(%seen, %p4, %closed)  %l = reshape(%m) {shape = [2*n, s, t]}
      %w = softmax(%l) {axis = 2}  %same = equal(%w, %w)  %nan = bit_not(%same)
      %safe = select(%nan, %zero, %w)  %o = matmul(%safe, %v3)
      %y = reshape(%o) {shape = [n, 2, s, 4]})");
  };
  const Graph graph = optimised(text("-inf"));
  ASSERT_THAT(ops(graph), ElementsAre("select", "attention"));
  EXPECT_TRUE(graph.nodes[1].attrs.flag("zero_nan"));
  // A score would not be lost beside this.
  EXPECT_THAT(ops(optimised(text("-10000"))), Not(Contains("attention")));
}

const std::string kConv = R"(input %x: f32[n, 1, 2]  constant %w: f32[2, 1, 1] = [1, 2]
    %c = conv(%x, %w) {strides = 1, dilations = 1, pads_before = 0, pads_after = 0, groups = 1} )";

TEST(FoldScales, MovesBatchNormalisationIntoTheConvolution) {
  const Graph graph =
      optimised(kConv + R"(constant %g: f32[2, 1] = [3, 4]  constant %b: f32[2, 1] = [5, 6]
      %shifted = add(%c, %b)  %y = mul(%shifted, %g))");
  ASSERT_THAT(ops(graph), ElementsAre("conv"));
  EXPECT_THAT(operand(graph, 1), ElementsAre(3, 8));
  EXPECT_THAT(operand(graph, 2), ElementsAre(15, 24));
}

TEST(FoldScales, LeavesAScaleThatVariesInSpace) {
  EXPECT_THAT(ops(optimised(kConv + "constant %g: f32[2] = [3, 4] %y = mul(%c, %g)")),
              ElementsAre("conv", "mul"));
}

}  // namespace
}  // namespace plait::ir
