#pragma once

#include <atomic>
#include <memory>

#include "plait/core.h"
#include "runtime/compile/program.h"
#include "runtime/loader/plugins.h"

namespace plait::core {

class RecordReader;
class RecordWriter;
class WeightTable;

/// Turns graphs into programs for one device and one set of options. Any thread may use it.
class Compiler {
 public:
  /// For streams of `threads` threads each. It needs a device from `on`.
  Compiler(Plugins plugins, CompileOptions options, int threads);

  /// A copy for that device. The copies share weights, and warn of fallbacks once.
  Compiler on(std::shared_ptr<const Device> device) const;

  /// A copy whose every program lets later ones find its weights.
  Compiler sharing_weights() const;

  /// Leaves out the warning that nodes fall back.
  void keep_quiet() { warned_->test_and_set(); }

  const Plugins& plugins() const { return plugins_; }

  /// What a graph is of its model. See `onnx::Import::resume`.
  enum class Role : std::uint8_t { whole, key, variant };

  /// Optimises, places and compiles `graph`.
  Program compile(ir::Graph graph, Role role, RecordWriter* record = nullptr) const;

  /// The same program, from the record.
  Program restore(RecordReader& record) const;

 private:
  class Run;

  void warn_of_fallbacks(const std::string& lines) const;

  Plugins plugins_;
  CompileOptions options_;
  int threads_;
  bool shares_weights_ = false;
  std::shared_ptr<const Device> device_;
  std::shared_ptr<WeightTable> weights_;
  std::shared_ptr<std::atomic_flag> warned_ = std::make_shared<std::atomic_flag>();
};

}  // namespace plait::core
