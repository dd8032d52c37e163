#include "graph/onnx/ops/regions.h"

#include <algorithm>
#include <array>

#include "graph/onnx/ops/operation.h"

namespace plait::onnx {
namespace {

constexpr std::int64_t kMostUnrolled = 1024;

/// A type as the outer graph can state it: a size that only the region knows is open.
struct OpenType {
  DType dtype = DType::f32;
  std::vector<std::optional<Dim>> shape;

  bool operator==(const OpenType&) const = default;
};

OpenType type_of(Expr x) {
  const Shape shape = x.shape();
  return {x.dtype(), {shape.begin(), shape.end()}};
}

OpenType seen_from_outside(Body& region, Expr x) {
  OpenType type = type_of(x);
  for (std::optional<Dim>& size : type.shape) {
    if (!region.is_inherited(*size)) size.reset();
  }
  return type;
}

/// Opens the sizes in which `other` may differ.
void widen(OpenType& type, const OpenType& other) {
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] != other.shape[axis]) type.shape[axis].reset();
  }
}

ir::Type with_new_symbols(Body& body, const OpenType& type) {
  Shape shape;
  for (const auto& size : type.shape) shape.push_back(size ? *size : body.builder().new_symbol());
  return {type.dtype, shape};
}

std::vector<Expr> add_results(Body& outer, ir::ValueId node, const std::vector<OpenType>& types) {
  std::vector<Expr> results;
  for (const OpenType& type : types) {
    Integers open;
    for (std::int64_t axis = 0; axis < std::ssize(type.shape); ++axis) {
      if (!type.shape[axis]) open.push_back(axis);
    }
    const ir::Attrs attrs{{"index", results.size()},
                          {"to", type.dtype},
                          {"shape", with_new_symbols(outer, type).shape},
                          {"axes", open}};
    results.push_back(make(Op::result, {{outer.builder(), node}}, attrs));
  }
  return results;
}

std::vector<Expr> all_parts(Body& body, const std::vector<Datum>& data,
                            const std::vector<Kind>& kinds) {
  std::vector<Expr> parts;
  for (std::size_t i = 0; i < data.size(); ++i) {
    for (const Expr part : parts_of(body, data[i], kinds[i])) parts.push_back(part);
  }
  return parts;
}

std::vector<Datum> assemble_all(const std::vector<Kind>& kinds, std::span<const Expr> parts) {
  std::vector<Datum> data;
  for (const Kind& kind : kinds) data.push_back(assemble(kind, parts));
  return data;
}

std::vector<Kind> kinds_of(const std::vector<Datum>& data) {
  std::vector<Kind> kinds;
  for (const Datum& datum : data) kinds.push_back(kind_of(datum));
  return kinds;
}

std::vector<Kind> common_kinds(std::vector<Kind> kinds, const std::vector<Datum>& data) {
  if (kinds.size() != data.size()) reject("a subgraph has the wrong number of outputs");
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const auto common = common_kind(kinds[i], kind_of(data[i]));
    if (!common) {
      refuse("a value that changes from ", describe(kinds[i]), " to ", describe(kind_of(data[i])));
    }
    kinds[i] = *common;
  }
  return kinds;
}

Expr as_condition(Expr x) {
  if (x.dtype() != DType::boolean) reject("a condition must be bool");
  return reshape(x, {});
}

std::vector<Datum> choose_at_run_time(Body& outer, Expr condition, const Branch& branch) {
  std::array<Body, 2> regions{Body(&outer), Body(&outer)};
  const std::array results{branch(regions[0], true), branch(regions[1], false)};
  const std::vector<Kind> kinds = common_kinds(kinds_of(results[0]), results[1]);

  std::vector<OpenType> types;
  std::vector<ir::ValueId> operands{condition.id()};
  std::vector<ir::Graph> graphs;
  for (std::size_t side = 0; side < regions.size(); ++side) {
    Body& region = regions[side];
    const std::vector<Expr> parts = all_parts(region, results[side], kinds);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      region.builder().output({}, parts[i].id());
      if (side == 0) types.push_back(seen_from_outside(region, parts[i]));
      widen(types[i], seen_from_outside(region, parts[i]));
    }
    operands.insert(operands.end(), region.captured().begin(), region.captured().end());
    graphs.push_back(region.take_graph());
  }
  const ir::ValueId node = outer.builder().add(Op::branch, operands, {}, std::move(graphs));
  return assemble_all(kinds, add_results(outer, node, types));
}

/// Finds types for the carried values that a step keeps, by widening them until it does.
class LoopBuilder {
 public:
  LoopBuilder(Body& outer, Expr limit, const LoopState& start, const Step& step)
      : outer_(outer), limit_(limit), start_(start), step_(step) {
    start_from(kinds_of(start.carried));
  }

  LoopState build() {
    while (true) {
      try {
        if (std::optional<LoopState> result = attempt()) return std::move(*result);
      } catch (const ir::Fault&) {
        // The step may not fit the first sizes, and yet never run with them.
        if (all_open_) throw;
        all_open_ = true;
        start_from(kinds_);
      }
    }
  }

