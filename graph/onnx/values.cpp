#include "graph/onnx/values.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <unordered_set>

#include "base/fault.h"
#include "graph/onnx/builder/operation.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

using base::Code;
using ir::Form;

/// What converters write for "any size". Two axes that have one need not be equal.
constexpr auto kPlaceholders = std::to_array<std::string_view>({"", "?", "*", "-1", "None"});

Form form_of(const TypeMessage& type) {
  if (type.key_type != 0) return type.is_sequence ? Form::map_sequence : Form::map;
  if (type.is_sequence) return type.is_optional ? Form::optional_sequence : Form::sequence;
  if (type.is_optional) return Form::optional_tensor;
  return type.shape ? Form::tensor : Form::any_rank;
}

Declared declared_as(std::string_view name, const TypeMessage& type) {
  Declared declared{std::string(name), form_of(type), ir::dtype_numbered(type.data_type)};
  declared.key_dtype = ir::dtype_numbered(type.key_type);
  if (declared.form != Form::tensor || !type.shape) return declared;
  for (const auto& [size, symbol] : *type.shape) {
    declared.shape.emplace_back(std::max<std::int64_t>(size, -1), symbol);
  }
  return declared;
}

class InputDeclarer {
 public:
  InputDeclarer(const GraphMessage& graph, const ImportOptions& options, ir::Builder& builder)
      : bounds_(options.bounds), other_sizes_(options.departure.other_sizes), builder_(builder) {
    for (const ValueMessage& input : graph.inputs) {
      if (!input.type.shape) continue;
      for (const DimensionMessage& dimension : *input.type.shape) taken_.emplace(dimension.name);
    }
  }

  OnnxValue declare(const ValueMessage& input) {
    const Kind kind = kind_declared(input.type);
    const std::string name(input.name);
    const auto port = [&](DType dtype, const Shape& shape) {
      return Expr(builder_, builder_.input(name, {dtype, shape}, kind.form));
    };
    if (kind.form == Form::tensor) return port(kind.dtype, shape_of(input));
    if (kind.form == Form::map_sequence) refuse("a sequence of maps as an input");
    if (kind.form == Form::map) {
      const Shape entries{builder_.symbol(unique(name + "_length"))};
      port(DType::boolean, {});
      return Map{port(element_type(input.type.key_type), entries), port(kind.dtype, entries)};
    }
    const std::array parts{
        port(DType::boolean, {}),
        port(DType::i64, {builder_.symbol(unique(name + "_length")), ir::kPackedRow}),
        port(kind.dtype, {builder_.symbol(unique(name + "_elements"))})};
    std::span<const Expr> rest = parts;
    return assemble(kind, rest);
  }

  void check_bounds() const {
    for (const auto& [name, bound] : bounds_) {
      if (open_.contains(name)) continue;
      throw BadOption(base::str("the model has no dynamic dimension '", name, "'; it has ", open_));
    }
  }

 private:
  std::string unique(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  /// For an axis that has the `nth` other size of those with its name.
  Dim open_size(const std::string& name, int nth) {
    open_.insert(name);
    std::string& symbol = symbols_[{name, nth}];
    if (symbol.empty()) symbol = nth == 0 ? name : unique(name);
    const auto found = bounds_.find(name);
    if (found == bounds_.end()) return builder_.symbol(symbol);
    const auto [least, most] = found->second;
    if (least == most) return least;
    const Dim size = builder_.symbol(symbol);
    builder_.set_name({}, base::str("the bound on '", name, "'"));
    builder_.require(need::that(least, ir::Relation::at_most, size,
                                "the model was compiled for sizes from ", least));
    builder_.require(need::that(size, ir::Relation::at_most, most,
                                "the model was compiled for sizes up to ", most));
    return size;
  }

  Shape shape_of(const ValueMessage& input) {
    Shape shape;
    Integers fixed;
    for (const auto& [size, name] : input.type.shape.value_or(std::vector<DimensionMessage>())) {
      const bool unnamed = std::ranges::find(kPlaceholders, name) != kPlaceholders.end();
      const auto other = other_sizes_.find({std::string(input.name), shape.size()});
      shape.push_back(size >= 0 ? size
                      : unnamed ? open_size(unique(base::str(input.name, "_dim", shape.size())), 0)
                                : open_size(std::string(name),
                                            other != other_sizes_.end() ? other->second : 0));
      if (shape.back().is_constant()) fixed.push_back(shape.back().constant());
    }
    base::element_count(fixed);  // Refuses sizes whose product overflows.
    return shape;
  }

  const Bounds& bounds_;
  const Departure::OtherSizes& other_sizes_;
  ir::Builder& builder_;
  std::map<std::pair<std::string, int>, std::string> symbols_;
  std::set<std::string> taken_;
  std::set<std::string> open_;
};

std::unordered_set<std::string_view> initializer_names(const GraphMessage& graph) {
  std::unordered_set<std::string_view> names;
  for (const TensorMessage& tensor : graph.initializers) names.insert(tensor.name);
  for (const SparseMessage& sparse : graph.sparse_initializers) names.insert(sparse.values.name);
  return names;
}

}  // namespace

