#include <cmath>

#include "kernels/reference/arithmetic.h"
#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

using ir::Op;

/// Combines each input element, in row-major order, into the total that it belongs to.
template <class Wide, Wide (*kCombine)(Wide, Wide)>
std::vector<Wide> accumulate(const ir::Call& call, Wide identity) {
  const ir::ConstView& x = call.inputs[0];
  std::vector<Wide> totals(base::element_count(call.output.extents), identity);
  if (base::element_count(x.extents) == 0) return totals;
  Rows rows(x.extents,
            {dense_strides(x.extents), broadcast_strides(call.output.extents, x.extents.size())});
  std::vector<Wide> row(rows.length());
  const std::int64_t step = rows.step(1);
  do {
    load<Wide>(x, rows.start(0), 1, row);
    Wide* total = totals.data() + rows.start(1);
    for (std::int64_t i = 0; i < std::ssize(row); ++i) {
      total[i * step] = kCombine(total[i * step], row[i]);
    }
  } while (rows.next());
  return totals;
}

template <class Wide>
std::vector<Wide> reduced(const ir::Call& call) {
  const ir::DType dtype = call.output.dtype;
  switch (call.op) {
    case Op::reduce_prod: return accumulate<Wide, times>(call, 1);
    case Op::reduce_min: return accumulate<Wide, smaller>(call, extreme<Wide>(dtype, 1));
    case Op::reduce_max: return accumulate<Wide, larger>(call, extreme<Wide>(dtype, -1));
    default: return accumulate<Wide, plus>(call, 0);
  }
}

template <class Wide>
Wide carried(Op op, Wide total, Wide next) {
  if constexpr (std::is_floating_point_v<Wide>) {
    if (op == Op::log_cumsum_exp) {
      const Wide top = larger(total, next);
      return std::isfinite(top) ? top + std::log1p(std::exp(smaller(total, next) - top)) : top;
    }
  }
  return op == Op::cumprod ? times(total, next) : plus(total, next);
}

}  // namespace

void reduce(const ir::Call& call) {
  with_wide_type(call.output.dtype, [&]<class Wide>() {
    std::vector<Wide> totals = reduced<Wide>(call);
    if (call.op == Op::reduce_mean) {
      const std::int64_t count = base::element_count(call.inputs[0].extents) / std::ssize(totals);
      for (Wide& total : totals) total = quotient(total, static_cast<Wide>(count));
    }
    store<Wide>(totals, call.output);
  });
}

void cumulate(const ir::Call& call) {
  const Extents extents = call.output.extents;
  const std::int64_t axis = call.attrs.integer("axis");
  const std::int64_t stride = dense_strides(extents)[axis];
  with_wide_type(call.output.dtype, [&]<class Wide>() {
    std::vector<Wide> values = load_all<Wide>(call.inputs[0]);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      if (i / stride % extents[axis] > 0)
        values[i] = carried(call.op, values[i - stride], values[i]);
    }
    store<Wide>(values, call.output);
  });
}

}  // namespace plait::reference
