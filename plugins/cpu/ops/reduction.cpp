// Steps that combine the elements along consecutive axes: sums, extremes, their positions, and
// running sums.
#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <utility>

#include "graph/passes/pass.h"
#include "kernels/cpu/elementwise/scalar.h"
#include "kernels/cpu/reduce/arg_max.h"
#include "kernels/cpu/reduce/reduce.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/ops/chain.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

using ir::DType;
using ir::Op;

/// Computes some of the [outer, inner] totals of an array of [outer, terms, inner].
using Reducer = void (*)(const AxisSum& shape, const void* input, void* output, Range totals);

/// Consecutive axes of an array, and how to reduce them.
struct Reduction {
  struct Params {
    std::int64_t totals = 0;
    AxisSum shape;
  };

  Params params_for(sdk::Extents input) const {
    const std::int64_t terms = volume(input.subspan(first_axis, axes));
    const std::int64_t inner = volume(input.subspan(first_axis + axes));
    return {volume(input.first(first_axis)) * inner,
            {terms, inner, mean ? static_cast<float>(terms) : 1}};
  }

  Reducer reducer = nullptr;
  std::size_t first_axis = 0;
  std::size_t axes = 0;
  bool mean = false;
};

class ReduceKernel {
 public:
  using Params = Reduction::Params;

  explicit ReduceKernel(Reduction reduction) : reduction_(reduction) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params = reduction_.params_for(shapes.inputs[0]);
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.totals}, params.shape.terms * kElementWork / 2,
          [&](Range totals, int /*thread*/) {
            reduction_.reducer(params.shape, io.inputs[0], io.outputs[0], totals);
          });
  }

 private:
  Reduction reduction_;
};

/// Reduces the result of a chain, which exists only a tile at a time. The tiles depend on the
/// lengths of the axes alone, so a total has the same bits in any batch.
class ChainReduceKernel {
 public:
  struct Params {
    Chain::Params chain;
    Reduction::Params reduction;
  };

  ChainReduceKernel(Chain chain, Reduction reduction, std::int64_t element_bytes)
      : chain_(std::move(chain)), reduction_(reduction), bytes_(element_bytes) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    chain_.update(params.chain, shapes);
    params.reduction = reduction_.params_for(params.chain.shape());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const auto [totals, shape] = params.reduction;
    if (totals == 0) return;
    const bool is_small = shape.terms * shape.inner <= kTile;
    const std::int64_t width = std::min(shape.inner, kTileColumns);
    const std::int64_t partials = is_small ? 0 : ceil_div(shape.terms, kTile / width) * width;
    const ThreadScratch scratch(workspace, (kTile + partials) * bytes_ / 4 + 1);
    split(workspace.threads(), {0, is_small ? totals / shape.inner : totals},
          shape.terms * (is_small ? shape.inner : 1) * chain_.work(), [&](Range items, int thread) {
            auto* tile = reinterpret_cast<std::byte*>(scratch[thread]);
            is_small ? reduce_slabs(params, io, tile, items)
                     : reduce_columns(params, io, tile, items);
          });
  }

 private:
  static constexpr std::int64_t kTile = 8192;
  static constexpr std::int64_t kTileColumns = 1024;

  /// A slab is [terms, inner], and several fit in a tile.
  void reduce_slabs(const Params& params, const sdk::Bindings& io, std::byte* tile,
                    Range slabs) const {
    const AxisSum& shape = params.reduction.shape;
    const std::int64_t size = shape.terms * shape.inner;
    const std::int64_t most = kTile / std::max<std::int64_t>(size, 1);
    for (std::int64_t slab = slabs.begin; slab < slabs.end; slab += most) {
      const std::int64_t count = std::min(most, slabs.end - slab);
      chain_.evaluate(params.chain, io, tile, {slab * size, (slab + count) * size});
      reduction_.reducer(shape, tile, io.output<std::byte>() + slab * shape.inner * bytes_,
                         {0, count * shape.inner});
    }
  }

  /// Reduces each tile of some columns to a row, and then those rows.
  void reduce_columns(const Params& params, const sdk::Bindings& io, std::byte* tile,
                      Range totals) const {
    const auto [terms, inner, divisor] = params.reduction.shape;
    const std::int64_t width = std::min(inner, kTileColumns);
    const std::int64_t height = kTile / width;
    std::byte* partials = tile + kTile * bytes_;
    for (std::int64_t total = totals.begin; total < totals.end;) {
      const std::int64_t column = total % inner;
      const std::int64_t count = std::min({width, inner - column, totals.end - total});
      for (std::int64_t term = 0; term < terms; term += height) {
        const std::int64_t rows = std::min(height, terms - term);
        const std::int64_t start = (total - column) * terms + term * inner + column;
        const std::int64_t together = count == inner ? rows : 1;
        for (std::int64_t row = 0; row < rows; row += together) {
          const std::int64_t first = start + row * inner;
          chain_.evaluate(params.chain, io, tile + row * width * bytes_,
                          {first, first + together * count});
        }
        reduction_.reducer({rows, width}, tile, partials + term / height * width * bytes_,
                           {0, count});
      }
      reduction_.reducer({ceil_div(terms, height), width, divisor}, partials,
                         io.output<std::byte>() + total * bytes_, {0, count});
      total += count;
    }
  }

  Chain chain_;
  Reduction reduction_;
  std::int64_t bytes_;
};