Kind kind_declared(const TypeMessage& type) {
  if (!type.holds_tensors || (type.key_type != 0 && type.is_optional)) {
    base::fail(Code::unsupported,
               "types other than tensors, their sequences, optionals and maps are not supported");
  }
  if (type.shape && std::ssize(*type.shape) > ir::kMaxRank) {
    base::fail(Code::unsupported, "it has ", type.shape->size(), " axes, and the limit is ",
               ir::kMaxRank);
  }
  // Files declare the items of a sequence as scalars where they mean to say nothing.
  const bool has_rank = type.shape && !(type.is_sequence && type.shape->empty());
  return {form_of(type), element_type(type.data_type),
          has_rank ? static_cast<int>(type.shape->size()) : Sequence::kAnyRank};
}

std::vector<std::pair<std::string_view, OnnxValue>> declare_inputs(const GraphMessage& graph,
                                                                   const ImportOptions& options,
                                                                   Body& body) {
  const std::unordered_set<std::string_view> initialized = initializer_names(graph);
  InputDeclarer declarer(graph, options, body.builder());
  std::vector<std::pair<std::string_view, OnnxValue>> inputs;
  std::vector<std::size_t> without_rank;
  for (const ValueMessage& input : graph.inputs) {
    if (input.name.empty()) base::fail(Code::invalid_model, "an input has no name");
    if (initialized.contains(input.name) && !options.departure.fed.contains(input.name)) continue;
    if (options.supply_input) {
      const Declared declared = declared_as(input.name, input.type);
      inputs.emplace_back(input.name,
                          Expr(body.builder(), options.supply_input(body.builder(), declared)));
      continue;
    }
    try {
      if (form_of(input.type) == Form::any_rank) without_rank.push_back(inputs.size());
      inputs.emplace_back(input.name, declarer.declare(input));
    } catch (const base::Fault& fault) {
      base::fail(fault.code(), "input '", input.name, "': ", fault.what());
    }
  }
  declarer.check_bounds();
  // Only now, because the inputs' symbols come before all others.
  for (const std::size_t index : without_rank) {
    auto& [name, onnx_value] = inputs[index];
    body.builder().set_name(std::string(name), base::str("input '", name, "'"));
    onnx_value =
        item_at(body, std::get<Optional>(onnx_value).content, size_value(body.builder(), 0));
  }
  return inputs;
}

std::vector<Declared> inputs_with_defaults(const ModelMessage& model) {
  // Until then, every initializer had to be listed as an input.
  constexpr std::int64_t kFirstWithDefaults = 4;
  std::vector<Declared> inputs;
  if (model.ir_version < kFirstWithDefaults) return inputs;
  const std::unordered_set<std::string_view> initialized = initializer_names(model.graph);
  for (const auto& [name, type] : model.graph.inputs) {
    if (initialized.contains(name)) inputs.push_back(declared_as(name, type));
  }
  return inputs;
}

Declared declared_output(const GraphMessage& graph, std::string_view name) {
  const auto found = std::ranges::find(graph.outputs, name);
  if (found == graph.outputs.end()) return {std::string(name), Form::any_rank};
  return declared_as(name, graph.output_types[found - graph.outputs.begin()]);
}

}  // namespace plait::onnx
