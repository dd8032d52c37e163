#include <array>

#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {

Cases sampling_cases() {
  using base::str;
  const std::vector<Sizes> tables{
      {"b", {1, 2, 0, 3}}, {"c", {3, 1, 17}}, {"h", {4, 13, 1, 0, 9}}, {"w", {11, 1, 40, 3, 5}}};
  Cases cases{
      {"resample/nearest",
       R"(
         input %x: $T[b, 6, 7, c]  input %rows: i64[h]  input %columns: i64[w]
         %inner = resample(%x, %rows, %columns) {axes = [1, 2]}
         %last = resample(%x, %columns, %rows) {axes = [3, 1]}
         output %inner  output %last)",
       tables,
       Tolerance::exact,
       kEachSize,
       {{"", -99, 99}, {"rows", -1, 7}, {"columns", -1, 8}}},
  };
  for (const auto& [name, types, weights] :
       {std::array{"reals", "f32 f64", "$T"}, std::array{"integers", "u8 i8 i32", "f64"}}) {
    cases.push_back({str("resample/blends_", name),
                     str("input %x: $T[b, 6, 7, c]  input %rows: i64[h, 2]  input %u: ", weights,
                         "[h, 2]", "  input %columns: i64[w, 5]  input %v: ", weights, "[w, 5]", R"(
               %inner = resample(%x, %rows, %u, %columns, %v) {axes = [1, 2], blends = 1}
               %last = resample(%x, %columns, %v, %rows, %u) {axes = [1, 3], blends = 1}
               %one = resample(%x, %columns, %v) {axes = 3, blends = 1}
               output %inner  output %last  output %one)"),
                     tables,
                     Tolerance::sum,
                     types,
                     {{"", -0.2, 0.9}, {"x", -99, 99}, {"rows", -1, 7}, {"columns", -1, 8}}});
  }
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    const auto sample = [&](const char* name, const char* attrs) {
      return str("  %", name, " = grid_sample(%x, %points) {mode = \"", mode, "\", padding = \"",
                 name, "\"", attrs, "}  output %", name);
    };
    cases.push_back(
        {str("grid_sample/", mode),
         str("input %x: f32[b, c, h, 5]  input %points: f32[b, p, 2]", sample("zeros", ""),
             sample("border", ", in_pixels = 1"), sample("reflection", ", aligned = 1")),
         {{"b", {2, 1, 0, 1}}, {"c", {3, 1}}, {"h", {4, 1, 9}}, {"p", {33, 600, 5, 0}}},
         Tolerance::sum,
         "f32",
         {{"points", -1.6, 3.5}}});
  }
  return cases;
}

}  // namespace plait::conform
