#pragma once

#include <atomic>
#include <bit>
#include <functional>

#include "tests/support/tensors.h"

namespace plait::test {

/// The runtime's own plugins, and those in plugins/ beside this file.
inline core::Plugins test_plugins() {
  auto folders = core::Plugins::default_folders();
  folders.emplace_back(TEST_PLUGIN_FOLDER);
  return core::Plugins(folders);
}

inline constexpr const char* kHooked =
    "input %hook: i64[1] input %x: f32[n] %h = abs(%hook) %y = neg(%x) output %y output %h";

/// y = -x, after the hook has run.
inline Model hooked_model(CompileOptions options = {.streams = 1}) {
  options.device = "hook";
  return core::compile_graph(ir::parse(kHooked), options, test_plugins());
}

inline Tensors request_of(float x, const std::function<void()>* hook = nullptr) {
  return {{"hook", integers({std::bit_cast<std::int64_t>(hook)})}, {"x", floats({x})}};
}

/// Holds a request inside its first kernel, and with it a stream.
class Gate {
 public:
  /// Returns once the request is running.
  Pending hold(const Model& model, float x = 0, SubmitOptions options = {}) {
    Pending pending = model.submit(request_of(x, &hook_), std::move(options));
    entered_.wait(false);
    return pending;
  }

  void open() {
    open_ = true;
    open_.notify_all();
  }

 private:
  std::atomic<bool> entered_ = false;
  std::atomic<bool> open_ = false;
  std::function<void()> hook_ = [this] {
    entered_ = true;
    entered_.notify_all();
    open_.wait(false);
  };
};

}  // namespace plait::test
