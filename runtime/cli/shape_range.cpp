#include "runtime/cli/shape_range.h"

#include <charconv>

namespace plait::cli {
namespace {

/// -1 unless all of `text` is a size.
std::int64_t parse_size(std::string_view text) {
  std::int64_t size = -1;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, size).ptr == end ? size : -1;
}

}  // namespace

std::optional<ShapeRange> parse_shape_range(std::string_view text) {
  std::size_t separator = text.rfind('=');
  if (separator == 0 || separator == std::string_view::npos) return std::nullopt;

  ShapeRange range{.input = std::string(text.substr(0, separator))};
  while (separator != std::string_view::npos) {
    text.remove_prefix(separator + 1);
    separator = text.find('x');
    const std::string_view axis = text.substr(0, separator);
    const std::size_t dots = axis.find("..");
    const std::int64_t low = parse_size(axis.substr(0, dots));
    const std::int64_t high =
        dots == std::string_view::npos ? low : parse_size(axis.substr(dots + 2));
    if (low < 0 || high < low) return std::nullopt;
    range.axes.push_back({low, high});
  }
  return range;
}

std::string range_text(const SizeRange& range) {
  return std::to_string(range.low) +
         (range.high > range.low ? ".." + std::to_string(range.high) : "");
}

std::string range_text(const ShapeRange& range) {
  std::string axes;
  for (const SizeRange& axis : range.axes) axes += (axes.empty() ? "" : "x") + range_text(axis);
  return range.input + "=" + (axes.empty() ? "scalar" : axes);
}

}  // namespace plait::cli
