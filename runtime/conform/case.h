#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait::conform {

/// How far a floating-point result may be from the reference's. Any other must be equal.
enum class Tolerance : std::uint8_t {
  /// As `exact`, but the two zeros differ.
  bits,
  exact,
  /// A few roundings of the element itself.
  element,
  /// A few roundings of the largest element, since a sum may cancel.
  sum,
};

/// The elements of an input: uniform over a range, as far as its type reaches.
struct Fill {
  /// Empty for every input that has no entry of its own.
  std::string input;
  double low = -2;
  double high = 2;
  /// Mixes in NaN, infinities, zeros of both signs, halves, and the limits of the type.
  bool extremes = false;
};

/// A symbol, and its value in each run. A list that is shorter than another starts again.
using Sizes = std::pair<std::string, std::vector<std::int64_t>>;

/// A graph that a device must compute as the reference does.
struct Case {
  std::string name;
  /// In the text form of graph/ir/text.h.
  std::string text;
  std::vector<Sizes> sizes;
  Tolerance tolerance = Tolerance::exact;
  /// The case is repeated with each of these in place of `$T`.
  std::string_view types = "f32";
  std::vector<Fill> fills;
  /// Some runs have a bad element, which the device must report as the reference does.
  bool has_bad_runs = false;
  /// Compiled for three streams of one thread, not two of three, and run at once for longer.
  bool concurrent = false;
  /// One of `types` with which the graph would have no node.
  std::string_view idle_type;
};
using Cases = std::vector<Case>;

inline constexpr std::string_view kReals = "f32 f16 bf16 f64";
inline constexpr std::string_view kNumbers = "f32 f16 bf16 f64 i8 i16 i32 i64 u8 u16 u32 u64";
inline constexpr std::string_view kBits = "bool i8 i16 i32 i64 u8 u16 u32 u64";
inline constexpr std::string_view kAllTypes = "f32 f16 bf16 f64 bool i8 i16 i32 i64 u8 u16 u32 u64";
/// A type of each size, for operators that only move elements.
inline constexpr std::string_view kEachSize = "f32 f16 i64 bool";

/// Lengths on either side of every vector width, and 0.
inline Sizes awkward(const std::string& symbol) {
  return {symbol, {1, 0, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 257}};
}

Cases elementwise_cases();
Cases movement_cases();
Cases recurrent_cases();
Cases reduction_cases();
Cases irregular_cases();
Cases matmul_cases();
Cases quantized_cases();
Cases window_cases();
Cases normalization_cases();
Cases attention_cases();
Cases sampling_cases();
Cases graph_cases();

/// The cases of every family, each with one type, which ends its name.
Cases all_cases();

/// The parts of such a name: of "add/broadcast/f32", "add" and "add/broadcast".
inline std::string family_of(const std::string& name) { return name.substr(0, name.find('/')); }
inline std::string graph_of(const std::string& name) { return name.substr(0, name.rfind('/')); }

}  // namespace plait::conform
