#include "graph/ir/builder.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/shape/fold.h"
#include "graph/shape/infer.h"

namespace plait::ir {

Builder::Builder(Graph& graph, Evaluator evaluator)
    : graph_(graph),
      evaluator_(evaluator),
      recorded_(graph.requirements.begin(), graph.requirements.end()) {}

Dim Builder::symbol(const std::string& name) {
  const auto index = std::ranges::find(graph_.symbols, name) - graph_.symbols.begin();
  if (index == std::ssize(graph_.symbols)) graph_.symbols.push_back(name);
  return Dim::symbol(static_cast<int>(index));
}

Dim Builder::new_symbol() {
  const auto index = static_cast<int>(graph_.symbols.size());
  graph_.symbols.push_back(str(name_, "#", index));
  return Dim::symbol(index);
}

ValueId Builder::add_value(Value value) {
  if (value.type.rank() > kMaxRank) {
    fail(Code::unsupported, "a tensor has ", value.type.rank(), " axes, and the limit is ",
         kMaxRank);
  }
  graph_.values.push_back(std::move(value));
  return static_cast<ValueId>(graph_.values.size() - 1);
}

ValueId Builder::input(std::string name, Type type, Form form) {
  const ValueId id = add_value({std::move(type)});
  graph_.inputs.push_back({std::move(name), id, form});
  return id;
}

void Builder::output(std::string name, ValueId value, Form form) {
  graph_.outputs.push_back({std::move(name), value, form});
}

ValueId Builder::constant(Type type, Bytes data) {
  return add_value({std::move(type), std::move(data)});
}

ValueId Builder::scalar(DType dtype, double value) {
  auto data = base::allocate(size_of(dtype));
  store_real(dtype, data.get(), 0, value);
  return constant({dtype, {}}, std::move(data));
}

ValueId Builder::dims(const Shape& values, const Shape& shape, DType dtype) {
  Node node{Op::dims, {}, 0, {{"values", values}, {"shape", shape}, {"to", dtype}}, name_};
  Type type = infer(graph_, node).type;
  const auto numbers = constants_of(values);
  if (!numbers) return add(Op::dims, {}, std::move(node.attrs));
  auto data = base::allocate(numbers->size() * size_of(dtype));
  for (std::int64_t i = 0; i < std::ssize(*numbers); ++i) {
    store_integer(dtype, data.get(), i, (*numbers)[i]);
  }
  return constant(std::move(type), std::move(data));
}

ValueId Builder::add(Op op, std::vector<ValueId> inputs, Attrs attrs, std::vector<Graph> regions) {
  Node node{op, std::move(inputs), 0, std::move(attrs), name_, std::move(regions)};
  Inference inference = infer(graph_, node, origin_);
  for (Requirement& requirement : inference.requirements) require(std::move(requirement));
  if (evaluator_ != nullptr) {
    if (const auto folded = fold_small(*this, node, inference.type, evaluator_)) return *folded;
  }
  node.output =
      add_value({std::move(inference.type), nullptr, static_cast<NodeId>(graph_.nodes.size())});
  return graph_.nodes.emplace_back(std::move(node)).output;
}

ValueId Builder::reshape(ValueId x, const Shape& shape) {
  return graph_.shape(x) == shape ? x : add(Op::reshape, {x}, {{"shape", shape}});
}

ValueId Builder::transpose(ValueId x, const std::vector<std::int64_t>& perm) {
  bool identity = std::ssize(perm) == rank(x);
  for (std::int64_t i = 0; i < std::ssize(perm); ++i) identity = identity && perm[i] == i;
  return identity ? x : add(Op::transpose, {x}, {{"perm", perm}});
}

ValueId Builder::broadcast(ValueId x, const Shape& shape) {
  return graph_.shape(x) == shape ? x : add(Op::broadcast, {x}, {{"shape", shape}});
}

ValueId Builder::cast(ValueId x, DType dtype) {
  return graph_.type(x).dtype == dtype ? x : add(Op::cast, {x}, {{"to", dtype}});
}

void Builder::require(std::optional<Requirement> requirement) {
  if (!requirement || recorded_.contains(*requirement)) return;
  auto& [lhs, relation, rhs, origin, complaint] = *requirement;
  if (origin.empty()) origin = origin_.empty() ? str("node '", name_, "'") : origin_;
  requirement->check_possible(graph_.symbols);
  recorded_.insert({lhs, relation, rhs});
  if (relation == Relation::at_most && lhs.is_constant()) {
    const std::int64_t bound = (lhs - rhs.constant()).constant();
    std::int64_t& best = lower_bounds_.try_emplace(rhs - rhs.constant(), bound).first->second;
    best = std::max(best, bound);
  }
  graph_.requirements.push_back(std::move(*requirement));
}

std::int64_t Builder::lower_bound(const Dim& dim) const {
  if (dim.is_constant()) return dim.constant();
  const auto found = lower_bounds_.find(dim - dim.constant());
  if (found == lower_bounds_.end()) return dim.lower();
  return std::max(dim.lower(), apply(DimKind::add, found->second, dim.constant()));
}

std::optional<Shape> Builder::contents(ValueId id) const {
  const Value& value = graph_.values[id];
  const DType type = value.type.dtype;
  if (is_float(type)) return std::nullopt;
  if (const Node* node = graph_.producer(id, Op::dims)) return node->attrs.dims("values");
  if (!value.is_constant()) return std::nullopt;
  const std::int64_t count = element_count(graph_.extents(id));
  if (count > kSmallTensor) return std::nullopt;
  Shape elements;
  for (std::int64_t i = 0; i < count; ++i) {
    elements.emplace_back(load_integer(type, value.data.get(), i));
  }
  return elements;
}

}  // namespace plait::ir
