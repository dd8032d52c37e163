// Two proofs. One is of shapes: with fewer positions, each value is the start of what it was. The
// other is of elements: the mask hides the padding wherever positions meet, and nothing computed
// for the padding could have failed, or been so large that it showed through.
#include "graph/passes/padding.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/passes/interval.h"
#include "graph/shape/last_symbol.h"

namespace plait::ir {
namespace {

/// Kernels have other forms for one or two queries.
constexpr std::int64_t kShortest = 3;
constexpr std::int64_t kLongest = 1 << 20;

/// Follows the positions through the shapes.
class Positions {
 public:
  Positions(const Graph& graph, int symbol) : mentions(symbol), graph_(graph), symbol_(symbol) {}

  bool trace() {
    return std::ranges::all_of(graph_.nodes, [&](const Node& node) {
      return std::ranges::all_of(graph_.shape(node.output),
                                 [&](const Dim& dim) { return counts(dim) || !mentions(dim); }) &&
             keeps_start(node);
    });
  }

  /// Whether a size is the number of positions, in requests up to `longest`.
  bool counts(const Dim& dim) {
    if (dim.constant() != 0 || dim.terms().size() != 1) return false;
    const Term& term = dim.terms()[0];
    if (term.coefficient != 1 || term.factors.size() != 1) return false;
    const auto& [kind, lhs, rhs] = term.factors[0];
    if (kind == DimKind::symbol) return lhs == symbol_;
    if (kind == DimKind::min && (lhs.is_constant() || rhs.is_constant())) {
      if (!counts(lhs.is_constant() ? rhs : lhs)) return false;
      longest = std::min(longest, (lhs.is_constant() ? lhs : rhs).constant());
      return true;
    }
    return kind >= DimKind::min && counts(lhs) && counts(rhs);
  }

  std::vector<int> axes_of(ValueId id) {
    std::vector<int> axes;
    for (int axis = 0; axis < graph_.type(id).rank(); ++axis) {
      if (counts(graph_.shape(id)[axis])) axes.push_back(axis);
    }
    return axes;
  }

  Mentions mentions;
  std::int64_t shortest = kShortest;
  std::int64_t longest = kLongest;

 private:
  /// The elements before, between and after the axes of positions.
  Shape blocks_of(ValueId id) {
    Shape blocks{1};
    for (const Dim& dim : graph_.shape(id)) {
      if (counts(dim)) blocks.emplace_back(1);
      if (!counts(dim)) blocks.back() = blocks.back() * dim;
    }
    return blocks;
  }

  /// Whether all the operands, but for their last axes, have the result's positions or none.
  bool line_up(const Node& node, std::size_t unmatched = 0) {
    const Shape& shape = graph_.shape(node.output);
    return std::ranges::all_of(node.inputs, [&](ValueId id) {
      const Shape& own = graph_.shape(id);
      for (std::size_t i = unmatched + 1; i <= own.size(); ++i) {
        const Dim& size = own[own.size() - i];
        if (size != 1 && counts(size) != counts(shape[shape.size() - i])) return false;
      }
      return true;
    });
  }

  bool keeps_slice(const Node& node) {
    const Shape& starts = node.attrs.dims("starts");
    for (const int axis : axes_of(node.inputs[0])) {
      const Dim& size = graph_.shape(node.output)[axis];
      if (node.attrs.dims("steps")[axis] != 1) return false;
      if (counts(size) && starts[axis] == 0) continue;
      if (!size.is_constant() || !starts[axis].is_constant()) return false;
      shortest = std::max(shortest, (starts[axis] + size).constant());
    }
    return !mentions(starts);
  }

  bool keeps_gather(const Node& node) {
    if (!counts(graph_.shape(node.inputs[0])[node.attrs.integer("axis")])) return true;
    if (!graph_.is_constant(node.inputs[1])) return false;
    const Interval indices = Interval::of_constant(graph_, node.inputs[1]);
    if (!indices.is_within(0, kLongest)) return false;
    shortest = std::max(shortest, static_cast<std::int64_t>(indices.highest) + 1);
    return true;
  }

