#include "base/fault.h"
#include "base/machine.h"
#include "tests/plugins/drivers/fixture.h"

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Cuda = OnDevice;

constexpr const char* kProduct =
    "input %x: f32[n, 1]  constant %w: f32[1, 1] = 1  %y = matmul(%x, %w)  output %y";
constexpr const char* kConvolution = R"(input %x: f32[n, 1, 1, 1]
    constant %w: f32[1, 1, 1, 3] = [7, 1, 7]
    %y = conv(%x, %w) {groups = 1, channels_last = 1, strides = [1, 1], dilations = [1, 1],
                       pads_before = [0, 1], pads_after = [0, 1]}
    output %y)";

float through(const Model& model, float x) {
  const Shape ones(model.inputs()[0].shape.size(), 1);
  return elements(model.infer({{"x", Tensor::copy(std::array{x}, ones)}})["y"]).at(0);
}

TEST_F(Cuda, VendorsRoundToTf32OnlyOnRequest) {
  const float fine = 1 + 0x1p-20F;
  for (const char* text : {kProduct, kConvolution}) {
    const Model exact = compile(text);
    EXPECT_THAT(exact.describe(), HasSubstr("vendor_"));
    EXPECT_EQ(through(exact, fine), fine);
    EXPECT_EQ(through(compile(text, {.precision = Precision::tf32}), fine), 1);
  }
}

TEST_F(Cuda, AVendorsReluThatLosesNanIsNotUsed) {
  const Model model = compile(
      "input %x: f16[n, 1]  constant %w: f16[1, 1] = 1  %p = matmul(%x, %w)  %y = relu(%p)  output "
      "%y");
  const std::uint16_t nan = 0x7e00;
  const Tensor y = model.infer({{"x", Tensor::wrap(DataType::f16, {1, 1}, &nan, 2)}})["y"];
  EXPECT_GT(*static_cast<const std::uint16_t*>(y.data()) & 0x7fff, 0x7c00);
  EXPECT_THAT(model.describe(), HasSubstr("vendor_"));
}

TEST_F(Cuda, AVendorsRoutineThatFailsItsTrialIsNotUsed) {
  control_.spoils_routines = true;
  testing::internal::CaptureStderr();
  const Model model = compile(kProduct);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("cuBLASLt's product by 1x1 in f32 is not used: in a trial"));
  EXPECT_EQ(through(model, 3), 3);
}

TEST_F(Cuda, VendorsGiveWovenRequestsTheirLoneBits) {
  const Model model = compile(
      R"(input %x: f32[n, 5, 5, 8]  constant %u: f32[8, 8, 3, 3] = random  constant %w: f32[8, 24] = random
      %c = conv(%x, %u) {groups = 1, channels_last = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
      %y = matmul(%c, %w)  output %y)",
      {.hint = Hint::throughput, .streams = 1});
  std::mt19937 random(1);
  std::vector<Tensors> requests;
  // Together they are more than the mock's engines take at once.
  for (const int batch : {1, 11, 7})
    requests.push_back({{"x", random_floats({batch, 5, 5, 8}, random)}});
  reset();
  const std::vector<Pending> woven = submit_together(model, requests[0], requests);
  woven.back().get();
  EXPECT_EQ(std::ranges::count(control_.calls, "cublasLtMatmul"), 2);
  EXPECT_EQ(calls_of("cudnnBackendExecute"), 3);
  for (std::size_t i = 0; i < requests.size(); ++i)
    EXPECT_TRUE(same_bits(woven[i].get()["y"], model.infer(requests[i])["y"]));
}

TEST_F(Cuda, CudnnIsPromisedNoAlignmentThatANeighboursImageCanSpoil) {
  const Model model = compile(
      R"(input %x: f32[1, h, w, 3]  constant %u: f32[8, 3, 3, 3] = random  constant %w: f32[8, 64] = random
      %c = conv(%x, %u) {groups = 1, channels_last = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
      %y = matmul(%c, %w)  output %y)",
      {.hint = Hint::throughput, .streams = 1});
  std::mt19937 random(1);
  std::vector<Tensors> requests;
  for (const int side : {5, 4})
    requests.push_back({{"x", random_floats({1, side, side, 3}, random)}});
  const std::vector<Pending> woven = submit_together(model, requests[0], requests);
  EXPECT_TRUE(same_bits(woven[1].get()["y"], model.infer(requests[1])["y"]));
}

