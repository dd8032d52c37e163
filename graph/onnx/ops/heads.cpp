#include "graph/onnx/ops/heads.h"

#include <cmath>

namespace plait::onnx {

std::int64_t head_count(Operation& op, std::string_view name) {
  const std::int64_t heads = op.integer(name);
  if (heads < 1) reject("'", name, "' must be positive");
  return heads;
}

Expr split_heads(Expr x, const Dim& heads) {
  if (x.rank() != 3) reject("an input has ", x.rank(), " axes, where 3 would do");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, ir::floor_div(x.size(2), heads)}),
                   {0, 2, 1, 3});
}

Expr join_heads(Expr x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Expr repeat_heads(Expr x, const Dim& heads) {
  if (x.size(1) == heads) return x;
  const Shape s = x.shape();
  const Expr copies = broadcast(reshape(x, {s[0], s[1], 1, s[2], s[3]}),
                                {s[0], s[1], ir::floor_div(heads, s[1]), s[2], s[3]});
  return reshape(copies, {s[0], heads, s[2], s[3]});
}

double score_scale(Expr& q, std::optional<double> given) {
  if (given) return *given;
  if (q.size(3).is_constant()) return 1 / std::sqrt(static_cast<double>(q.size(3).constant()));
  q = q / sqrt(size_value(q.builder(), q.size(3), q.dtype()));
  return 1;
}

Expr grouped_attention(Expr q, Expr k, Expr v, std::optional<Expr> bias, double scale,
                       bool selects) {
  const Dim heads = q.size(1);
  const Dim shared = k.size(1);
  const Dim group = ir::floor_div(heads, shared);
  const Dim queries = q.size(2);
  // The heads of a group become one with all their queries, so that no key is copied.
  std::vector<Expr> operands{q, k, v};
  if (heads != shared) operands[0] = reshape(q, {q.size(0), shared, group * queries, q.size(3)});
  if (bias && heads != shared) {
    if (bias->rank() > 4) reject("its mask has over 4 axes");
    const Shape s = joined(Shape(4 - bias->rank(), 1), bias->shape());
    const Dim distinct = s[1] == 1 ? 1 : shared;
    if (s[1] != 1 || s[2] != 1) {
      bias = reshape(broadcast(*bias, {s[0], s[1] == 1 ? group : heads, queries, s[3]}),
                     {s[0], distinct, group * queries, s[3]});
    }
  }
  if (bias) operands.push_back(*bias);
  ir::Attrs attrs{{"scale", scale}};
  if (selects) attrs.set({"selects", 1});
  return reshape(make(Op::attention, operands, attrs), {q.size(0), heads, queries, v.size(3)});
}

Expr rotated(Expr x, Expr cosines, Expr sines, bool interleaved, bool whole) {
  const Dim half = cosines.size(-1);
  const auto per_head = [&](Expr angles) {
    return widened(reshape(angles, {angles.size(0), 1, angles.size(1), half}));
  };
  cosines = per_head(cosines);
  sines = per_head(sines);
  const Dim width = half * 2;
  const Shape front = x.shape(0, 3);
  const Expr turning = widened(whole ? x : slice_axis(x, 3, 0, width));
  const auto turned = [&] {
    if (interleaved) {
      const Expr a = slice_axis(turning, 3, 0, half, 2);
      const Expr b = slice_axis(turning, 3, 1, half, 2);
      return concat({with_trailing_axes(cosines * a - sines * b, 1),
                     with_trailing_axes(sines * a + cosines * b, 1)},
                    4);
    }
    const Expr halves = reshape(turning, joined(front, {2, half}));
    const Shape row = joined(sines.shape(0, 3), {1, half});
    const Expr signed_sines = concat({reshape(-sines, row), reshape(sines, row)}, 3);
    return reshape(cosines, row) * halves + signed_sines * reversed(halves, 3);
  };
  const Expr y = cast(reshape(turned(), joined(front, {whole ? x.size(3) : width})), x.dtype());
  if (whole || width == x.size(3)) return y;
  return concat({y, slice_axis(x, 3, width, x.size(3) - width)}, 3);
}

}  // namespace plait::onnx
