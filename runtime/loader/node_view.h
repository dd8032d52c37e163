#pragma once

#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "plait/kernels.h"

namespace plait::core {

/// Stands for an optional input that is left out.
inline constexpr ir::ValueId kAbsent = -1;

/// A `PlaitStep` that the host has taken over.
struct PluginStep {
  std::string name;
  std::shared_ptr<void> kernel;
  void (*run)(PlaitRunArgs*) = nullptr;
  int row_axes = 0;
  std::vector<std::size_t> packed;
  ir::Shape scalars;
  ir::Dim flops;
};

/// A node as plait/kernels.h shows it, for one call of a plugin. A `custom` one is shown as the
/// ONNX node that it came from. The calls throw what the plugin reports.
class NodeView {
 public:
  using Function = void (*)(PlaitNodeArgs*);

  struct Inferred {
    std::vector<ir::Type> outputs;
    /// Without their origin.
    std::vector<ir::Requirement> requirements;
  };

  NodeView(const ir::Graph& graph, const ir::Node& node, std::span<const ir::ValueId> outputs);
  NodeView(const NodeView&) = delete;
  NodeView& operator=(const NodeView&) = delete;

  /// As the plugin numbers them, so some may be `kAbsent`.
  const std::vector<ir::ValueId>& inputs() const { return input_ids_; }

  /// Empty if the device will run the node.
  std::string decline(Function function, const void* self);
  Inferred infer(Function function, const void* self);
  PluginStep lower(Function function, const void* self);

 private:
  struct Attr {
    std::vector<PlaitSize> integers;
    std::vector<double> reals;
    std::vector<const char*> texts;
    PlaitNodeAttr shown{};
  };

  PlaitSize show(const ir::Dim& dim);
  const PlaitOperand* show_value(const ir::Graph& graph, ir::ValueId id);
  void show_attrs(const ir::Node& node);
  ir::Dim read(PlaitSize size) const;
  ir::Shape read(std::span<const PlaitSize> sizes) const;
  void add_output(const PlaitOperand& output);
  void set_step(const PlaitStep& given);
  void invoke(Function function, const void* self, PlaitNodeArgs args);

  /// Runs a callback's body. What it throws is thrown again once the plugin has returned.
  template <class Body>
  static void deferring(void* context, const Body& body) noexcept;

  std::string op_;
  const std::string& name_;
  std::vector<ir::ValueId> input_ids_;
  /// The sizes that are not constant, by their `PlaitSize::value` and the other way round.
  ir::Shape dims_;
  std::map<ir::Dim, std::int64_t, ir::DimOrder> numbers_;
  std::deque<std::pair<PlaitOperand, std::vector<PlaitSize>>> operands_;
  std::map<std::string, Attr> attrs_;
  std::vector<const PlaitOperand*> inputs_;
  std::vector<const PlaitOperand*> outputs_;
  std::vector<const PlaitNodeAttr*> attr_list_;
  Inferred inferred_;
  std::optional<PluginStep> step_;
  std::exception_ptr misuse_;
};

}  // namespace plait::core