TEST_F(Cuda, CudnnFusesAConvolutionInF16WithAnOddCountOfOutputs) {
  testing::internal::CaptureStderr();
  const Model model = compile(R"(input %x: f16[n, 3, 3, 1]
      constant %u: f16[1, 1, 3, 3] = random  constant %bias: f16[1] = 1
      %y = conv(%x, %u, %bias) {groups = 1, channels_last = 1, strides = [1, 1], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
      output %y)");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  reset();
  model.infer({{"x", Tensor(DataType::f16, {1, 3, 3, 1})}});
  EXPECT_EQ(calls_of("cudnnBackendExecute"), 1);
  EXPECT_EQ(calls_of("cuLaunchKernel"), 0);
}

TEST_F(Cuda, TheTrialSeesASumWhoseOrderDependsOnTheRows) {
  for (const char* dtype : {"f32", "f16"}) {
    for (const int size_k : {32, 384, 5000}) {
      SCOPED_TRACE(testing::Message() << dtype << ", K = " << size_k);
      const std::string text =
          base::str("input %x: ", dtype, "[n, ", size_k, "]  constant %w: ", dtype, "[", size_k,
                    ", 24] = random  %y = matmul(%x, %w)  output %y");
      control_.order = mock::Control::Order::nothing;
      EXPECT_THAT(compile(text).describe(), HasSubstr("requests weave"));
      control_.order = mock::Control::Order::rows;
      EXPECT_THAT(compile(text).describe(), HasSubstr("each request runs alone"));
    }
  }
}

TEST_F(Cuda, FewRowsGetAnAlgorithmOfTheirOwnOnlyIfItGivesTheSameBits) {
  const auto algorithms = [&] {
    const Model model = compile(
        "input %x: f16[n, 100]  constant %w: f16[100, 24] = random  %y = matmul(%x, %w)  output "
        "%y");
    reset();
    for (const int rows : {1, 200}) model.infer({{"x", Tensor(DataType::f16, {rows, 100})}});
    return control_.algorithms;
  };
  EXPECT_THAT(algorithms(), ElementsAre(1024, 1024));
  control_.order = mock::Control::Order::nothing;
  EXPECT_THAT(algorithms(), ElementsAre(16, 1024));
}

TEST_F(Cuda, RowsThatCublasRefusesTogetherGoInParts) {
  control_.most_rows = 5000;
  const Model model = compile(kProduct);
  std::mt19937 random(1);
  const Tensor x = random_floats({12'345, 1}, random);
  reset();
  EXPECT_TRUE(same_bits(model.infer({{"x", x}})["y"], x));
  EXPECT_EQ(control_.algorithms.size(), 4);
}

TEST_F(Cuda, ImagesOfAllSizesGetTheEngineThatWasTriedOrElseAGeneratedKernel) {
  const std::string text = R"(input %x: f32[n, h, w, 6]
      constant %u: f32[16, 3, 2, 3] = random  constant %bias: f32[16] = random
      %c = conv(%x, %u, %bias) {groups = 2, channels_last = 1, strides = [1, 2], dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]}
      %y = relu(%c)  output %y)";
  const Model model = compile(text);
  const Model oracle = compile_text(text, {.device = "reference"});
  std::mt19937 random(1);
  // The mock's engines refuse the second.
  for (const auto& [width, generated] : {std::pair(20, 0), {1001, 1}}) {
    const Tensors request{{"x", random_floats({2, 2, width, 6}, random)}};
    reset();
    EXPECT_THAT(elements(model.infer(request)["y"]),
                testing::Pointwise(testing::FloatNear(1e-5), elements(oracle.infer(request)["y"])));
    EXPECT_EQ(calls_of("cuLaunchKernel"), generated);
    EXPECT_EQ(calls_of("cudnnBackendExecute"), 1 - generated);
    EXPECT_LE(calls_of("cudnnBackendGetAttribute"), 2) << "the plans' workspaces, and no advice";
  }
}

constexpr const char* kFourSteps = R"(input %x: f32[n, 2]  constant %swap: f32[2, 2] = [0, 1, 1, 0]
    %a = matmul(%x, %swap)  %b = cumsum(%a) {axis = 1}
    %c = matmul(%b, %swap)  %y = cumsum(%c) {axis = 1}  output %y)";

