#include "plugins/sdk/backend/graph_view.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/shape/dim_program.h"

namespace plait::sdk {
namespace {

ir::Shape read_dims(const PlaitGraph& view) {
  ir::Shape dims;
  for (const auto& [number, lhs, rhs] : std::span(view.dims, view.dim_count)) {
    const auto kind = static_cast<ir::DimKind>(number);
    if (kind == ir::DimKind::constant) {
      dims.emplace_back(lhs);
    } else if (kind == ir::DimKind::symbol) {
      dims.push_back(ir::Dim::symbol(static_cast<int>(lhs)));
    } else {
      dims.push_back(ir::apply(kind, dims[lhs], dims[rhs]));
    }
  }
  return dims;
}

ir::Shape pick(const ir::Shape& dims, std::span<const std::int32_t> indices) {
  ir::Shape picked;
  picked.reserve(indices.size());
  for (const std::int32_t index : indices) picked.push_back(dims[index]);
  return picked;
}

ir::Attr read_attr(const PlaitAttr& attr, const ir::Shape& dims) {
  if (attr.kind == PLAIT_ATTR_REAL) return {attr.name, attr.real};
  if (attr.kind == PLAIT_ATTR_TEXT) return {attr.name, std::string_view(attr.text)};
  return {attr.name, pick(dims, {attr.dims, attr.dim_count})};
}

std::vector<std::int32_t> values_of(const std::vector<ir::Port>& ports) {
  std::vector<std::int32_t> values;
  values.reserve(ports.size());
  for (const ir::Port& port : ports) values.push_back(port.value);
  return values;
}

std::vector<ir::Port> read_ports(std::string_view prefix, std::span<const std::int32_t> values) {
  std::vector<ir::Port> ports;
  for (const std::int32_t value : values) ports.push_back({base::str(prefix, ports.size()), value});
  return ports;
}

}  // namespace

const std::int32_t* GraphView::keep(std::vector<std::int32_t> indices) {
  return indices_.emplace_back(std::move(indices)).data();
}

GraphView::GraphView(const ir::Graph& graph) {
  ir::DimProgram program;
  for (const std::string& symbol : graph.symbols) symbols_.push_back(symbol.c_str());
  for (const ir::Value& value : graph.values) {
    values_.push_back({sizeof(PlaitValue), static_cast<std::int32_t>(value.type.dtype),
                       value.type.shape.size(), keep(program.add(value.type.shape)),
                       value.data.get()});
    value_list_.push_back(&values_.back());
  }
  for (const ir::Node& node : graph.nodes) {
    auto& attr_list = attr_lists_.emplace_back();
    for (const ir::Attr& attr : node.attrs) {
      PlaitAttr& shown = attrs_.emplace_back(PlaitAttr{sizeof(PlaitAttr), attr.name.c_str()});
      if (const auto* dims = std::get_if<ir::Shape>(&attr.content)) {
        shown.kind = PLAIT_ATTR_DIMS;
        shown.dim_count = dims->size();
        shown.dims = keep(program.add(*dims));
      } else if (const auto* real = std::get_if<double>(&attr.content)) {
        shown.kind = PLAIT_ATTR_REAL;
        shown.real = *real;
      } else {
        shown.kind = PLAIT_ATTR_TEXT;
        shown.text = std::get<std::string>(attr.content).c_str();
      }
      attr_list.push_back(&shown);
    }
    // An operator's name is a literal, so it ends in a NUL.
    const char* op = ir::info(node.op).name.begin();
    nodes_.push_back({sizeof(PlaitNode), op, node.name.c_str(), node.inputs.size(),
                      node.inputs.data(), 1, &node.output, attr_list.size(), attr_list.data()});
    node_list_.push_back(&nodes_.back());
  }
  for (const auto& [kind, lhs, rhs] : program.instructions()) {
    dims_.push_back({static_cast<std::int32_t>(kind), lhs, rhs});
  }
  view_ = {.size = sizeof(PlaitGraph),
           .symbol_count = symbols_.size(),
           .symbols = symbols_.data(),
           .dim_count = dims_.size(),
           .dims = dims_.data(),
           .value_count = value_list_.size(),
           .values = value_list_.data(),
           .node_count = node_list_.size(),
           .nodes = node_list_.data(),
           .input_count = graph.inputs.size(),
           .inputs = keep(values_of(graph.inputs)),
           .output_count = graph.outputs.size(),
           .outputs = keep(values_of(graph.outputs))};
}

ir::Graph read_graph(const PlaitGraph& view, const std::function<ir::Bytes(std::size_t)>& hold,
                     const std::function<void(std::size_t)>& on_unknown) {
  const ir::Shape dims = read_dims(view);
  ir::Graph graph;
  graph.symbols.assign(view.symbols, view.symbols + view.symbol_count);
  for (std::size_t i = 0; i < view.value_count; ++i) {
    const PlaitValue& value = *view.values[i];
    graph.values.push_back(
        {{static_cast<ir::DType>(value.dtype), pick(dims, {value.shape, value.rank})},
         value.data != nullptr ? hold(i) : nullptr});
  }
  for (std::size_t i = 0; i < view.node_count; ++i) {
    const PlaitNode& shown = *view.nodes[i];
    const auto op = ir::op_named(shown.op);
    const auto has_known_type = [&](std::int32_t value) {
      return ir::dtype_numbered(view.values[value]->dtype).has_value();
    };
    if (!op || shown.output_count != 1 || !has_known_type(shown.outputs[0]) ||
        !std::ranges::all_of(std::span(shown.inputs, shown.input_count), has_known_type)) {
      on_unknown(i);
      continue;
    }
    ir::Node node{
        *op, {shown.inputs, shown.inputs + shown.input_count}, shown.outputs[0], {}, shown.name};
    for (const PlaitAttr* attr : std::span(shown.attrs, shown.attr_count)) {
      node.attrs.set(read_attr(*attr, dims));
    }
    graph.values[node.output].producer = static_cast<ir::NodeId>(graph.nodes.size());
    graph.nodes.push_back(std::move(node));
  }
  graph.inputs = read_ports("in", {view.inputs, view.input_count});
  graph.outputs = read_ports("out", {view.outputs, view.output_count});
  return graph;
}

}  // namespace plait::sdk
