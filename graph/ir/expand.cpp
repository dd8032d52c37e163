// What each composite means, in primitives.
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fault.h"
#include "graph/ir/builder.h"
#include "graph/ir/expansions.h"
#include "graph/ir/quantized.h"
#include "graph/ir/recurrence.h"

namespace plait::ir {
namespace {

using Operands = std::vector<ValueId>;

std::vector<std::int64_t> axes_from(std::int64_t first, int rank) {
  std::vector<std::int64_t> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

ValueId times(Builder& b, ValueId x, double factor) {
  return b.add(Op::mul, {x, b.scalar(b.dtype(x), factor)});
}

ValueId plus(Builder& b, ValueId x, double term) {
  return b.add(Op::add, {x, b.scalar(b.dtype(x), term)});
}

ValueId gelu(Builder& b, ValueId x, bool approximate) {
  ValueId curve = 0;
  if (approximate) {
    const ValueId cube = b.add(Op::mul, {b.add(Op::mul, {x, x}), x});
    const ValueId inner = b.add(Op::add, {x, times(b, cube, 0.044715)});
    curve = b.add(Op::tanh, {times(b, inner, std::sqrt(2 / std::numbers::pi))});
  } else {
    curve = b.add(Op::erf, {times(b, x, 1 / std::numbers::sqrt2)});
  }
  const ValueId half = times(b, x, 0.5);
  return b.add(Op::mul, {half, plus(b, curve, 1)});
}

ValueId softmax(Builder& b, ValueId x, std::int64_t axis) {
  const Attrs along{{"axes", axis}};
  const ValueId shifted = b.add(Op::sub, {x, b.add(Op::reduce_max, {x}, along)});
  const ValueId powers = b.add(Op::exp, {shifted});
  return b.add(Op::div, {powers, b.add(Op::reduce_sum, {powers}, along)});
}

ValueId log_softmax(expr::Expr x, std::int64_t axis) {
  const expr::Expr zero = x.scalar(0);
  const expr::Expr shifted = x - reduce(Op::reduce_max, x, {axis});
  // The largest element adds 1 to the sum, which would round away the small others. The two tests
  // for it differ, so that each fuses with its own sum.
  const expr::Expr others =
      reduce(Op::reduce_sum, select(equal(shifted, zero), zero, exp(shifted)), {axis});
  const expr::Expr ties =
      reduce(Op::reduce_sum, cast(less_equal(zero, shifted), x.dtype()), {axis});
  return (shifted - log1p(others + (ties - 1))).id();
}

ValueId layer_norm(Builder& b, const Operands& in, const Attrs& attrs) {
  const Attrs along{{"axes", axes_from(attrs.integer("axis"), b.rank(in[0]))}};
  const auto centre = [&](ValueId x) {
    return b.add(Op::sub, {x, b.add(Op::reduce_mean, {x}, along)});
  };
  // A large mean is rounded; centring a second time takes that error out.
  const ValueId centred = centre(centre(in[0]));
  const ValueId variance = b.add(Op::reduce_mean, {b.add(Op::mul, {centred, centred})}, along);
  const ValueId deviation = b.add(Op::sqrt, {plus(b, variance, attrs.real("epsilon"))});
  const ValueId normal = b.add(Op::div, {centred, deviation});
  if (in.size() == 1) return normal;
  return b.add(Op::add, {b.add(Op::mul, {normal, in[1]}), in[2]});
}

ValueId rms_norm(Builder& b, const Operands& in, const Attrs& attrs) {
  const Attrs along{{"axes", axes_from(attrs.integer("axis"), b.rank(in[0]))}};
  const ValueId power = b.add(Op::reduce_mean, {b.add(Op::mul, {in[0], in[0]})}, along);
  const ValueId root = b.add(Op::sqrt, {plus(b, power, attrs.real("epsilon"))});
  const ValueId normal = b.add(Op::div, {in[0], root});
  return in.size() == 1 ? normal : b.add(Op::mul, {normal, in[1]});
}

ValueId attention(Builder& b, const Operands& in, const Attrs& attrs) {
  const double scale = attrs.real("scale");
  const int rank = b.rank(in[0]);
  std::vector<std::int64_t> perm = axes_from(0, rank);
  std::swap(perm[rank - 1], perm[rank - 2]);
  ValueId scores = times(b, b.add(Op::matmul, {in[0], b.transpose(in[1], perm)}), scale);
  if (in.size() == 4) scores = b.add(Op::add, {scores, in[3]});
  if (in.size() == 4 && attrs.flag("selects")) {
    const ValueId hides = b.add(Op::less_equal, {in[3], b.scalar(b.dtype(scores), -1e30)});
    scores = b.add(Op::select, {hides, in[3], scores});
  }
  ValueId weights = softmax(b, scores, rank - 1);
  if (attrs.flag("zero_nan")) {
    const ValueId is_number = b.add(Op::equal, {weights, weights});
    weights = b.add(Op::select, {is_number, weights, b.scalar(b.dtype(weights), 0)});
  }
  return b.add(Op::matmul, {weights, in[2]});
}

ValueId decompose(Builder& b, Op op, const Operands& in, const Attrs& attrs) {
  switch (op) {
    case Op::gelu: return gelu(b, in[0], attrs.flag("tanh"));
    case Op::softmax: return softmax(b, in[0], attrs.integer("axis"));
    case Op::log_softmax: return log_softmax({b, in[0]}, attrs.integer("axis"));
    case Op::layer_norm: return layer_norm(b, in, attrs);
    case Op::rms_norm: return rms_norm(b, in, attrs);
    case Op::attention: return attention(b, in, attrs);
    default: fail(Code::internal, op, " has no decomposition");
  }
}

expr::Expr pick(Builder& builder, const Node& node) {
  std::vector<expr::Expr> in;
  for (const ValueId input : node.inputs) in.emplace_back(builder, input);
  switch (node.op) {
    case Op::arg_max: return expr::expand_arg_max(in[0], node.attrs);
    case Op::gather_elements: return expr::expand_gather_elements(in[0], in[1], node.attrs);
    case Op::compress: return expr::expand_compress(in[0], in[1], node.attrs);
    case Op::resample: return expr::expand_resample(in, node.attrs);
    default: return expr::expand_grid_sample(in[0], in[1], node.attrs);
  }
}

}  // namespace

ValueId expand(Builder& builder, const Node& node) {
  if (picks_elements(node.op)) return pick(builder, node).id();
  if (is_quantized(node.op)) return expand_quantized(builder, node);
  if (node.op == Op::recurrence) return expand_recurrence(builder, node);
  // Squares and sums overflow the 16-bit types, so those are computed in f32.
  const DType dtype = builder.dtype(node.inputs[0]);
  const DType wide = size_of(dtype) < 4 ? DType::f32 : dtype;
  Operands operands;
  for (const ValueId input : node.inputs) operands.push_back(builder.cast(input, wide));
  return builder.cast(decompose(builder, node.op, operands, node.attrs), dtype);
}

}  // namespace plait::ir
