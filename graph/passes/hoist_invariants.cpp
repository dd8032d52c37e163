#include <algorithm>
#include <map>
#include <utility>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"
#include "graph/shape/infer.h"
#include "graph/shape/last_symbol.h"

namespace plait::ir {
namespace {

using Found = std::optional<ValueId>;
/// A loop's operands before its region's inputs.
constexpr std::size_t kControls = 2;
/// A loop may never run, so what is hoisted may be only this many times as large as an operand, or
/// else have at most so many elements.
constexpr std::int64_t kMostGrowth = 16;
constexpr std::int64_t kFewElements = 1 << 16;

/// Whether elements can make it fail, which they must not in a loop that never runs.
bool may_fail(Op op) {
  return op == Op::gather || op == Op::scatter || op == Op::gather_elements || op == Op::compress ||
         op == Op::roi_pool || op == Op::forest;
}

/// Rebuilds one loop in the graph around it.
class Hoister {
 public:
  Hoister(Rewriter& outer, Node loop)
      : outer_(outer),
        loop_(std::move(loop)),
        region_(loop_.regions[0]),
        carried_(loop_.attrs.integer("carried")),
        counter_(static_cast<int>(loop_.attrs.integer("iteration"))) {}

  /// Makes operands of the carried values that no iteration changes. Returns for each of those its
  /// first value.
  std::vector<Found> settle_carried() {
    std::vector<Found> settled(carried_);
    for (std::size_t i = carried_; i-- > 0;) {
      const ValueId id = region_.inputs[i].value;
      const ValueId first = loop_.inputs[kControls + i];
      if (region_.outputs[1 + i].value != id || region_.type(id) != outer_.type(first) ||
          !is_inherited(region_.shape(id)))
        continue;
      settled[i] = first;
      const auto index = static_cast<std::ptrdiff_t>(i);
      std::rotate(region_.inputs.begin() + index, region_.inputs.begin() + index + 1,
                  region_.inputs.end());
      const auto operand = loop_.inputs.begin() + kControls + index;
      std::rotate(operand, operand + 1, loop_.inputs.end());
      region_.outputs.erase(region_.outputs.begin() + 1 + index);
      --carried_;
    }
    return settled;
  }

  ValueId hoist() {
    for (std::size_t i = carried_; i < region_.inputs.size(); ++i)
      outside_[region_.inputs[i].value] = loop_.inputs[kControls + i];
    find_counters();
    rewrite(region_, [&](Rewriter& b, const Node& node) -> Found {
      outer_.set_name(node.name);
      if (is_invariant(node)) return hoist_node(b, node);
      return node.op == Op::matmul ? project_all_steps(b, node) : std::nullopt;
    });
    drop_unused_operands();
    loop_.attrs.set({"carried", carried_});
    outer_.set_name(loop_.name);
    return outer_.add(Op::loop, loop_.inputs, loop_.attrs, std::move(loop_.regions));
  }

 private:
  bool is_inherited(const Shape& dims) { return last_symbol_.of(dims) < counter_; }

  bool is_constant(ValueId id) const {
    const auto found = outside_.find(id);
    return found != outside_.end() ? outer_.graph().is_constant(found->second)
                                   : region_.is_constant(id);
  }

  /// What depends on constants alone is folded in the region, where the patterns around it are.
  /// A broadcast is cheaper to redo than to keep.
  bool is_invariant(const Node& node) {
    const auto is_at_hand = [&](ValueId id) { return outside_.contains(id) || is_constant(id); };
    const auto varies = [&](ValueId id) { return !is_constant(id); };
    return !is_host(node.op) && !may_fail(node.op) && node.op != Op::broadcast &&
           std::ranges::all_of(node.inputs, is_at_hand) &&
           (node.inputs.empty() || std::ranges::any_of(node.inputs, varies)) &&
           is_inherited(node.attrs.symbolic_dims()) && needs_nothing(node) && stays_small(node);
  }

  bool stays_small(const Node& node) const {
    try {
      const Dim size = product(region_.shape(node.output));
      return size.upper() <= kFewElements || std::ranges::any_of(node.inputs, [&](ValueId id) {
               return always_at_most(size, product(region_.shape(id)) * kMostGrowth);
             });
    } catch (const Fault&) {
      return false;  // A product of sizes is too long to compare.
    }
  }

  /// The region's requirements are checked only if it runs.
  bool needs_nothing(const Node& node) const { return infer(region_, node).requirements.empty(); }

  ValueId outside(ValueId id) {
    const auto found = outside_.find(id);
    if (found != outside_.end()) return found->second;
    return outer_.constant(region_.type(id), region_.values[id].data);
  }

  ValueId pass_in(Rewriter& b, ValueId value) {
    loop_.inputs.push_back(value);
    const ValueId id = b.input({}, outer_.type(value));
    outside_[id] = value;
    return id;
  }

