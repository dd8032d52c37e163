#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "tests/plugins/drivers/mocks/control.h"
#include "tests/support/tensors.h"

namespace plait::test {

/// A test of the plugin that mocks/with was given. It must leave nothing of the driver's
/// behind.
class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(plugin_, "") << "run this through mocks/with";
    reset();
  }

  void TearDown() override {
    control_.poses_as_intel = false;
    control_.order = mock::Control().order;
    control_.most_rows = mock::Control().most_rows;
    control_.api_version = mock::Control().api_version;
    reset();
    EXPECT_THAT(control_.alive, testing::IsEmpty());
  }

  void reset() {
    control_.prefixes = {plugin_ == "opencl" ? "cl"
                         : plugin_ == "cuda" ? "cu"
                                             : "ze",
                         "nvrtc", "ocloc"};
    control_.calls.clear();
    control_.failing.reset();
    control_.fault = mock::Fault::none;
    control_.lost_devices.clear();
    control_.launches.clear();
    control_.spoils_sources = control_.spoils_routines = control_.disguises_platform = false;
    control_.algorithms.clear();
  }

  std::ptrdiff_t calls_of(std::string_view function) const {
    return std::ranges::count_if(
        control_.calls, [&](const std::string& call) { return call.starts_with(function); });
  }

  Model compile(const std::string& text, CompileOptions options = {}) const {
    if (options.device == "auto") options.device = device_;
    options.fallback = false;
    return compile_text(text, options);
  }

  static bool is_full() { return std::getenv("PLAIT_TEST_FULL") != nullptr; }

  const std::string plugin_ = std::getenv("MOCK") != nullptr ? std::getenv("MOCK") : "";
  const std::string device_ = plugin_ + ":0";
  mock::Control& control_ = mock::control();
};

/// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// An empty cache of programs, while it lives.
struct FreshCache {
  ~FreshCache() { std::filesystem::remove_all(folder); }

  std::filesystem::path folder = testing::TempDir() + "plait_cache_" + std::to_string(getpid());
  Variable variable{"PLAIT_KERNEL_CACHE_DIR", folder};
};

/// Looks rows up, and multiplies them by constants: y = [10, 1] · (row `i` of [[1, 2], [3, 4], [5,
/// 6]]).
inline constexpr const char* kLookUp = R"(input %i: i64[n]
    constant %table: f32[3, 2] = [1, 2, 3, 4, 5, 6]  constant %w: f32[2, 1] = [10, 1]
    %rows = gather(%table, %i) {axis = 0}  %y = matmul(%rows, %w)  output %y)";

inline constexpr const char* kNegate = "input %x: f32[n]  %y = neg(%x)  output %y";

}  // namespace plait::test
