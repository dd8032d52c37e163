// Defines `plain_routine`. dispatch_loops.cpp reads this file once for each target.

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/cpu/elementwise/routines.h"
#include "kernels/cpu/elementwise/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// A bool is a byte in memory, where anything but 0 is true.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class T>
T element(const void* array, std::int64_t index) {
  return static_cast<T>(static_cast<const Stored<T>*>(array)[index]);
}

template <class T, class Function>
ChainRoutine unary(Function /*function*/) {
  return [](const void* a, const void* /*b*/, const void* /*c*/, void* result, std::int64_t count)
             HWY_ATTR {
               auto* to = static_cast<Stored<std::invoke_result_t<Function, T>>*>(result);
               for (std::int64_t i = 0; i < count; ++i) to[i] = Function()(element<T>(a, i));
             };
}

template <class T, class Function>
ChainRoutine binary(Function /*function*/) {
  return [](const void* a, const void* b, const void* /*c*/, void* result, std::int64_t count)
             HWY_ATTR {
               auto* to = static_cast<Stored<std::invoke_result_t<Function, T, T>>*>(result);
               for (std::int64_t i = 0; i < count; ++i)
                 to[i] = Function()(element<T>(a, i), element<T>(b, i));
             };
}

template <class T>
void select(const void* conditions, const void* if_true, const void* if_false, void* result,
            std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const T yes = element<T>(if_true, i);
    const T no = element<T>(if_false, i);
    static_cast<Stored<T>*>(result)[i] = element<bool>(conditions, i) ? yes : no;
  }
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

template <class T>
ChainRoutine cast_routine(ChainType to) {
  switch (to) {
    case ChainType::f32: return unary<T>([](T a) { return converted<float>(a); });
    case ChainType::f64: return unary<T>([](T a) { return converted<double>(a); });
    case ChainType::i32: return unary<T>([](T a) { return converted<std::int32_t>(a); });
    case ChainType::i64: return unary<T>([](T a) { return converted<std::int64_t>(a); });
    case ChainType::u8: return unary<T>([](T a) { return converted<std::uint8_t>(a); });
    case ChainType::i8: return unary<T>([](T a) { return converted<std::int8_t>(a); });
    case ChainType::boolean: return unary<T>([](T a) { return converted<bool>(a); });
    default: return nullptr;
  }
}

template <class T>
ChainRoutine real_routine(ChainOp op) {
  switch (op) {
    case ChainOp::rem: return binary<T>([](T a, T b) { return std::fmod(a, b); });
    case ChainOp::pow: return binary<T>([](T a, T b) { return std::pow(a, b); });
    case ChainOp::sin: return unary<T>([](T a) { return std::sin(a); });
    case ChainOp::cos: return unary<T>([](T a) { return std::cos(a); });
    case ChainOp::div: return binary<T>([](T a, T b) { return a / b; });
    case ChainOp::abs: return unary<T>([](T a) { return std::abs(a); });
    case ChainOp::floor: return unary<T>([](T a) { return std::floor(a); });
    case ChainOp::ceil: return unary<T>([](T a) { return std::ceil(a); });
    default: return nullptr;
  }
}

template <class T>
T negated(T a) {
  return static_cast<T>(-wrapping(a));
}

template <class T>
ChainRoutine integer_routine(ChainOp op) {
  switch (op) {
    // Dividing the lowest integer by -1 traps.
    case ChainOp::div:
      return binary<T>([](T a, T b) -> T {
        if constexpr (sizeof(T) == 1) {
          // Exact, and unlike the division of integers it has a vector form.
          const float quotient = static_cast<float>(a) / static_cast<float>(b == 0 ? 1 : b);
          return b == 0 ? 0 : static_cast<T>(static_cast<int>(quotient));
        } else {
          if (b == -1) return negated(a);
          return b == 0 ? 0 : a / b;
        }
      });
    case ChainOp::rem:
      return binary<T>([](T a, T b) -> T { return b == 0 || std::cmp_equal(b, -1) ? 0 : a % b; });
    case ChainOp::abs: return unary<T>([](T a) { return a < 0 ? negated(a) : a; });
    default: return nullptr;
  }
}

template <class T>
ChainRoutine number_routine(ChainOp op) {
  switch (op) {
    case ChainOp::add: return binary<T>([](T a, T b) { return plus(a, b); });
    case ChainOp::sub: return binary<T>([](T a, T b) { return plus(a, negated(b)); });
    case ChainOp::mul: return binary<T>([](T a, T b) { return times(a, b); });
    case ChainOp::min: return binary<T>([](T a, T b) { return smaller(a, b); });
    case ChainOp::max: return binary<T>([](T a, T b) { return larger(a, b); });
    case ChainOp::less: return binary<T>([](T a, T b) { return a < b; });
    case ChainOp::less_equal: return binary<T>([](T a, T b) { return a <= b; });
    case ChainOp::neg: return unary<T>([](T a) { return negated(a); });
    case ChainOp::relu: return unary<T>([](T a) { return larger<T>(0, a); });
    case ChainOp::sign:
      return unary<T>(
          [](T a) { return a == 0 || std::isnan(a) ? a : static_cast<T>(a > 0 ? 1 : -1); });
    default:
      if constexpr (std::is_integral_v<T>) {
        return integer_routine<T>(op);
      } else {
        return real_routine<T>(op);
      }
  }
}

template <class T>
ChainRoutine routine_for(const ChainStep& step) {
  if (step.op == ChainOp::cast) return cast_routine<T>(step.to);
  if (step.op == ChainOp::select) return select<T>;
  if (step.op == ChainOp::equal) return binary<T>([](T a, T b) { return a == b; });
  if constexpr (std::is_integral_v<T>) {
    if (step.op == ChainOp::bit_and) return binary<T>([](T a, T b) -> T { return a & b; });
    if (step.op == ChainOp::bit_or) return binary<T>([](T a, T b) -> T { return a | b; });
    if (step.op == ChainOp::bit_xor) return binary<T>([](T a, T b) -> T { return a ^ b; });
    if (step.op == ChainOp::bit_not)
      return unary<T>([](T a) -> T { return a ^ static_cast<T>(-1); });
  }
  if constexpr (std::is_same_v<T, bool>) {
    return nullptr;
  } else {
    return number_routine<T>(step.op);
  }
}

ChainRoutine find_plain_routine(const ChainStep& step) {
  switch (step.from) {
    case ChainType::f32: return routine_for<float>(step);
    case ChainType::f64: return routine_for<double>(step);
    case ChainType::i32: return routine_for<std::int32_t>(step);
    case ChainType::i64: return routine_for<std::int64_t>(step);
    case ChainType::u8: return routine_for<std::uint8_t>(step);
    case ChainType::i8: return routine_for<std::int8_t>(step);
    case ChainType::boolean: return routine_for<bool>(step);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_plain_routine);

ChainRoutine plain_routine(const ChainStep& step) {
  return HWY_DYNAMIC_DISPATCH(find_plain_routine)(step);
}

}  // namespace plait::cpu
#endif