  Found hoist_node(Rewriter& b, const Node& node) {
    std::vector<ValueId> inputs;
    for (const ValueId id : node.inputs) {
      inputs.push_back(outside(id));
      if (outer_.type(inputs.back()) != region_.type(id)) return std::nullopt;
    }
    const ValueId value = outer_.add(node.op, inputs, node.attrs);
    return outer_.type(value) == b.type(node.output) ? Found(pass_in(b, value)) : std::nullopt;
  }

  void find_counters() {
    for (std::size_t i = 0; i < carried_; ++i) {
      const Node* sum = region_.producer(region_.outputs[1 + i].value);
      if (sum == nullptr || (sum->op != Op::add && sum->op != Op::sub)) continue;
      const auto operands = split_constant(region_, *sum);
      if (operands && operands->first == region_.inputs[i].value)
        counters_.push_back(operands->first);
    }
  }

  bool counts_steps(ValueId id) {
    const Node* node = region_.producer(id);
    if (node == nullptr) return std::ranges::count(counters_, id) > 0;
    if (node->op == Op::cast || node->op == Op::reshape) return counts_steps(node->inputs[0]);
    return node->op == Op::dims && last_symbol_.of(node->attrs.dims("values")) == counter_;
  }

  /// One step of a sequence times weights is that step of the sequence times them, which reads the
  /// weights once.
  Found project_all_steps(Rewriter& b, const Node& matmul) {
    const Node* found = region_.producer(matmul.inputs[0], Op::gather);
    const Node* turn = region_.producer(matmul.inputs[1], Op::transpose);
    const ValueId weights = turn != nullptr ? turn->inputs[0] : matmul.inputs[1];
    if (found == nullptr || !is_constant(weights) || b.rank(weights) != 2) return std::nullopt;
    const Node step = *found;
    const ValueId sequence = step.inputs[0];
    if (!outside_.contains(sequence) || is_constant(sequence) || !counts_steps(step.inputs[1]) ||
        step.attrs.integer("axis") + 1 == b.rank(sequence) ||
        outer_.shape(outside(sequence)) != b.shape(sequence) ||
        b.shape(sequence).back() != b.shape(matmul.inputs[1])[0] ||
        !always_at_most(b.shape(matmul.output).back(), b.shape(sequence).back() * kMostGrowth))
      return std::nullopt;
    ValueId right = outside(weights);
    if (turn != nullptr) right = outer_.transpose(right, turn->attrs.integers("perm"));
    const ValueId all = pass_in(b, outer_.add(Op::matmul, {outside(sequence), right}));
    b.set_name(step.name);
    return b.add(Op::gather, {all, step.inputs[1]}, step.attrs);
  }

  void drop_unused_operands() {
    const std::vector<int> uses = region_.use_counts();
    for (std::size_t i = region_.inputs.size(); i-- > carried_;) {
      if (uses[region_.inputs[i].value] > 0) continue;
      region_.inputs.erase(region_.inputs.begin() + static_cast<std::ptrdiff_t>(i));
      loop_.inputs.erase(loop_.inputs.begin() + static_cast<std::ptrdiff_t>(kControls + i));
    }
    remove_dead_code(region_);
  }

  Rewriter& outer_;
  Node loop_;
  Graph& region_;
  std::size_t carried_;
  /// The first of the loop's own symbols.
  int counter_;
  LastSymbol last_symbol_;
  /// The outer values behind the region's that no iteration changes.
  std::map<ValueId, ValueId> outside_;
  std::vector<ValueId> counters_;
};

}  // namespace

bool hoist_invariants(Graph& graph) {
  if (std::ranges::count(graph.nodes, Op::loop, &Node::op) == 0) return false;
  // By loop, from `settle_carried`.
  std::map<ValueId, std::vector<Found>> settled;
  rewrite(graph, [&](Rewriter& b, const Node& node) -> Found {
    if (node.op == Op::loop) {
      Hoister hoister(b, node);
      const std::vector<Found> firsts = hoister.settle_carried();
      const ValueId loop = hoister.hoist();
      settled[loop] = firsts;
      return loop;
    }
    if (node.op != Op::result || !settled.contains(node.inputs[0])) return std::nullopt;
    const std::vector<Found>& firsts = settled.at(node.inputs[0]);
    const std::int64_t index = node.attrs.integer("index");
    if (index < std::ssize(firsts) && firsts[index]) return firsts[index];
    Attrs attrs = node.attrs;
    const auto earlier = std::span(firsts).first(std::min(index, std::ssize(firsts)));
    attrs.set({"index", index - std::ranges::count_if(earlier, &Found::has_value)});
    return b.add(Op::result, node.inputs, attrs);
  });
  return true;
}

}  // namespace plait::ir