  bool keeps_start(const Node& node) {
    if (node.op == Op::iota) return true;
    if (node.op == Op::dims) return !mentions(node.attrs.dims("values"));
    if (info(node.op).elementwise || node.op == Op::broadcast) return line_up(node);
    const auto has_none = [&](ValueId id) { return !mentions(graph_.shape(id)); };
    if (std::ranges::all_of(node.inputs, has_none) && has_none(node.output))
      return !mentions(node.attrs.symbolic_dims());
    if (node.inputs.empty()) return false;
    const std::span shape = graph_.shape(node.inputs[0]);
    const auto others = std::span(node.inputs).subspan(1);
    if (is_reduction(node.op)) {
      return node.op == Op::reduce_sum ||
             std::ranges::none_of(node.attrs.integers("axes"),
                                  [&](std::int64_t axis) { return mentions(shape[axis]); });
    }
    switch (node.op) {
      case Op::cumsum:
      case Op::transpose: return true;
      case Op::reshape: return blocks_of(node.inputs[0]) == blocks_of(node.output);
      case Op::slice: return keeps_slice(node);
      case Op::gather: return keeps_gather(node);
      case Op::concat: return !mentions(shape[node.attrs.integer("axis")]) && line_up(node);
      case Op::softmax:
      case Op::log_softmax:
      case Op::rms_norm:
      case Op::layer_norm:
        return !mentions(shape.subspan(node.attrs.integer("axis"))) &&
               std::ranges::all_of(others, has_none);
      case Op::matmul:
      case Op::quantized_matmul:
      case Op::packed_matmul:
        return !mentions(shape.back()) && std::ranges::all_of(others, has_none);
      case Op::attention:
        return node.inputs.size() == 4 && line_up(node, 2) &&
               axes_of(node.inputs[1]) == std::vector{static_cast<int>(shape.size()) - 2} &&
               axes_of(node.inputs[2]) == axes_of(node.inputs[1]);
      default: return false;
    }
  }

  const Graph& graph_;
  const int symbol_;
};

/// What is known of a value's elements.
struct Elements {
  struct Masked {
    Interval hidden;
    Interval kept;
  };

  /// At the positions along an axis where the mask is 0 and 1.
  Masked along(int axis) const {
    const auto found = masked.find(axis);
    return found != masked.end() ? found->second : Masked{all, all};
  }

  Interval all;
  std::map<int, Masked> masked;
};

/// Follows the elements of requests up to a length.
class MaskProof {
 public:
  MaskProof(const Graph& graph, Positions& positions) : graph_(graph), positions_(positions) {}

  /// Fills in `table_rows`.
  bool holds(Padding& padding, std::int64_t length) {
    length_ = static_cast<double>(length);
    hides_keys_ = false;
    table_rows_.clear();
    values_.assign(graph_.values.size(), {});
    for (const Port& port : graph_.inputs)
      values_[port.value].all = Interval::of_type(graph_.type(port.value).dtype);
    values_[graph_.inputs[padding.mask].value] = {{0, 1, true},
                                                  {{1, {{0, 0, true}, {1, 1, true}}}}};
    for (const Node& node : graph_.nodes) {
      if (!is_safe(node)) return false;
      values_[node.output] = follow(node);
    }
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      if (padding.table_rows[i] >= 0) padding.table_rows[i] = table_rows_[graph_.inputs[i].value];
    }
    return hides_keys_;
  }

 private:
  const Elements& of(ValueId id) {
    if (!graph_.is_constant(id)) return values_[id];
    const auto [entry, is_new] = constants_.try_emplace(id);
    if (is_new) entry->second.all = Interval::of_constant(graph_, id);
    return entry->second;
  }

  double size_of(const Node& node, std::size_t operand) {
    return of(node.inputs[operand]).all.size();
  }

  /// NaN if nothing bounds it.
  double most(const Dim& dim) {
    if (dim.is_constant()) return static_cast<double>(dim.constant());
    return positions_.counts(dim) ? length_ : std::numeric_limits<double>::quiet_NaN();
  }

  bool has_safe_indices(const Node& gather) {
    ValueId indices = gather.inputs[1];
    if (!positions_.mentions(graph_.shape(indices))) return true;
    const Dim& rows = graph_.shape(gather.inputs[0])[gather.attrs.integer("axis")];
    if (!rows.is_constant() || rows == 0) return false;
    if (of(indices).all.is_within(-most(rows), most(rows) - 1)) return true;
    if (const Node* view = graph_.producer(indices, Op::reshape)) indices = view->inputs[0];
    std::int64_t& fewest = table_rows_[indices];
    fewest = fewest == 0 ? rows.constant() : std::min(fewest, rows.constant());
    return graph_.producer(indices) == nullptr;
  }

