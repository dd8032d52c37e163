#include "graph/onnx/ops/lookup.h"

#include <bit>
#include <cmath>

#include "graph/onnx/ops/formulas.h"

namespace plait::onnx {
namespace {

/// The bits of no number.
constexpr std::int64_t kNanKey = -1;

}  // namespace

Lookup::Lookup(ir::Builder& builder, const Table& table)
    : size_(static_cast<std::int64_t>(std::bit_ceil(table.size()))),
      keys_(column(builder, table, true)),
      values_(column(builder, table, false)) {}

Expr Lookup::operator()(Expr keys) const {
  Expr at = keys.scalar(0);
  for (std::int64_t step = size_ / 2; step > 0; step /= 2) {
    const Expr next = at + static_cast<double>(step);
    at = select(less_equal(gather(keys_, next, 0), keys), next, at);
  }
  return select(equal(gather(keys_, at, 0), keys), gather(values_, at, 0), keys.scalar(0));
}

/// The last entry repeats, up to a power of 2.
Expr Lookup::column(ir::Builder& builder, const Table& table, bool of_keys) const {
  Integers entries;
  for (const auto& [key, value] : table) entries.push_back(of_keys ? key : value);
  entries.resize(size_, entries.empty() ? 0 : entries.back());
  return integer_list(builder, entries);
}

Expr as_keys(Expr x) {
  if (!ir::is_float(x.dtype())) return cast(x, DType::i64);
  const Expr bits = make(Op::bitcast, {cast(x, DType::f64)}, {{"to", DType::i64}});
  return select(is_nan(x), bits.scalar(kNanKey),
                select(equal(x, x.scalar(0)), bits.scalar(0), bits));
}

Integers keys_of(Expr list) {
  const ir::Value& value = list.builder().graph().values[list.id()];
  Integers keys(ir::product(list.shape()).constant());
  for (std::int64_t i = 0; i < std::ssize(keys); ++i) {
    if (!ir::is_float(list.dtype())) {
      keys[i] = ir::load_integer(list.dtype(), value.data.get(), i);
    } else if (const double real = ir::load_real(list.dtype(), value.data.get(), i); real != 0) {
      keys[i] = std::isnan(real) ? kNanKey : std::bit_cast<std::int64_t>(real);
    }
  }
  return keys;
}

Expr positions_in(Expr list, Expr x) {
  const auto kind = [](DType dtype) {
    return std::pair(dtype == DType::string, ir::is_float(dtype));
  };
  if (kind(list.dtype()) != kind(x.dtype()))
    reject("its input holds ", x.dtype(), ", but its keys are ", list.dtype());
  Lookup::Table table;
  std::int64_t position = 0;
  for (const std::int64_t key : keys_of(list)) table[key] = ++position;
  return Lookup(x.builder(), table)(as_keys(x));
}

}  // namespace plait::onnx
