#include "graph/onnx/builder/operation.h"

#include <algorithm>

#include "graph/onnx/tensors.h"

namespace plait::onnx {

Operation::Operation(Body& body, int opset, Operands operands, TensorLoader& tensors,
                     SubgraphRunner run_subgraph)
    : body_(body),
      opset_(opset),
      operands_(std::move(operands)),
      tensors_(tensors),
      run_subgraph_(std::move(run_subgraph)),
      read_inputs_(operands_.inputs.size()),
      read_attributes_(operands_.attributes.size()),
      results_(operands_.wanted.size()) {}

Results Operation::lower(OperatorFunction lowering) {
  // A hint about memory, which most operators once had.
  if (opset_ < 6) ignore("consumed_inputs");
  if (lowering.index() == 0) {
    set_output(0, std::get<0>(lowering)(*this));
  } else {
    std::size_t index = 0;
    for (OnnxValue& result : std::get<1>(lowering)(*this)) set_output(index++, std::move(result));
  }
  for (std::size_t i = 0; i < read_attributes_.size(); ++i) {
    if (read_attributes_[i]) continue;
    refuse("attribute '", operands_.attributes[i].name, "' in opset ", opset_);
  }
  for (std::size_t i = 0; i < read_inputs_.size(); ++i) {
    if (has_input(i) && !read_inputs_[i]) refuse("its input ", i, " in opset ", opset_);
  }
  return std::move(results_);
}

void Operation::needs_opset(int version) const {
  if (opset_ < version) refuse("its form before opset ", version);
}

void Operation::require_axis(std::string_view role, Expr x, std::int64_t axis, const Dim& size,
                             ir::Relation relation) const {
  require(need::axis(role, checked_axis(axis, x.rank()), x.size(axis), size, relation));
}

Expr Operation::strings(const Names& texts) {
  return constant(builder(), {{DType::string, {std::ssize(texts)}}, tensors_.encode(texts)});
}

bool Operation::has_input(std::size_t index) const {
  return index < operands_.inputs.size() && operands_.inputs[index];
}

OnnxValue Operation::onnx_value(std::size_t index) {
  if (!has_input(index)) reject("its input ", index, " is missing");
  read_inputs_[index] = true;
  return *operands_.inputs[index];
}

OnnxValue Operation::unwrapped(std::size_t index) {
  const OnnxValue given = onnx_value(index);
  const auto* optional = std::get_if<Optional>(&given);
  return optional != nullptr ? content_of(body_, *optional) : given;
}

Expr Operation::input(std::size_t index) {
  const OnnxValue given = unwrapped(index);
  if (!std::holds_alternative<Expr>(given)) reject("its input ", index, " must be a tensor");
  return std::get<Expr>(given);
}

Sequence Operation::sequence(std::size_t index) {
  const OnnxValue given = unwrapped(index);
  if (!std::holds_alternative<Sequence>(given)) reject("its input ", index, " must be a sequence");
  return std::get<Sequence>(given);
}

std::vector<Expr> Operation::inputs() {
  std::vector<Expr> all{input(0)};
  while (all.size() < operands_.inputs.size()) all.push_back(input(all.size()));
  return all;
}

Shape Operation::sizes_input(std::size_t index, std::string_view role, Sign sign) {
  const Expr value = input(index);
  if (!ir::is_integer(value.dtype())) reject("its input '", role, "' must hold integers");
  return body_.sizes(value, sign);
}

Expr Operation::constant_input(std::size_t index, std::string_view role) {
  return body_.constant_value(input(index), base::str("input '", role, "'"));
}

Integers Operation::integers_input(std::size_t index, std::string_view role) {
  if (!ir::is_integer(input(index).dtype())) reject("its input '", role, "' must hold integers");
  Integers values;
  for (const Dim& value : body_.sizes(constant_input(index, role), Sign::any)) {
    values.push_back(value.constant());
  }
  return values;
}

std::optional<Shape> Operation::sizes(std::string_view name, int moved, std::size_t index,
                                      Sign sign) {
  if (opset_ >= moved && has_input(index)) return sizes_input(index, name, sign);
  const std::optional<Integers> values = integers(name, moved, index);
  if (!values) return std::nullopt;
  return Shape(values->begin(), values->end());
}

std::optional<Integers> Operation::integers(std::string_view name, int moved, std::size_t index) {
  if (opset_ >= moved && has_input(index)) return integers_input(index, name);
  if (opset_ >= moved || !has(name)) return std::nullopt;
  return integers(name);
}

bool Operation::has(std::string_view name) const {
  return std::ranges::count(operands_.attributes, name, &AttributeMessage::name) > 0;
}

const AttributeMessage& Operation::attribute(std::string_view name, AttributeKind kind,
                                             std::string_view expected) {
  const auto found = std::ranges::find(operands_.attributes, name, &AttributeMessage::name);
  if (found == operands_.attributes.end()) reject("attribute '", name, "' is missing");
  if (found->kind != kind) reject("attribute '", name, "' must be ", expected);
  read_attributes_[found - operands_.attributes.begin()] = true;
  return *found;
}

std::int64_t Operation::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  if (fallback && !has(name)) return *fallback;
  return attribute(name, AttributeKind::integer, "an integer").integer;
}

