#pragma once

#include <string>
#include <string_view>

#include "graph/ir/graph.h"

namespace plait::ir {

/// "f32[batch, 4]", with the symbols of `graph`.
std::string to_text(const Type& type, const Graph& graph);

/// The text form, one statement a line:
///
///     input %x: f32[n, 4]
///     constant %w: f32[4, 2] = [1, 2, 3, 4, 5, 6, 7, 8]
///     %0 = matmul(%x, %w) : f32[n, 2]
///     %y = softmax(%0) {axis = 1} : f32[n, 2]
///     output %y
///
/// An attribute is a dimension, a list of them, a real number (with a point or an exponent) or a
/// quoted text. Dimensions use +, -, *, min, max, div and broadcast. `output %a as y` renames, `#`
/// starts a comment, and a name with other characters than letters, digits, `_` and `.` is quoted.
/// A constant of over 16 elements is printed as `...`. Regions are printed, but cannot be parsed.
std::string to_text(const Graph& graph);

/// Each line of `text`, moved to the right.
std::string indented(std::string_view text, int spaces);

/// Reads the text form. A node's type may be left out, and is checked if given. A constant may be
/// one number, which fills it, or `random`: seeded by its name, in [-1, 1) or, for integers, 0
/// to 3.
Graph parse(std::string_view text);

}  // namespace plait::ir
