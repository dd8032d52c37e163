#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

using base::str;

Case moving(std::string name, std::string text, std::vector<Sizes> sizes) {
  return {std::move(name),  std::move(text), std::move(sizes),
          Tolerance::exact, kEachSize,       {{"", -999, 999}}};
}

Cases copies() {
  return {
      {"dims/expressions",
       R"(
         input %x: f32[m, n]
         %y = dims() {values = [m, n, m*n + 1, div(n, 2) - 3], shape = [2, 2], to = "$T"}
         output %y)",
       {{"m", {2, 0, 7}}, {"n", {5, 3, 1}}},
       Tolerance::exact,
       "i64 i32"},
      {"dims/many",
       R"(
         input %x: f32[n]
         %y = dims() {values = [n, 1, 2, 3, 4, 5, 6, 7, 8, -n, 2*n], shape = 11, to = "i32"}
         output %y)",
       {{"n", {5, 3}}}},
      {"iota/lengths",
       "input %x: f32[n]  %y = iota() {length = n}  output %y",
       {awkward("n")},
       Tolerance::exact,
       "i64"},
      moving("reshape/input_to_output", R"(
         input %x: $T[m, 6, n]  input %s: $T[]
         %y = reshape(%x) {shape = [2*m, 3*n]}  %z = reshape(%s) {shape = [1, 1]}
         output %y  output %z)",
             {{"m", {1, 3, 0}}, {"n", {4, 1, 2}}}),
      moving("transpose/matrix",
             "input %x: $T[m, n]  %y = transpose(%x) {perm = [1, 0]}  output %y",
             {{"m", {17, 1, 64, 130}}, awkward("n")}),
      moving("transpose/four_axes", R"(
         input %x: $T[b, m, 3, n]
         %heads = transpose(%x) {perm = [0, 2, 1, 3]}  %last = transpose(%x) {perm = [0, 2, 3, 1]}
         %first = transpose(%x) {perm = [0, 3, 1, 2]}  %all = transpose(%x) {perm = [3, 2, 1, 0]}
         output %heads  output %last  output %first  output %all)",
             {{"b", {2, 1, 0, 3}}, {"m", {5, 1, 2, 18}}, {"n", {8, 33, 4, 1}}}),
      moving("broadcast/any_axis", R"(
         input %x: $T[p, q]  input %s: $T[]  input %like: f32[m, n]
         %y = broadcast(%x) {shape = [2, m, n]}  %z = broadcast(%s) {shape = [m, n]}
         output %y  output %z)",
             {{"p", {1, 3, 1, 4, 1}},
              {"q", {17, 1, 1, 5, 1}},
              {"m", {3, 3, 2, 4, 0}},
              {"n", {17, 33, 9, 5, 2}}}),
      moving("slice/steps", R"(
         input %x: $T[m, n]
         %tail = slice(%x) {starts = [1, 0], steps = [1, 1], shape = [m - 1, n]}
         %odd = slice(%x) {starts = [0, 1], steps = [1, 2], shape = [m, div(n, 2)]}
         %back = slice(%x) {starts = [m - 1, n - 1], steps = [-1, -3], shape = [m, div(n + 2, 3)]}
         output %tail  output %odd  output %back)",
             {{"m", {3, 1, 4}}, awkward("n")}),
      moving("concat/each_axis", R"(
         input %a: $T[m, n]  input %b: $T[k, n]  input %c: $T[m, k]
         %rows = concat(%a, %b, %a) {axis = 0}  %columns = concat(%c, %a) {axis = 1}
         output %rows  output %columns)",
             {{"m", {2, 0, 5, 1}}, {"k", {3, 1, 0}}, awkward("n")}),
      moving("pad/empty_input", R"(
         input %x: $T[m, n]  input %value: $T[]
         %y = pad(%x, %value) {before = [1, m], after = [0, 2], mode = "constant"}
         output %y)",
             {{"m", {0, 2, 3}}, {"n", {3, 0, 5}}}),
  };
}

