#include "tests/plugins/drivers/fixture.h"

namespace plait::test {
namespace {

using mock::Fault;
using testing::ElementsAre;

/// `kLookUp`, negated, through enough steps that every kind of call is made.
constexpr const char* kEverything = R"(input %i: i64[n]
    constant %table: f32[3, 1, 1, 2] = [1, 2, 3, 4, 5, 6]
    constant %swap: f32[2, 2, 1, 3] = [7, 0, 7, 7, 1, 7, 7, 1, 7, 7, 0, 7]
    constant %w: f32[2, 1] = [1, 10]
    %rows = gather(%table, %i) {axis = 0}
    %swapped = conv(%rows, %swap) {groups = 1, channels_last = 1, strides = [1, 1],
                                   dilations = [1, 1], pads_before = [0, 1], pads_after = [0, 1]}
    %product = matmul(%swapped, %w)  %y = neg(%product)  output %y)";

class Faults : public OnDevice {
 protected:
  /// From finding the device to dropping the model. Returns the errors; results must be right.
  std::vector<Error> live() {
    std::vector<Error> errors;
    const auto attempt = [&](const auto& part) {
      try {
        part();
      } catch (const Error& error) {
        errors.push_back(error);
      }
    };
    attempt([&] {
      const Model model = compile(kEverything, {.hint = Hint::throughput, .streams = 1});
      const Tensors request{{"i", integers({2, 0})}};
      const auto check = [](const Tensors& outputs) {
        EXPECT_THAT(elements(outputs["y"]), ElementsAre(-56, -12));
      };
      for (int i = 0; i < 3; ++i) attempt([&] { check(model.infer(request)); });
      std::vector<Pending> group;
      const auto submit = [&](const Pending&) {
        group = {model.submit(request), model.submit(request)};
      };
      attempt([&] { check(model.submit(request, {.on_done = submit}).get()); });
      for (const Pending& pending : group) attempt([&] { check(pending.get()); });
      attempt([&] { check(model.infer({{"i", Core().copy(request["i"], device_)}})); });
    });
    return errors;
  }

  /// In CI the first or the last call of each function, and else every call.
  std::set<std::size_t> places(const std::vector<std::string>& calls, bool firsts) const {
    std::set<std::size_t> all;
    std::map<std::string, std::size_t> chosen;
    for (std::size_t i = 0; i < calls.size(); ++i) {
      // A device can go between being listed and being opened.
      if (is_full() || calls[i] == "clGetDeviceIDs") all.insert(i);
      if (!firsts || !chosen.contains(calls[i])) chosen[calls[i]] = i;
    }
    for (const auto& [function, place] : chosen) all.insert(place);
    return all;
  }

  void inject(Fault fault, const std::string& cause) {
    live();
    reset();
    ASSERT_THAT(live(), testing::IsEmpty());
    const std::vector<std::string> calls = control_.calls;
    if (plugin_ == "cuda")
      ASSERT_THAT(
          calls, testing::IsSupersetOf({"cuGraphLaunch", "cublasLtMatmul", "cudnnBackendExecute"}));
    int failures = 0;
    for (const std::size_t place : places(calls, fault != Fault::lost)) {
      SCOPED_TRACE("call " + std::to_string(place) + ", " + calls[place]);
      reset();
      control_.failing = place;
      control_.fault = fault;
      testing::internal::CaptureStderr();
      const std::vector<Error> errors = live();
      testing::internal::GetCapturedStderr();
      failures += errors.empty() ? 0 : 1;
      for (const Error& error : errors) EXPECT_THAT(error.what(), testing::ContainsRegex(cause));
      // A group at most, since the fault passes.
      if (fault != Fault::lost) EXPECT_LE(errors.size(), 2);
      ASSERT_THAT(control_.alive, testing::IsEmpty());
    }
    EXPECT_GT(failures, 10);
  }
};

// A driver that cannot even list its devices has none.
constexpr const char* kNoDevice =
    "|no OpenCL driver|has no device|there is no device|did not build";

TEST_F(Faults, MemoryThatRunsOutAtAnyCallFailsOnlyTheRequestsConcerned) {
  inject(Fault::out_of_memory, std::string("out of (device )?memory") + kNoDevice);
}
TEST_F(Faults, AnUnexplainedErrorAtAnyCallNamesTheCall) {
  inject(Fault::unexplained, std::string("(cl|cu|nvrtc|ze)[A-Za-z0-9_]+ gave") + kNoDevice);
}
TEST_F(Faults, ADeviceThatIsLostAtAnyCallLeavesNothingHanging) {
  inject(Fault::lost, std::string("the device is lost|NVRTC error") + kNoDevice);
}

TEST_F(Faults, AFailedBuildGivesItsLog) {
  const FreshCache cache;
  control_.spoils_sources = true;
  EXPECT_THAT([&] { compile(kNegate); }, fails_with(ErrorCode::internal, "a planted mistake"));
}

TEST_F(Faults, ARequestThatIsTooLargeFailsAlone) {
  const Model model = compile(
      "input %x: f32[n]  %all = broadcast(%x) {shape = [n*n*n, n]}  %c = cumsum(%all) {axis = 0}  "
      "%y = reduce_max(%c) {axes = [0]}  output %y");
  EXPECT_THAT([&] { model.infer({{"x", Tensor(DataType::f32, {1000})}}); },
              fails_with(ErrorCode::out_of_memory,
                         "needs 8000000000000 bytes, but the memory limit of " + plugin_));
  EXPECT_THAT(elements(model.infer({{"x", floats({1, 2})}})["y"]), ElementsAre(8, 16));
}

TEST_F(Faults, TheOtherDeviceGoesOnWhenOneIsLost) {
  if (plugin_ != "cuda") GTEST_SKIP() << "only CUDA's mock loses one device of two";
  const Model model = compile(kNegate, {.device = "cuda:0,cuda:1"});
  const auto failures = [&] {
    int count = 0;
    for (int i = 0; i < 10; ++i) {
      try {
        EXPECT_THAT(elements(model.infer({{"x", floats({1})}})["y"]), ElementsAre(-1));
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::unavailable);
        ++count;
      }
    }
    return count;
  };
  EXPECT_EQ(failures(), 0);
  control_.lost_devices = {control_.launches.begin()->first};
  EXPECT_EQ(failures(), 1);
  control_.lost_devices = {0, 1};
  EXPECT_EQ(failures(), 10);
}

}  // namespace
}  // namespace plait::test