template <void (*kFunction)(const AxisSum&, const float*, float*, Range)>
void on_floats(const AxisSum& shape, const void* input, void* output, Range totals) {
  kFunction(shape, static_cast<const float*>(input), static_cast<float*>(output), totals);
}

/// Combines the terms in order, as `Total`s. With `kRunning` the output has each total so far.
template <class T, class Total, Total (*kCombine)(Total, Total), bool kRunning>
void fold_from(Total identity, const AxisSum& shape, const void* input, void* output,
               Range totals) {
  constexpr std::int64_t kColumns = 256;
  const std::int64_t terms = shape.terms;
  const std::int64_t inner = shape.inner;
  for (std::int64_t index = totals.begin; index < totals.end;) {
    const std::int64_t column = index % inner;
    const std::int64_t first = (index - column) * terms + column;
    const std::int64_t count = std::min({kColumns, inner - column, totals.end - index});
    const T* from = static_cast<const T*>(input) + first;
    T* to = static_cast<T*>(output) + (kRunning ? first : index);
    const auto combine = [&](Total* so_far, auto width) {
      std::fill_n(so_far, width, identity);
      for (std::int64_t i = 0; i < terms; ++i) {
        for (std::int64_t j = 0; j < width; ++j) {
          so_far[j] = kCombine(so_far[j], from[i * inner + j]);
          if constexpr (kRunning) to[i * inner + j] = static_cast<T>(so_far[j]);
        }
      }
      if constexpr (!kRunning) std::copy_n(so_far, width, to);
    };
    // A single total stays in a register.
    Total one;
    std::array<Total, kColumns> several;
    count == 1 ? combine(&one, std::integral_constant<std::int64_t, 1>())
               : combine(several.data(), count);
    index += count;
  }
}

template <class T, T (*kCombine)(T, T), T kIdentity>
void fold(const AxisSum& shape, const void* input, void* output, Range totals) {
  fold_from<T, T, kCombine, false>(kIdentity, shape, input, output, totals);
}

template <class T, class Sum>
void running_sums(const AxisSum& shape, const void* input, void* output, Range totals) {
  fold_from<T, Sum, plus<Sum>, true>(0, shape, input, output, totals);
}

template <bool kRunning>
void products(const AxisSum& shape, const void* input, void* output, Range totals) {
  fold_from<float, double, times<double>, kRunning>(1, shape, input, output, totals);
}

template <bool kLeast, bool kLast>
void positions(const AxisSum& shape, const void* input, void* output, Range totals) {
  arg_max({shape.terms, shape.inner, kLeast, kLast}, static_cast<const float*>(input),
          static_cast<std::int64_t*>(output), totals);
}

std::uint8_t both(std::uint8_t a, std::uint8_t b) { return a != 0 && b != 0 ? 1 : 0; }
std::uint8_t either(std::uint8_t a, std::uint8_t b) { return a != 0 || b != 0 ? 1 : 0; }

template <class T>
Reducer integer_reducer(Op op) {
  switch (op) {
    case Op::reduce_sum: return fold<T, plus<T>, 0>;
    case Op::reduce_min: return fold<T, smaller<T>, std::numeric_limits<T>::max()>;
    case Op::reduce_max: return fold<T, larger<T>, std::numeric_limits<T>::min()>;
    case Op::cumsum: return running_sums<T, T>;
    default: return nullptr;
  }
}