bool Operation::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Operation::real(std::string_view name, std::optional<double> fallback) {
  // Attributes are f32, and so are their defaults.
  if (fallback && !has(name)) return static_cast<float>(*fallback);
  return attribute(name, AttributeKind::real, "a float").real;
}

Integers Operation::integers(std::string_view name, std::optional<Integers> fallback) {
  if (fallback && !has(name)) return std::move(*fallback);
  return attribute(name, AttributeKind::integers, "a list of integers").integers;
}

std::vector<double> Operation::reals(std::string_view name) {
  const std::vector<float>& values =
      attribute(name, AttributeKind::reals, "a list of floats").reals;
  return {values.begin(), values.end()};
}

std::string_view Operation::text(std::string_view name) {
  return attribute(name, AttributeKind::text, "a string").bytes;
}

Names Operation::texts(std::string_view name) {
  return attribute(name, AttributeKind::texts, "a list of strings").texts;
}

TypeMessage Operation::type(std::string_view name) {
  return parse_type(attribute(name, AttributeKind::type, "a type").bytes);
}

std::string_view Operation::choice(std::string_view name,
                                   std::initializer_list<std::string_view> options) {
  const std::string_view chosen = has(name) ? text(name) : *options.begin();
  if (std::ranges::find(options, chosen) == options.end()) refuse(name, " '", chosen, "'");
  return chosen;
}

Expr Operation::tensor(std::string_view name) {
  const std::string_view encoded = attribute(name, AttributeKind::tensor, "a tensor").bytes;
  return constant(builder(), tensors_.load(parse_tensor(encoded)));
}

Expr Operation::sparse_tensor(std::string_view name) {
  const std::string_view encoded = attribute(name, AttributeKind::sparse, "a sparse tensor").bytes;
  return constant(builder(), tensors_.load(parse_sparse(encoded)));
}

std::vector<OnnxValue> Operation::subgraph(std::string_view name, Body& body,
                                           const std::vector<OnnxValue>& inputs) {
  return run_subgraph_(attribute(name, AttributeKind::graph, "a graph").bytes, body, inputs);
}

GraphMessage Operation::graph(std::string_view name) {
  return parse_graph(attribute(name, AttributeKind::graph, "a graph").bytes);
}

void Operation::ignore(std::string_view name) {
  for (std::size_t i = 0; i < read_attributes_.size(); ++i) {
    if (operands_.attributes[i].name == name) read_attributes_[i] = true;
  }
}

void Operation::ignore_input(std::size_t index) {
  if (has_input(index)) read_inputs_[index] = true;
}

void Operation::set_output(std::size_t index, OnnxValue value) {
  if (index < results_.size()) results_[index] = std::move(value);
}

}  // namespace plait::onnx
