// Conversions between element types.
#include "graph/onnx/ops/cast.h"

#include <array>

#include "graph/onnx/builder/sizes.h"
#include "graph/onnx/ops/strings.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

Expr clamped(Expr x, DType dtype) {
  const auto [lowest, highest] = ir::range_of(dtype);
  return min(max(x, x.scalar(lowest)), x.scalar(highest));
}

Expr to_power_of_two(Expr x, bool saturate, std::string_view mode) {
  const Expr inside = clamped(x, DType::f8e8m0);
  Expr power = cast(cast(inside, DType::f8e8m0), DType::f64);
  if (mode == "up") power = select(less(power, inside), power * 2, power);
  if (mode == "down") power = select(less(inside, power), power / 2, power);
  // 0 has no code, and so gives NaN.
  return cast(saturate ? power : select(equal(x, inside), power, x.scalar(0)), DType::f8e8m0);
}

Expr convert(Operation& op, DType dtype) {
  const bool saturate = op.flag("saturate", true);
  const std::string_view mode = op.choice("round_mode", {"up", "down", "nearest"});
  const Expr x = op.input(0);
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::string || dtype == DType::string) return convert_text(x, dtype);
  if (dtype == DType::f8e8m0) return to_power_of_two(cast(x, DType::f64), saturate, mode);
  if (ir::is_minifloat(dtype) && saturate) return saturating_cast(cast(x, DType::f64), dtype);
  // ONNX's own cases have real numbers wrap into these types, as integers do.
  if (ir::is_integer(dtype) && ir::bits_of(dtype) < 8) return cast(cast(x, DType::i64), dtype);
  const bool to_size = ir::is_float(x.dtype()) && (dtype == DType::i64 || dtype == DType::i32);
  if (const auto fractions = to_size ? fractions_of(x) : std::nullopt) {
    Shape sizes;
    for (const Fraction& fraction : *fractions) sizes.push_back(fraction.truncated());
    return {op.builder(), op.builder().dims(sizes, x.shape(), dtype)};
  }
  return cast(x, dtype);
}

Expr cast_to(Operation& op) { return convert(op, element_type(op.integer("to"))); }
Expr cast_like(Operation& op) { return convert(op, op.input(1).dtype()); }

constexpr auto kOperators = std::to_array<Operator>({
    {"Cast", cast_to},
    {"CastLike", cast_like},
});

}  // namespace

Expr saturating_cast(Expr x, DType dtype) { return cast(clamped(x, dtype), dtype); }

Family cast_operators() { return kOperators; }

}  // namespace plait::onnx
