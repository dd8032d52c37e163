#include "tests/support/random_graph.h"

#include "base/fault.h"
#include "tests/support/tensors.h"

namespace plait::test {
namespace {

TEST(RandomGraphsOnOpenCl, AgreeWithTheReferenceAndWeaveBitForBit) {
  const core::Plugins plugins;
  for (int seed = 0; seed < 30 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const ir::Graph graph = random_graph(random);
    SCOPED_TRACE(base::str("seed ", seed, "\n", ir::to_text(graph)));
    CompileOptions options{.device = "opencl", .hint = Hint::throughput, .streams = 1};
    if (seed % 10 == 2) options.disabled_passes = {"all"};
    const Model model = core::compile_graph(graph, options, plugins);
    const Model reference =
        core::compile_graph(graph, {.device = "reference", .disabled_passes = {"all"}}, plugins);
    std::vector<Tensors> requests(5);
    for (Tensors& request : requests) request = random_inputs(random);
    const std::vector<Pending> woven = submit_together(model, requests[0], requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(agree(woven[i].get(), reference.infer(requests[i])));
      for (const auto& [name, lone] : model.infer(requests[i]))
        EXPECT_TRUE(same_bits(woven[i].get()[name], lone)) << name << " of request " << i;
    }
  }
}

}  // namespace
}  // namespace plait::test
