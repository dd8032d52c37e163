#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {

Cases reduction_cases() {
  using base::str;
  Cases cases;
  for (const std::string op :
       {"reduce_sum", "reduce_mean", "reduce_prod", "reduce_min", "reduce_max"}) {
    const bool picks = op == "reduce_min" || op == "reduce_max";
    const Tolerance tolerance = picks ? Tolerance::exact : Tolerance::sum;
    // Factors near 1 keep a long product in range.
    const Fill fill = op == "reduce_prod" ? Fill{"", 0.9, 1.1} : Fill{"", -2, 3};
    cases.push_back({op + "/last_axis",
                     str("input %x: $T[m, n]  %y = ", op, "(%x) {axes = 1}  output %y"),
                     {{"m", {3, 2, 1, 0}}, awkward("n")},
                     tolerance,
                     picks ? kAllTypes : kNumbers,
                     {fill}});
    cases.push_back(
        {op + "/other_axes",
         str("input %x: $T[b, m, 3, n]", "  %first = ", op, "(%x) {axes = 0}  output %first",
             "  %middle = ", op, "(%x) {axes = [1, 2]}  output %middle", "  %apart = ", op,
             "(%x) {axes = [1, 3]}  output %apart", "  %all = ", op,
             "(%x) {axes = [0, 1, 2, 3]}  output %all"),
         {{"b", {2, 1, 0, 3}}, {"m", {4, 1, 2, 0}}, {"n", {17, 33, 2, 5}}},
         tolerance,
         "f32 i32",
         {fill}});
    if (!picks) continue;
    cases.push_back({op + "/extremes",
                     str("input %x: $T[m, n]  %y = ", op, "(%x) {axes = 1}  %z = ", op,
                         "(%x) {axes = 0}  output %y  output %z"),
                     {{"m", {9, 20}}, awkward("n")},
                     tolerance,
                     "f32 f16 i64 u64",
                     {{.extremes = true}}});
  }
  cases.push_back({"arg_max/each_axis",
                   R"(
                     input %x: $T[m, 3, n]
                     %a = arg_max(%x) {axis = 1}  %b = arg_max(%x) {axis = 1, least = 1, last = 1}
                     %c = arg_max(%x) {axis = 2, last = 1}  %d = arg_max(%x) {axis = 2, least = 1}
                     output %a  output %b  output %c  output %d)",
                   {{"m", {4, 1, 9, 0}}, {"n", {1, 3, 17, 65, 401}}},
                   Tolerance::exact,
                   "f32 f16 i64 u8",
                   {{.extremes = true}}});
  cases.push_back(
      {"reduce_sum/of_a_chain",
       R"(
                     input %x: $T[b, m, n]  input %s: $T[m, 1]
                     %squares = mul(%x, %x)  %columns = reduce_sum(%squares) {axes = 1}
                     %scaled = mul(%x, %s)  %sizes = abs(%scaled)  %rows = reduce_max(%sizes) {axes = 2}
                     %shifted = add(%x, %s)  %all = reduce_mean(%shifted) {axes = [1, 2]}
                     output %columns  output %rows  output %all)",
       {{"b", {2, 1, 3, 1, 2, 0}}, {"m", {5, 21, 900, 2, 1, 3}}, {"n", {7, 1100, 13, 9000, 1, 2}}},
       Tolerance::sum,
       "f32 i64",
       {{"", 1, 9}}});
  // A running f32 total stops growing long before the end.
  cases.push_back({"reduce_mean/long",
                   "input %x: f32[n]  %y = reduce_mean(%x) {axes = 0}  output %y",
                   {{"n", {300000, 70001}}},
                   Tolerance::sum,
                   "f32",
                   {{"", 1000, 1001}}});
  cases.push_back({"reduce_prod/wraps",
                   "input %x: $T[4, n]  %y = reduce_prod(%x) {axes = 1}  output %y",
                   {{"n", {3, 20}}},
                   Tolerance::exact,
                   "i8 i32 i64 u64",
                   {{"", 3, 99}}});
  cases.push_back({"cumsum/each_axis",
                   R"(
                     input %x: $T[m, n]
                     %down = cumsum(%x) {axis = 0}  %across = cumsum(%x) {axis = 1}
                     output %down  output %across)",
                   {{"m", {3, 1, 0, 9}}, awkward("n")},
                   Tolerance::sum,
                   "f32 f16 i32 i64"});
  for (const std::string op : {"cumprod", "log_cumsum_exp"}) {
    cases.push_back({op + "/each_axis",
                     str("input %x: $T[m, n]  %down = ", op, "(%x) {axis = 0}  %across = ", op,
                         "(%x) {axis = 1}  output %down  output %across"),
                     {{"m", {3, 1, 0, 9}}, awkward("n")},
                     Tolerance::sum,
                     op == "cumprod" ? "f32 i64" : "f32 f16",
                     {op == "cumprod" ? Fill{"", 1, 1.2} : Fill{"", -200, 200}}});
  }
  return cases;
}

}  // namespace plait::conform
