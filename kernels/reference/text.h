#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/dtype.h"

// What the functions of `ir::Op::text` do to one string, which is UTF-8.
namespace plait::reference {

/// As Python's `str.split`. An empty delimiter is any run of ASCII white space, and a negative
/// count is no limit.
std::vector<std::string_view> split_text(std::string_view text, std::string_view delimiter,
                                         std::int64_t splits);

/// Maps each character to one other. Throws unless the text is UTF-8.
std::string with_case(std::string_view text, bool upper);

/// The shortest text that reads back as that element.
std::string format_number(ir::DType dtype, const void* array, std::int64_t index);

/// Throws unless the text is a number.
void parse_number(std::string_view text, ir::DType dtype, void* array, std::int64_t index);

}  // namespace plait::reference
