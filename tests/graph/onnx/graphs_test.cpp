#include <gmock/gmock.h>

#include "base/fault.h"
#include "graph/ir/text.h"
#include "tests/support/onnx_writer.h"

namespace plait::onnx::test {
namespace {

using base::str;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

auto invalid(const std::string& text) {
  return AllOf(StartsWith("invalid_model"), HasSubstr(text));
}
auto unsupported(const std::string& text) {
  return AllOf(StartsWith("unsupported"), HasSubstr(text));
}

/// A model from `x: f32[n, 4]` to `y`.
std::string x_to_y(const std::string& body, int opset = 18) {
  return model(input("x", {"n", "4"}) + body + output("y"), opset);
}

std::string output_type(const std::string& bytes) {
  const ir::Graph graph = imported(bytes);
  return ir::to_text(graph.type(graph.outputs[0].value), graph);
}

std::string integers(const std::string& name, const std::vector<std::int64_t>& values) {
  std::string data;
  for (const std::int64_t value : values) data += field(7, value);
  return initializer(name, {std::ssize(values)}, data, 7);
}

std::string call(const std::string& name, const std::string& from, const std::string& to) {
  return node(name, {from}, {to}, field(7, "local"));
}

/// A function from `a` to `b`, whose nodes are written as those of a graph.
std::string function(const std::string& name, const Strings& nodes) {
  std::string fields = field(1, name) + field(10, "local") + field(4, "a") + field(5, "b");
  // The first byte of each is the tag, which is 7 here.
  for (const std::string& n : nodes) fields += '\x3a' + n.substr(1);
  return field(25, fields);
}

TEST(Inputs, OnlyNamedSizesAreShared) {
  const ir::Graph graph = imported(
      model(input("a", {"n", "", "-1", "?"}) + input("b", {"n", "?", "a_dim1"}) + output("a")));
  EXPECT_THAT(graph.symbols, ElementsAre("n", "a_dim1_", "a_dim2", "a_dim3", "b_dim1", "a_dim1"));
}

TEST(Inputs, AnInitializerThatIsListedAsOneIsAConstant) {
  const ir::Graph graph =
      imported(x_to_y(input("w", {"1"}) + initializer("w", {1}, field(9, raw({2}))) +
                      node("Mul", {"x", "w"}, {"y"})));
  ASSERT_EQ(graph.inputs.size(), 1);
  EXPECT_TRUE(graph.is_constant(graph.nodes[0].inputs[1]));
}

TEST(Inputs, TypesThatHoldNoTensorsAreRefused) {
  EXPECT_THAT(fault_of(model(input("s", {"1"}, 14) + output("s"))),
              unsupported("input 's': element type complex64"));
  EXPECT_THAT(fault_of(model(input("x", Strings(13, "1")) + output("x"))),
              unsupported("the limit is 12"));
}

TEST(Shapes, ArithmeticOnSizesBecomesDimensions) {
  const std::string rows = node("Shape", {"x"}, {"shape"}) + integers("zero", {0}) +
                           node("Gather", {"shape", "zero"}, {"n"});
  EXPECT_EQ(output_type(x_to_y(rows + integers("rest", {-1, 2}) +
                               node("Concat", {"n", "rest"}, {"to"}, integer_attribute("axis", 0)) +
                               node("Reshape", {"x", "to"}, {"y"}))),
            "f32[n, 2, 2]");
  EXPECT_EQ(output_type(x_to_y(rows + initializer("half", {}, field(9, raw({0.5F}))) +
                               node("Cast", {"n"}, {"real"}, integer_attribute("to", 1)) +
                               node("Mul", {"real", "half"}, {"scaled"}) +
                               node("Cast", {"scaled"}, {"size"}, integer_attribute("to", 7)) +
                               node("ConstantOfShape", {"size"}, {"y"}))),
            "f32[div(n, 2)]");
}

TEST(Shapes, ADeclaredOutputShapeIsNotTrusted) {
  const std::string declared = '\x62' + input("y", {"7"}).substr(1);
  EXPECT_EQ(output_type(model(input("x", {"n", "4"}) + node("Relu", {"x"}, {"y"}) + declared)),
            "f32[n, 4]");
}

TEST(Shapes, OneThatNeedsAnInputsValuesIsBoundInMidRun) {
  const ir::Graph graph = imported(
      x_to_y(input("to", {"2"}, 7) + node("Reshape", {"x", "to"}, {"y"}, field(3, "view"))));
  EXPECT_EQ(std::ranges::count(graph.nodes, ir::Op::bind, &ir::Node::op), 1);
  EXPECT_EQ(graph.type(graph.outputs[0].value).rank(), 2);
}

TEST(Order, ALongChainLoadsBackwards) {
  constexpr int kLength = 100'000;
  std::string nodes = node("Neg", {str(kLength - 1)}, {"y"});
  for (int i = kLength - 1; i > 1; --i) nodes += node("Neg", {str(i - 1)}, {str(i)});
  EXPECT_EQ(imported(x_to_y(nodes + node("Neg", {"x"}, {"1"}))).nodes.size(), kLength);
}

TEST(Order, WhatNoOutputNeedsIsNotLookedAt) {
  const ir::Graph graph =
      imported(x_to_y(initializer("broken", {5}, field(9, "abc")) +
                      node("Unheard", {"broken", "nowhere"}, {"z"}) + node("Neg", {"x"}, {"y"})));
  EXPECT_EQ(graph.values.size(), 2);
}

TEST(Order, BadNamesAreRefusedByCause) {
  EXPECT_THAT(fault_of(x_to_y(node("Add", {"x", "z"}, {"y"}) + node("Neg", {"y"}, {"z"}))),
              invalid("has a cycle"));
  EXPECT_THAT(fault_of(x_to_y(node("Neg", {"y"}, {"y"}))), invalid("has a cycle: node 'y'"));
  EXPECT_THAT(fault_of(x_to_y(node("Add", {"x", "z"}, {"y"}))),
              invalid("node 'y' (Add): its input 'z' is not defined"));
  EXPECT_THAT(fault_of(x_to_y("")), invalid("output 'y' is not defined"));
  EXPECT_THAT(fault_of(x_to_y(node("Neg", {"x"}, {"y"}) + node("Abs", {"x"}, {"y"}))),
              invalid("'y' is defined twice"));
  EXPECT_THAT(fault_of(model(input("x", {}))), invalid("no outputs"));
}

TEST(Operators, AllThatAreUnsupportedAreListedAtOnce) {
  const std::string bytes =
      x_to_y(node("Twist", {"x"}, {"a"}, field(3, "first")) +
             node("Twist", {"a"}, {"b"}, field(3, "second")) +
             node("Relu", {"b"}, {"c"}, field(3, "own") + field(7, "com.example")) +
             call("f", "c", "y")) +
      function("f", {node("Shout", {"a"}, {"b"}, field(3, "inner"))});
  EXPECT_THAT(fault_of(bytes), unsupported("3 operators are not supported:\n"
                                           "  Shout (node 'inner')\n"
                                           "  Twist (nodes 'first', 'second')\n"
                                           "  com.example.Relu (node 'own')"));
}

TEST(Operators, AnythingThatALoweringDoesNotReadIsRefused) {
  EXPECT_THAT(
      fault_of(x_to_y(node("Add", {"x", "x"}, {"y"}, integer_attribute("broadcast", 1)), 7)),
      unsupported("attribute 'broadcast' in opset 7"));
  EXPECT_THAT(fault_of(x_to_y(node("Softmax", {"x", "x"}, {"y"}))), unsupported("its input 1"));
  EXPECT_THAT(fault_of(x_to_y(node("Relu", {"x"}, {"a", "y"}))), unsupported("its output 1, 'y'"));
  EXPECT_THAT(fault_of(x_to_y(node("Relu", {"x"}, {"y"}), 1000)), unsupported("opset 1000"));
}

TEST(Operators, ABadNodeIsNamed) {
  EXPECT_THAT(fault_of(x_to_y(node("Softmax", {"x"}, {"y"}, integer_attribute("axis", 2)))),
              invalid("node 'y' (Softmax): axis 2 is out of range"));
  EXPECT_THAT(fault_of(x_to_y(node("Softmax", {"x"}, {"y"}, integers_attribute("axis", {1})))),
              invalid("attribute 'axis' must be an integer"));
  EXPECT_THAT(fault_of(x_to_y(input("w", {"5", "2"}) + node("MatMul", {"x", "w"}, {"y"}))),
              invalid("node 'y' (MatMul): cannot multiply [n, 4] by [5, 2]"));
}

TEST(Nesting, AFunctionThatCallsItselfIsRefused) {
  EXPECT_THAT(fault_of(x_to_y(call("f", "x", "y")) + function("f", {call("f", "a", "b")})),
              unsupported("nest over 32 deep"));
}

TEST(Nesting, FunctionsThatMultiplyAreRefusedBeforeTheyAreInlined) {
  std::string bytes = x_to_y(call("f0", "x", "y")) + function("f30", {node("Neg", {"a"}, {"b"})});
  for (int i = 0; i < 30; ++i) {
    bytes +=
        function(str("f", i), {call(str("f", i + 1), "a", "t"), call(str("f", i + 1), "t", "b")});
  }
  EXPECT_THAT(fault_of(bytes), unsupported("expand to over 1000000 nodes"));
}

TEST(Nesting, SubgraphsHaveALimit) {
  const auto nested = [](int depth) {
    std::string body = node("Neg", {"x"}, {"y"});
    for (int i = 0; i < depth; ++i) {
      body = node("If", {"yes"}, {"y"}, graph_attribute("then_branch", body + output("y")));
    }
    return x_to_y(initializer("yes", {}, field(5, 1), 9) + body);
  };
  EXPECT_EQ(fault_of(nested(32)), "");
  EXPECT_THAT(fault_of(nested(2000)), unsupported("nest over 32 deep"));
}

TEST(Tensors, DataMustFitTheShape) {
  const auto with = [](const std::vector<std::int64_t>& dims, const std::string& data,
                       int type = 1) {
    return fault_of(model(initializer("w", dims, data, type) + output("w")));
  };
  EXPECT_THAT(with({2, 2}, field(9, raw({1, 2, 3}))),
              invalid("tensor 'w': it has 12 bytes of data, but f32[2, 2] needs 16"));
  EXPECT_THAT(with({1}, field(4, raw({1, 2}))), invalid("it has 8 bytes"));
  EXPECT_THAT(with({1LL << 40}, field(7, 1), 7), invalid("it has 8 bytes"));
  EXPECT_THAT(with({1LL << 32, 1LL << 32}, field(9, "")), invalid("overflows"));
  EXPECT_THAT(with({-1, -1}, field(9, raw({1}))), invalid("negative"));
  EXPECT_THAT(with({1}, field(9, "a"), 14), unsupported("element type complex64"));
  EXPECT_THAT(with({1}, field(9, "a"), 99), invalid("no element type numbered 99"));
}

}  // namespace
}  // namespace plait::onnx::test
