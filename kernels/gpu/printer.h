// What all families of kernels are printed and launched with. A family has a function that prints
// its source from types alone, and beside it one that turns sizes into a `Grid`.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/dtype.h"
#include "kernels/gpu/dialect.h"

namespace plait::gpu::kernels {

using Sizes = std::vector<std::int64_t>;
using Extents = std::span<const std::int64_t>;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The integer arguments of a launch, and how many work-groups it has.
struct Grid {
  void add(std::initializer_list<std::int64_t> values);
  /// The two arguments of a name that ends in a slash.
  void add_divisor(std::int64_t divisor);

  std::int64_t groups = 0;
  Sizes scalars;
};

/// Collects the macros, the parameters and the statements of one kernel.
class Printer {
 public:
  Printer(std::string_view name, int group_size);

  void define(std::string_view name, std::string_view text);
  void define(std::string_view name, std::int64_t number);
  /// Defines S as the type in memory and T as the type in registers, with LOAD and STORE between.
  void define_elements(ir::DType dtype);
  /// Types and functions, which come before the kernel.
  void declare(std::string_view text);

  /// Adds a pointer to `type` for each word of `names`.
  void buffers(std::string_view type, std::string_view names);
  /// Adds an i64 for each word. One that ends in a slash is a divisor: `PEEL(x, name)` divides the
  /// variable x by it and gives the remainder.
  void scalars(std::string_view names);

  void print(std::string_view statements) { statements_ += statements; }

  Source source() const;

 private:
  std::string entry_;
  int group_size_;
  std::string head_;
  std::vector<std::string> buffers_;
  std::vector<std::string> scalars_;
  std::string statements_;
};

/// A kernel in which `EACH(i)` heads a loop over the item's share of the numbers below a count.
Printer map_printer(std::string_view name);
/// Its first arguments. With `heavy`, an item takes only one number.
Grid map_grid(std::int64_t count, bool heavy = false);

/// `text` with each `#` replaced by the number.
std::string numbered(std::string_view text, std::int64_t number);

}  // namespace plait::gpu::kernels
