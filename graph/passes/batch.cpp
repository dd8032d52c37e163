#include "graph/passes/batch.h"

#include <algorithm>

#include "graph/ir/recurrence.h"
#include "graph/shape/last_symbol.h"

namespace plait::ir {
namespace {

/// Where a value has its items: one axis, of the size outer × items × inner.
struct ItemAxis {
  int axis = 0;
  Dim outer = 1;

  bool operator==(const ItemAxis&) const = default;
};

/// What is known of the elements of an integer value: each is its item's number × `stride`, plus
/// something from 0 to below `bound` that does not depend on that number. Exporters compute such
/// positions to look an item's own mask up in the whole batch's.
struct Position {
  Dim stride;
  Dim bound;
};

/// Follows one symbol through a graph. A value whose shape does not mention it must be computed
/// without any item, and without their number.
class Tracer {
 public:
  Tracer(const Graph& graph, int symbol)
      : graph_(graph),
        symbol_(symbol),
        items_(graph.values.size()),
        positions_(graph.values.size()),
        mentions_(symbol) {}

  std::optional<Batch> trace() {
    Batch batch{symbol_};
    for (const Port& port : graph_.inputs) {
      const Shape& shape = graph_.shape(port.value);
      batch.is_batched.push_back(mentions_(shape));
      if (!batch.is_batched.back()) continue;
      if (port.form != Form::tensor || axis_of(shape) != 0) return std::nullopt;
      items_[port.value] = ItemAxis();
    }
    const auto is_traced = [&](const Node& node) { return follow(node); };
    const auto has_parts = [&](const Port& port) {
      return port.form == Form::tensor && items_[port.value] == ItemAxis() &&
             !counts_items(port.value);
    };
    if (!std::ranges::all_of(graph_.nodes, is_traced)) return std::nullopt;
    return std::ranges::all_of(graph_.outputs, has_parts) ? std::optional(batch) : std::nullopt;
  }

 private:
  /// `dim` divided by the symbol, if it is proportional to it.
  std::optional<Dim> per_item(const Dim& dim) {
    if (dim.is_constant() || dim.constant() != 0) return std::nullopt;
    std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
    std::int64_t constant = 0;
    for (Term& term : terms) {
      const auto is_symbol = [&](const Factor& factor) {
        return factor.kind == DimKind::symbol && factor.lhs == symbol_;
      };
      if (std::erase_if(term.factors, is_symbol) != 1) return std::nullopt;
      if (term.factors.empty()) constant = term.coefficient;
    }
    std::erase_if(terms, [](const Term& term) { return term.factors.empty(); });
    const Dim quotient = Dim::from_terms(constant, std::move(terms));
    return mentions_(quotient) ? std::nullopt : std::optional(quotient);
  }

  /// The only axis that mentions the symbol, if it is proportional to it; else -1.
  int axis_of(const Shape& shape) {
    const auto has_it = [&](const Dim& dim) { return mentions_(dim); };
    if (std::ranges::count_if(shape, has_it) != 1) return -1;
    const auto found = std::ranges::find_if(shape, has_it);
    return per_item(*found) ? static_cast<int>(found - shape.begin()) : -1;
  }

  bool counts_items(ValueId id) const { return positions_[id] && positions_[id]->stride != 0; }

  std::optional<Position> position_of(const Node& node) {
    const auto operand = [&](std::size_t i) { return positions_[node.inputs[i]]; };
    switch (node.op) {
      case Op::iota: {
        const Dim& length = graph_.shape(node.output)[0];
        return length.as_symbol() == symbol_ ? Position{1, 1} : Position{0, length};
      }
      case Op::reshape:
      case Op::broadcast:
      case Op::gather: return operand(0);
      case Op::add:
        if (!operand(0) || !operand(1)) return std::nullopt;
        return Position{operand(0)->stride + operand(1)->stride,
                        operand(0)->bound + operand(1)->bound - 1};
      case Op::mul:
        for (const std::size_t i : {0, 1}) {
          const Node* sizes = graph_.producer(node.inputs[1 - i], Op::dims);
          if (!operand(i) || sizes == nullptr) continue;
          const Shape& factor = sizes->attrs.dims("values");
          if (factor.size() != 1 || factor[0].lower() < 0) continue;
          return Position{operand(i)->stride * factor[0], (operand(i)->bound - 1) * factor[0] + 1};
        }
        return std::nullopt;
      default: return std::nullopt;
    }
  }

