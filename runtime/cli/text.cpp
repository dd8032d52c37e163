#include "runtime/cli/text.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ranges>
#include <sstream>

#include "base/fault.h"

namespace plait::cli {
namespace {

std::string decimal_text(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

}  // namespace

std::string shape_text(const Shape& shape) { return base::str(shape); }

std::string shape_text(const std::vector<Dimension>& shape) {
  return base::str(
      shape | std::views::transform([](const Dimension& axis) {
        return axis.size >= 0 ? std::to_string(axis.size) : axis.name.empty() ? "?" : axis.name;
      }));
}

std::string number_text(double value) {
  const int magnitude =
      std::isnormal(value) ? static_cast<int>(std::floor(std::log10(std::abs(value)))) : 2;
  return decimal_text(value, std::max(0, 2 - magnitude));
}

std::string percent_text(double share) { return decimal_text(100 * share, 1) + "%"; }

std::string duration_text(double seconds) {
  if (seconds >= 1) return number_text(seconds) + " s";
  if (seconds >= 1e-3) return number_text(seconds * 1e3) + " ms";
  return number_text(seconds * 1e6) + " us";
}

std::string size_text(std::int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return number_text(size / 1e9) + " GB";
  if (size >= 1e6) return number_text(size / 1e6) + " MB";
  if (size >= 1e3) return number_text(size / 1e3) + " kB";
  return std::to_string(bytes) + " B";
}

void print_table(std::ostream& out, const Table& rows, std::string_view indent,
                 std::size_t numeric_columns) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (i < numeric_columns ? padding + row[i] : row[i] + padding) + "  ";
    }
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace plait::cli