  /// These bounds are within those under which the kernel skips hidden keys.
  bool hides_padding(const Node& attention) {
    const ValueId bias = attention.inputs[3];
    const auto [hidden, kept] = of(bias).along(graph_.type(bias).rank() - 1);
    const double head_size = most(graph_.shape(attention.inputs[0]).back());
    hides_keys_ = true;
    return hidden.highest <= -2e30 && kept.size() <= 1e19 &&
           std::abs(attention.attrs.real("scale")) * head_size <= 0x1p29 &&
           size_of(attention, 0) <= 0x1p31 && size_of(attention, 1) <= 0x1p31 &&
           size_of(attention, 2) <= 0x1p31;
  }

  /// A sum along the last axis may group its terms by their number, which exact ones do not show.
  bool adds_only_zeros(const Node& sum) {
    const Elements& terms = of(sum.inputs[0]);
    const std::span shape = graph_.shape(sum.inputs[0]);
    const std::vector<std::int64_t> axes = sum.attrs.integers("axes");
    if (std::ranges::none_of(axes, [&](auto axis) { return positions_.mentions(shape[axis]); }))
      return true;
    const bool is_exact = terms.all.is_whole && terms.all.size() * length_ <= 0x1p24;
    const Dim inner = product(shape.subspan(axes[0] + 1));
    return axes.size() == 1 && terms.along(static_cast<int>(axes[0])).hidden.is_within(0, 0) &&
           (is_exact || (inner.is_constant() && inner.constant() > 1));
  }

  bool is_safe(const Node& node) {
    if (node.op == Op::gather) return has_safe_indices(node);
    if (node.op == Op::reduce_sum) return adds_only_zeros(node);
    return node.op != Op::attention || !positions_.mentions(graph_.shape(node.inputs[1])) ||
           hides_padding(node);
  }

  Elements follow_elementwise(const Node& node) {
    const Type& type = graph_.type(node.output);
    const auto apply = [&](const auto& operand) {
      std::vector<Interval> operands;
      for (const ValueId id : node.inputs) operands.push_back(operand(id));
      return node.op == Op::broadcast ? operands[0]
                                      : elementwise_interval(node.op, type.dtype, operands);
    };
    Elements result{apply([&](ValueId id) { return of(id).all; })};
    for (const int axis : positions_.axes_of(node.output)) {
      const auto along = [&](ValueId id) {
        return of(id).along(axis + graph_.type(id).rank() - type.rank());
      };
      result.masked[axis] = {apply([&](ValueId id) { return along(id).hidden; }),
                             apply([&](ValueId id) { return along(id).kept; })};
    }
    return result;
  }

  Elements follow(const Node& node) {
    if (info(node.op).elementwise || node.op == Op::broadcast) return follow_elementwise(node);
    Elements result{stored_as(graph_.type(node.output).dtype, bound(node))};
    const std::vector<int> axes = positions_.axes_of(node.output);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      int from = -1;
      if (node.op == Op::reshape) from = positions_.axes_of(node.inputs[0])[i];
      if (node.op == Op::transpose) from = static_cast<int>(node.attrs.integers("perm")[axes[i]]);
      if (node.op == Op::slice) from = axes[i];
      if (from >= 0) result.masked[axes[i]] = of(node.inputs[0]).along(from);
    }
    return result;
  }

  Interval bound_norm(const Node& norm) {
    const std::span shape = graph_.shape(norm.inputs[0]);
    const double width = most(product(shape.subspan(norm.attrs.integer("axis"))));
    // The sum of the squares must be finite, and its root above 0.
    if (!(size_of(norm, 0) * std::sqrt(width) <= 1e18) || norm.attrs.real("epsilon") < 1e-30)
      return {};
    return Interval::up_to(2 * std::sqrt(width) * (norm.inputs.size() > 1 ? size_of(norm, 1) : 1) +
                           (norm.inputs.size() > 2 ? size_of(norm, 2) : 0));
  }

  Interval bound_sums(const Node& node) {
    const Interval& terms = of(node.inputs[0]).all;
    double count = 1;
    for (const std::int64_t axis : node.attrs.integers(node.op == Op::cumsum ? "axis" : "axes"))
      count *= most(graph_.shape(node.inputs[0])[axis]);
    return hull({0, 0, terms.is_whole}, {terms.lowest * count, terms.highest * count, true});
  }

