#include "runtime/execute/signature.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fault.h"
#include "graph/shape/last_symbol.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

using base::Code;
using base::fail;
using ir::Form;

TensorInfo info_of(const std::string& name, DataType type, Form form) {
  return {.name = name,
          .type = type,
          .has_shape = form == Form::tensor,
          .is_sequence = form == Form::sequence || form == Form::optional_sequence ||
                         form == Form::map_sequence,
          .is_optional = form == Form::optional_tensor || form == Form::optional_sequence};
}

std::vector<TensorInfo> infos_of(const ir::Graph& graph, const std::vector<ir::Port>& ports) {
  std::vector<TensorInfo> infos;
  ir::LastSymbol last;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].form != Form::tensor) i += ir::kPackedPorts - 1;
    const auto& [name, value, form] = ports[i];
    TensorInfo& info =
        infos.emplace_back(info_of(name, static_cast<DataType>(graph.type(value).dtype), form));
    if (ir::has_maps(form))
      info.key_type = static_cast<DataType>(graph.type(ports[i - 1].value).dtype);
    if (!info.has_shape) continue;
    for (const ir::Dim& dim : graph.shape(value)) {
      // The inputs' symbols come before the internal ones.
      const int symbol = last.of(dim);
      info.shape.push_back(symbol < 0 ? Dimension{dim.constant()}
                           : ir::is_internal(graph.symbols, symbol)
                               ? Dimension{}
                               : Dimension{-1, dim.to_string(graph.symbols)});
    }
  }
  return infos;
}

std::vector<TensorInfo> infos_of(const std::vector<onnx::Declared>& ports) {
  const auto type_of = [](std::optional<ir::DType> dtype) {
    return dtype ? static_cast<DataType>(*dtype) : DataType::unknown;
  };
  std::vector<TensorInfo> infos;
  for (const auto& [name, form, dtype, shape, key_dtype] : ports) {
    TensorInfo& info = infos.emplace_back(info_of(name, type_of(dtype), form));
    info.key_type = type_of(key_dtype);
    for (const auto& [size, symbol] : shape) info.shape.push_back({size, symbol});
  }
  return infos;
}

void place_map(const TensorInfo& wanted, const Tensor& given, std::span<Tensor> ports) {
  const std::span<const Tensor> parts = given.items();
  if (given.kind() != Tensor::Kind::map || parts[0].type() != wanted.key_type ||
      given.type() != wanted.type || parts[1].shape().size() != 1) {
    fail(Code::invalid_argument, "input '", wanted.name, "' must be a map from ",
         to_string(wanted.key_type), " to ", to_string(wanted.type));
  }
  ports[0] = Tensor::copy(std::array{true}, {});
  std::ranges::copy(parts, ports.begin() + 1);
}

std::string shape_text(const TensorInfo& info) {
  if (!info.has_shape) return info.is_sequence ? " in a sequence" : "";
  std::vector<std::string> axes;
  for (const auto& [size, name] : info.shape) axes.push_back(size < 0 ? name : base::str(size));
  return base::str(axes);
}

std::size_t index_of(const std::vector<TensorInfo>& infos, std::string_view name,
                     std::string_view role) {
  const auto found = std::ranges::find(infos, name, &TensorInfo::name);
  if (found != infos.end()) return found - infos.begin();
  std::vector<std::string> names;
  for (const TensorInfo& info : infos) names.push_back(info.name);
  fail(Code::invalid_argument, "the model has no ", role, " '", name, "'; its ", role, "s are ",
       names);
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (b.kind() != Tensor::Kind::dense) {
    return std::ranges::any_of(b.items(), [&](const Tensor& item) { return overlap(a, item); });
  }
  if (a.device() != b.device()) return false;
  const auto start = [](const Tensor& x) { return reinterpret_cast<std::uintptr_t>(x.data()); };
  return std::max(start(a), start(b)) <
         std::min(start(a) + a.byte_size(), start(b) + b.byte_size());
}

}  // namespace

