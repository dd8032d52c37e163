#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "graph/ir/graph.h"
#include "plait/plugin.h"

namespace plait::sdk {

/// A graph as the ABI shows it. It borrows the graph's strings and constants.
class GraphView {
 public:
  explicit GraphView(const ir::Graph& graph);
  GraphView(const GraphView&) = delete;
  GraphView& operator=(const GraphView&) = delete;

  const PlaitGraph* get() const { return &view_; }

 private:
  const std::int32_t* keep(std::vector<std::int32_t> indices);

  std::deque<std::vector<std::int32_t>> indices_;
  std::vector<const char*> symbols_;
  std::vector<PlaitDim> dims_;
  std::deque<PlaitValue> values_;
  std::deque<PlaitAttr> attrs_;
  std::deque<PlaitNode> nodes_;
  std::deque<std::vector<const PlaitAttr*>> attr_lists_;
  std::vector<const PlaitValue*> value_list_;
  std::vector<const PlaitNode*> node_list_;
  PlaitGraph view_{};
};

/// The graph that a view shows, without the nodes whose operator or types this build does not know:
/// those are passed to `on_unknown`. `hold` gives the elements of the constant with that index.
ir::Graph read_graph(const PlaitGraph& view, const std::function<ir::Bytes(std::size_t)>& hold,
                     const std::function<void(std::size_t)>& on_unknown);

}  // namespace plait::sdk
