#include <array>
#include <limits>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using Formula = Expr (*)(Expr, const Integers&);

/// `kMoved` is the opset in which the axes became an input.
template <Formula kFormula, int kMoved = 18>
Expr reduction(Operation& op) {
  const Expr x = op.input(0);
  Integers axes = checked_axes(op.integers("axes", kMoved, 1).value_or(Integers()), x.rank());
  if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  const Expr result = cast(kFormula(x, axes), x.dtype());
  return op.flag("keepdims", true) ? result : without_axes(result, axes);
}

Expr as_real(Expr x) { return ir::is_float(x.dtype()) ? widened(x) : cast(x, DType::f64); }

template <Op kOp>
Expr plain(Expr x, const Integers& axes) {
  return reduce(kOp, x, axes);
}

Expr sum(Expr x, const Integers& axes) { return reduce(Op::reduce_sum, x, axes); }
Expr sum_square(Expr x, const Integers& axes) { return sum(pow(widened(x), 2), axes); }
Expr l1(Expr x, const Integers& axes) { return sum(abs(x), axes); }
Expr l2(Expr x, const Integers& axes) { return sqrt(sum_square(as_real(x), axes)); }
Expr log_sum(Expr x, const Integers& axes) { return log(sum(as_real(x), axes)); }

Expr log_sum_exp(Expr input, const Integers& axes) {
  const Expr x = as_real(input);
  const Expr largest = reduce(Op::reduce_max, x, axes);
  const Expr finite = less(abs(largest), x.scalar(std::numeric_limits<double>::infinity()));
  const Expr shift = select(finite, largest, x.scalar(0));
  return log(sum(exp(x - shift), axes)) + shift;
}

template <bool kLeast>
Expr position(Operation& op) {
  const Expr x = op.input(0);
  const int axis = checked_axis(op.integer("axis", 0), x.rank());
  op.require(need::at_least(base::str("the size of axis ", axis), x.size(axis), 1));
  const Expr result =
      make(Op::arg_max, {widened(x)},
           {{"axis", axis}, {"least", kLeast}, {"last", op.flag("select_last_index")}});
  return op.flag("keepdims", true) ? result : without_axes(result, {axis});
}

template <Op kOp>
Expr global_pool(Operation& op) {
  const Expr x = op.input(0);
  return reduce(kOp, x, axis_range(2, x.rank()));
}

Expr global_lp_pool(Operation& op, Expr x) {
  const auto p = static_cast<double>(op.integer("p", 2));
  return pow(sum(pow(abs(x), p), axis_range(2, x.rank())), 1 / p);
}

template <Op kOp>
Expr cumulative(Operation& op) {
  Expr x = op.input(0);
  const Integers axes = op.integers_input(1, "axis");
  if (axes.size() != 1) reject("its input 'axis' must have one element");
  const int axis = checked_axis(axes[0], x.rank());
  const bool reverse = op.flag("reverse");
  if (reverse) x = reversed(x, axis);
  if (op.flag("exclusive")) {
    Shape before(x.rank(), 0);
    Shape after(x.rank(), 0);
    before[axis] = 1;
    after[axis] = -1;
    x = pad(x, before, after, "constant", x.scalar(kOp == Op::cumprod ? 1 : 0));
  }
  x = make(kOp, {x}, {{"axis", axis}});
  return reverse ? reversed(x, axis) : x;
}

Expr log_cumsum_exp(Operation& op) {
  const Expr x = op.input(0);
  return make(Op::log_cumsum_exp, {x}, {{"axis", checked_axis(op.integer("axis", 0), x.rank())}});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ArgMax", position<false>},
    {"ArgMin", position<true>},
    {"CumProd", cumulative<Op::cumprod>},
    {"CumSum", cumulative<Op::cumsum>},
    {"GlobalAveragePool", global_pool<Op::reduce_mean>},
    {"GlobalLpPool", in_wide_type<global_lp_pool>},
    {"GlobalMaxPool", global_pool<Op::reduce_max>},
    {"LogCumSumExp", log_cumsum_exp},
    {"ReduceL1", reduction<l1>},
    {"ReduceL2", reduction<l2>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<plain<Op::reduce_max>>},
    {"ReduceMean", reduction<plain<Op::reduce_mean>>},
    {"ReduceMin", reduction<plain<Op::reduce_min>>},
    {"ReduceProd", reduction<plain<Op::reduce_prod>>},
    {"ReduceSum", reduction<sum, 13>},
    {"ReduceSumSquare", reduction<sum_square>},
});

}  // namespace

Family reduction_operators() { return kOperators; }

}  // namespace plait::onnx
