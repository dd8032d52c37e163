#include <algorithm>
#include <array>
#include <cmath>

#include "base/fault.h"
#include "kernels/reference/arithmetic.h"
#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

using ir::Op;

// Rows are widened a piece at a time, so that a large tensor needs no wide copy.
constexpr std::int64_t kPiece = 256;

/// The same stretch of each operand. Results replace the first.
template <class Wide>
struct Piece {
  template <class Function>
  void map(Function function) {
    for (std::size_t i = 0; i < size; ++i) {
      if constexpr (std::is_invocable_v<Function, Wide>) {
        operands[0][i] = function(operands[0][i]);
      } else if constexpr (std::is_invocable_v<Function, Wide, Wide>) {
        operands[0][i] = function(operands[0][i], operands[1][i]);
      } else {
        operands[0][i] = function(operands[0][i], operands[1][i], operands[2][i]);
      }
    }
  }

  std::span<Wide> operand(std::size_t index) { return {operands[index].data(), size}; }

  std::array<std::array<Wide, kPiece>, 3> operands;
  std::size_t size;
};

template <class Integer>
Integer power(Integer base, Integer exponent) {
  if constexpr (std::is_signed_v<Integer>) {
    // 1 / base^n truncates to 0 unless the base is 1 or -1.
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  }
  Integer result = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) {
    if (exponent % 2 == 1) result = times(result, base);
  }
  return result;
}

template <class T>
void apply_to_integers(const ir::Call& call, Piece<T>& piece) {
  switch (call.op) {
    case Op::abs:
      return piece.map([](T a) { return a > 0 || std::is_unsigned_v<T> ? a : negated(a); });
    case Op::rem:
      return piece.map(
          [](T a, T b) { return b == 0 ? 0 : plus(a, negated(times(quotient(a, b), b))); });
    case Op::pow: return piece.map([](T a, T b) { return power(a, b); });
    case Op::bit_not:
      if (call.output.dtype == ir::DType::boolean) return piece.map([](T a) { return a == 0; });
      return piece.map([](T a) { return ~a; });
    case Op::bit_and: return piece.map([](T a, T b) { return a & b; });
    case Op::bit_or: return piece.map([](T a, T b) { return a | b; });
    case Op::bit_xor: return piece.map([](T a, T b) { return a ^ b; });
    default: base::fail(base::Code::internal, call.op, " has no reference kernel for integers");
  }
}

void apply_to_reals(Op op, Piece<double>& piece) {
  switch (op) {
    case Op::abs: return piece.map([](double a) { return std::abs(a); });
    case Op::floor: return piece.map([](double a) { return std::floor(a); });
    case Op::ceil: return piece.map([](double a) { return std::ceil(a); });
    case Op::round: return piece.map([](double a) { return std::nearbyint(a); });
    case Op::sqrt: return piece.map([](double a) { return std::sqrt(a); });
    case Op::exp: return piece.map([](double a) { return std::exp(a); });
    case Op::log: return piece.map([](double a) { return std::log(a); });
    case Op::sin: return piece.map([](double a) { return std::sin(a); });
    case Op::cos: return piece.map([](double a) { return std::cos(a); });
    case Op::atan: return piece.map([](double a) { return std::atan(a); });
    case Op::tanh: return piece.map([](double a) { return std::tanh(a); });
    case Op::erf: return piece.map([](double a) { return std::erf(a); });
    case Op::sigmoid: return piece.map([](double a) { return 1 / (1 + std::exp(-a)); });
    case Op::rem: return piece.map([](double a, double b) { return std::fmod(a, b); });
    case Op::pow: return piece.map([](double a, double b) { return std::pow(a, b); });
    default: base::fail(base::Code::internal, op, " has no reference kernel for real numbers");
  }
}

template <class T>
void apply(const ir::Call& call, Piece<T>& piece) {
  switch (call.op) {
    case Op::cast: return;
    case Op::neg: return piece.map([](T a) { return negated(a); });
    case Op::sign:
      return piece.map(
          [](T a) { return a == 0 || is_nan(a) ? a : static_cast<T>(a > 0 ? 1 : -1); });
    case Op::relu: return piece.map([](T a) { return larger(T{0}, a); });
    case Op::add: return piece.map([](T a, T b) { return plus(a, b); });
    case Op::sub: return piece.map([](T a, T b) { return plus(a, negated(b)); });
    case Op::mul: return piece.map([](T a, T b) { return times(a, b); });
    case Op::div: return piece.map([](T a, T b) { return quotient(a, b); });
    case Op::min: return piece.map([](T a, T b) { return smaller(a, b); });
    case Op::max: return piece.map([](T a, T b) { return larger(a, b); });
    case Op::equal: return piece.map([](T a, T b) { return a == b; });
    case Op::less: return piece.map([](T a, T b) { return a < b; });
    case Op::less_equal: return piece.map([](T a, T b) { return a <= b; });
    case Op::select: return piece.map([](T condition, T a, T b) { return condition != 0 ? a : b; });
    default:
      if constexpr (std::is_integral_v<T>) {
        apply_to_integers(call, piece);
      } else {
        apply_to_reals(call.op, piece);
      }
  }
}

}  // namespace

void elementwise(const ir::Call& call) {
  std::vector<Integers> strides;
  for (const ir::ConstView& input : call.inputs) {
    strides.push_back(broadcast_strides(input.extents, call.output.extents.size()));
  }
  Rows rows(call.output.extents, strides);
  with_wide_type(call.inputs.back().dtype, [&]<class Wide>() {
    Piece<Wide> piece;
    std::int64_t written = 0;
    do {
      for (std::int64_t done = 0; done < rows.length(); done += kPiece) {
        piece.size = std::min(kPiece, rows.length() - done);
        for (std::size_t i = 0; i < call.inputs.size(); ++i) {
          load(call.inputs[i], rows.start(i) + done * rows.step(i), rows.step(i), piece.operand(i));
        }
        apply(call, piece);
        store<Wide>(piece.operand(0), call.output, written);
        written += piece.size;
      }
    } while (rows.next());
  });
}

}  // namespace plait::reference
