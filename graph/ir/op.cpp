#include "graph/ir/op.h"

#include <array>
#include <limits>

namespace plait::ir {
namespace {

constexpr int kMany = std::numeric_limits<int>::max();

constexpr auto kOps = std::to_array<OpInfo>({
    {Op::bind, "bind", 1, 1, Domain::any},
    {Op::nonce, "nonce", 0, 0, Domain::any},
    {Op::text, "text", 1, 2, Domain::any},
    {Op::branch, "branch", 1, kMany, Domain::any},
    {Op::loop, "loop", 2, kMany, Domain::any},
    {Op::custom, "custom", 0, kMany, Domain::any},
    {Op::result, "result", 1, 1, Domain::any},
    {Op::neg, "neg", 1, 1, Domain::number, true},
    {Op::abs, "abs", 1, 1, Domain::number, true},
    {Op::sign, "sign", 1, 1, Domain::number, true},
    {Op::relu, "relu", 1, 1, Domain::number, true},
    {Op::floor, "floor", 1, 1, Domain::real, true},
    {Op::ceil, "ceil", 1, 1, Domain::real, true},
    {Op::round, "round", 1, 1, Domain::real, true},
    {Op::sqrt, "sqrt", 1, 1, Domain::real, true},
    {Op::exp, "exp", 1, 1, Domain::real, true},
    {Op::log, "log", 1, 1, Domain::real, true},
    {Op::sin, "sin", 1, 1, Domain::real, true},
    {Op::cos, "cos", 1, 1, Domain::real, true},
    {Op::atan, "atan", 1, 1, Domain::real, true},
    {Op::tanh, "tanh", 1, 1, Domain::real, true},
    {Op::erf, "erf", 1, 1, Domain::real, true},
    {Op::sigmoid, "sigmoid", 1, 1, Domain::real, true},
    {Op::bit_not, "bit_not", 1, 1, Domain::bits, true},
    {Op::add, "add", 2, 2, Domain::number, true},
    {Op::sub, "sub", 2, 2, Domain::number, true},
    {Op::mul, "mul", 2, 2, Domain::number, true},
    {Op::div, "div", 2, 2, Domain::number, true},
    {Op::rem, "rem", 2, 2, Domain::number, true},
    {Op::pow, "pow", 2, 2, Domain::number, true},
    {Op::min, "min", 2, 2, Domain::number, true},
    {Op::max, "max", 2, 2, Domain::number, true},
    {Op::bit_and, "bit_and", 2, 2, Domain::bits, true},
    {Op::bit_or, "bit_or", 2, 2, Domain::bits, true},
    {Op::bit_xor, "bit_xor", 2, 2, Domain::bits, true},
    {Op::equal, "equal", 2, 2, Domain::any, true},
    {Op::less, "less", 2, 2, Domain::number, true},
    {Op::less_equal, "less_equal", 2, 2, Domain::number, true},
    {Op::select, "select", 3, 3, Domain::any, true},
    {Op::cast, "cast", 1, 1, Domain::any, true},
    {Op::dims, "dims", 0, 0, Domain::any},
    {Op::iota, "iota", 0, 0, Domain::any},
    {Op::reshape, "reshape", 1, 1, Domain::any},
    {Op::transpose, "transpose", 1, 1, Domain::any},
    {Op::broadcast, "broadcast", 1, 1, Domain::any},
    {Op::slice, "slice", 1, 1, Domain::any},
    {Op::concat, "concat", 1, kMany, Domain::any},
    {Op::pad, "pad", 2, 2, Domain::any},
    {Op::gather, "gather", 2, 2, Domain::any},
    {Op::scatter, "scatter", 3, 3, Domain::any},
    {Op::reduce_sum, "reduce_sum", 1, 1, Domain::number},
    {Op::reduce_mean, "reduce_mean", 1, 1, Domain::number},
    {Op::reduce_prod, "reduce_prod", 1, 1, Domain::number},
    {Op::reduce_min, "reduce_min", 1, 1, Domain::any},
    {Op::reduce_max, "reduce_max", 1, 1, Domain::any},
    {Op::cumsum, "cumsum", 1, 1, Domain::number},
    {Op::cumprod, "cumprod", 1, 1, Domain::number},
    {Op::log_cumsum_exp, "log_cumsum_exp", 1, 1, Domain::real},
    {Op::bitcast, "bitcast", 1, 1, Domain::any},
    {Op::uniform, "uniform", 1, 1, Domain::bits},
    {Op::top_k, "top_k", 1, 1, Domain::any},
    {Op::det, "det", 1, 1, Domain::real},
    {Op::fft, "fft", 1, 1, Domain::real},
    {Op::suppress, "suppress", 5, 5, Domain::real},
    {Op::nonzero, "nonzero", 1, 1, Domain::any},
    {Op::first_equal, "first_equal", 1, 1, Domain::any},
    {Op::stft, "stft", 2, 2, Domain::real},
    {Op::roi_pool, "roi_pool", 3, 3, Domain::real},
    {Op::forest, "forest", 5, 5, Domain::real},
    {Op::matmul, "matmul", 2, 2, Domain::number},
    {Op::conv, "conv", 2, 3, Domain::real},
    {Op::max_pool, "max_pool", 1, 1, Domain::number},
    {Op::avg_pool, "avg_pool", 1, 1, Domain::real},
    {Op::max_pool_indices, "max_pool_indices", 1, 1, Domain::number},
    {Op::col2im, "col2im", 1, 1, Domain::number},
    {Op::gelu, "gelu", 1, 1, Domain::real, true, true},
    {Op::softmax, "softmax", 1, 1, Domain::real, false, true},
    {Op::layer_norm, "layer_norm", 1, 3, Domain::real, false, true},
    {Op::rms_norm, "rms_norm", 1, 2, Domain::real, false, true},
    {Op::attention, "attention", 3, 4, Domain::real, false, true},
    {Op::log_softmax, "log_softmax", 1, 1, Domain::real, false, true},
    {Op::arg_max, "arg_max", 1, 1, Domain::any, false, true},
    {Op::gather_elements, "gather_elements", 2, 2, Domain::any, false, true},
    {Op::compress, "compress", 2, 2, Domain::any, false, true},
    {Op::resample, "resample", 2, kMany, Domain::any, false, true},
    {Op::grid_sample, "grid_sample", 2, 2, Domain::any, false, true},
    {Op::quantize, "quantize", 3, 3, Domain::real, false, true},
    {Op::dequantize, "dequantize", 3, 3, Domain::number, false, true},
    {Op::choose_grid, "choose_grid", 1, 1, Domain::real, false, true},
    {Op::quantized_matmul, "quantized_matmul", 5, 5, Domain::real, false, true},
    {Op::quantized_conv, "quantized_conv", 5, 5, Domain::real, false, true},
    {Op::packed_matmul, "packed_matmul", 4, 4, Domain::real, false, true},
    {Op::recurrence, "recurrence", 4, 6, Domain::real, false, true},
});

constexpr bool in_enum_order() {
  for (std::size_t i = 0; i < kOps.size(); ++i) {
    if (static_cast<std::size_t>(kOps[i].op) != i) return false;
  }
  return true;
}
static_assert(in_enum_order());

}  // namespace

std::span<const OpInfo> all_ops() { return kOps; }

const OpInfo& info(Op op) { return kOps.at(static_cast<std::size_t>(op)); }

std::optional<Op> op_named(std::string_view name) {
  for (const OpInfo& entry : kOps) {
    if (entry.name == name) return entry.op;
  }
  return std::nullopt;
}

}  // namespace plait::ir
