// tests/plugins/abi has the devices with planted faults.
#include "runtime/conform/conform.h"

#include <gmock/gmock.h>

#include <limits>
#include <set>
#include <sstream>

#include "graph/ir/text.h"
#include "graph/shape/dim_program.h"
#include "plait/error.h"
#include "runtime/api/compiled_model.h"
#include "runtime/conform/case.h"
#include "runtime/conform/compare.h"
#include "runtime/conform/inputs.h"

namespace plait::conform {
namespace {

Tensors output(const std::vector<float>& values) {
  return {{"y", Tensor::copy(values, {std::ssize(values)})}};
}

/// The value of each symbol, in each run.
std::vector<std::vector<std::int64_t>> symbols_of(const Case& c, const ir::Graph& graph) {
  std::size_t count = 1;
  for (const auto& [symbol, values] : c.sizes) count = std::max(count, values.size());
  std::vector<std::vector<std::int64_t>> runs(count);
  for (const std::string& symbol : graph.symbols) {
    const auto& values = std::ranges::find(c.sizes, symbol, &Sizes::first)->second;
    for (std::size_t i = 0; i < count; ++i) runs[i].push_back(values[i % values.size()]);
  }
  return runs;
}

TEST(Conform, EveryOperatorHasACaseAndMeetsAnEmptyTensor) {
  std::set<ir::Op> covered;
  std::set<ir::Op> emptied;
  for (const Case& c : all_cases()) {
    const ir::Graph graph = ir::parse(c.text);
    const auto runs = symbols_of(c, graph);
    for (const ir::Node& node : graph.nodes) {
      covered.insert(node.op);
      if (emptied.contains(node.op)) continue;
      const ir::Dim count =
          ir::product(graph.shape(node.output)) *
          (node.inputs.empty() ? ir::Dim(1) : ir::product(graph.shape(node.inputs[0])));
      for (const auto& symbols : runs) {
        if (ir::evaluate(count, symbols) == 0) emptied.insert(node.op);
      }
    }
  }
  for (const ir::OpInfo& op : ir::all_ops()) {
    if (ir::is_host(op.op)) continue;
    EXPECT_TRUE(covered.contains(op.op)) << op.name;
    // The shape of `dims` is constant.
    EXPECT_TRUE(emptied.contains(op.op) || op.op == ir::Op::dims) << op.name;
  }
}

TEST(Conform, EachCaseHasItsOwnName) {
  std::set<std::string> names;
  for (const Case& c : all_cases()) EXPECT_TRUE(names.insert(c.name).second) << c.name;
}

TEST(Conform, TheReferenceGivesTheSameResultsAfterThePasses) {
  std::ostringstream report;
  const Counts counts = run({.device = "reference", .timeout = 600}, report);
  EXPECT_EQ(counts.passed, std::ssize(all_cases())) << report.str();
  EXPECT_EQ(counts.failed, 0) << report.str();
}

TEST(Conform, TheTanhFormOfGeluDoesNotPassForTheExactOne) {
  const Cases cases = all_cases();
  const Case& c = *std::ranges::find(cases, "gelu/lengths/f32", &Case::name);
  ir::Graph graph = ir::parse(c.text);
  const Tensors inputs = make_runs(c, graph, 0).back().inputs;
  const Tensors exact = core::compile_graph(graph, {.device = "reference"}).infer(inputs);
  graph.nodes[0].attrs.set({"tanh", 1});
  EXPECT_TRUE(difference(core::compile_graph(graph, {.device = "reference"}).infer(inputs), exact,
                         c.tolerance));
}

TEST(Conform, AMissingDeviceOrAnEmptySelectionIsAnError) {
  std::ostringstream report;
  EXPECT_THROW(run({.device = "abacus"}, report), Error);
  EXPECT_THROW(run({.device = "reference,cpu"}, report), Error);
  EXPECT_THROW(run({.device = "reference", .filter = "no such case"}, report), Error);
}

TEST(Conform, OnlyBitsTellTheZerosApart) {
  EXPECT_FALSE(difference(output({0.0F}), output({-0.0F}), Tolerance::exact));
  EXPECT_TRUE(difference(output({0.0F}), output({-0.0F}), Tolerance::bits));
}

TEST(Conform, NoToleranceHidesANanOrAnInfinity) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_FALSE(difference(output({kNan, kInfinity}), output({kNan, kInfinity}), Tolerance::exact));
  EXPECT_TRUE(difference(output({kNan}), output({1}), Tolerance::sum));
  EXPECT_TRUE(difference(output({1}), output({kNan}), Tolerance::sum));
  EXPECT_TRUE(difference(output({3e38F}), output({kInfinity}), Tolerance::sum));
  EXPECT_TRUE(difference(output({kInfinity, 2}), output({kInfinity, 1}), Tolerance::sum));
}

}  // namespace
}  // namespace plait::conform
