#include "runtime/conform/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/fault.h"
#include "graph/ir/dtype.h"

namespace plait::conform {
namespace {

using ir::DType;

/// The relative error that counts as a few roundings. The 16-bit types get fewer, since devices
/// compute them in f32.
double slack(DType dtype, Tolerance tolerance) {
  if (tolerance <= Tolerance::exact) return 0;
  switch (dtype) {
    case DType::f16: return 0x1p-9;
    case DType::bf16: return 0x1p-6;
    case DType::f32: return tolerance == Tolerance::element ? 2e-6 : 1e-5;
    default: return 1e-13;
  }
}

std::optional<std::string> real_difference(const Tensor& actual, const Tensor& expected,
                                           Tolerance tolerance) {
  const auto dtype = static_cast<DType>(expected.type());
  const auto count = static_cast<std::int64_t>(expected.size());
  // Inputs are near 1, so a result near 0 is what remains of larger terms.
  double least_scale = tolerance == Tolerance::sum ? 1 : 0.25;
  for (std::int64_t i = 0; i < count && tolerance == Tolerance::sum; ++i) {
    const double value = ir::load_real(dtype, expected.data(), i);
    if (std::isfinite(value)) least_scale = std::max(least_scale, std::abs(value));
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const double got = ir::load_real(dtype, actual.data(), i);
    const double want = ir::load_real(dtype, expected.data(), i);
    if (std::isnan(got) && std::isnan(want)) continue;
    if (tolerance == Tolerance::bits && std::signbit(got) != std::signbit(want))
      return base::str("element ", i, " is ", got, ", not ", want);
    if (got == want) continue;
    const double allowed = slack(dtype, tolerance) * std::max(std::abs(want), least_scale);
    if (std::isfinite(want) && std::abs(got - want) <= allowed) continue;
    return base::str("element ", i, " is ", got, ", not ", want);
  }
  return std::nullopt;
}

std::optional<std::string> tensor_difference(const Tensor& actual, const Tensor& expected,
                                             Tolerance tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return base::str("it is ", to_string(actual.type()), actual.shape(), ", not ",
                     to_string(expected.type()), expected.shape());
  }
  const auto dtype = static_cast<DType>(expected.type());
  if (expected.size() == 0 ||
      std::memcmp(actual.data(), expected.data(), expected.byte_size()) == 0)
    return std::nullopt;
  if (ir::is_float(dtype)) return real_difference(actual, expected, tolerance);
  for (std::int64_t i = 0; i < static_cast<std::int64_t>(expected.size()); ++i) {
    const std::int64_t got = ir::load_integer(dtype, actual.data(), i);
    const std::int64_t want = ir::load_integer(dtype, expected.data(), i);
    if (got != want) return base::str("element ", i, " is ", got, ", not ", want);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> difference(const Tensors& actual, const Tensors& expected,
                                      Tolerance tolerance) {
  for (const auto& [name, tensor] : expected) {
    if (const auto found = tensor_difference(actual[name], tensor, tolerance)) {
      return base::str("output '", name, "': ", *found);
    }
  }
  return std::nullopt;
}

}  // namespace plait::conform
