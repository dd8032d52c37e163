#include "runtime/server/models/interface.h"

#include <algorithm>

#include "runtime/server/models/classification.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

using Entry = Interface::Entry;

std::size_t index_of(const std::vector<Entry>& entries, const std::string& name,
                     std::string_view role) {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  if (found != entries.end()) return found - entries.begin();
  std::vector<std::string_view> names;
  for (const Entry& entry : entries) names.push_back(entry.name);
  fail(Status::invalid, "the model has no ", role, " ", quote(name), "; its ", role, "s are ",
       names);
}

bool fits(const Shape& one, const Shape& other) {
  return std::ranges::equal(one, other, [](auto a, auto b) { return a == b || a < 0 || b < 0; });
}

/// The product of the fixed sizes, and how many vary.
std::pair<double, int> volume(const Shape& shape) {
  std::pair<double, int> result(1, 0);
  for (const std::int64_t size : shape) {
    if (size < 0) ++result.second;
    if (size >= 0) result.first *= static_cast<double>(size);
  }
  return result;
}

void apply(const ConfigTensor& wanted, bool batched, Entry& entry) {
  const std::string label = "config.pbtxt gives " + quote(entry.name);
  const std::string_view type = datatype_of(entry.type).config_name;
  if (!wanted.data_type.empty() && wanted.data_type != type) {
    fail(Status::invalid, label, " the data_type ", wanted.data_type, ", but it is ", type);
  }
  entry.labels = wanted.labels;
  if (!wanted.dims) return;
  Shape outer = *wanted.dims;
  // Triton's dims cannot be empty, so they give a scalar as [1].
  const bool is_scalar =
      entry.shape && entry.shape->empty() && std::ranges::count(outer, 1) == std::ssize(outer);
  Shape inner = wanted.reshape.value_or(is_scalar ? Shape() : outer);
  if (volume(outer) != volume(inner)) {
    fail(Status::invalid, label, " the dims ", outer, ", which cannot be reshaped to ", inner);
  }
  if (batched) outer.insert(outer.begin(), -1);
  if (batched) inner.insert(inner.begin(), -1);
  if (entry.shape && !fits(inner, *entry.shape)) {
    fail(Status::invalid, label, " the shape ", inner, batched ? ", with the batch axis" : "",
         ", but it has ", *entry.shape);
  }
  if (wanted.reshape || is_scalar) {
    entry.inner = inner;
  } else if (entry.shape) {
    std::ranges::transform(outer, *entry.shape, outer.begin(), std::ranges::max);
  }
  entry.shape = outer;
}

std::vector<Entry> entries(const std::vector<Port>& ports, const std::vector<ConfigTensor>& wanted,
                           bool batched, std::string_view role) {
  std::vector<Entry> result;
  for (const Port& port : ports) {
    if (batched && port.shape && (port.shape->empty() || port.shape->front() >= 0)) {
      fail(Status::invalid, "config.pbtxt has a max_batch_size, but ", role, " ", quote(port.name),
           " has the shape ", *port.shape, ", with no batch axis");
    }
    result.push_back({port});
  }
  for (const ConfigTensor& tensor : wanted) {
    apply(tensor, batched, result[index_of(result, tensor.name, role)]);
  }
  return result;
}

std::vector<Port> served_inputs(const Ports& model, const ModelConfig& config) {
  std::vector<Port> inputs = model.inputs;
  std::ranges::copy_if(model.defaults, std::back_inserter(inputs), [&](const Port& port) {
    return std::ranges::count(config.inputs, port.name, &ConfigTensor::name) > 0;
  });
  return inputs;
}