Reducer reducer_for(Op op, DType dtype) {
  if (dtype == DType::i32) return integer_reducer<std::int32_t>(op);
  if (dtype == DType::i64) return integer_reducer<std::int64_t>(op);
  if (dtype == DType::boolean) {
    return op == Op::reduce_min ? fold<std::uint8_t, both, 1> : fold<std::uint8_t, either, 0>;
  }
  if (dtype != DType::f32) return nullptr;
  switch (op) {
    case Op::reduce_sum:
    case Op::reduce_mean: return on_floats<sum_axis>;
    case Op::reduce_min: return on_floats<min_axis>;
    case Op::reduce_max: return on_floats<max_axis>;
    case Op::reduce_prod: return products<false>;
    case Op::cumprod: return products<true>;
    case Op::cumsum: return running_sums<float, double>;
    default: return nullptr;
  }
}

/// Where the last run of consecutive axes starts in a reduction's list. An axis of size 1 is no
/// gap.
std::size_t last_run(const ir::Shape& input, const std::vector<std::int64_t>& axes) {
  std::size_t first = axes.size() - 1;
  const auto is_unit = [](const ir::Dim& size) { return size == 1; };
  while (first > 0 &&
         std::all_of(input.begin() + axes[first - 1] + 1, input.begin() + axes[first], is_unit)) {
    --first;
  }
  return first;
}

/// Its reducer is null if there is none for the node.
Reduction reduction_of(const ir::Graph& graph, const ir::Node& node) {
  const std::vector<std::int64_t> axes =
      node.attrs.integers(ir::is_reduction(node.op) ? "axes" : "axis");
  if (axes.empty() || last_run(graph.shape(node.inputs[0]), axes) > 0) return {};
  Reducer reducer = reducer_for(node.op, graph.type(node.output).dtype);
  if (node.op == Op::arg_max) {
    constexpr std::array<Reducer, 4> kSearches{positions<false, false>, positions<false, true>,
                                               positions<true, false>, positions<true, true>};
    reducer = kSearches[(node.attrs.flag("least") ? 2 : 0) + (node.attrs.flag("last") ? 1 : 0)];
  }
  return {reducer, static_cast<std::size_t>(axes[0]),
          static_cast<std::size_t>(axes.back() - axes[0] + 1), node.op == Op::reduce_mean};
}

}  // namespace

void split_reductions(ir::Graph& graph) {
  const auto is_split = [](const ir::Graph& in, const ir::Node& node) {
    return ir::is_reduction(node.op) && node.op != Op::reduce_prod &&
           reducer_for(node.op, in.type(node.output).dtype) != nullptr &&
           node.attrs.dims("axes").size() > 1 &&
           last_run(in.shape(node.inputs[0]), node.attrs.integers("axes")) > 0;
  };
  if (std::ranges::none_of(graph.nodes, std::bind_front(is_split, std::cref(graph)))) return;
  ir::rewrite(graph, [&](ir::Rewriter& b, const ir::Node& node) -> std::optional<ir::ValueId> {
    if (!is_split(b.graph(), node)) return std::nullopt;
    ir::ValueId x = node.inputs[0];
    for (std::vector<std::int64_t> axes = node.attrs.integers("axes"); !axes.empty();) {
      const auto run = axes.begin() + static_cast<std::ptrdiff_t>(last_run(b.shape(x), axes));
      x = b.add(node.op, {x}, {{"axes", std::vector(run, axes.end())}});
      axes.erase(run, axes.end());
    }
    return x;
  });
}

void add_reduction(Compilation& compilation, const ir::Node& node) {
  const Reduction reduction = reduction_of(compilation.graph(), node);
  if (reduction.reducer == nullptr) return compilation.lowering.add_reference(node);
  compilation.lowering.add(
      spec_of(compilation.graph(), node, static_cast<int>(reduction.first_axis)),
      ReduceKernel(reduction));
}

bool can_reduce_chain(const ir::Graph& graph, const ir::Node& node) {
  // A partial product may overflow where the whole does not.
  return ir::is_reduction(node.op) && node.op != Op::reduce_prod &&
         reduction_of(graph, node).reducer != nullptr;
}

void add_reduced_chain(Compilation& compilation, const std::vector<const ir::Node*>& nodes,
                       const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const Reduction reduction = reduction_of(graph, node);
  Chain chain(graph, nodes);
  sdk::StepSpec spec{.kernel = chain.name() + '+' + std::string(ir::info(node.op).name),
                     .node = nodes[0]->name,
                     .inputs = ir::inputs_of(nodes),
                     .outputs = {node.output}};
  spec.row_axes = std::min(static_cast<int>(reduction.first_axis),
                           sdk::elementwise_row_axes(graph, spec.inputs, node.inputs[0]));
  compilation.lowering.add(
      std::move(spec), ChainReduceKernel(std::move(chain), reduction, element_bytes(graph, node)));
}

}  // namespace plait::cpu
