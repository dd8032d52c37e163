// Steps that combine the elements along consecutive axes: sums, extremes and running sums.
#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/cpu/reduce.h"
#include "kernels/cpu/scalar.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/split.h"
#include "plugins/cpu/steps.h"

namespace plait::cpu {
namespace {

using ir::DType;
using ir::Op;

/// Computes some of the [outer, inner] totals of an array of [outer, terms, inner].
using Reducer = void (*)(const AxisSum& shape, const void* input, void* output, Range totals);

class ReduceKernel {
 public:
  struct Params {
    std::int64_t totals = 0;
    AxisSum shape;
  };

  ReduceKernel(Reducer reducer, std::size_t first_axis, std::size_t axes, bool mean)
      : reducer_(reducer), first_axis_(first_axis), axes_(axes), mean_(mean) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents input = shapes.inputs[0];
    params.shape.terms = volume(input.subspan(first_axis_, axes_));
    params.shape.inner = volume(input.subspan(first_axis_ + axes_));
    params.shape.divisor = mean_ ? static_cast<float>(params.shape.terms) : 1;
    params.totals = volume(input.first(first_axis_)) * params.shape.inner;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.totals}, params.shape.terms * kElementWork / 2,
          [&](Range totals, int /*thread*/) {
            reducer_(params.shape, io.inputs[0], io.outputs[0], totals);
          });
  }

 private:
  Reducer reducer_;
  std::size_t first_axis_;
  std::size_t axes_;
  bool mean_;
};

template <void (*kFunction)(const AxisSum&, const float*, float*, Range)>
void on_floats(const AxisSum& shape, const void* input, void* output, Range totals) {
  kFunction(shape, static_cast<const float*>(input), static_cast<float*>(output), totals);
}

template <class T, T (*kCombine)(T, T), T kIdentity>
void fold(const AxisSum& shape, const void* input, void* output, Range totals) {
  for (std::int64_t index = totals.begin; index < totals.end; ++index) {
    const std::int64_t column = index % shape.inner;
    const std::int64_t first = (index - column) * shape.terms + column;
    T total = kIdentity;
    for (std::int64_t i = 0; i < shape.terms; ++i) {
      total = kCombine(total, static_cast<const T*>(input)[first + i * shape.inner]);
    }
    static_cast<T*>(output)[index] = total;
  }
}

template <class T, class Sum>
void running_sums(const AxisSum& shape, const void* input, void* output, Range totals) {
  for (std::int64_t index = totals.begin; index < totals.end; ++index) {
    const std::int64_t column = index % shape.inner;
    std::int64_t at = (index - column) * shape.terms + column;
    Sum total = 0;
    for (std::int64_t i = 0; i < shape.terms; ++i, at += shape.inner) {
      total = plus<Sum>(total, static_cast<const T*>(input)[at]);
      static_cast<T*>(output)[at] = static_cast<T>(total);
    }
  }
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
    case Op::cumsum: return running_sums<float, double>;
    default: return nullptr;
  }
}

}  // namespace

void add_reduction(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<std::int64_t> axes =
      node.attrs.integers(node.op == Op::cumsum ? "axis" : "axes");
  const Reducer reducer = reducer_for(node.op, graph.type(node.output).dtype);
  if (reducer == nullptr || axes.empty()) return compilation.lowering.add_reference(node);
  for (std::int64_t axis = axes.front(); axis < axes.back(); ++axis) {
    if (graph.shape(node.output)[axis] != 1) return compilation.lowering.add_reference(node);
  }
  compilation.lowering.add(
      spec_of(graph, node, static_cast<int>(axes[0])),
      ReduceKernel(reducer, axes[0], axes.back() - axes[0] + 1, node.op == Op::reduce_mean));
}

}  // namespace plait::cpu
