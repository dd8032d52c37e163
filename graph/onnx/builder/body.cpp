#include "graph/onnx/builder/body.h"

#include "base/fault.h"
#include "graph/shape/infer.h"

namespace plait::onnx {
namespace {

/// How many nodes back a small value is followed.
constexpr int kLongestChain = 6;
/// The most elements of a list of sizes: Split's may be long.
constexpr std::int64_t kMostSizes = 1 << 16;
/// Each costs an import for the first request, and a little for every other.
constexpr std::size_t kMostKeys = 32;

/// Whether a node is cheap, and no elements can make it fail.
bool is_harmless(const ir::Node& node) {
  return ir::info(node.op).elementwise || node.op == Op::dims || node.op == Op::reshape;
}

}  // namespace

Body::Body(ir::Evaluator evaluator, std::span<const ir::Value> key_values)
    : builder_(graph_, evaluator), key_values_(key_values) {}

Body::Body(Body* outer)
    : outer_(outer),
      graph_{.symbols = outer->graph_.symbols},
      builder_(graph_, outer->builder_.evaluator()),
      inherited_(static_cast<int>(graph_.symbols.size())),
      guessed_rank_(outer->guessed_rank_) {
  builder_.set_name(outer->builder_.name(), outer->builder_.origin());
}

Expr Body::local(Expr x) {
  if (&x.builder() == &builder_) return x;
  const ir::ValueId id = outer_->local(x).id();
  if (const auto found = local_of_.find(id); found != local_of_.end()) {
    return {builder_, found->second};
  }
  const ir::Value& value = outer_->graph_.values[id];
  ir::ValueId result = 0;
  if (value.is_constant()) {
    result = builder_.constant(value.type, value.data);
  } else if (const ir::Node* node = outer_->graph_.producer(id, Op::dims)) {
    result = builder_.add(Op::dims, {}, node->attrs);
  } else {
    result = builder_.input({}, value.type);
    captured_.push_back(id);
  }
  local_of_[id] = result;
  outer_of_[result] = id;
  return {builder_, result};
}

std::optional<bool> Body::assumed(ir::ValueId condition) const {
  if (const auto found = assumed_.find(condition); found != assumed_.end()) return found->second;
  const auto outside = outer_of_.find(condition);
  return outside != outer_of_.end() ? outer_->assumed(outside->second) : std::nullopt;
}

std::size_t Body::assumptions() const {
  return assumed_.size() + (outer_ != nullptr ? outer_->assumptions() : 0);
}

std::int64_t Body::count_of(Expr x) {
  const std::int64_t count = fixed(ir::product(x.shape()), "the length of a list of sizes");
  if (count > kMostSizes) {
    base::fail(base::Code::unsupported, "a list has ", count, " sizes, and the limit is ",
               kMostSizes);
  }
  return count;
}

Body::Elements Body::trace(Expr x, const std::function<Elements(Expr)>& leaf, int steps_left) {
  if (const auto known = builder_.contents(x.id())) return {known->begin(), known->end()};
  if (const auto found = bound_.find(x.id()); found != bound_.end()) {
    return {found->second.begin(), found->second.end()};
  }
  Elements elements;
  if (graph_.is_constant(x.id())) {
    const std::int64_t count = count_of(x);
    for (std::int64_t i = 0; i < count; ++i) {
      elements.emplace_back(ir::load_integer(x.dtype(), graph_.values[x.id()].data.get(), i));
    }
    return elements;
  }
  const ir::Node* node = graph_.producer(x.id());
  const bool lists_operands =
      node != nullptr && (node->op == Op::reshape || (node->op == Op::concat && x.rank() == 1));
  if (!lists_operands || steps_left == 0 || !ir::constants_of(x.shape())) return leaf(x);
  count_of(x);
  for (const ir::ValueId operand : std::vector(node->inputs)) {
    // Without this an empty list, joined to itself again and again, would take exponential time.
    if (ir::product(graph_.shape(operand)) == 0) continue;
    const Elements part = trace({builder_, operand}, leaf, steps_left - 1);
    elements.insert(elements.end(), part.begin(), part.end());
  }
  return elements;
}

Shape Body::bind(Expr x, Sign sign) {
  const std::int64_t count = count_of(x);
  Expr values = reshape(cast(x, DType::i64), {count});
  if (sign == Sign::any) {
    // Symbols are never negative, so each element is the difference of two.
    values = max(min(values, values.scalar(0x1p48)), values.scalar(-0x1p48));
    values = max(concat({values, -values}, 0), values.scalar(0));
  }
  Shape symbols(values.size(0).constant());
  for (Dim& symbol : symbols) symbol = builder_.new_symbol();
  if (count > 0) make(Op::bind, {values}, {{"symbols", symbols}});
  for (std::int64_t i = 0; sign == Sign::any && i < count; ++i) {
    symbols[i] = symbols[i] - symbols[count + i];
  }
  symbols.resize(count);
  return bound_[x.id()] = symbols;
}

Shape Body::sizes(Expr x, Sign sign) {
  const auto leaf = [&](Expr unknown) -> Elements {
    const Shape symbols = bind(unknown, sign);
    return {symbols.begin(), symbols.end()};
  };
  Shape result;
  for (const std::optional<Dim>& size : trace(x, leaf, kLongestChain)) result.push_back(*size);
  return result;
}

Body::Elements Body::known_sizes(Expr x) {
  return trace(x, [&](Expr unknown) { return Elements(count_of(unknown)); }, kLongestChain);
}

std::optional<Expr> Body::hoist(ir::ValueId id, int steps_left) {
  if (const auto found = outer_of_.find(id); found != outer_of_.end()) {
    return Expr(outer_->builder_, found->second);
  }
  if (graph_.is_constant(id)) return constant(outer_->builder_, graph_.values[id]);
  const ir::Node* node = graph_.producer(id);
  if (node == nullptr || steps_left == 0 || !is_harmless(*node) ||
      last_symbol_.of(node->attrs.symbolic_dims()) >= inherited_) {
    return std::nullopt;
  }
  std::vector<ir::ValueId> operands;
  for (const ir::ValueId input : node->inputs) {
    const std::optional<Expr> operand = hoist(input, steps_left - 1);
    if (!operand) return std::nullopt;
    operands.push_back(operand->id());
  }
  // A requirement holds only where the region runs.
  if (!ir::infer(outer_->graph_, {node->op, operands, 0, node->attrs}).requirements.empty())
    return std::nullopt;
  return Expr(outer_->builder_, outer_->builder_.add(node->op, operands, node->attrs));
}

/// Equal for values that are computed in the same way, as the same test in every layer is.
std::string Body::key_of(ir::ValueId id, int steps_left) {
  const ir::Type& type = graph_.type(id);
  if (const auto known = builder_.contents(id)) {
    return base::str(type.dtype, numbering_.add(type.shape), numbering_.add(*known));
  }
  const ir::Node* node = graph_.producer(id);
  if (node == nullptr || steps_left == 0 || !is_harmless(*node) || ir::info(node->op).composite ||
      node->op == Op::dims) {
    return base::str("%", id);
  }
  std::string key = base::str(node->op, type.dtype, numbering_.add(type.shape), "(");
  for (const ir::ValueId input : node->inputs) key += key_of(input, steps_left - 1) + ",";
  return key + ")";
}

Expr Body::constant_value(Expr x, const std::string& reason) {
  if (graph_.is_constant(x.id())) return x;
  if (outer_ != nullptr) {
    const std::optional<Expr> outside = hoist(x.id(), kLongestChain);
    if (!outside) {
      base::fail(base::Code::unsupported, reason,
                 " is computed inside a loop or a branch, which is not supported");
    }
    return local(outer_->constant_value(*outside, reason));
  }
  const std::string key = key_of(x.id(), kLongestChain);
  if (!specialised_.contains(key)) {
    if (specialised_.size() == kMostKeys) {
      base::fail(base::Code::unsupported, "the model depends on over ", kMostKeys,
                 " axes, ranks or scales that are known only at run time");
    }
    if (specialised_.size() == key_values_.size()) {
      // NOLINTNEXTLINE(*-exception-baseclass): no handler of failures may catch it.
      throw NeedsSpecialisation{x.id(), base::str(reason, " at node '", builder_.name(), "'")};
    }
    const ir::ValueId key_value = constant(builder_, key_values_[specialised_.size()]).id();
    specialised_[key] = key_value;
  }
  return {builder_, specialised_.at(key)};
}

std::int64_t Body::fixed(const Dim& dim, const std::string& reason) {
  if (dim.is_constant()) return dim.constant();
  const Expr value = constant_value(size_value(builder_, dim), reason);
  return ir::load_integer(DType::i64, graph_.values[value.id()].data.get(), 0);
}

}  // namespace plait::onnx
