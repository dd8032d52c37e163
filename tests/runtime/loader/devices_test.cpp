#include <filesystem>
#include <fstream>

#include "plait/log.h"
#include "runtime/process/status.h"
#include "tests/support/test_devices.h"

namespace plait::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr const char* kNegate = "input %x: f32[n] %y = neg(%x) output %y";

Model compile_on(const std::string& text, const CompileOptions& options) {
  return core::compile_graph(ir::parse(text), options, test_plugins());
}

TEST(Plugins, AutoPicksTheCpu) {
  EXPECT_THAT(compile_on(kNegate, {}).describe(), HasSubstr("cpu runs 1 of 1 nodes"));
}

TEST(Plugins, OnesThatDoNotLoadSayWhyAndLeaveTheRestWorking) {
  const std::filesystem::path folder =
      testing::TempDir() + "plait_plugins_" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "libplait_text.so") << "not a library";
  setenv("PLAIT_PLUGIN_PATH", (folder.string() + "::" TEST_PLUGIN_FOLDER).c_str(), 1);
  const std::vector<DeviceInfo> devices = Core().devices();
  unsetenv("PLAIT_PLUGIN_PATH");
  std::filesystem::remove_all(folder);
  EXPECT_THAT(devices, Contains(FieldsAre("text", HasSubstr("cannot load"), false)));
  EXPECT_THAT(devices, Contains(FieldsAre("future", HasSubstr("built for plugin ABI 2"), false)));
  EXPECT_THAT(devices, Contains(FieldsAre("remote:0", "For tests", true)));
  EXPECT_THAT(devices, Contains(FieldsAre("cpu", testing::_, true)));
}

TEST(Options, WrongOnesAreNamed) {
  EXPECT_THAT([] { compile_on(kNegate, {.device = "tpu"}); },
              fails_with(ErrorCode::not_found, "no device 'tpu'; the devices are [cpu, reference"));
  EXPECT_THAT([] { compile_on(kNegate, {.device = "remote:1"}); },
              fails_with(ErrorCode::unavailable, "it is unplugged"));
  EXPECT_THAT([] { compile_on(kNegate, {.threads = -1}); },
              fails_with(ErrorCode::invalid_argument, "threads is -1"));
  EXPECT_THAT([] { compile_on(kNegate, {.disabled_passes = {"wave"}}); },
              fails_with(ErrorCode::invalid_argument, "no pass 'wave'"));
}

constexpr const char* kSandwich = R"(input %x: f32[n, 2]  constant %w: f32[2, 1] = [10, 1]
    %a = neg(%x)  %b = matmul(%a, %w)  %c = neg(%b)  %y = add(%c, %x)  output %y)";

TEST(Fallback, DeclinedNodesRunOnTheCpuAndTheUserIsTold) {
  testing::internal::CaptureStderr();
  const Model model = compile_on(kSandwich, {.device = "remote"});
  const std::string note = "matmul runs on cpu, since remote:0 declines it: it only negates";
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("warning: some nodes fall back:\n  add [^\n]*\n  " + note +
                                    " .1 node.\n"));
  EXPECT_THAT(model.describe(), AllOf(HasSubstr(note), HasSubstr("Partition 4 of 4, on cpu")));
  EXPECT_THAT([&] { model.infer({{"x", Tensor(DataType::f32, {1000, 2})}}); },
              fails_with(ErrorCode::out_of_memory, "the device has 4096 bytes"));
  EXPECT_THAT(elements(model.infer({{"x", Tensor::copy(std::vector<float>{1, 2}, {1, 2})}})["y"]),
              ElementsAre(13, 14));
}

TEST(Log, ASinkGetsTheWarningsUntilItIsTakenAway) {
  const auto warnings = std::make_shared<std::vector<std::string>>();
  set_log_sink([warnings](std::string_view warning) {
    warnings->emplace_back(warning);
    throw std::runtime_error("which must not fail the compile");
  });
  testing::internal::CaptureStderr();
  compile_on(kSandwich, {.device = "remote"});
  core::host().warn("from a plugin");
  set_log_sink({});
  core::host().warn("afterwards");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "warning: afterwards\n");
  EXPECT_THAT(*warnings,
              ElementsAre(testing::StartsWith("some nodes fall back:"), "from a plugin"));
}

TEST(Fallback, SwitchedOffIsAnErrorThatNamesTheNodes) {
  EXPECT_THAT([] { compile_on(kSandwich, {.device = "remote", .fallback = false}); },
              fails_with(ErrorCode::unsupported, "matmul runs on cpu, since remote:0 declines it"));
  EXPECT_NO_THROW(compile_on(kNegate, {.device = "remote", .fallback = false}));
}

TEST(SeveralDevices, ARequestGoesToTheOneWithLessToDo) {
  const Model model = compile_on(kHooked, {.device = "cpu,hook", .streams = 4, .profile = true});
  // Of two that are idle, the last goes first.
  Gate gate;
  const Pending held = gate.hold(model);
  for (int i = 0; i < 3; ++i)
    EXPECT_THAT(elements(model.infer(request_of(2))["y"]), ElementsAre(-2));
  gate.open();
  held.get();
  for (const StepProfile& step : model.profile())
    EXPECT_EQ(step.calls, step.device == "cpu" ? 3 : 1) << step.device;
}

TEST(SeveralDevices, EachIsNamedOnce) {
  EXPECT_THAT([] { compile_on(kNegate, {.device = "remote,remote:0"}); },
              fails_with(ErrorCode::invalid_argument, "names remote:0 twice"));
  EXPECT_THAT([] { compile_on(kNegate, {.device = "cpu,"}); },
              fails_with(ErrorCode::not_found, "no device ''"));
}

TEST(Fallback, AGroupStaysWholeAcrossDevices) {
  const Model model = compile_on(
      kSandwich, {.device = "remote", .hint = Hint::throughput, .threads = 1, .profile = true});
  const Tensors one{{"x", Tensor::copy(std::vector<float>{1, 2}, {1, 2})}};
  const Tensors two{{"x", Tensor::copy(std::vector<float>{0, 1, 1, 0}, {2, 2})}};
  const std::vector<Pending> pending = submit_together(model, one, {two, one, two});
  EXPECT_THAT(elements(pending[1].get()["y"]), ElementsAre(13, 14));
  EXPECT_THAT(elements(pending[2].get()["y"]), ElementsAre(1, 2, 11, 10));
  const std::vector<StepProfile> steps = model.profile();
  ASSERT_EQ(steps.size(), 4);
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(steps[i].calls, 2) << steps[i].kernel << ": one request, then one group";
  EXPECT_EQ(steps[1].flops, 2 * 6 * 2);
}

}  // namespace
}  // namespace plait::test
