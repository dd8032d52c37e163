#include "runtime/conform/conform.h"

#include <gmock/gmock.h>

#include <limits>
#include <set>
#include <sstream>

#include "graph/ir/text.h"
#include "plait/error.h"
#include "runtime/conform/case.h"
#include "runtime/conform/compare.h"
#include "runtime/conform/suite.h"
#include "runtime/core/compile.h"

namespace plait::conform {
namespace {

using testing::HasSubstr;

Model compile(ir::Graph graph, const CompileOptions& options) {
  return core::compile_graph(std::move(graph), options);
}

/// A device that computes `instead` where it should compute `op`.
Compiler confusing(ir::Op op, ir::Op instead) {
  return [=](ir::Graph graph, const CompileOptions& options) {
    for (ir::Node& node : graph.nodes) {
      if (node.op == op) node.op = instead;
    }
    return compile(std::move(graph), options);
  };
}

Tensors output(const std::vector<float>& values) {
  return {{"y", Tensor::copy(values, {std::ssize(values)})}};
}

TEST(Conform, EveryOperatorHasACase) {
  std::set<ir::Op> covered;
  for (const Case& c : all_cases()) {
    for (const ir::Node& node : ir::parse(c.text).nodes) covered.insert(node.op);
  }
  for (const ir::OpInfo& op : ir::all_ops()) {
    EXPECT_TRUE(ir::is_host(op.op) || covered.contains(op.op)) << op.name;
  }
}

TEST(Conform, EachCaseHasItsOwnName) {
  std::set<std::string> names;
  for (const Case& c : all_cases()) EXPECT_TRUE(names.insert(c.name).second) << c.name;
}

TEST(Conform, TheReferenceGivesTheSameResultsAfterThePasses) {
  std::ostringstream report;
  const Counts counts = run({.device = "reference"}, report);
  EXPECT_EQ(counts.passed, std::ssize(all_cases())) << report.str();
}

TEST(Conform, AWrongDeviceIsCaughtWithTheCommandToRepeatIt) {
  std::ostringstream report;
  const Counts counts = run_suite({"reference", "round/", 7},
                                  confusing(ir::Op::round, ir::Op::floor), compile, report);
  EXPECT_EQ(counts.passed, 0);
  EXPECT_EQ(counts.failed, 4);
  EXPECT_THAT(report.str(), HasSubstr("wrong: round/lengths/f32 at n = "));
  EXPECT_THAT(report.str(),
              HasSubstr("plait conform -d reference --filter round/lengths/f32 --seed 7"));
}

TEST(Conform, TheTanhFormOfGeluDoesNotPassForTheExactOne) {
  const Compiler approximating = [](ir::Graph graph, const CompileOptions& options) {
    graph.nodes[0].attrs.set({"tanh", 1});
    return compile(std::move(graph), options);
  };
  std::ostringstream report;
  EXPECT_EQ(run_suite({"reference", "gelu/lengths/f32"}, approximating, compile, report).failed, 1);
}

TEST(Conform, DecliningIsNotFailing) {
  const Compiler declining = [](const ir::Graph&, const CompileOptions&) -> Model {
    throw Error(ErrorCode::unsupported, "no such kernel");
  };
  std::ostringstream report;
  const Counts counts = run_suite({"reference", "erf/"}, declining, compile, report);
  EXPECT_EQ(counts.declined, 4);
  EXPECT_EQ(counts.failed, 0);
  EXPECT_THAT(report.str(), HasSubstr("declined: erf/lengths for f32 f16 bf16 f64"));
}

TEST(Conform, AMissingDeviceOrAnEmptySelectionIsAnError) {
  std::ostringstream report;
  EXPECT_THROW(run({.device = "abacus"}, report), Error);
  EXPECT_THROW(run({.device = "reference", .filter = "no such case"}, report), Error);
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