TEST_F(Cuda, ByDefaultNothingIsCaptured) {
  unsetenv("PLAIT_CUDA_WITHOUT");
  const Model model = compile(kFourSteps);
  for (int round = 1; round <= 5; ++round) {
    EXPECT_THAT(elements(model.infer({{"x", Tensor::copy(std::array{3.F, 0.F}, {1, 2})}})["y"]),
                ElementsAre(3, 3));
  }
  setenv("PLAIT_CUDA_WITHOUT", "", 1);
  EXPECT_EQ(calls_of("cuStreamBeginCapture"), 0);
}

TEST_F(Cuda, ShapesThatComeBackAreReplayedAsGraphs) {
  const Model model = compile(kFourSteps);
  for (int round = 1; round <= 5; ++round) {
    reset();
    const auto x = static_cast<float>(round);
    EXPECT_THAT(
        elements(model.infer({{"x", Tensor::copy(std::array{x, 1.F, 0.F, x}, {2, 2})}})["y"]),
        ElementsAre(x + 1, x + 2, x, 2 * x));
    EXPECT_THAT(elements(model.infer({{"x", Tensor::copy(std::array{x, 0.F}, {1, 2})}})["y"]),
                ElementsAre(x, x));
  }
  EXPECT_EQ(calls_of("cuGraphLaunch"), 2);
  EXPECT_EQ(calls_of("cuLaunchKernel") + calls_of("cublasLt"), 0);
}

TEST_F(Cuda, GroupsOfOtherLengthsReplayAGraphAndKeepTheirBits) {
  const Model model = compile(R"(input %x: f32[n, 2]  constant %w: f32[2, 2] = random
      %a = matmul(%x, %w)  %b = cumsum(%a) {axis = 0}  %c = matmul(%b, %w)
      %d = cumsum(%c) {axis = 0}  %y = neg(%d)  output %y)",
                              {.hint = Hint::throughput, .streams = 1});
  std::mt19937 random(1);
  int replayed = 0;
  for (int round = 0; round < 12; ++round) {
    // From 129 to 140 rows, in 3 or 4 requests.
    std::vector<Tensors> requests;
    for (const int rows : {100 - 3 * round, 20 + 4 * round, 9 - round % 2, round % 2}) {
      if (rows > 0) requests.push_back({{"x", random_floats({rows, 2}, random)}});
    }
    reset();
    const std::vector<Pending> woven = submit_together(model, requests[0], requests);
    woven.back().get();
    replayed += static_cast<int>(calls_of("cuGraphLaunch"));
    for (std::size_t i = 0; i < requests.size(); ++i)
      EXPECT_TRUE(same_bits(woven[i].get()["y"], model.infer(requests[i])["y"])) << round;
  }
  EXPECT_GE(replayed, 6);
}

TEST_F(Cuda, AttentionInSixteenBitsUsesTensorCoresFromAmpereOn) {
  const std::string text =
      R"(input %q: f16[2, n, 32]  input %k: f16[2, n, 32]  input %v: f16[2, n, 32]
      %y = attention(%q, %k, %v) {scale = 0.25}  output %y)";
  for (const char* capability : {"75", "80"}) {
    const FreshCache cache;
    const Variable device("MOCK_CAPABILITY", capability);
    control_.sources.clear();
    compile(text);
    EXPECT_EQ(control_.sources.find("attention_tensor_cores") != std::string::npos,
              capability[0] == '8');
  }
}

TEST_F(Cuda, AModelsProgramsAreBuiltSideBySide) {
  const FreshCache cache;
  control_.most_builds = 0;
  const Model model = compile(R"(input %x: f32[n]
      %a = neg(%x)  %b = cumsum(%a) {axis = 0}  %c = abs(%b)  %y = cumprod(%c) {axis = 0}  output %y)");
  EXPECT_THAT(elements(model.infer({{"x", floats({1, 2, 3})}})["y"]), ElementsAre(1, 3, 18));
  EXPECT_EQ(calls_of("nvrtcCompileProgram"), 4);
  EXPECT_EQ(control_.most_builds > 1, base::usable_cores(base::allowed_cpus()) > 1);
}

TEST_F(Cuda, WeightsAreUploadedOnceForAllStreams) {
  const Model model = compile(kProduct, {.hint = Hint::throughput, .streams = 4});
  reset();
  std::vector<Pending> pending;
  for (int i = 0; i < 40; ++i)
    pending.push_back(model.submit({{"x", Tensor(DataType::f32, {1, 1})}}));
  for (const Pending& one : pending) one.get();
  EXPECT_EQ(calls_of("cuMemcpyHtoD"), std::ranges::count(control_.calls, "cublasLtMatmul"));
}

}  // namespace
}  // namespace plait::test