 private:
  void start_from(const std::vector<Kind>& kinds) {
    kinds_ = kinds;
    initial_ = all_parts(outer_, start_.carried, kinds_);
    types_.clear();
    for (const Expr part : initial_) types_.push_back(type_of(part));
    if (!all_open_) return;
    for (OpenType& type : types_) std::ranges::fill(type.shape, std::nullopt);
  }

  std::optional<LoopState> attempt() {
    Body region(&outer_);
    const Dim iteration = region.builder().new_symbol();
    std::vector<Expr> inputs;
    for (const OpenType& type : types_) {
      inputs.emplace_back(region.builder(),
                          region.builder().input({}, with_new_symbols(region, type)));
    }
    const LoopState next = step_(region, iteration, assemble_all(kinds_, inputs));
    if (const std::vector<Kind> kinds = common_kinds(kinds_, next.carried); kinds != kinds_) {
      start_from(kinds);
      return std::nullopt;
    }
    const std::vector<Expr> carried = all_parts(region, next.carried, kinds_);
    std::vector<OpenType> types = types_;
    for (std::size_t i = 0; i < types.size(); ++i) widen(types[i], type_of(carried[i]));
    if (types != types_) {
      types_ = types;
      return std::nullopt;
    }
    return finish(region, iteration, next, carried);
  }

  LoopState finish(Body& region, const Dim& iteration, const LoopState& next,
                   const std::vector<Expr>& carried) {
    region.builder().output({}, as_condition(next.go_on).id());
    for (const Expr part : carried) region.builder().output({}, part.id());
    std::optional<Dim> count;
    const auto limit = outer_.builder().contents(limit_.id());
    if (limit && decided(start_.go_on) == true && decided(next.go_on) == true) {
      count = ir::max(limit->front(), 0);
    }
    std::vector<OpenType> types = types_;
    for (const Expr value : next.stacked) {
      region.builder().output({}, value.id());
      OpenType& type = types.emplace_back(seen_from_outside(region, value));
      type.shape.insert(type.shape.begin(), count);
    }

    std::vector<ir::ValueId> operands{limit_.id(), start_.go_on.id()};
    for (const Expr part : initial_) operands.push_back(part.id());
    operands.insert(operands.end(), region.captured().begin(), region.captured().end());
    std::vector<ir::Graph> graphs;
    graphs.push_back(region.take_graph());
    const ir::Attrs attrs{{"carried", carried.size()},
                          {"iteration", iteration.as_symbol().value_or(0)}};
    const std::vector<Expr> results = add_results(
        outer_, outer_.builder().add(Op::loop, operands, attrs, std::move(graphs)), types);
    return {start_.go_on,
            assemble_all(kinds_, results),
            {results.begin() + std::ssize(carried), results.end()}};
  }

  Body& outer_;
  Expr limit_;
  const LoopState& start_;
  const Step& step_;
  std::vector<Kind> kinds_;
  std::vector<Expr> initial_;
  std::vector<OpenType> types_;
  bool all_open_ = false;
};

/// Nothing, if the steps' own conditions decide how many there are.
std::optional<LoopState> unroll(Body& body, Expr limit, LoopState state, const Step& step) {
  const auto constant_limit = body.builder().contents(
      body.constant_value(limit, "the length of a loop that must be unrolled").id());
  const std::int64_t count = constant_limit.value_or(Shape{0}).front().constant();
  if (count > kMostUnrolled) return std::nullopt;
  std::vector<std::vector<Expr>> layers;
  for (std::int64_t i = 0; i < count && decided(state.go_on) != false; ++i) {
    if (!decided(state.go_on)) return std::nullopt;
    state = step(body, i, state.carried);
    layers.resize(state.stacked.size());
    for (std::size_t k = 0; k < layers.size(); ++k) {
      layers[k].push_back(reshape(state.stacked[k], joined({1}, state.stacked[k].shape())));
    }
  }
  for (std::size_t k = 0; k < layers.size(); ++k) state.stacked[k] = concat(layers[k], 0);
  return state;
}

}  // namespace

std::vector<Datum> choose(Body& outer, Expr condition, const Branch& branch) {
  condition = as_condition(condition);
  if (!decided(condition)) {
    try {
      return choose_at_run_time(outer, condition, branch);
    } catch (const ir::Fault& fault) {
      try {
        condition = outer.constant_value(condition, "the condition");
      } catch (const ir::Fault&) {
        throw fault;  // NOLINT(*-catch-by-reference): the first one names the cause.
      }
    }
  }
  return branch(outer, decided(condition) == true);
}

LoopState repeat(Body& outer, Expr limit, const LoopState& start, const Step& step) {
  if (limit.dtype() != DType::i64) reject("the trip count must be i64");
  limit = reshape(limit, {});
  const LoopState first{as_condition(start.go_on), start.carried};
  try {
    return LoopBuilder(outer, limit, first, step).build();
  } catch (const ir::Fault& fault) {
    if (fault.code() != ir::Code::unsupported || !decided(first.go_on)) throw;
    if (std::optional<LoopState> state = unroll(outer, limit, first, step)) return *state;
    throw;
  }
}

}  // namespace plait::onnx
