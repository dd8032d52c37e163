#include "runtime/server/models/classification.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "graph/ir/dtype.h"
#include "runtime/server/protocol/failure.h"

namespace plait::server {
namespace {

/// The texts take many times the memory of the elements.
constexpr std::int64_t kMostClasses = 1 << 20;

}  // namespace

Tensor top_classes(const Tensor& scores, std::uint64_t count, bool batched,
                   std::span<const std::string> labels) {
  const auto dtype = static_cast<ir::DType>(scores.type());
  const Shape& shape = scores.shape();
  batched = batched && !shape.empty();
  const std::int64_t items = batched ? shape[0] : 1;
  const std::int64_t width = std::accumulate(shape.begin() + (batched ? 1 : 0), shape.end(),
                                             std::int64_t{1}, std::multiplies());
  const auto kept = static_cast<std::int64_t>(std::min<std::uint64_t>(count, width));
  if (items * kept > kMostClasses)
    fail(Status::too_large, "the classification has over ", kMostClasses, " entries");
  std::vector<std::string> texts;
  std::vector<std::int64_t> order(items > 0 ? width : 0);
  for (std::int64_t item = 0; item < items; ++item) {
    const auto rank = [&](std::int64_t index) {
      const double value = ir::load_real(dtype, scores.data(), item * width + index);
      return std::pair(std::isnan(value) ? HUGE_VAL : -value, index);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + kept, {}, rank);
    for (const std::int64_t index : std::span(order).first(kept)) {
      const std::int64_t at = item * width + index;
      const bool is_signed = dtype != ir::DType::u64;
      const std::string value =
          ir::is_float(dtype) ? std::to_string(ir::load_real(dtype, scores.data(), at))
          : is_signed ? std::to_string(ir::load_integer(dtype, scores.data(), at))
                      : std::to_string(static_cast<const std::uint64_t*>(scores.data())[at]);
      const bool has_label = index < std::ssize(labels) && !labels[index].empty();
      texts.push_back(base::str(value, ":", index, has_label ? ":" + labels[index] : ""));
    }
  }
  return Tensor::strings(std::move(texts), batched ? Shape{items, kept} : Shape{kept});
}

}  // namespace plait::server
