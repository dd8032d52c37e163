#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "plait/model.h"

namespace plait::cli {

/// "[1, 3, 224, 224]"
std::string shape_text(const Shape& shape);

/// "[batch, 3, 224, 224]"
std::string shape_text(const std::vector<Dimension>& shape);

/// With three significant digits or more, and no exponent: "0.0123", "12.3", "1234".
std::string number_text(double value);

/// "12.3%" for 0.123.
std::string percent_text(double share);

/// In the unit that suits it: "850 us", "1.23 ms", "2.00 s".
std::string duration_text(double seconds);

/// "90.4 MB"
std::string size_text(std::int64_t bytes);

using Table = std::vector<std::vector<std::string>>;

/// Prints rows in aligned columns, the first `numeric_columns` of them flush right.
void print_table(std::ostream& out, const Table& rows, std::string_view indent = "",
                 std::size_t numeric_columns = 0);

}  // namespace plait::cli
