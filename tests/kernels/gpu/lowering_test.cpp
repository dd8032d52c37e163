#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "plugins/sdk/executor/weaving.h"
#include "tests/kernels/gpu/recorder.h"

namespace plait::gpu {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;

/// The names of the steps, with a star after those that weave.
Names steps_of(Recorder& device, std::string_view text) {
  const sdk::Lowering lowering = device.compile(text).value();
  Names names;
  for (const sdk::LoweredStep& step : lowering.steps())
    names.push_back(step.spec.kernel +
                    (analyse_weaving(lowering, step.spec, false).axes > 0 ? "*" : ""));
  return names;
}

std::string feed_forward(int width) {
  return base::str("input %x: f32[b, s, 32]  constant %bias: f32[", width, "] = random",
                   "  constant %up: f32[32, ", width, "] = random  constant %down: f32[", width,
                   ", 32] = random", R"(
    %p = matmul(%x, %up)  %q = add(%p, %bias)  %g = gelu(%q)  %r = matmul(%g, %down)
    %sum = add(%r, %x)  %y = layer_norm(%sum) {axis = 2, epsilon = 1e-5}  output %y)");
}

TEST(GpuLowering, FusesEpiloguesAndWeavesTheRows) {
  Recorder device;
  EXPECT_THAT(steps_of(device, feed_forward(128)),
              ElementsAre("matmul+bias+gelu*", "matmul+residual*", "layer_norm*"));
}

TEST(GpuLowering, OtherSizesAndNumbersShareThePrograms) {
  const auto scaled = [](const char* shape, const char* factor) {
    return base::str("input %x: f32[", shape, "]  constant %k: f32[] = ", factor,
                     "  %p = mul(%x, %k)  %y = tanh(%p)  output %y");
  };
  Recorder device;
  device.compile(feed_forward(128));
  device.compile(scaled("n", "3"));
  const std::size_t count = device.sources.size();
  device.compile(feed_forward(200));
  device.compile(scaled("2, m, 7", "0.3"));
  EXPECT_EQ(device.sources.size(), count);
}

TEST(GpuLowering, AttentionReadsAndWritesHeadsWhereTheyLie) {
  Recorder device;
  EXPECT_THAT(steps_of(device, R"(
    input %a: f32[b, s, 3, 8]  input %c: f32[b, t, 3, 8]  input %d: f32[b, t, 3, 8]
    %q = transpose(%a) {perm = [0, 2, 1, 3]}  %k = transpose(%c) {perm = [0, 2, 1, 3]}
    %v = transpose(%d) {perm = [0, 2, 1, 3]}  %mixed = attention(%q, %k, %v) {scale = 0.5}
    %y = transpose(%mixed) {perm = [0, 2, 1, 3]}  output %y)"),
              ElementsAre("attention"));
}

TEST(GpuLowering, QueriesKeysAndValuesAreOneMatmul) {
  std::string text = "input %x: f32[b, s, 24]";
  for (const char* name : {"q", "k", "v"}) {
    const auto own = [&](const char* part) { return base::str(" %", name, part); };
    text += base::str(" constant", own("w"), ": f32[24, 24] = random  constant", own("b"),
                      ": f32[24] = random ", own("0"), " = matmul(%x,", own("w"), ") ", own("1"),
                      " = add(", own("0"), ",", own("b"), ") ", own("2"), " = reshape(", own("1"),
                      ") {shape = [b, s, 3, 8]} ", own(""), " = transpose(", own("2"),
                      ") {perm = [0, 2, 1, 3]}");
  }
  Recorder device;
  EXPECT_THAT(steps_of(device, text + "  %y = attention(%q, %k, %v) {scale = 0.5}  output %y"),
              ElementsAre("matmul+bias*", "attention"));
}

TEST(GpuLowering, ImagesAreTransposedOnlyAtTheEnds) {
  const std::string_view geometry =
      "strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}";
  Recorder device;
  EXPECT_THAT(steps_of(device, base::str("input %x: f32[b, 8, 9, 9]",
                                         "  constant %w: f32[8, 8, 3, 3] = random",
                                         "  %c = conv(%x, %w) {groups = 1, ", geometry,
                                         "  %p = max_pool(%c) {window = [3, 3], ", geometry,
                                         "  %d = conv(%p, %w) {groups = 1, ", geometry,
                                         "  %s = add(%d, %p)  %y = relu(%s)  output %y")),
              ElementsAre("transpose*", "conv*", "max_pool*", "conv+residual+relu*", "transpose*"));
  EXPECT_EQ(device.uploads.size(), 1) << "weights that two nodes use are packed once";
}

TEST(GpuLowering, AGpuReadsATableThatIsAlsoWeightsWhereItLies) {
  Recorder device;
  EXPECT_THAT(steps_of(device, R"(
    input %i: i64[n]  constant %table: f32[300, 16] = random
    %x = gather(%table, %i) {axis = 0}  %w = transpose(%table) {perm = [1, 0]}
    %y = matmul(%x, %w)  output %y)"),
              ElementsAre("gather", "matmul*"));
  EXPECT_TRUE(device.uploads.empty());
}

TEST(GpuLowering, ALowerPrecisionHalvesTheWeights) {
  const std::string_view text =
      "input %x: f32[m, 2]  constant %w: f32[2, 2] = [1, -2, 0.5, 3]  %y = matmul(%x, %w)  output "
      "%y";
  Recorder device;
  device.compile(text, PLAIT_PRECISION_BF16);
  const auto* words = reinterpret_cast<const std::uint16_t*>(device.uploads.at(0).data());
  EXPECT_THAT(std::vector(words, words + 4), ElementsAre(0x3f80, 0xc000, 0x3f00, 0x4040));
}

TEST(GpuLowering, AKernelFinishesWhatTheVendorLeavesOfAnEpilogue) {
  struct WithoutResiduals : Recorder {
    Routine vendor(const VendorMatMul& product) override {
      if (product.epilogue.residual) return {};
      return {std::make_shared<Program>(), product.n == 128};
    }
  } device;
  EXPECT_THAT(steps_of(device, feed_forward(128)),
              ElementsAre("vendor_matmul+bias+gelu*", "vendor_matmul+residual", "layer_norm*"));
  Names entries;
  for (const Source& source : device.sources) entries.push_back(source.entry);
  EXPECT_THAT(entries, ElementsAre("plait_finish", "plait_finish", "plait_layer_norm"));
}

TEST(GpuLowering, ADeviceWithoutF64StillMovesIt) {
  const ir::Graph graph =
      ir::parse("input %x: f64[m, n]  %t = transpose(%x) {perm = [1, 0]}  %y = exp(%t)  output %y");
  EXPECT_EQ(decline({}, graph, graph.nodes[0]), "");
  EXPECT_EQ(decline({}, graph, graph.nodes[1]), "it cannot compute in f64");
  EXPECT_EQ(decline(kGpu, graph, graph.nodes[1]), "");
}

TEST(GpuLowering, NoKernelHasMoreArgumentsThanOpenClPromises) {
  for (const int rank : {4, ir::kMaxRank}) {
    std::string shape = "n";
    for (int axis = 1; axis < rank; ++axis) shape += ", 2";
    std::string text = base::str("input %y0: f32[", shape, "]");
    for (int i = 0; i < 30; ++i) {
      text += base::str("  input %c", i, ": bool[2]  input %x", i, ": f32[2, 1]  %y", i + 1,
                        " = select(%c", i, ", %x", i, ", %y", i, ")");
    }
    Recorder device;
    device.compile(text + "  output %y30");
    ASSERT_FALSE(device.sources.empty());
    for (const Source& source : device.sources) {
      const std::size_t start = source.body.find(source.entry);
      const std::string head = source.body.substr(start, source.body.find('{', start) - start);
      // Each buffer has brackets, and is two arguments.
      EXPECT_LE(std::ranges::count(head, ',') + std::ranges::count(head, '('), 128) << head;
    }
  }
}

}  // namespace
}  // namespace plait::gpu