Cases lookups() {
  const std::vector<Fill> within_eight{{"", -999, 999}, {"i", -8, 7}};
  return {
      {"gather/each_axis",
       R"(
         input %x: $T[8, m, 8]  input %i: i64[k, 2]
         %rows = gather(%x, %i) {axis = 0}  %columns = gather(%x, %i) {axis = 2}
         output %rows  output %columns)",
       {{"m", {1, 5, 0, 3}}, {"k", {3, 1, 2, 0}}},
       Tolerance::exact,
       kEachSize,
       within_eight},
      {"gather/scalar_index",
       "input %x: $T[m, 8, n]  input %i: i32[]  %y = gather(%x, %i) {axis = 1}  output %y",
       {{"m", {1, 3}}, awkward("n")},
       Tolerance::exact,
       kEachSize,
       within_eight},
      {"gather/embedding",
       R"(
         input %i: $T[b, n]  constant %table: f32[8, 37] = random
         %y = gather(%table, %i) {axis = 0}
         output %y)",
       {{"b", {1, 3}}, awkward("n")},
       Tolerance::exact,
       "i64 i32",
       within_eight},
      {"gather/out_of_range",
       "input %x: f32[n, 4]  input %i: $T[64]  %y = gather(%x, %i) {axis = 0}  output %y",
       {{"n", {8, 2, 9, 0, 8}}},
       Tolerance::exact,
       "i64 i32",
       within_eight,
       true},
      {"gather_elements/each_axis",
       R"(
         input %x: $T[8, 5, 8]  input %i: i64[k, m, 5]
         %rows = gather_elements(%x, %i) {axis = 0}  %columns = gather_elements(%x, %i) {axis = 2}
         output %rows  output %columns)",
       {{"m", {1, 5, 0, 3}}, {"k", {3, 1, 8, 0}}},
       Tolerance::exact,
       kEachSize,
       within_eight},
      {"gather_elements/out_of_range",
       "input %x: f32[n, 4]  input %i: $T[16, 4]  %y = gather_elements(%x, %i) {axis = 0}  output "
       "%y",
       {{"n", {8, 2, 9, 0, 8}}},
       Tolerance::exact,
       "i64 i32",
       within_eight,
       true},
      {"compress/each_axis",
       R"(
         input %x: $T[33, m, 34]  input %mask: bool[n]
         %rows = compress(%x, %mask) {axis = 0, count = div(n, 2)}
         %columns = compress(%x, %mask) {axis = 2, count = n}
         output %rows  output %columns)",
       {{"m", {1, 3, 0}}, {"n", {9, 1, 0, 33}}},
       Tolerance::exact,
       kEachSize},
      {"scatter/out_of_range",
       R"(
         input %x: f32[n]  input %i: i64[64]  input %u: f32[64]
         %y = scatter(%x, %i, %u) {combine = "max"}
         output %y)",
       {{"n", {8, 2, 9, 0, 8}}},
       Tolerance::exact,
       "f32",
       within_eight,
       true},
  };
}

}  // namespace

Cases movement_cases() {
  Cases cases = copies();
  for (Case& c : lookups()) cases.push_back(std::move(c));
  for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
    cases.push_back(
        moving(str("pad/", mode),
               str("input %x: $T[2, m, n]  input %value: $T[]  %y = pad(%x, %value)",
                   " {before = [0, 1, 5], after = [0, 2, 3], mode = \"", mode, "\"}  output %y"),
               {{"m", {3, 1, 2}}, {"n", {17, 2, 1}}}));
  }
  for (const char* combine : {"replace", "add", "mul", "min", "max"}) {
    cases.push_back({str("scatter/", combine),
                     str("input %x: $T[8, n]  input %i: i64[k]  input %u: $T[k, n]",
                         "  %y = scatter(%x, %i, %u) {combine = \"", combine, "\"}  output %y"),
                     {{"n", {1, 17, 0, 3}}, {"k", {20, 3, 2, 0}}},
                     Tolerance::sum,
                     "f32 i64",
                     {{"i", -8, 7}}});
  }
  return cases;
}

}  // namespace plait::conform