  Interval bound(const Node& node) {
    if (node.op == Op::iota) return {0, most(graph_.shape(node.output)[0]) - 1, true};
    if (node.inputs.empty()) return {};
    const auto size_k = [&] { return most(graph_.shape(node.inputs[0]).back()); };
    Interval first = of(node.inputs[0]).all;
    switch (node.op) {
      case Op::concat:
        for (const ValueId id : node.inputs) first = hull(first, of(id).all);
        return first;
      case Op::reshape:
      case Op::transpose:
      case Op::slice:
      case Op::gather: return first;
      case Op::cumsum:
      case Op::reduce_sum: return bound_sums(node);
      case Op::softmax: return std::isfinite(first.size()) ? Interval{0, 2} : Interval();
      case Op::rms_norm:
      case Op::layer_norm: return bound_norm(node);
      case Op::attention:
        return positions_.mentions(graph_.shape(node.inputs[1]))
                   ? Interval::up_to(2 * size_of(node, 2))
                   : Interval();
      case Op::matmul: return Interval::up_to(size_k() * first.size() * size_of(node, 1));
      case Op::quantized_matmul:
        return Interval::up_to(size_k() * 0x1p16 * scale_of(node) * size_of(node, 3));
      case Op::packed_matmul:
        return Interval::up_to(size_k() * first.size() * size_of(node, 2) *
                               (256 + size_of(node, 3)));
      default: return {};
    }
  }

  /// Of the input of a `quantized_matmul`.
  double scale_of(const Node& node) const {
    const Value& qparams = graph_.values[node.inputs[1]];
    return qparams.is_constant() && qparams.type.rank() == 1
               ? std::abs(load_real(DType::f32, qparams.data.get(), 0))
               : std::numeric_limits<double>::quiet_NaN();
  }

  const Graph& graph_;
  Positions& positions_;
  std::map<ValueId, Elements> constants_;
  double length_ = 0;
  bool hides_keys_ = false;
  std::vector<Elements> values_;
  std::map<ValueId, std::int64_t> table_rows_;
};

/// Whether the ports have the positions only after the items. Notes which have them.
bool follow_ports(const Graph& graph, const Batch& batch, Positions& positions, Padding& padding) {
  const auto is_plain = [&](const Port& port) {
    const std::span shape = graph.shape(port.value);
    return !positions.mentions(shape) ||
           (shape.size() >= 2 && shape[0].as_symbol() == batch.symbol &&
            positions.counts(shape[1]) && !positions.mentions(shape.subspan(2)));
  };
  for (const Port& port : graph.inputs)
    padding.table_rows.push_back(positions.mentions(graph.shape(port.value)) ? 0 : -1);
  for (const Port& port : graph.outputs)
    padding.has_positions.push_back(positions.mentions(graph.shape(port.value)));
  return std::ranges::all_of(graph.inputs, is_plain) &&
         std::ranges::all_of(graph.outputs, is_plain);
}

std::optional<Padding> prove(const Graph& graph, const Batch& batch, bool skips_outputs, int mask) {
  const Shape& shape = graph.shape(graph.inputs[mask].value);
  const std::optional<int> length = shape.size() == 2 ? shape[1].as_symbol() : std::nullopt;
  if (!length || length == batch.symbol) return std::nullopt;
  Padding padding{*length, mask};
  Positions positions(graph, *length);
  if (!follow_ports(graph, batch, positions, padding) ||
      (!skips_outputs && std::ranges::count(padding.has_positions, true) > 0) || !positions.trace())
    return std::nullopt;
  MaskProof proof(graph, positions);
  if (!proof.holds(padding, positions.shortest)) return std::nullopt;
  padding.shortest = padding.longest = positions.shortest;
  for (std::int64_t beyond = positions.longest + 1; padding.longest + 1 < beyond;) {
    const std::int64_t middle = (padding.longest + beyond) / 2;
    (proof.holds(padding, middle) ? padding.longest : beyond) = middle;
  }
  return padding.longest > padding.shortest ? std::optional(padding) : std::nullopt;
}

}  // namespace

std::optional<Padding> find_padding(const Graph& graph, const Batch& batch, bool skips_outputs) {
  if (std::ranges::count(graph.nodes, Op::attention, &Node::op) == 0) return std::nullopt;
  for (int mask = 0; mask < std::ssize(graph.inputs); ++mask) {
    try {
      if (auto padding = prove(graph, batch, skips_outputs, mask)) return padding;
    } catch (const Fault&) {
      continue;  // A product of sizes is too long to compare, and so proves nothing.
    }
  }
  return std::nullopt;
}

}  // namespace plait::ir