  /// Whether a gather's indices stay within their own item's rows of the data.
  bool looks_up_own_item(const Node& node) {
    const ValueId data = node.inputs[0];
    const std::optional<Position>& indices = positions_[node.inputs[1]];
    if (!counts_items(node.inputs[1]) || items_[data] != ItemAxis() ||
        node.attrs.integer("axis") != 0)
      return false;
    const Dim rows = *per_item(graph_.shape(data)[0]);
    return indices->stride == rows && always_at_most(indices->bound, rows);
  }

  bool follow(const Node& node) {
    if (is_host(node.op)) return false;
    positions_[node.output] = position_of(node);
    if (node.op == Op::iota && counts_items(node.output)) {
      items_[node.output] = ItemAxis();
      return true;
    }
    if (node.op == Op::gather && looks_up_own_item(node)) {
      const ItemAxis& indices = *items_[node.inputs[1]];
      items_[node.output] = indices;
      return axis_of(graph_.shape(node.output)) == indices.axis;
    }
    // An item's number is another in a slice, so nothing but a position may come of it.
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (counts_items(node.inputs[i]) &&
          (!positions_[node.output] || (node.op == Op::gather && i == 1)))
        return false;
    }
    for (const auto& [name, content] : node.attrs) {
      const auto* dims = std::get_if<Shape>(&content);
      if (dims != nullptr && name != "shape" && mentions_(*dims)) return false;
    }
    const Shape& shape = graph_.shape(node.output);
    const auto has_items = [&](ValueId id) { return items_[id].has_value(); };
    const auto first = std::ranges::find_if(node.inputs, has_items);
    if (first == node.inputs.end() && !mentions_(shape)) return true;
    ItemAxis result{axis_of(shape)};
    if (result.axis < 0) return false;
    if (first != node.inputs.end()) result.outer = items_[*first]->outer;
    if (node.op == Op::reshape ? !follow_reshape(node, result) : !keeps_items_apart(node, result))
      return false;
    items_[node.output] = result;
    return true;
  }

  /// As many blocks must lie before an item's first element as before.
  bool follow_reshape(const Node& node, ItemAxis& result) {
    const std::optional<ItemAxis>& source = items_[node.inputs[0]];
    if (!source) return false;
    const Shape& shape = graph_.shape(node.output);
    const Dim blocks =
        product(std::span(graph_.shape(node.inputs[0])).first(source->axis)) * source->outer;
    const Dim before = product(std::span(shape).first(result.axis));
    for (const Dim& outer : {Dim(1), *per_item(shape[result.axis])}) {
      result.outer = outer;
      if (before * outer == blocks) return true;
    }
    return false;
  }

  /// Whether an operand has its items on `axis`, laid out as in the node's result.
  bool matches(const Node& node, std::size_t operand, int axis, const ItemAxis& result) const {
    const ValueId id = node.inputs[operand];
    return items_[id] == ItemAxis{axis, result.outer} &&
           graph_.shape(id)[axis] == graph_.shape(node.output)[result.axis];
  }

  /// Whether an operand that broadcasts to the result has the same items, or serves them all.
  bool broadcasts(const Node& node, std::size_t operand, const ItemAxis& result) const {
    const ValueId id = node.inputs[operand];
    const int axis = result.axis + graph_.type(id).rank() - graph_.type(node.output).rank();
    if (items_[id]) return matches(node, operand, axis, result);
    return axis < 0 || graph_.shape(id)[axis] == 1;
  }

