#include "graph/passes/channels_last.h"

#include <gmock/gmock.h>

#include "graph/ir/text.h"

namespace plait::ir {
namespace {

constexpr std::string_view kTwoPools = R"(
  input %x: f32[n, 4, 6, 6]
  constant %scale: f32[4, 1, 1] = random
  %a = max_pool(%x) {window = [2, 2], strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
  %b = mul(%a, %scale)
  %y = avg_pool(%b) {window = [2, 2], strides = [1, 1], dilations = [1, 1], pads_before = [0, 0], pads_after = [0, 0]}
  output %y
)";

std::vector<Op> ops_of(const Graph& graph) {
  std::vector<Op> ops;
  for (const Node& node : graph.nodes) ops.push_back(node.op);
  return ops;
}

TEST(ChannelsLast, TransposesOnlyAtTheEnds) {
  Graph graph = parse(kTwoPools);
  const Type output = graph.type(graph.outputs[0].value);
  use_channels_last(graph, [](const Graph&, const Node&) { return true; });
  verify(graph);
  ASSERT_THAT(ops_of(graph), testing::ElementsAre(Op::transpose, Op::max_pool, Op::mul,
                                                  Op::avg_pool, Op::transpose));
  EXPECT_EQ(graph.extents(graph.nodes[2].inputs[1]), (std::vector<std::int64_t>{1, 1, 1, 4}));
  EXPECT_TRUE(graph.type(graph.outputs[0].value) == output);
}

TEST(ChannelsLast, GoesBackBeforeANodeThatIsNotWanted) {
  Graph graph = parse(kTwoPools);
  use_channels_last(graph, [](const Graph&, const Node& node) { return node.op == Op::max_pool; });
  verify(graph);
  EXPECT_THAT(ops_of(graph), testing::ElementsAre(Op::transpose, Op::max_pool, Op::mul,
                                                  Op::transpose, Op::avg_pool));
}

}  // namespace
}  // namespace plait::ir
