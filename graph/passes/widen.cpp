#include "graph/passes/widen.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "graph/shape/fold.h"

namespace plait::ir {
namespace {

constexpr std::int64_t kSmallMatrix = 256;

bool is_arithmetic(Op op) {
  switch (op) {
    case Op::cast:
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::sign:
    case Op::rem: return false;
    case Op::matmul:
    case Op::conv:
    case Op::max_pool:
    case Op::avg_pool: return true;
    default:
      return info(op).elementwise || (info(op).composite && !picks_elements(op)) ||
             is_reduction(op);
  }
}

bool is_movement(Op op) { return op >= Op::reshape && op <= Op::gather; }

class Widening {
 public:
  Widening(const Graph& graph, const NodeFilter& wanted, Evaluator evaluator)
      : wanted_(wanted), evaluator_(evaluator), stays_rounded_(graph.values.size()) {
    for (const Node& node : graph.nodes | std::views::reverse) {
      const bool decides =
          info(node.op).elementwise && node.op != Op::cast &&
          (!is_arithmetic(node.op) || graph.type(node.output).dtype == DType::boolean);
      if (!decides && !(is_movement(node.op) && stays_rounded_[node.output])) continue;
      for (const ValueId input : node.inputs) stays_rounded_[input] = true;
    }
  }

  std::optional<ValueId> visit(Rewriter& b, const Node& node) {
    const DType dtype = b.dtype(node.output);
    if (node.op == Op::cast && dtype == DType::f32 && unrounded_.contains(node.inputs[0])) {
      return unrounded_[node.inputs[0]];
    }
    if (!is_half(dtype) || !wanted_(node) ||
        !(is_arithmetic(node.op) || (is_movement(node.op) && moves_wide_values(b, node)))) {
      return std::nullopt;
    }
    std::vector<ValueId> inputs = node.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_half(b.dtype(inputs[i]))) continue;
      const Value value = b.graph().values[inputs[i]];
      const bool is_weights = node.op == Op::matmul && i == 1 && value.is_constant() &&
                              value.type.rank() == 2 &&
                              product(value.type.shape).constant() > kSmallMatrix;
      inputs[i] =
          is_weights ? b.cast(b.constant(value.type, value.data), DType::f32) : wide(b, inputs[i]);
    }
    const ValueId result = b.add(node.op, inputs, node.attrs);
    const ValueId narrow = b.cast(result, dtype);
    if (!stays_rounded_[node.output]) unrounded_[narrow] = result;
    return narrow;
  }

 private:
  /// Narrow values, such as a table or a cache, are cheaper to move as they are.
  bool moves_wide_values(const Builder& b, const Node& node) const {
    const auto is_wide = [&](ValueId id) { return unrounded_.contains(id); };
    return std::ranges::any_of(node.inputs, is_wide) &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             return is_wide(id) || b.graph().is_constant(id) || !is_half(b.dtype(id));
           });
  }

  ValueId wide(Builder& b, ValueId id) {
    if (unrounded_.contains(id)) return unrounded_[id];
    if (!converted_.contains(id)) {
      const Node cast{Op::cast, {id}, 0, {{"to", DType::f32}}, b.name()};
      converted_[id] = b.graph().is_constant(id)
                           ? fold_constant(b, cast, {DType::f32, b.shape(id)}, evaluator_)
                           : b.cast(id, DType::f32);
    }
    return converted_[id];
  }

  const NodeFilter& wanted_;
  Evaluator evaluator_;
  /// What Floor, a comparison or the like reads. All must see one number, or x - floor(x) could be
  /// negative.
  std::vector<bool> stays_rounded_;
  /// By narrow value: the f32 that this pass rounds to make it, or else converts it to.
  std::map<ValueId, ValueId> unrounded_;
  std::map<ValueId, ValueId> converted_;
};

}  // namespace

void widen_halves(Graph& graph, const NodeFilter& wanted, Evaluator evaluator) {
  const auto is_narrow = [](const Value& value) { return is_half(value.type.dtype); };
  if (std::ranges::none_of(graph.values, is_narrow)) return;
  Widening widening(graph, wanted, evaluator);
  rewrite(graph, [&](Rewriter& b, const Node& node) { return widening.visit(b, node); });
}

}  // namespace plait::ir
