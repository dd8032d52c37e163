#include <algorithm>
#include <utility>

#include "graph/onnx/builder/operation.h"
#include "graph/onnx/builder/region_types.h"
#include "graph/onnx/builder/regions.h"

namespace plait::onnx {
namespace {

constexpr std::int64_t kMostUnrolled = 1024;
constexpr int kHighestGuess = 5;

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
      } catch (const base::Fault&) {
        // The step may not fit the first sizes, and yet never run with them.
        if (!relax()) throw;
      }
    }
  }

 private:
  /// Returns whether there is another way to try.
  bool relax() {
    const bool guesses = std::ranges::count(kinds_, Sequence::kNoItems, &Kind::rank) > 0;
    if (guesses && ++guessed_rank_ <= kHighestGuess) return true;
    if (std::exchange(all_open_, true)) return false;
    guessed_rank_ = 0;
    start_from(kinds_);
    return true;
  }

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
    region.guess_rank(guessed_rank_);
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
  /// It serves until the step has shown what it puts in an empty sequence.
  int guessed_rank_ = 0;
};

Expr as_layer(Expr x) { return reshape(x, joined({1}, x.shape())); }

/// What a loop gives that takes no step.
LoopState without_steps(Body& outer, LoopState state, const Step& step) {
  Body region(&outer);
  std::vector<OnnxValue> carried;
  for (const OnnxValue& onnx_value : state.carried) carried.push_back(local(region, onnx_value));
  for (const Expr value : step(region, region.builder().new_symbol(), carried).stacked) {
    Shape shape{0};
    for (const auto& size : seen_from_outside(region, value).shape)
      shape.push_back(size.value_or(0));
    state.stacked.push_back(
        broadcast({outer.builder(), outer.builder().scalar(value.dtype(), 0)}, shape));
  }
  return state;
}

/// Tries it in a graph of its own, which leaves the outer one as it is.
bool settles_after_one_step(Body& outer, Expr limit, const LoopState& start, const Step& step) {
  Body trial(&outer);
  std::vector<OnnxValue> carried;
  for (const OnnxValue& onnx_value : start.carried) carried.push_back(local(trial, onnx_value));
  try {
    const LoopState second{truth(trial, true), step(trial, 0, carried).carried};
    LoopBuilder(trial, trial.local(limit), second, step).build();
    return true;
  } catch (const base::Fault&) {
    return false;
  }
}

/// For a first step that changes a rank for good, as adding rows to a scalar 0 does.
LoopState after_first_step(Body& body, Expr limit, const LoopState& start, const Step& step) {
  const Expr runs = start.go_on & less(limit.scalar(0), limit);
  if (decided(body.constant_value(runs, "whether a loop runs")) != true) {
    return without_steps(body, start, step);
  }
  const LoopState first = step(body, 0, start.carried);
  const LoopState second{as_condition(first.go_on), first.carried};
  const Step later = [&](Body& region, const Dim& iteration, std::vector<OnnxValue> carried) {
    return step(region, iteration + 1, std::move(carried));
  };
  LoopState rest = LoopBuilder(body, limit - 1, second, later).build();
  for (std::size_t i = 0; i < rest.stacked.size(); ++i) {
    Expr& stack = rest.stacked[i];
    const Expr layer = first.stacked[i];
    if (stack.rank() != 1 + layer.rank()) refuse("a scan output that changes its rank");
    // After no further step its sizes are 0.
    const Dim steps = ir::min(stack.size(0), 1);
    for (int axis = 0; axis < layer.rank(); ++axis) {
      body.builder().require(need::that(stack.size(1 + axis) * steps, ir::Relation::equal,
                                        layer.size(axis) * steps, "a scan output has shape ",
                                        layer.shape(), " in the first iteration, and ",
                                        stack.shape_from(1), " in a later one"));
    }
    stack = concat({as_layer(layer), reshape(stack, joined({stack.size(0)}, layer.shape()))}, 0);
  }
  return rest;
}

/// Nothing, if the steps' own conditions decide how many there are.
std::optional<LoopState> unroll(Body& body, Expr limit, LoopState state, const Step& step) {
  if (!decided(state.go_on)) return std::nullopt;
  const auto constant_limit = body.builder().contents(
      body.constant_value(limit, "the length of a loop that must be unrolled").id());
  const std::int64_t count = constant_limit.value_or(Shape{0}).front().constant();
  if (count > kMostUnrolled) return std::nullopt;
  if (count <= 0 || decided(state.go_on) == false) return without_steps(body, state, step);
  std::vector<std::vector<Expr>> layers;
  for (std::int64_t i = 0; i < count && decided(state.go_on) != false; ++i) {
    if (!decided(state.go_on)) return std::nullopt;
    state = step(body, i, state.carried);
    layers.resize(state.stacked.size());
    for (std::size_t k = 0; k < layers.size(); ++k) {
      layers[k].push_back(as_layer(state.stacked[k]));
    }
  }
  for (std::size_t k = 0; k < layers.size(); ++k) state.stacked[k] = concat(layers[k], 0);
  return state;
}

}  // namespace

LoopState repeat(Body& outer, Expr limit, const LoopState& start, const Step& step) {
  if (limit.dtype() != DType::i64) reject("the trip count must be i64");
  limit = reshape(limit, {});
  const LoopState first{as_condition(start.go_on), start.carried};
  try {
    return LoopBuilder(outer, limit, first, step).build();
  } catch (const base::Fault& fault) {
    if (fault.code() != base::Code::unsupported) throw;
    if (settles_after_one_step(outer, limit, first, step)) {
      return after_first_step(outer, limit, first, step);
    }
    if (std::optional<LoopState> state = unroll(outer, limit, first, step)) return *state;
    base::fail(fault.code(), fault.what(), " in a loop that has a condition or over ",
               kMostUnrolled, " iterations");
  }
}

}  // namespace plait::onnx
