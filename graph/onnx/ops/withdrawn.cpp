// Operators that were experimental until opset 10 withdrew them, and that old files still have.
#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/movement.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr affine(Operation& op, Expr x) { return x * op.real("alpha", 1) + op.real("beta", 0); }

Expr scale(Operation& op, Expr x) { return x * op.real("scale", 1); }

Expr scaled_tanh(Operation& op, Expr x) { return tanh(x * op.real("beta")) * op.real("alpha"); }

Expr parametric_softplus(Operation& op, Expr x) {
  const Expr scaled = x * op.real("beta");
  return (make(Op::relu, {scaled}) + log1p(exp(-abs(scaled)))) * op.real("alpha");
}

Expr scale_image(Operation& op, Expr x) {
  if (x.rank() != 4) reject("its input must have 4 axes");
  if (!op.has("bias")) return scale(op, x);
  const Expr bias = real_list(op.builder(), op.reals("bias"), x.dtype());
  op.require_axis("its input", x, 1, bias.size(0));
  return scale(op, x) + with_trailing_axes(bias, 2);
}

Expr crop(Operation& op) {
  const Expr x = op.input(0);
  // Left, top, right and bottom.
  const Integers border = op.integers("border");
  const Integers size = op.integers("scale", Integers());
  if (x.rank() != 4 || border.size() != 4 || (!size.empty() && size.size() != 2))
    reject("it needs 4 axes, 4 borders and any 2 sizes");
  const Dim height = size.empty() ? x.size(2) - border[1] - border[3] : size[0];
  const Dim width = size.empty() ? x.size(3) - border[0] - border[2] : size[1];
  return slice_axis(slice_axis(x, 2, border[1], height), 3, border[0], width);
}

Expr dynamic_slice(Operation& op) { return slice_by_ranges(op, 1); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Affine", in_wide_type<affine>},
    {"Crop", crop},
    {"DynamicSlice", dynamic_slice},
    {"ImageScaler", in_wide_type<scale_image>},
    {"ParametricSoftplus", in_wide_type<parametric_softplus>},
    {"Scale", in_wide_type<scale>},
    {"ScaledTanh", in_wide_type<scaled_tanh>},
});

}  // namespace

Family withdrawn_operators() { return kOperators; }

}  // namespace plait::onnx
