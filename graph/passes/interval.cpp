#include "graph/passes/interval.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace plait::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Interval spanning(std::initializer_list<double> ends, bool is_whole) {
  if (std::ranges::any_of(ends, [](double end) { return std::isnan(end); })) return {};
  return {std::min(ends), std::max(ends), is_whole};
}

Interval truth(bool always, bool never) { return {always ? 1.0 : 0.0, never ? 0.0 : 1.0, true}; }
bool is_true(const Interval& x) { return x.lowest > 0 || x.highest < 0; }
bool is_false(const Interval& x) { return x.is_within(0, 0); }

Interval sum(const Interval& a, const Interval& b) {
  // Opposite infinities give NaN.
  if (std::isnan(a.lowest + b.highest) || std::isnan(a.highest + b.lowest)) return {};
  return {a.lowest + b.lowest, a.highest + b.highest, a.is_whole && b.is_whole};
}

Interval product(const Interval& a, const Interval& b) {
  if (!std::isfinite(a.size() * b.size())) return {};
  return spanning(
      {a.lowest * b.lowest, a.lowest * b.highest, a.highest * b.lowest, a.highest * b.highest},
      a.is_whole && b.is_whole);
}

Interval negated(const Interval& x) { return {-x.highest, -x.lowest, x.is_whole}; }

Interval logical(Op op, const Interval& a, const Interval& b) {
  if (op == Op::bit_not) return truth(is_false(a), is_true(a));
  if (op == Op::bit_and) return truth(is_true(a) && is_true(b), is_false(a) || is_false(b));
  if (op == Op::bit_or) return truth(is_true(a) || is_true(b), is_false(a) && is_false(b));
  return truth(false, false);
}

/// For operands that are never NaN.
Interval arithmetic(Op op, DType dtype, const Interval& a, const Interval& b) {
  const bool is_whole = a.is_whole && b.is_whole;
  const bool is_finite = std::isfinite(a.size());
  switch (op) {
    case Op::add: return sum(a, b);
    case Op::sub: return sum(a, negated(b));
    case Op::mul: return product(a, b);
    case Op::div:
      return is_float(dtype) && is_true(b) ? product(a, {1 / b.highest, 1 / b.lowest}) : Interval();
    case Op::neg: return negated(a);
    case Op::abs: return {0, a.size(), a.is_whole};
    case Op::relu: return {std::max(a.lowest, 0.0), std::max(a.highest, 0.0), a.is_whole};
    case Op::min: return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest), is_whole};
    case Op::max: return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest), is_whole};
    case Op::floor:
    case Op::ceil:
    case Op::round: return {std::floor(a.lowest), std::ceil(a.highest), true};
    case Op::cast:
      return is_float(dtype) ? a : Interval{std::trunc(a.lowest), std::trunc(a.highest), true};
    case Op::sqrt: return spanning({std::sqrt(a.lowest), std::sqrt(a.highest)}, false);
    case Op::exp: return {0, 2 * std::exp(a.highest)};
    case Op::sigmoid: return {0, 1};
    case Op::sign:
    case Op::tanh:
    case Op::erf: return Interval::up_to(1);
    case Op::sin:
    case Op::cos: return is_finite ? Interval::up_to(2) : Interval();
    case Op::gelu: return is_finite ? Interval::up_to(a.size()) : Interval();
    default: return {};
  }
}

/// Rounds in the direction of `towards`.
double to_f32(double x, double towards) {
  const auto nearest = static_cast<float>(x);
  const bool is_short = towards < x ? nearest > x : nearest < x;
  return is_short ? std::nextafter(nearest, static_cast<float>(towards)) : nearest;
}

}  // namespace

double Interval::size() const {
  return is_known() ? std::max(-lowest, highest) : std::numeric_limits<double>::quiet_NaN();
}

Interval Interval::of_type(DType dtype) {
  if (dtype == DType::boolean) return truth(false, false);
  return is_integer(dtype) ? Interval{range_of(dtype).lowest, range_of(dtype).highest, true}
                           : Interval();
}

Interval Interval::of_constant(const Graph& graph, ValueId id) {
  constexpr std::int64_t kFew = 1 << 14;
  const auto& [type, data, producer] = graph.values[id];
  const std::int64_t count = element_count(graph.extents(id));
  if (type.dtype == DType::string || count == 0) return of_type(type.dtype);
  if (count > kFew && size_of(type.dtype) == 1) return of_type(type.dtype);
  if (count > kFew && type.dtype == DType::f32) {
    // The bits of sizes sort as the sizes do, with NaN last.
    std::int32_t largest = 0;
    for (const float element : std::span(reinterpret_cast<const float*>(data.get()), count))
      largest = std::max(largest, std::bit_cast<std::int32_t>(element) & 0x7FFFFFFF);
    return up_to(std::bit_cast<float>(largest));
  }
  Interval all{kInfinity, -kInfinity, true};
  for (std::int64_t i = 0; i < count; ++i) {
    const double element = load_real(type.dtype, data.get(), i);
    if (std::isnan(element)) return {};
    all = {std::min(all.lowest, element), std::max(all.highest, element),
           all.is_whole && element == std::floor(element)};
  }
  return all;
}

Interval hull(const Interval& a, const Interval& b) {
  return spanning({a.lowest, a.highest, b.lowest, b.highest}, a.is_whole && b.is_whole);
}

Interval stored_as(DType dtype, Interval x) {
  if (dtype == DType::boolean) return truth(is_true(x), is_false(x));
  if (dtype == DType::string) return {};
  const auto [lowest, highest] = range_of(dtype);
  // Beyond 2⁵³ a double no longer tells whole numbers apart.
  if (is_integer(dtype))
    return x.is_within(lowest, highest) && x.size() < 0x1p53 ? x : Interval::of_type(dtype);
  if (size_of(dtype) < 4 || !x.is_known()) return {};
  if (x.lowest < lowest) x.lowest = -kInfinity;
  if (x.highest > highest) x.highest = kInfinity;
  if (dtype == DType::f32) {
    x.lowest = to_f32(std::min(x.lowest, highest), -kInfinity);
    x.highest = to_f32(std::max(x.highest, lowest), kInfinity);
  }
  return x;
}

Interval elementwise_interval(Op op, DType dtype, std::span<const Interval> operands) {
  const Interval& a = operands.front();
  const Interval& b = operands.back();
  switch (op) {
    case Op::select: return is_true(a) ? operands[1] : is_false(a) ? b : hull(operands[1], b);
    case Op::less: return truth(a.highest < b.lowest, a.lowest >= b.highest);
    case Op::less_equal: return truth(a.highest <= b.lowest, a.lowest > b.highest);
    case Op::equal:
      return truth(a.is_within(b.highest, b.lowest), a.lowest > b.highest || a.highest < b.lowest);
    default: break;
  }
  if (dtype == DType::boolean && op != Op::cast) return logical(op, a, b);
  if (dtype == DType::boolean || !a.is_known() || !b.is_known())
    return stored_as(dtype, op == Op::cast ? a : Interval());
  return stored_as(dtype, arithmetic(op, dtype, a, b));
}

}  // namespace plait::ir
