#include "kernels/gpu/printer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/fault.h"
#include "kernels/gpu/elements.h"

namespace plait::gpu::kernels {
namespace {

using base::str;

// A source gets those that it names.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kLibrary{{
    {"LESSER(", "#define LESSER(a, b) ((a) < (b) ? (a) : (b))\n"},
    // Small numbers are divided by a product (Granlund and Montgomery, 1994).
    {"PEEL(", R"(#define PEEL(x, divisor) peel(&x, divisor, divisor##_magic)
FUNCTION i64 peel(i64* x, i64 divisor, i64 magic) {
  const i64 a = *x;
  if (a >> 31 != 0 || magic < 0) {
    *x = a / divisor;
    return a - *x * divisor;
  }
  const u32 quotient = ((u32)((u64)(u32)a * (u32)magic >> 32) + (u32)a) >> (int)(magic >> 32);
  *x = quotient;
  return (u32)a - quotient * (u32)divisor;
}
)"},
    {"bf16_of_f32(", R"(FUNCTION u16 bf16_of_f32(f32 x) {
  const u32 bits = bits_of_f32(x);
  return (u16)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
)"},
    // Rounding to the odd neighbour first keeps a second rounding from changing the result.
    {"odd_f32(", R"(FUNCTION f32 odd_f32(f64 x) {
  const f32 nearest = (f32)x;
  if (nearest == x || x != x) return nearest;
  return f32_of_bits((bits_of_f32(nearest) - (fabs((f64)nearest) > fabs(x) ? 1 : 0)) | 1);
}
)"},
    {"power(", R"(FUNCTION u64 power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}
)"},
}};

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t first = 0; first < text.size();) {
    const std::size_t end = std::min(text.find(' ', first), text.size());
    words.push_back(text.substr(first, end - first));
    first = end + 1;
  }
  return words;
}

}  // namespace

void Grid::add(std::initializer_list<std::int64_t> values) {
  scalars.insert(scalars.end(), values);
}

void Grid::add_divisor(std::int64_t divisor) {
  if (divisor < 1 || divisor >> 31 != 0) return add({divisor, -1});
  const auto shift =
      static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(divisor - 1)));
  const std::int64_t factor = (((std::int64_t{1} << shift) - divisor) << 32) / divisor + 1;
  add({divisor, shift << 32 | factor});
}

Printer::Printer(std::string_view name, int group_size)
    : entry_(str("plait_", name)), group_size_(group_size) {
  define("GROUP_SIZE", group_size);
}

void Printer::define(std::string_view name, std::string_view text) {
  head_ += str("#define ", name, " ", text, "\n");
}

void Printer::define(std::string_view name, std::int64_t number) { define(name, str(number)); }

void Printer::define_elements(ir::DType dtype) {
  define("S", stored_type(dtype));
  define("T", value_type(dtype));
  define("LOAD(x)", loaded(dtype, "(x)"));
  define("STORE(x)", stored(dtype, "(x)"));
}

void Printer::declare(std::string_view text) { head_.append(text).append("\n"); }

void Printer::buffers(std::string_view type, std::string_view names) {
  for (const std::string_view name : words_of(names)) {
    buffers_.emplace_back(name);
    statements_.insert(0, str("  OPEN(", type, ", ", name, ");\n"));
  }
}

void Printer::scalars(std::string_view names) {
  for (std::string_view name : words_of(names)) {
    const bool divides = name.ends_with('/');
    name.remove_suffix(divides ? 1 : 0);
    scalars_.emplace_back(name);
    if (divides) scalars_.push_back(str(name, "_magic"));
  }
}

Source Printer::source() const {
  std::string parameters = "BUFFER(table)";
  std::string from_table;
  int word = 0;
  for (const std::string& name : buffers_) {
    parameters += str(", BUFFER(", name, ")");
    from_table += str(" ", name, "_offset += launch[", word++, "];");
  }
  for (const std::string& name : scalars_) {
    parameters += str(", i64 ", name);
    from_table += str(" ", name, " = launch[", word++, "];");
  }
  const std::string own = str(head_, "KERNEL(", group_size_, ") ", entry_, "(", parameters, R"() {
  i64 GROUP = GROUP_IN_GRID;
  if (table_base != 0) {
    OPEN(const i64, table);
    GLOBAL const i64* launch = find_launch(table, &GROUP, )",
                              word, ");\n   ", from_table, "\n  }\n", statements_, "\n}\n");
  std::string body;
  for (const auto& [name, text] : kLibrary) {
    if (own.find(name) != std::string::npos) body += text;
  }
  return {entry_, group_size_, body + own};
}

Printer map_printer(std::string_view name) {
  Printer printer(name, kMaxGroupSize);
  printer.scalars("count span");
  printer.define("EACH(i)",
                 "for (i64 i = GROUP * span + ITEM, end = LESSER(count, GROUP * span + span); "
                 "i < end; i += GROUP_SIZE)");
  return printer;
}

Grid map_grid(std::int64_t count, bool heavy) {
  // Few elements are spread thinly, so that they still reach many compute units.
  constexpr std::int64_t kFew = 1 << 16;
  const std::int64_t span = heavy || count < kFew ? kMaxGroupSize : 4 * kMaxGroupSize;
  return {ceil_div(count, span), {count, span}};
}

std::string numbered(std::string_view text, std::int64_t number) {
  std::string result;
  for (const char letter : text) letter == '#' ? result += str(number) : result += letter;
  return result;
}

}  // namespace plait::gpu::kernels
