#include <tuple>

#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

using base::str;

/// A constant whose elements, unlike those of a random one, span a type of 8 bits.
std::string bytes(std::string_view name, std::string_view type, const std::vector<int>& shape) {
  int count = 1;
  for (const int size : shape) count *= size;
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = (i * 151 + i / 7 * 31 + 255) % 256 - (type == "i8" ? 128 : 0);
  }
  return str("  constant %", name, ": ", type, shape, " = ", values, "  ");
}

Sizes rows() { return {"m", {1, 0, 2, 3, 4, 5, 6, 7, 13, 29, 70}}; }

void add_conversions(Cases& cases) {
  constexpr std::string_view kNarrow =
      "f8e4m3fn f8e4m3fnuz f8e5m2 f8e5m2fnuz f8e8m0 f6e2m3 f6e3m2 f4e2m1 i4 u4 i2 u2";
  cases.push_back({"cast/narrow",
                   R"(input %x: f32[n]  input %q: $T[n]
                      %y = cast(%x) {to = "$T"}  %z = cast(%q) {to = "f32"}  output %y  output %z)",
                   {{"n", {1, 0, 65}}},
                   Tolerance::exact,
                   kNarrow,
                   {{.low = -9, .high = 9, .extremes = true}}});
  cases.push_back({"quantize/per_axis",
                   R"(input %x: f32[n, 3]  input %scale: f32[3]  input %zero: $T[3]
                      %q = quantize(%x, %scale, %zero)  %y = dequantize(%q, %scale, %zero)
                      output %q  output %y)",
                   {awkward("n")},
                   Tolerance::exact,
                   "u8 i8 u16 i4",
                   {{.low = -20, .high = 20}, {.input = "scale", .low = 0.01, .high = 0.3}}});
  cases.push_back({"choose_grid/lengths",
                   "input %x: f32[2, n]  input %high: f32[n]  %y = choose_grid(%x)  "
                   "%z = choose_grid(%high)  output %y  output %z",
                   {awkward("n")},
                   Tolerance::exact,
                   "f32",
                   {{.input = "high", .low = 1, .high = 9}}});
}

void add_integer_matmuls(Cases& cases) {
  for (const auto& [k, n, type] :
       {std::tuple{1, 1, "u8"}, {0, 4, "i8"}, {7, 15, "u8"}, {33, 97, "i8"}, {601, 20, "u8"}}) {
    cases.push_back(
        {str("quantized_matmul/weights_", k, "x", n),
         str("input %x: f32[b, m, ", k, "]  input %skip: f32[b, m, ", n, "]",
             bytes("w", type, {k, n}), bytes("zero", type, {n}), "constant %scale: f32[", n,
             "] = random  constant %bias: f32[", n, "] = random",
             "  constant %fixed: f32[2] = [0.0078125, 100]  %grid = choose_grid(%x)",
             "  %y = quantized_matmul(%x, %fixed, %w, %scale, %zero)  output %y",
             "  %p = quantized_matmul(%x, %grid, %w, %scale, %zero)  %q = add(%p, %bias)",
             "  %r = add(%q, %skip)  %z = relu(%r)  output %z"),
         {{"b", {1, 2, 1}}, rows()},
         Tolerance::sum});
  }
  cases.push_back({"quantized_matmul/largest_products",
                   R"(input %x: f32[m, 256]  constant %grid: f32[2] = [1, 0]
                      constant %w: i8[256, 16] = -128  constant %zero: i8[16] = 0
                      constant %scale: f32[16] = 1
                      %y = quantized_matmul(%x, %grid, %w, %scale, %zero)  output %y)",
                   {rows()},
                   Tolerance::exact,
                   "f32",
                   {{.low = 250, .high = 300}}});
}

void add_integer_convolutions(Cases& cases) {
  for (const auto& [filters, channels, taps, stride, pad, dilation, type] :
       {std::tuple{20, 3, 7, 2, 3, 1, "i8"},
        {33, 16, 3, 1, 1, 1, "u8"},
        {70, 40, 1, 1, 0, 1, "i8"},
        {5, 9, 1, 2, 0, 1, "u8"},
        {17, 5, 2, 1, 2, 2, "i8"}}) {
    const auto both = [](int value) { return std::vector{value, value}; };
    const std::string window =
        str("{strides = ", both(stride), ", dilations = ", both(dilation),
            ", pads_before = ", both(pad), ", pads_after = ", both(pad), "}");
    cases.push_back(
        {str("quantized_conv/", filters, "_filters_of_", channels, "x", taps, "x", taps),
         str("input %x: f32[b, ", channels, ", h, w]",
             bytes("k", type, {filters, channels, taps, taps}), bytes("zero", type, {filters}),
             "constant %scale: f32[", filters, "] = random", "  constant %bias: f32[", filters,
             ", 1, 1] = random",
             "  constant %fixed: f32[2] = [0.0078125, 100]  %grid = choose_grid(%x)",
             "  %y = quantized_conv(%x, %fixed, %k, %scale, %zero) ", window, "  output %y",
             "  %p = quantized_conv(%x, %grid, %k, %scale, %zero) ", window,
             "  %q = add(%p, %bias)  %r = add(%q, %y)  %z = relu(%r)  output %z"),
         {{"b", {1, 2, 0, 1}}, {"h", {1, 5, 3, 14}}, {"w", {1, 8, 3, 15}}},
         Tolerance::sum});
  }
}

void add_packed_matmuls(Cases& cases) {
  for (const auto& [k, n, bits, block, zero] : {std::tuple{64, 70, 4, 32, "u8"},
                                                {45, 17, 4, 16, "f32"},
                                                {600, 9, 4, 128, "u8"},
                                                {50, 33, 8, 16, "u8"},
                                                {70, 20, 2, 32, "u8"},
                                                {21, 5, 4, 6, "u8"}}) {
    const int blocks = (k + block - 1) / block;
    cases.push_back(
        {str("packed_matmul/", bits, "_bits_", k, "x", n),
         str("input %x: $T[m, ", k, "]", bytes("w", "u8", {n, blocks, block * bits / 8}),
             "constant %scale: $T[", n, ", ", blocks, "] = random  constant %zero: ", zero, "[", n,
             ", ", blocks, "] = random  constant %bias: $T[", n, "] = random",
             "  %p = packed_matmul(%x, %w, %scale, %zero) {bits = ", bits, "}",
             "  %y = add(%p, %bias)  output %y"),
         {rows()},
         Tolerance::sum,
         k == 64 ? "f32 f16" : "f32"});
  }
}

}  // namespace

Cases quantized_cases() {
  Cases cases;
  add_conversions(cases);
  add_integer_matmuls(cases);
  add_integer_convolutions(cases);
  add_packed_matmuls(cases);
  return cases;
}

}  // namespace plait::conform
