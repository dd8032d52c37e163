#include <sys/wait.h>

#include <fstream>
#include <numeric>

#include "plugins/sdk/backend/graph_view.h"
#include "runtime/execute/transfer.h"
#include "runtime/process/status.h"
#include "tests/plugins/drivers/fixture.h"
#include "tests/support/mixed_shapes.h"

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
namespace fs = std::filesystem;

TEST_F(OnDevice, MixedShapesEqualTheirLoneResults) {
  control_.prefixes.clear();
  expect_mixed_shapes_to_equal_lone_results(device_, is_full() ? 10'000 : 500);
}

TEST_F(OnDevice, MixedShapesEqualTheirLoneResultsOnTwoDevices) {
  if (plugin_ == "level_zero") GTEST_SKIP() << "its mock has one device";
  control_.prefixes.clear();
  expect_mixed_shapes_to_equal_lone_results(device_ + "," + plugin_ + ":1",
                                            is_full() ? 10'000 : 500);
  EXPECT_GT(std::min(control_.launches[0], control_.launches[1]), 0);
}

TEST_F(OnDevice, ABadIndexFailsOnlyItsOwnRequestAndOnlyOnce) {
  const Model model = compile(kLookUp, {.hint = Hint::throughput, .streams = 1});
  const Tensors good{{"i", integers({2, -3})}};
  for (int round = 0; round < 2; ++round) {
    const auto pending =
        submit_together(model, good, {good, {{"i", integers({0, round == 0 ? 7 : 1})}}, good});
    EXPECT_THAT(elements(pending[0].get()["y"]), ElementsAre(56, 12));
    EXPECT_THAT(elements(pending[2].get()["y"]), ElementsAre(56, 12));
    if (round == 0) {
      EXPECT_THAT([&] { pending[1].get(); },
                  fails_with(ErrorCode::invalid_argument,
                             "index 7 is out of range: the valid range is -3 to 2"));
    } else {
      EXPECT_THAT(elements(pending[1].get()["y"]), ElementsAre(12, 34));
    }
  }
}

TEST_F(OnDevice, AGroupsLaunchesOfOneStepBecomeOne) {
  // Where a line is long, a reduction has two phases, with scratch memory between them.
  const Model model =
      compile(R"(input %i: i64[n]
      constant %table: f32[3, 2] = [1, 2, 3, 4, 5, 6]  constant %w: f32[2, 1] = [10, 1]
      %rows = gather(%table, %i) {axis = 0}  %z = matmul(%rows, %w)
      %y = reduce_sum(%z) {axes = [0]}  output %y)",
              {.hint = Hint::throughput, .streams = 1, .disabled_passes = {"vendor-libraries"}});
  // A CPU's groups are too small for such lines.
  const std::vector lengths =
      plugin_ == "opencl" ? std::vector{1, 300, 3, 131} : std::vector{1, 40'000, 3, 131, 33'000};
  std::vector<Tensors> requests;
  for (const int length : lengths)
    requests.push_back({{"i", integers(std::vector<std::int64_t>(length, length % 3))}});
  for (int round = 0; round < 2; ++round) {
    reset();
    const std::vector<Pending> pending = submit_together(model, requests[0], requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const std::int64_t length = requests[i]["i"].shape()[0];
      EXPECT_THAT(elements(pending[i].get()["y"]), ElementsAre(length * (12 + 22 * (length % 3))));
    }
  }
  EXPECT_EQ(control_.launches[0], 3 + (plugin_ == "opencl" ? 3 : 4))
      << "a lone request, and the group";
}

TEST_F(OnDevice, AWarmGroupAllocatesNothingAndCopiesEachTensorOnce) {
  const Model model = compile(kLookUp, {.hint = Hint::throughput, .streams = 1});
  const Tensors request{{"i", integers({1, 0})}};
  const auto run = [&] {
    for (const Pending& pending : submit_together(model, request, {request, request, request}))
      pending.get();
  };
  run();
  reset();
  run();
  EXPECT_EQ(calls_of("cuMemAlloc") + calls_of("zeMemAlloc") + calls_of("clCreate"), 0);
  // A lone request and a group, each with its input, its output and its fault records, and the
  // group's table.
  EXPECT_EQ(calls_of("cuMemcpy") + calls_of("zeCommandListAppendMemoryCopy") +
                calls_of("clEnqueueWrite") + calls_of("clEnqueueRead"),
            7);
  EXPECT_EQ(
      calls_of("cuStreamSynchronize") + calls_of("zeEventHostSynchronize") + calls_of("clFinish"),
      2);
}

TEST_F(OnDevice, ForASanitizerEachValueHasAnAllocationOfItsSize) {
  if (plugin_ == "opencl") GTEST_SKIP() << "its memory is not counted";
  const Variable exact("PLAIT_EXACT_BUFFERS", "1");
  const Model model = compile(R"(input %x: f32[n]  %a = cumsum(%x) {axis = 0}
      %b = cumsum(%a) {axis = 0}  %y = cumsum(%b) {axis = 0}  output %y)");
  reset();
  EXPECT_THAT(elements(model.infer({{"x", floats({1, 0, 0})}})["y"]), ElementsAre(1, 3, 6));
  // Level Zero's plugin adds a byte to each.
  EXPECT_EQ(control_.held, 4 * (3 * sizeof(float) + (plugin_ == "level_zero" ? 1 : 0)));
}

TEST_F(OnDevice, TensorsLargerThanThePinnedMemoryArriveWhole) {
  std::vector<std::int64_t> values((70 << 20) / 8 + 1);
  std::iota(values.begin(), values.end(), 0);
  const Core core;
  const Tensor tensor = Tensor::wrap(std::span(values), {std::ssize(values)});
  EXPECT_TRUE(same_bits(core.copy(core.copy(tensor, device_), "cpu"), tensor));
}

TEST_F(OnDevice, TakesInputsAndBuffersThatLieOnTheDevice) {
  const Core core;
  const Tensor x = core.copy(floats({1, 2, 3}), plugin_);
  const Tensor room = core.copy(floats({9, 9, 9, 9}), device_);
  EXPECT_EQ(x.device(), device_);
  EXPECT_THAT([&] { x.values<float>(); },
              fails_with(ErrorCode::invalid_argument, "is on " + device_));
  for (const std::string& device : {device_, std::string("cpu")}) {
    const Model model =
        compile("input %x: f32[n]  %y = neg(%x)  output %y  output %x", {.device = device});
    const Tensors outputs = model.infer({{"x", x}}, {.buffers = {{"y", room}}});
    EXPECT_EQ(outputs["y"].data(), room.data());
    EXPECT_EQ(outputs["y"].device(), device_);
    EXPECT_THAT(elements(outputs["x"]), ElementsAre(1, 2, 3));
    EXPECT_THAT(elements(core.copy(room, "cpu")), ElementsAre(-1, -2, -3, 9));
    EXPECT_THAT(elements(model.infer({{"x", outputs["y"]}})["y"]), ElementsAre(1, 2, 3));
    model.infer({{"x", floats({-9, -9, -9})}}, {.buffers = {{"y", room}}});
  }
}

TEST_F(OnDevice, TensorsOnTheDeviceDoNotPassThroughTheHost) {
  const Core core;
  const Model model = compile(kNegate);
  const Tensors inputs{{"x", core.copy(floats({1}), device_)}};
  const Tensors buffers{{"y", core.copy(floats({0}), device_)}};
  reset();
  model.infer(inputs, {.buffers = buffers});
  EXPECT_EQ(
      calls_of("cuMemAllocHost") + calls_of("zeMemAllocHost") + calls_of("clEnqueueMapBuffer"), 0);
  EXPECT_THAT(elements(core.copy(buffers["y"], "cpu")), ElementsAre(-1));
}

TEST_F(OnDevice, AnAddressThatIsNotOnTheDeviceFailsItsRequest) {
  const Model model = compile(kNegate);
  const Tensor real = Core().copy(floats({1, 2}), device_);
  const Tensor host = floats({1, 2});
  for (const Tensor& wrong :
       {Tensor::wrap_device(device_, DataType::f32, {2}, host.data(), 8),
        Tensor::wrap_device(device_, DataType::f32, {1000}, real.data(), 4000)}) {
    EXPECT_THAT([&] { model.infer({{"x", wrong}}); },
                fails_with(ErrorCode::invalid_argument, "not in the memory of the device"));
  }
  EXPECT_THAT([&] { Core().copy(host, "reference"); },
              fails_with(ErrorCode::invalid_argument, "cannot hold tensors"));
}

TEST_F(OnDevice, AForkedChildGetsAnErrorAndKeepsItsCpu) {
  std::optional<Model> model = compile(kNegate);
  const Tensors request{{"x", floats({1})}};
  model->infer(request);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const auto refusal = fails_with(ErrorCode::unavailable, "before this process forked");
    EXPECT_THAT([&] { model->infer(request); }, refusal);
    EXPECT_THAT([&] { compile(kNegate); }, refusal);
    model.reset();
    EXPECT_THAT(elements(compile_text(kNegate).infer(request)["y"]), ElementsAre(-1));
    _exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(elements(model->infer(request)["y"]), ElementsAre(-1));
}

TEST_F(OnDevice, TheCpuUserStartsNoDriverAndAutoTakesNoProcessorThroughOpenCl) {
  compile_text(kNegate, {.device = "cpu"});
  EXPECT_THAT(control_.calls, testing::IsEmpty());
  if (plugin_ == "level_zero") return;
  EXPECT_THAT(compile_text(kNegate).describe(),
              plugin_ == "cuda" ? HasSubstr("cuda:0 runs")
                                : testing::Matcher<std::string>(testing::Not(HasSubstr("opencl"))));
}

TEST_F(OnDevice, ASourceIsBuiltOnceAndThenComesFromTheDisk) {
  const FreshCache cache;
  const auto builds = [&] {
    reset();
    control_.disguises_platform = true;
    const Model first = compile(kNegate);
    EXPECT_THAT(elements(compile(kNegate).infer({{"x", floats({1})}})["y"]), ElementsAre(-1));
    EXPECT_EQ(
        calls_of("cuModuleLoadData") + calls_of("zeModuleCreate") + calls_of("clBuildProgram"), 1);
    return calls_of("nvrtcCompileProgram") + calls_of("oclocInvoke") +
           calls_of("clCreateProgramWithSource");
  };
  EXPECT_EQ(builds(), 1);
  EXPECT_EQ(builds(), 0);
  const fs::path file = *fs::directory_iterator(cache.folder / "programs");
  fs::permissions(file, fs::perms::owner_write, fs::perm_options::add);
  fs::resize_file(file, fs::file_size(file) - 1);
  EXPECT_EQ(builds(), 1);
  EXPECT_EQ(builds(), 0);

  // A folder that cannot be made only costs the builds.
  fs::remove_all(cache.folder);
  std::ofstream(cache.folder) << "a file";
  EXPECT_EQ(builds(), 1);
  EXPECT_EQ(builds(), 1);
}

}  // namespace
}  // namespace plait::test
