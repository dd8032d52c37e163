#include "tests/support/random_graph.h"

#include <unistd.h>

#include <filesystem>

#include "base/fault.h"
#include "graph/passes/passes.h"
#include "kernels/reference/evaluate.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

constexpr int kGraphs = 100;

class RandomGraphs : public testing::Test {
 protected:
  /// Calls `check(graph, random)` for each seed.
  template <class Check>
  void for_each_graph(const Check& check, int count = kGraphs) {
    for (int seed = 0; seed < count && !HasFailure(); ++seed) {
      std::mt19937 random(seed);
      const ir::Graph graph = random_graph(random);
      SCOPED_TRACE(base::str("seed ", seed, "\n", ir::to_text(graph)));
      check(graph, random);
    }
  }

  Model compile(const ir::Graph& graph, const CompileOptions& options) const {
    return core::compile_graph(graph, options, plugins_);
  }

  const core::Plugins plugins_;
};

TEST_F(RandomGraphs, TheCacheGivesTheSameBitsWithoutImporting) {
  const std::string folder = base::str(testing::TempDir(), "plait-cache-", getpid());
  for_each_graph(
      [&](const ir::Graph& graph, std::mt19937& random) {
        const Tensors inputs = random_inputs(random);
        int imports = 0;
        const core::Source source{[&] { return ir::to_text(graph); },
                                  [&] { return ++imports, onnx::Import{.graph = graph}; }};
        const CompileOptions options{.device = "cpu", .threads = 1, .cache_dir = folder};
        core::compile_source(source, options, plugins_);
        const Tensors found = core::compile_source(source, options, plugins_).infer(inputs);
        const Tensors expected = compile(graph, options).infer(inputs);
        EXPECT_EQ(imports, 1);
        for (std::size_t i = 0; i < expected.size(); ++i)
          EXPECT_TRUE(same_bits(found[i], expected[i]));
        std::filesystem::remove_all(folder);
      },
      kGraphs / 10);
}

TEST_F(RandomGraphs, EachPassAloneKeepsTheResult) {
  std::map<std::string, int> changed;
  for_each_graph([&](const ir::Graph& graph, std::mt19937& random) {
    const Tensors inputs = random_inputs(random);
    const Tensors expected =
        compile(graph, {.device = "reference", .disabled_passes = {"all"}}).infer(inputs);
    ir::Graph bare = graph;
    ir::remove_dead_code(bare);
    for (const char* pass : {"fold-constants", "simplify", "merge-duplicates",
                             "recognise-composites", "fold-scales"}) {
      ir::Graph rewritten = bare;
      ir::optimise(
          rewritten, [&](const std::string& name) { return name == pass; }, reference::evaluate);
      changed[pass] += ir::to_text(rewritten) != ir::to_text(bare) ? 1 : 0;
      EXPECT_TRUE(agree(compile(rewritten, {.device = "reference"}).infer(inputs), expected))
          << pass;
    }
  });
  EXPECT_THAT(changed, testing::Each(testing::Pair(testing::_, testing::Gt(0))));
}

TEST_F(RandomGraphs, TheCpuAgreesWithTheReference) {
  for_each_graph([&](const ir::Graph& graph, std::mt19937& random) {
    const Model reference = compile(graph, {.device = "reference", .disabled_passes = {"all"}});
    const Model optimised = compile(graph, {.device = "cpu", .threads = 2});
    const Model plain = compile(graph, {.device = "cpu", .threads = 1, .disabled_passes = {"all"}});
    for (int i = 0; i < 3; ++i) {
      const Tensors inputs = random_inputs(random);
      const Tensors expected = reference.infer(inputs);
      EXPECT_TRUE(agree(optimised.infer(inputs), expected));
      EXPECT_TRUE(agree(plain.infer(inputs), expected));
    }
  });
}

TEST_F(RandomGraphs, AWovenResultEqualsTheLoneOneBitForBit) {
  int woven_graphs = 0;
  for_each_graph([&](const ir::Graph& graph, std::mt19937& random) {
    const int threads = 1 + static_cast<int>(random() % 2);
    const Model model = compile(graph, {.device = "cpu",
                                        .hint = Hint::throughput,
                                        .threads = threads,
                                        .streams = 1,
                                        .profile = true});
    std::vector<Tensors> requests(2 + random() % 12);
    std::int64_t with_rows = 0;
    for (Tensors& request : requests) {
      request = random_inputs(random);
      with_rows += request[0].size() > 0 ? 1 : 0;
    }
    const std::vector<Pending> pending = submit_together(model, requests[0], requests);
    pending.back().get();
    const auto is_shared = [&](const StepProfile& step) {
      return step.calls > 0 && step.calls < with_rows;
    };
    woven_graphs += std::ranges::any_of(model.profile(), is_shared) ? 1 : 0;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      for (const auto& [name, lone] : model.infer(requests[i])) {
        EXPECT_TRUE(same_bits(pending[i].get()[name], lone)) << name << " of request " << i;
      }
    }
  });
  EXPECT_GT(woven_graphs, kGraphs / 4);
}

}  // namespace
}  // namespace plait::test