Signature::Signature(const onnx::Import& model)
    : inputs_(infos_of(model.graph, model.graph.inputs)),
      outputs_(model.resume ? infos_of(model.outputs) : infos_of(model.graph, model.graph.outputs)),
      defaults_(infos_of(model.defaults)),
      symbols_(model.graph) {
  const ir::Graph& graph = model.graph;
  std::vector<bool> is_set(graph.symbols.size());
  for (int input = 0; input < std::ssize(inputs_); ++input) {
    first_ports_.push_back(ports_.size());
    for (int part = 0; part < (inputs_[input].has_shape ? 1 : ir::kPackedPorts); ++part) {
      const auto index = static_cast<int>(ports_.size());
      std::vector<Axis>& axes = ports_.emplace_back(Port{input}).axes;
      for (const ir::Dim& dim : graph.shape(graph.inputs[index].value)) {
        const int symbol = dim.as_symbol().value_or(-1);
        if (symbol >= 0 && !is_set[symbol]) {
          is_set[symbol] = true;
          sources_.push_back({symbol, index, static_cast<int>(axes.size())});
        }
        axes.push_back({dims_.add(dim), symbol});
      }
    }
  }
}

void Signature::check_input_name(std::string_view name) const {
  if (std::ranges::count(defaults_, name, &TensorInfo::name) == 0) index_of(inputs_, name, "input");
}

bool Signature::allows_departures(const onnx::Import& model) {
  std::set<int> seen;
  for (const ir::Port& port : model.graph.inputs) {
    for (const ir::Dim& dim : model.graph.shape(port.value)) {
      const std::optional<int> symbol = dim.as_symbol();
      if (symbol && port.form == Form::tensor && !seen.insert(*symbol).second) return true;
    }
  }
  return !model.defaults.empty();
}

onnx::Departure Signature::departure_of(const Tensors& given) const {
  onnx::Departure departure;
  std::map<std::string_view, Shape> sizes_by_name;
  for (const auto* inputs : {&inputs_, &defaults_}) {
    for (const TensorInfo& input : *inputs) {
      const auto found = std::ranges::find(given, input.name, &NamedTensor::name);
      if (found == given.end()) continue;
      if (inputs == &defaults_) departure.fed.insert(input.name);
      const Shape& shape = found->tensor.shape();
      for (std::size_t axis = 0; axis < shape.size() && shape.size() == input.shape.size();
           ++axis) {
        if (input.shape[axis].size >= 0) continue;
        Shape& sizes = sizes_by_name[input.shape[axis].name];
        const auto nth = static_cast<int>(std::ranges::find(sizes, shape[axis]) - sizes.begin());
        if (nth == std::ssize(sizes)) sizes.push_back(shape[axis]);
        if (nth > 0) departure.other_sizes[{input.name, axis}] = nth;
      }
    }
  }
  return departure;
}

std::size_t Signature::output_index(std::string_view name) const {
  return index_of(outputs_, name, "output");
}

void Signature::place(std::size_t input, const Tensor& tensor, std::span<Tensor> ports) const {
  const TensorInfo& wanted = inputs_[input];
  if (wanted.key_type != DataType::unknown)
    return place_map(wanted, tensor, ports.subspan(first_ports_[input]));
  if (tensor.kind() == Tensor::Kind::map)
    fail(Code::invalid_argument, "input '", wanted.name, "' must not be a map");
  if (tensor.kind() == Tensor::Kind::none) {
    if (!wanted.is_optional)
      fail(Code::invalid_argument, "input '", wanted.name, "' is not optional");
  } else if ((tensor.kind() == Tensor::Kind::sequence) != wanted.is_sequence) {
    fail(Code::invalid_argument, "input '", wanted.name,
         wanted.is_sequence ? "' must be a sequence" : "' must be a tensor, not a sequence");
  } else if (tensor.type() != wanted.type) {
    fail(Code::invalid_argument, "input '", wanted.name, "' has type ", to_string(tensor.type()),
         ", but the model takes ", to_string(wanted.type));
  }
  if (!wanted.has_shape) {
    if (!tensor.device().empty())
      fail(Code::invalid_argument, "input '", wanted.name,
           "' is optional or of open rank, and must be on the host");
    return pack(wanted.name, tensor, wanted.type, ports.subspan(first_ports_[input]));
  }
  if (tensor.shape().size() != wanted.shape.size()) {
    fail(Code::invalid_argument, "input '", wanted.name, "' has shape ", tensor.shape(),
         " of rank ", tensor.shape().size(), ", but the model takes ", shape_text(wanted),
         " of rank ", wanted.shape.size());
  }
  ports[first_ports_[input]] = tensor;
}