Tensor reshaped(const Tensor& tensor, const Shape& from, Shape to) {
  if (!fits(tensor.shape(), from)) {
    fail(Status::internal, "config.pbtxt reshapes ", from, ", but the model gave ", tensor.shape());
  }
  auto open = to.begin();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] < 0) *(open = std::find(open, to.end(), -1)) = tensor.shape()[axis];
  }
  if (tensor.kind() == Tensor::Kind::strings) {
    return Tensor::strings({tensor.texts().begin(), tensor.texts().end()}, std::move(to));
  }
  return Tensor::wrap(tensor.type(), std::move(to), tensor.data(), tensor.byte_size(),
                      std::make_shared<Tensor>(tensor));
}

}  // namespace

Interface::Interface(const Ports& model, const ModelConfig& config)
    : max_batch_size_(config.max_batch_size),
      inputs_(entries(served_inputs(model, config), config.inputs, max_batch_size_ > 0, "input")),
      outputs_(entries(model.outputs, config.outputs, max_batch_size_ > 0, "output")) {}

Tensors Interface::accept(const InferRequest& request) const {
  std::vector<bool> seen(inputs_.size());
  std::vector<NamedTensor> inputs;
  for (const auto& [name, tensor] : request.inputs) {
    const std::size_t index = index_of(inputs_, name, "input");
    const Entry& entry = inputs_[index];
    const auto reject = [&](const auto&... parts) {
      fail(Status::invalid, "input ", quote(name), parts...);
    };
    if (seen[index]) reject(" is given twice");
    seen[index] = true;
    if (tensor.type() != entry.type) {
      reject(" is ", datatype_of(tensor.type()).name, ", but the model takes ",
             datatype_of(entry.type).name);
    }
    const Shape& shape = tensor.shape();
    if (entry.shape && !fits(shape, *entry.shape)) {
      reject(" has the shape ", shape, ", but the model takes ", *entry.shape);
    }
    if (max_batch_size_ > 0 && (shape.empty() || shape[0] > max_batch_size_)) {
      reject(" has the shape ", shape, ", but the model's max_batch_size is ", max_batch_size_);
    }
    inputs.push_back({name, entry.inner ? reshaped(tensor, *entry.shape, *entry.inner) : tensor});
  }
  seen.assign(outputs_.size(), false);
  for (const WantedOutput& output : request.outputs) {
    const std::size_t index = index_of(outputs_, output.name, "output");
    if (seen[index]) fail(Status::invalid, "output ", quote(output.name), " is asked for twice");
    if (output.classes > 0 && outputs_[index].type == DataType::string)
      fail(Status::invalid, "output ", quote(output.name), " holds strings, so it has no classes");
    if (const std::string& fault = outputs_[index].labels.fault;
        output.classes > 0 && !fault.empty())
      fail(Status::invalid, "output ", quote(output.name), " has no labels: ", fault);
    seen[index] = true;
  }
  return Tensors(std::move(inputs));
}

std::int64_t Interface::batch_size(const InferRequest& request) const {
  return max_batch_size_ > 0 && !request.inputs.empty() ? request.inputs[0].tensor.shape()[0] : 1;
}

std::vector<Output> Interface::select(const InferRequest& request, const Tensors& results) const {
  std::vector<Output> outputs;
  const auto add = [&](const Entry& entry, bool binary, std::uint64_t classes) {
    const auto found = std::ranges::find(results, entry.name, &NamedTensor::name);
    // An optional output may have no value.
    if (found == results.end()) return;
    Tensor tensor =
        entry.inner ? reshaped(found->tensor, *entry.inner, *entry.shape) : found->tensor;
    if (classes > 0) tensor = top_classes(tensor, classes, max_batch_size_ > 0, entry.labels.names);
    outputs.push_back({entry.name, std::move(tensor), binary});
  };
  for (const auto& [name, binary, classes] : request.outputs) {
    add(outputs_[index_of(outputs_, name, "output")], binary, classes);
  }
  if (request.outputs.empty()) {
    for (const Entry& entry : outputs_) add(entry, request.binary_outputs, 0);
  }
  return outputs;
}

}  // namespace plait::server
