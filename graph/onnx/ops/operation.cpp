#include "graph/onnx/ops/operation.h"

#include <algorithm>

#include "graph/onnx/ops/sizes.h"
#include "graph/onnx/tensors.h"
#include "graph/shape/fold.h"

namespace plait::onnx {
namespace {

[[noreturn]] void refuse_unknown(Expr value, std::string_view role) {
  const auto extents = ir::constants_of(value.shape());
  if (extents && ir::element_count(*extents) > ir::kSmallTensor) {
    refuse("an input '", role, "' of over ", ir::kSmallTensor, " elements");
  }
  ir::fail(ir::Code::unsupported, "its input '", role,
           "' has values that are known only at run time, which is not supported; make it a "
           "constant, or compute it from the shapes of the model's inputs");
}

Integers fixed(const Shape& sizes, std::string_view role) {
  auto values = ir::constants_of(sizes);
  if (!values) refuse("an input '", role, "' that depends on a dynamic size");
  return std::move(*values);
}

}  // namespace

Operation::Operation(ir::Builder& builder, int opset, Operands operands, TensorLoader& tensors,
                     SubgraphRunner run_subgraph)
    : builder_(builder),
      opset_(opset),
      operands_(std::move(operands)),
      tensors_(tensors),
      run_subgraph_(std::move(run_subgraph)),
      read_inputs_(operands_.inputs.size()),
      read_attributes_(operands_.attributes.size()),
      results_(operands_.wanted.size()) {}

Results Operation::lower(Lowering lowering) {
  set_output(0, lowering(*this));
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

void Operation::require(const Dim& lhs, ir::Relation relation, const Dim& rhs) const {
  builder_.require({lhs, relation, rhs, ir::str("node '", builder_.name(), "'")});
}

bool Operation::has_input(std::size_t index) const {
  return index < operands_.inputs.size() && operands_.inputs[index];
}

Expr Operation::input(std::size_t index) {
  if (!has_input(index)) reject("its input ", index, " is missing");
  read_inputs_[index] = true;
  return *operands_.inputs[index];
}

std::vector<Expr> Operation::inputs() {
  std::vector<Expr> all{input(0)};
  while (all.size() < operands_.inputs.size()) all.push_back(input(all.size()));
  return all;
}

Shape Operation::sizes_input(std::size_t index, std::string_view role) {
  const Expr value = input(index);
  if (!ir::is_integer(value.dtype())) reject("its input '", role, "' must hold integers");
  auto sizes = builder_.contents(value.id());
  if (!sizes) refuse_unknown(value, role);
  return std::move(*sizes);
}

Integers Operation::integers_input(std::size_t index, std::string_view role) {
  return fixed(sizes_input(index, role), role);
}

std::vector<double> Operation::reals_input(std::size_t index, std::string_view role) {
  const Expr value = input(index);
  auto reals = constant_reals(value);
  if (!reals) refuse_unknown(value, role);
  return std::move(*reals);
}

std::optional<Shape> Operation::sizes(std::string_view name, int moved, std::size_t index) {
  if (opset_ >= moved && has_input(index)) return sizes_input(index, name);
  if (opset_ >= moved || !has(name)) return std::nullopt;
  const Integers values = integers(name);
  return Shape(values.begin(), values.end());
}

std::optional<Integers> Operation::integers(std::string_view name, int moved, std::size_t index) {
  const auto values = sizes(name, moved, index);
  if (!values) return std::nullopt;
  return fixed(*values, name);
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

std::string_view Operation::choice(std::string_view name,
                                   std::initializer_list<std::string_view> options) {
  const std::string_view chosen = has(name) ? text(name) : *options.begin();
  if (std::ranges::find(options, chosen) == options.end()) refuse(name, " '", chosen, "'");
  return chosen;
}

Expr Operation::tensor(std::string_view name) {
  const std::string_view encoded = attribute(name, AttributeKind::tensor, "a tensor").bytes;
  return constant(builder_, tensors_.load(parse_tensor(encoded)));
}

std::vector<Expr> Operation::subgraph(std::string_view name) {
  return run_subgraph_(attribute(name, AttributeKind::graph, "a graph").bytes);
}

void Operation::ignore(std::string_view name) {
  for (std::size_t i = 0; i < read_attributes_.size(); ++i) {
    if (operands_.attributes[i].name == name) read_attributes_[i] = true;
  }
}

void Operation::ignore_input(std::size_t index) {
  if (has_input(index)) read_inputs_[index] = true;
}

void Operation::set_output(std::size_t index, Expr value) {
  if (index < results_.size()) results_[index] = value;
}

}  // namespace plait::onnx
