// Pack and Unpack: changes of base along an axis, by way of single bits.
#include <array>
#include <bit>
#include <limits>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/table.h"
#include "graph/onnx/tensors.h"

namespace plait::onnx {
namespace {

/// Numbers of `length` digits, the least significant first.
struct Numeral {
  std::int64_t radix;
  std::int64_t length;
};

/// How codes are grouped, and the bits that a group takes.
struct Grouping {
  Numeral codes;
  Numeral bits;
};

Grouping grouping_of(Operation& op) {
  if (op.has("bits")) {
    const std::int64_t bits = op.integer("bits");
    if (bits < 1 || bits > 8) reject("'bits' must be from 1 to 8");
    return {{std::int64_t{1} << bits, 1}, {2, bits}};
  }
  const Numeral codes{op.integer("radix"), op.integer("group_size")};
  if (codes.radix < 2 || codes.radix > 256 || codes.length < 1) {
    reject("'radix' must be from 2 to 256, and 'group_size' positive");
  }
  std::int64_t count = 1;
  for (std::int64_t i = 0; i < codes.length; ++i) {
    if (count > std::numeric_limits<std::int64_t>::max() / codes.radix) {
      reject("a group does not fit in 63 bits");
    }
    count *= codes.radix;
  }
  return {codes, {2, std::bit_width(static_cast<std::uint64_t>(count - 1))}};
}

Numeral word_of(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32) reject("its words must be u8 or u32");
  return {2, ir::bits_of(dtype)};
}

Expr place_values(ir::Builder& builder, const Numeral& numeral) {
  return make(Op::pow, {size_value(builder, numeral.radix), iota(builder, numeral.length)});
}

/// The first `count` numbers whose digits are the last axis, followed by zeros.
Expr from_digits(Expr digits, const Numeral& numeral, const Dim& count) {
  const Shape front = digits.shape(0, digits.rank() - 1);
  const Shape after = joined(Shape(front.size(), 0), {count * numeral.length - digits.size(-1)});
  const Expr whole = pad(digits, Shape(digits.rank(), 0), after, "constant", digits.scalar(0));
  const Expr terms = reshape(whole, joined(front, {count, numeral.length})) *
                     place_values(digits.builder(), numeral);
  return reshape(reduce(Op::reduce_sum, terms, {digits.rank()}), joined(front, {count}));
}

Expr to_digits(Expr x, const Numeral& numeral) {
  const Expr shifted = with_trailing_axes(x, 1) / place_values(x.builder(), numeral);
  return reshape(make(Op::rem, {shifted, size_value(x.builder(), numeral.radix)}),
                 joined(x.shape(0, x.rank() - 1), {x.size(-1) * numeral.length}));
}

Expr pack(Operation& op) {
  const auto [codes, bits] = grouping_of(op);
  const DType dtype = element_type(op.integer("output_type", 2));
  const Numeral word = word_of(dtype);
  const int axis = checked_axis(op.integer("axis", -1), op.input(0).rank());
  const Expr x = cast(move_axis(op.input(0), axis, -1), DType::i64);
  const Expr stream =
      to_digits(from_digits(x, codes, ir::ceil_div(x.size(-1), codes.length)), bits);
  const Expr words = from_digits(stream, word, ir::ceil_div(stream.size(-1), word.length));
  return move_axis(cast(words, dtype), -1, axis);
}

Expr unpack(Operation& op) {
  const auto [codes, bits] = grouping_of(op);
  const Numeral word = word_of(op.input(0).dtype());
  const int axis = checked_axis(op.integer("axis", -1), op.input(0).rank());
  const Expr x = cast(move_axis(op.input(0), axis, -1), DType::i64);
  const Dim count = one_size(op, 1, "count");
  const Dim groups = ir::ceil_div(count, codes.length);
  op.require(need::axis("", axis, x.size(-1), ir::ceil_div(groups * bits.length, word.length)));
  const Expr all = to_digits(from_digits(to_digits(x, word), bits, groups), codes);
  return move_axis(cast(slice_axis(all, -1, 0, count), DType::u8), -1, axis);
}

constexpr auto kOperators = std::to_array<Operator>({{"Pack", pack}, {"Unpack", unpack}});

}  // namespace

Family packing_operators() { return kOperators; }

}  // namespace plait::onnx
