#include "kernels/gpu/elements.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/fault.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;
using ir::Op;

/// Patterns for reals and for integers. A, B and C are the operands, T is their type, U the
/// unsigned type in which they wrap, F the suffix of a literal, and I infinity.
struct Formulas {
  Op op;
  std::string_view real;
  std::string_view integer = real;
};

constexpr std::array kFormulas{
    Formulas{Op::neg, "-A", "(T)(0 - (U)A)"},
    Formulas{Op::abs, "fabs(A)", "A > 0 ? A : (T)(0 - (U)A)"},
    Formulas{Op::sign, "A > 0 ? (T)1 : A < 0 ? (T)-1 : A"},
    Formulas{Op::relu, "A < 0 ? (T)0 : A"},
    Formulas{Op::floor, "floor(A)"},
    Formulas{Op::ceil, "ceil(A)"},
    Formulas{Op::round, "rint(A)"},
    Formulas{Op::sqrt, "sqrt(A)"},
    Formulas{Op::exp, "exp(A)"},
    Formulas{Op::log, "log(A)"},
    Formulas{Op::sin, "sin(A)"},
    Formulas{Op::cos, "cos(A)"},
    Formulas{Op::atan, "atan(A)"},
    Formulas{Op::tanh, "tanh(A)"},
    Formulas{Op::erf, "erf(A)"},
    Formulas{Op::sigmoid, "1 / (1 + exp(-A))"},
    Formulas{Op::gelu, "0.5F * A * (1 + erf(A * 0.70710678118654752F))"},
    Formulas{Op::bit_not, "(T)~A"},
    Formulas{Op::add, "A + B", "(T)((U)A + (U)B)"},
    Formulas{Op::sub, "A - B", "(T)((U)A - (U)B)"},
    Formulas{Op::mul, "A * B", "(T)((U)A * (U)B)"},
    // Dividing the lowest integer by -1 traps.
    Formulas{Op::div, "A / B", "B == 0 ? (T)0 : B == -1 ? (T)(0 - (U)A) : (T)(A / B)"},
    Formulas{Op::rem, "fmod(A, B)", "B == 0 || B == -1 ? (T)0 : (T)(A % B)"},
    Formulas{Op::pow, "pow(A, B)", "B >= 0 || A == 1 || A == -1 ? (T)power((u64)A, (u64)B) : (T)0"},
    Formulas{Op::min, "A < B || A != A ? A : B", "B < A ? B : A"},
    Formulas{Op::max, "A > B || A != A ? A : B", "B > A ? B : A"},
    Formulas{Op::bit_and, "(T)(A & B)"},
    Formulas{Op::bit_or, "(T)(A | B)"},
    Formulas{Op::bit_xor, "(T)(A ^ B)"},
    Formulas{Op::equal, "A == B"},
    Formulas{Op::less, "A < B"},
    Formulas{Op::less_equal, "A <= B"},
    Formulas{Op::select, "A ? B : C"},
    Formulas{Op::log_cumsum_exp,
             "A != A || B != B ? A + B : fabs(fmax(A, B)) == I ? fmax(A, B) : "
             "fmax(A, B) + log1p(exp(-fabs(A - B)))"},
};

std::string_view pattern_of(Op op, DType dtype, int variant) {
  // As a sigmoid, since a device's tanh need not reach -1.
  if (op == Op::gelu && variant != 0)
    return "A / (1 + exp(-1.5957691216057308F * (A + 0.044715F * (A * A * A))))";
  if (op == Op::pow && variant != 0) return variant == 2 ? "A * A" : "A * A * A";
  if (op == Op::bit_not && dtype == DType::boolean) return "A == 0";
  // Intel's compiler 22.43 aborts on x | x for a truth value.
  if (op == Op::bit_or && dtype == DType::boolean) return "A || B";
  if (!ir::is_float(dtype) && !is_signed_integer(dtype)) {
    if (op == Op::abs) return "A";
    if (op == Op::div) return "B == 0 ? (T)0 : (T)(A / B)";
    if (op == Op::rem) return "B == 0 ? (T)0 : (T)(A % B)";
    if (op == Op::pow) return "(T)power(A, B)";
  }
  const auto found = std::ranges::find(kFormulas, op, &Formulas::op);
  if (found == kFormulas.end()) base::fail(base::Code::internal, op, " has no formula");
  return ir::is_float(dtype) ? found->real : found->integer;
}

bool is_short_integer(DType dtype) { return ir::is_integer(dtype) && ir::bits_of(dtype) < 8; }

}  // namespace

