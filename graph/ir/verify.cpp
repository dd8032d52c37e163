#include <algorithm>
#include <functional>
#include <utility>

#include "base/fault.h"
#include "graph/ir/graph.h"
#include "graph/ir/text.h"
#include "graph/shape/infer.h"

namespace plait::ir {
namespace {

// Equal sizes can have different expressions, so only a provable difference counts.
bool may_be_same(const Type& a, const Type& b) {
  return a.dtype == b.dtype && std::ranges::equal(a.shape, b.shape, std::not_fn(never_equal));
}

}  // namespace

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.values.size());
  const auto in_range = [&](ValueId id) { return id >= 0 && std::cmp_less(id, defined.size()); };
  const auto define = [&](ValueId id, const std::string& owner) {
    if (!in_range(id) || defined[id]) {
      fail(Code::internal, owner, " defines value ", id, ", which is missing or defined already");
    }
    defined[id] = true;
  };
  const auto use = [&](ValueId id, const std::string& owner) {
    if (!in_range(id) || !defined[id]) {
      fail(Code::internal, owner, " uses value ", id, " before it is defined");
    }
  };

  for (std::size_t id = 0; id < graph.values.size(); ++id) {
    defined[id] = graph.values[id].is_constant();
    if (defined[id] && !constants_of(graph.values[id].type.shape)) {
      fail(Code::internal, "constant ", id, " has a symbolic shape");
    }
  }
  for (const Port& port : graph.inputs) define(port.value, str("input '", port.name, "'"));
  for (const Node& node : graph.nodes) {
    const std::string owner = label(node);
    for (const ValueId input : node.inputs) use(input, owner);
    define(node.output, owner);
    if (graph.producer(node.output) != &node) {
      fail(Code::internal, owner, " is not recorded as the producer of its output");
    }
    for (const Graph& region : node.regions) verify(region);
    const Type inferred = infer(graph, node).type;
    if (!may_be_same(inferred, graph.type(node.output))) {
      fail(Code::internal, owner, " gives ", to_text(inferred, graph), ", but its output is ",
           to_text(graph.type(node.output), graph));
    }
  }
  for (const Port& port : graph.outputs) use(port.value, str("output '", port.name, "'"));
}

}  // namespace plait::ir