  bool keeps_items_apart(const Node& node, const ItemAxis& result) const {
    const int axis = result.axis;
    const int rank = graph_.type(node.output).rank();
    const auto all_operands = [&](const auto& test) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (!test(i)) return false;
      }
      return !node.inputs.empty();
    };
    const auto is_shared = [&](std::size_t i) { return !items_[node.inputs[i]]; };
    const auto all_broadcast = [&] {
      return all_operands([&](std::size_t i) { return broadcasts(node, i, result); });
    };
    const auto all_match = [&] {
      return all_operands([&](std::size_t i) { return matches(node, i, axis, result); });
    };
    // Whether one operand has the items, on that axis, and the others are shared.
    const auto only = [&](std::size_t operand, int own_axis) {
      return all_operands([&](std::size_t i) {
        return i == operand ? matches(node, i, own_axis, result) : is_shared(i);
      });
    };
    const auto avoids = [&](const char* attribute) {
      return std::ranges::count(node.attrs.integers(attribute), axis) == 0;
    };
    // A kernel's order of summation may depend on the sizes of the axes after those that it sums.
    const auto precedes = [&](const char* attribute) {
      return std::ranges::all_of(node.attrs.integers(attribute),
                                 [&](auto other) { return axis < other; });
    };
    if (info(node.op).elementwise) return all_broadcast();
    if (is_reduction(node.op)) return only(0, axis) && precedes("axes");
    switch (node.op) {
      case Op::broadcast:
      case Op::gelu:
      case Op::bitcast:
      case Op::quantize:
      case Op::dequantize: return all_broadcast();
      case Op::transpose: return only(0, static_cast<int>(node.attrs.integers("perm")[axis]));
      case Op::slice:
        return only(0, axis) && node.attrs.dims("starts")[axis] == 0 &&
               node.attrs.dims("steps")[axis] == 1;
      case Op::pad:
        return only(0, axis) && node.attrs.dims("before")[axis] == 0 &&
               node.attrs.dims("after")[axis] == 0;
      case Op::concat:
      case Op::gather_elements: return all_match() && avoids("axis");
      case Op::gather: {
        const auto along = static_cast<int>(node.attrs.integer("axis"));
        const int added = graph_.type(node.inputs[1]).rank();
        if (axis < along) return only(0, axis);
        return axis < along + added ? only(1, axis - along) : only(0, axis - added + 1);
      }
      case Op::cumsum:
      case Op::cumprod:
      case Op::log_cumsum_exp:
      case Op::softmax:
      case Op::log_softmax:
      case Op::layer_norm:
      case Op::rms_norm: return only(0, axis) && precedes("axis");
      case Op::arg_max: return only(0, axis) && avoids("axis");
      case Op::resample: return only(0, axis) && avoids("axes");
      case Op::top_k:
      case Op::packed_matmul: return only(0, axis) && axis < rank - 1;
      case Op::fft: return only(0, axis) && axis < rank - 2;
      case Op::stft: return only(0, axis) && axis < rank - 3;
      case Op::matmul:
        return axis == rank - 2 ? only_rows(node, result) : axis < rank - 2 && all_broadcast();
      case Op::quantized_matmul:
        return axis < rank - 1 && matches(node, 0, axis, result) && broadcasts(node, 1, result) &&
               is_shared(2) && is_shared(3) && is_shared(4);
      case Op::attention: return axis < rank - 2 && all_broadcast();
      case Op::forest:
      case Op::conv:
      case Op::quantized_conv:
      case Op::max_pool:
      case Op::avg_pool:
      case Op::col2im: return axis == 0 && only(0, 0);
      case Op::recurrence:
        return axis == 1 && all_operands([&](std::size_t i) {
                 if (i == lengths_operand(graph_, node)) return matches(node, i, 0, result);
                 return i == 0 || i == 3 ? matches(node, i, 1, result) : is_shared(i);
               });
      case Op::grid_sample: return axis == 0 && all_match();
      default: return false;
    }
  }

  /// For a matmul whose rows are the items.
  bool only_rows(const Node& node, const ItemAxis& result) const {
    return matches(node, 0, graph_.type(node.inputs[0]).rank() - 2, result) &&
           !items_[node.inputs[1]];
  }

  const Graph& graph_;
  const int symbol_;
  /// By value; empty for one that all items share.
  std::vector<std::optional<ItemAxis>> items_;
  std::vector<std::optional<Position>> positions_;
  Mentions mentions_;
};

}  // namespace

std::optional<Batch> find_batch(const Graph& graph) {
  std::vector<bool> tried(graph.symbols.size());
  for (const Port& port : graph.inputs) {
    const Shape& shape = graph.shape(port.value);
    const std::optional<int> symbol = shape.empty() ? std::nullopt : shape[0].as_symbol();
    if (!symbol || tried[*symbol]) continue;
    tried[*symbol] = true;
    try {
      if (std::optional<Batch> batch = Tracer(graph, *symbol).trace()) return batch;
    } catch (const Fault&) {
      continue;  // A product of sizes is too long to compare, and so proves nothing.
    }
  }
  return std::nullopt;
}

}  // namespace plait::ir