DType bits_type(DType dtype) {
  const std::size_t size = ir::size_of(dtype);
  return size == 1 ? DType::u8 : size == 2 ? DType::u16 : size == 4 ? DType::u32 : DType::u64;
}

std::string_view stored_type(DType dtype) {
  const bool is_native = dtype < DType::bf16 && dtype != DType::f16 && dtype != DType::boolean &&
                         dtype != DType::string;
  return ir::name_of(is_native ? dtype : bits_type(dtype));
}

std::string_view value_type(DType dtype) {
  if (dtype == DType::f16 || dtype == DType::bf16) return "f32";
  return dtype == DType::i4 || dtype == DType::i2 ? "i8" : stored_type(dtype);
}

bool is_signed_integer(DType dtype) { return ir::name_of(dtype).starts_with('i'); }

DType sum_type(DType dtype) {
  if (ir::is_float(dtype)) return dtype == DType::f64 ? dtype : DType::f32;
  return is_signed_integer(dtype) ? DType::i64 : DType::u64;
}

std::string loaded(DType dtype, std::string_view element) {
  if (dtype == DType::f16) return str("f32_of_half(", element, ")");
  if (dtype == DType::bf16) return str("f32_of_bits((u32)", element, " << 16)");
  if (dtype == DType::boolean) return str("(u8)(", element, " != 0)");
  if (!is_short_integer(dtype)) return std::string(element);
  const int values = 1 << ir::bits_of(dtype);
  const int sign = is_signed_integer(dtype) ? values / 2 : 0;
  return str("(", value_type(dtype), ")(((", element, " & ", values - 1, ") ^ ", sign, ") - ", sign,
             ")");
}

std::string stored(DType dtype, std::string_view value) {
  if (dtype == DType::f16) return str("half_of_f32(", value, ")");
  if (dtype == DType::bf16) return str("bf16_of_f32(", value, ")");
  if (is_short_integer(dtype))
    return str("(u8)(", value, " & ", (1 << ir::bits_of(dtype)) - 1, ")");
  return str("(", stored_type(dtype), ")", value);
}

std::string rounded(DType dtype, std::string_view value) {
  return loaded(dtype, stored(dtype, value));
}

std::string from_bits(DType dtype, std::string_view bits) {
  if (dtype == DType::f32) return str("f32_of_bits((u32)", bits, ")");
  if (dtype == DType::f64) return str("f64_of_bits(", bits, ")");
  return loaded(dtype, str("(", stored_type(dtype), ")", bits));
}

std::string extreme(DType dtype, int sign) {
  const std::string type = str("(", value_type(dtype), ")");
  if (ir::is_float(dtype)) return str(type, sign < 0 ? "-" : "", "INFINITY");
  const int bits = dtype == DType::boolean ? 1 : ir::bits_of(dtype);
  const std::uint64_t ones = ~std::uint64_t{0} >> (64 - bits);
  if (!is_signed_integer(dtype)) return str(type, sign > 0 ? ones : 0, "UL");
  return sign > 0 ? str(type, ones >> 1, "L") : str(type, "(-", ones >> 1, "L - 1)");
}

std::string converted(DType from, DType to, std::string_view value) {
  if (to == DType::boolean) return str("(", value, " != 0)");
  if (from == DType::f64 && to == DType::f16) return str("odd_f32(", value, ")");
  const std::string plain = str("(", value_type(to), ")", value);
  if (!ir::is_float(from) || ir::is_float(to)) return plain;
  const std::string real = str("(", value_type(from), ")");
  const std::string low = extreme(to, -1);
  const std::string high = extreme(to, 1);
  return str("(", value, " != ", value, " ? 0 : ", value, " <= ", real, low, " ? ", low, " : ",
             value, " >= ", real, high, " ? ", high, " : ", plain, ")");
}

std::string applied(Op op, DType dtype, std::span<const std::string> operands, int variant) {
  std::string text = "(";
  for (const char letter : pattern_of(op, dtype, variant)) {
    switch (letter) {
      case 'A':
      case 'B':
      case 'C': text += operands[letter - 'A']; break;
      case 'T': text += value_type(dtype); break;
      case 'U': text += ir::size_of(dtype) == 8 ? "u64" : "u32"; break;
      case 'F': text += dtype == DType::f64 ? "" : "f"; break;
      case 'I': text += "INFINITY"; break;
      default: text += letter;
    }
  }
  return text + ")";
}

std::string combination(Op op, DType dtype) {
  return applied(op, dtype, std::array<std::string, 2>{"(a)", "(b)"});
}

}  // namespace plait::gpu::kernels
