// The composites that find or follow indices.
#include <limits>

#include "graph/ir/expansions.h"

namespace plait::ir::expr {

Expr expand_arg_max(Expr x, const Attrs& attrs) {
  const auto axis = static_cast<int>(attrs.integer("axis"));
  const bool last = attrs.flag("last");
  Expr found = equal(x, reduce(attrs.flag("least") ? Op::reduce_min : Op::reduce_max, x, {axis}));
  if (is_float(x.dtype())) found = found | is_nan(x);
  // A position is stored for each element, so a short type halves the memory.
  const bool is_short = always_at_most(x.size(axis), std::numeric_limits<std::int32_t>::max());
  const DType dtype = is_short ? DType::i32 : DType::i64;
  const Expr positions = cast(iota(x.builder(), x.size(axis), x.rank() - axis - 1), dtype);
  const Expr nowhere = size_value(x.builder(), last ? 0 : x.size(axis), dtype);
  const Expr best =
      reduce(last ? Op::reduce_max : Op::reduce_min, select(found, positions, nowhere), {axis});
  return cast(best, DType::i64);
}

Expr expand_gather_elements(Expr x, Expr indices, const Attrs& attrs) {
  const auto axis = static_cast<int>(attrs.integer("axis"));
  return gather(flattened(x), element_positions(x, indices, axis), 0);
}

Expr expand_compress(Expr x, Expr mask, const Attrs& attrs) {
  const Expr positions = make(Op::nonzero, {mask}, {{"count", attrs.dims("count")}});
  return gather(x, flattened(positions), static_cast<int>(attrs.integer("axis")));
}

}  // namespace plait::ir::expr
