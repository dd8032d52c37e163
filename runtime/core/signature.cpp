#include "runtime/core/signature.h"

#include <algorithm>

#include "graph/ir/fault.h"

namespace plait::core {
namespace {

using ir::Code;
using ir::fail;

TensorInfo info_of(const ir::Graph& graph, const ir::Port& port) {
  TensorInfo info{port.name, static_cast<DataType>(graph.type(port.value).dtype)};
  for (const ir::Dim& dim : graph.shape(port.value)) {
    info.shape.push_back(dim.is_constant() ? Dimension{dim.constant()}
                                           : Dimension{-1, dim.to_string(graph.symbols)});
  }
  return info;
}

std::string shape_text(const TensorInfo& info) {
  std::vector<std::string> axes;
  for (const auto& [size, name] : info.shape) axes.push_back(size < 0 ? name : ir::str(size));
  return ir::str(axes);
}

}  // namespace

Signature::Signature(const ir::Graph& graph)
    : symbols_(graph.symbols), sources_(graph.symbols.size(), {-1, -1}) {
  for (const ir::Port& port : graph.inputs) {
    std::vector<Axis>& axes = axes_.emplace_back();
    for (const ir::Dim& dim : graph.shape(port.value)) {
      const int symbol = dim.as_symbol().value_or(-1);
      if (symbol >= 0 && sources_[symbol].first < 0)
        sources_[symbol] = {inputs_.size(), axes.size()};
      axes.push_back({dims_.add(dim), symbol});
    }
    inputs_.push_back(info_of(graph, port));
  }
  for (const ir::Port& port : graph.outputs) outputs_.push_back(info_of(graph, port));
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    if (sources_[i].first < 0)
      fail(Code::invalid_model, "no input sets the size '", symbols_[i], "'");
  }
  for (const ir::Requirement& requirement : graph.requirements) {
    checks_.push_back({requirement, dims_.add(requirement.lhs), dims_.add(requirement.rhs)});
  }
}

std::size_t Signature::input_index(std::string_view name) const {
  const auto found = std::ranges::find(inputs_, name, &TensorInfo::name);
  if (found != inputs_.end()) return found - inputs_.begin();
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs_) names.push_back(input.name);
  fail(Code::invalid_argument, "the model has no input '", name, "'; its inputs are ", names);
}

void Signature::order(const Tensors& given, std::vector<Tensor>& ordered) const {
  std::vector<bool> seen(inputs_.size());
  std::size_t position = 0;
  for (const auto& [name, tensor] : given) {
    const bool in_place = position < inputs_.size() && inputs_[position].name == name;
    const std::size_t index = in_place ? position : input_index(name);
    if (seen[index]) fail(Code::invalid_argument, "input '", name, "' is given twice");
    seen[index] = true;
    ordered[index] = tensor;
    ++position;
  }
  std::string missing;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (seen[i]) continue;
    missing += ir::str(missing.empty() ? "" : "; ", "input '", inputs_[i].name,
                       "' is missing: the model takes ", to_string(inputs_[i].type),
                       shape_text(inputs_[i]));
  }
  if (!missing.empty()) fail(Code::invalid_argument, missing);
}

std::vector<std::int64_t> Signature::bind(const Tensors& given,
                                          std::vector<Tensor>& ordered) const {
  order(given, ordered);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const TensorInfo& wanted = inputs_[i];
    const Tensor& tensor = ordered[i];
    if (tensor.type() != wanted.type) {
      fail(Code::invalid_argument, "input '", wanted.name, "' has type ", to_string(tensor.type()),
           ", but the model takes ", to_string(wanted.type));
    }
    if (tensor.shape().size() != wanted.shape.size()) {
      fail(Code::invalid_argument, "input '", wanted.name, "' has shape ", tensor.shape(),
           " of rank ", tensor.shape().size(), ", but the model takes ", shape_text(wanted),
           " of rank ", wanted.shape.size());
    }
  }

  std::vector<std::int64_t> symbols;
  symbols.reserve(sources_.size());
  for (const auto& [input, axis] : sources_) symbols.push_back(ordered[input].shape()[axis]);
  std::vector<std::int64_t> registers(dims_.size());
  dims_.evaluate(symbols, registers);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    for (std::size_t axis = 0; axis < axes_[i].size(); ++axis) {
      const auto [size, symbol] = axes_[i][axis];
      if (ordered[i].shape()[axis] != registers[size]) reject_shape(i, ordered[i], symbol, symbols);
    }
  }
  for (const Check& check : checks_) {
    if (!ir::holds(registers[check.lhs], check.requirement.relation, registers[check.rhs])) {
      reject_sizes(check, symbols);
    }
  }
  return symbols;
}

void Signature::reject_shape(std::size_t input, const Tensor& tensor, int symbol,
                             std::span<const std::int64_t> symbols) const {
  const std::string wanted = symbol < 0
                                 ? "the model takes " + shape_text(inputs_[input])
                                 : ir::str("'", inputs_[sources_[symbol].first].name, "' sets ",
                                           symbols_[symbol], " = ", symbols[symbol]);
  fail(Code::invalid_argument, "input '", inputs_[input].name, "' has shape ", tensor.shape(),
       ", but ", wanted);
}

void Signature::reject_sizes(const Check& check, std::span<const std::int64_t> symbols) const {
  const ir::Requirement& requirement = check.requirement;
  ir::DimProgram parts;
  parts.add(requirement.lhs);
  parts.add(requirement.rhs);
  std::string culprits;
  for (const ir::DimInstruction& part : parts.instructions()) {
    if (part.kind != ir::DimKind::symbol) continue;
    culprits +=
        ir::str(culprits.empty() ? "" : " and ", "input '", inputs_[sources_[part.lhs].first].name,
                "' sets ", symbols_[part.lhs], " = ", symbols[part.lhs]);
  }
  fail(Code::invalid_argument, culprits, ", but ", requirement.origin, " needs ",
       requirement.to_string(symbols_));
}

}  // namespace plait::core
