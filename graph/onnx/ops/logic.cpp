// Comparisons, and operators on bits and truth values.
#include <array>
#include <limits>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

template <Op kOp>
Expr swapped(Operation& op) {
  return make(kOp, {right_operand(op), op.input(0)});
}

Expr test_nan(Operation& op) { return is_nan(op.input(0)); }

Expr test_infinity(Operation& op) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Expr x = op.input(0);
  const bool negative = op.flag("detect_negative", true);
  const bool positive = op.flag("detect_positive", true);
  if (!negative && !positive) return less(x, x);
  return equal(negative && positive ? abs(x) : x, x.scalar(positive ? kInfinity : -kInfinity));
}

Expr bit_shift(Operation& op) {
  const Expr x = op.input(0);
  const Expr amount = op.input(1);
  if (!op.has("direction")) reject("attribute 'direction' is missing");
  const Expr zero = x.scalar(0);
  const Expr bits = x.scalar(8.0 * static_cast<double>(ir::size_of(x.dtype())));
  const Expr in_range = less_equal(zero, amount) & less(amount, bits);
  const Expr factor = select(in_range, make(Op::pow, {x.scalar(2), amount}), zero);
  if (op.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return x * factor;
  // A division by 0 gives 0, so a negative number, shifted as its complement, ends at -1.
  if (ir::range_of(x.dtype()).lowest == 0) return x / factor;
  return select(less(x, zero), ~(~x / factor), x / factor);
}

Expr bit_cast(Operation& op) {
  return make(Op::bitcast, {op.input(0)}, {{"to", element_type(op.integer("to"))}});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"And", binary<Op::bit_and>},
    {"BitCast", bit_cast},
    {"BitShift", bit_shift},
    {"BitwiseAnd", directly<Op::bit_and>},
    {"BitwiseNot", directly<Op::bit_not>},
    {"BitwiseOr", directly<Op::bit_or>},
    {"BitwiseXor", directly<Op::bit_xor>},
    {"Equal", binary<Op::equal>},
    {"Greater", swapped<Op::less>},
    {"GreaterOrEqual", swapped<Op::less_equal>},
    {"IsInf", test_infinity},
    {"IsNaN", test_nan},
    {"Less", binary<Op::less>},
    {"LessOrEqual", directly<Op::less_equal>},
    {"Not", directly<Op::bit_not>},
    {"Or", binary<Op::bit_or>},
    {"Where", directly<Op::select>},
    {"Xor", binary<Op::bit_xor>},
});

}  // namespace

Family logic_operators() { return kOperators; }

}  // namespace plait::onnx