void Signature::order(const Tensors& given, std::span<Tensor> ports, Texts& texts) const {
  std::vector<const Tensor*> found(inputs_.size());
  std::size_t position = 0;
  for (const auto& [name, tensor] : given) {
    const bool in_place = position < inputs_.size() && inputs_[position].name == name;
    const std::size_t index = in_place ? position : index_of(inputs_, name, "input");
    if (found[index] != nullptr) fail(Code::invalid_argument, "input '", name, "' is given twice");
    found[index] = &tensor;
    ++position;
  }
  std::string missing;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (found[i] != nullptr || inputs_[i].is_optional) continue;
    missing += base::str(missing.empty() ? "" : "; ", "input '", inputs_[i].name,
                         "' is missing: the model takes ", to_string(inputs_[i].type),
                         shape_text(inputs_[i]));
  }
  if (!missing.empty()) fail(Code::invalid_argument, missing);
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (found[i] != nullptr && !may_have_strings(*found[i])) {
      place(i, *found[i], ports);
    } else {
      place(i, found[i] != nullptr ? texts.encode(*found[i]) : Tensor::none(), ports);
    }
  }
}

std::vector<std::int64_t> Signature::bind(const Tensors& given, std::vector<Tensor>& ports,
                                          Texts& texts) const {
  order(given, ports, texts);
  std::vector<std::int64_t> symbols(symbols_.names.size());
  for (const auto& [symbol, port, axis] : sources_) symbols[symbol] = ports[port].shape()[axis];
  std::vector<std::int64_t> registers(dims_.size());
  dims_.evaluate(symbols, registers);
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    const auto& [input, axes] = ports_[i];
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const auto [size, symbol] = axes[axis];
      if (ports[i].shape()[axis] != registers[size]) reject_shape(input, ports[i], symbol, symbols);
    }
  }
  return symbols;
}

std::vector<std::optional<NamedTensor>> Signature::order_buffers(const Tensors& buffers,
                                                                 const Tensors& inputs,
                                                                 bool may_overlap) const {
  std::vector<std::optional<NamedTensor>> ordered(buffers.size() > 0 ? outputs_.size() : 0);
  for (const NamedTensor& buffer : buffers) {
    const std::size_t index = output_index(buffer.name);
    const auto reject = [&](const auto&... parts) {
      fail(Code::invalid_argument, "the buffer for output '", buffer.name, "' ", parts...);
    };
    if (ordered[index]) reject("is given twice");
    if (buffer.tensor.kind() != Tensor::Kind::dense || outputs_[index].is_sequence ||
        outputs_[index].is_optional || outputs_[index].key_type != DataType::unknown ||
        buffer.tensor.type() == DataType::string) {
      reject("cannot be used: only plain tensors of numbers have buffers");
    }
    ordered[index] = buffer;
    if (may_overlap) continue;
    for (const Tensors* others : {&inputs, &buffers}) {
      for (const NamedTensor& other : *others) {
        if (&other != &buffer && overlap(buffer.tensor, other.tensor)) {
          reject("overlaps '", other.name, "'");
        }
      }
    }
  }
  return ordered;
}

void Signature::reject_shape(std::size_t input, const Tensor& tensor, int symbol,
                             std::span<const std::int64_t> symbols) const {
  const std::string wanted = symbol < 0 ? "the model takes " + shape_text(inputs_[input])
                                        : base::str("'", symbols_.inputs[symbol], "' sets ",
                                                    symbols_.names[symbol], " = ", symbols[symbol]);
  fail(Code::invalid_argument, "input '", inputs_[input].name, "' has shape ", tensor.shape(),
       ", but ", wanted);
}

}  // namespace plait::core
