#include "runtime/conform/case.h"

namespace plait::conform {

Cases irregular_cases() {
  return {
      {"bitcast/there_and_back",
       R"(
         input %x: f32[n]
         %bits = bitcast(%x) {to = "u32"}  %y = bitcast(%bits) {to = "f32"}
         output %bits  output %y)",
       {awkward("n")}},
      {"uniform/lengths",
       R"(
         input %key: i64[]  input %like: bool[n]
         %y = uniform(%key) {shape = [2, n], to = "$T"}
         output %y)",
       {awkward("n")},
       Tolerance::exact,
       "f32 f64",
       {{"key", -1e9, 1e9}}},
      {"top_k/ties",
       R"(
         input %x: $T[m, n, w]
         %best = top_k(%x) {count = 3, largest = 1}  %sorted = top_k(%x) {count = n}
         output %best  output %sorted)",
       {{"m", {2, 1, 0, 3, 1}}, {"n", {3, 300, 5, 17, 9}}, {"w", {1, 1, 1, 3, 0}}},
       Tolerance::exact,
       "f32 f16 i64 u64",
       {{.extremes = true}}},
      {"top_k/best",
       R"(
         input %x: $T[m, n, w]
         %most = top_k(%x) {count = 1, largest = 1}  %least = top_k(%x) {count = 2}
         output %most  output %least)",
       {{"m", {2, 1, 5}}, {"n", {2, 2100, 17}}, {"w", {1, 1, 2}}},
       Tolerance::exact,
       "f32 i8",
       {{.extremes = true}}},
      {"forest/splits",
       R"(
         input %x: $T[n, 3]
         constant %trees: i32[3, 2] = [0, 0, 2, 1, -4, 0]
         constant %mixed: i32[4, 4] = [0, 3, 1, -1, 1, 2, -2, -3, 2, 12, -4, 3, 0, 13, -1, -2]
         constant %plain: i32[4, 4] = [0, 3, 1, -1, 1, 9, -2, -3, 2, 4, -4, 3, 0, 6, -1, -2]
         constant %at: $T[4] = [0.5, 0, -1, 0]
         constant %pairs: $T[4, 2] = [1, 2, 4, 8, 16, 32, -3, 0.5]
         constant %ones: $T[4, 1] = [1, 2, 4, 8]
         %a = forest(%x, %trees, %mixed, %at, %pairs) {width = 3, combine = "add"}
         %b = forest(%x, %trees, %plain, %at, %ones) {width = 2, combine = "add"}
         %c = forest(%x, %trees, %mixed, %at, %ones) {width = 3, combine = "max"}
         output %a  output %b  output %c)",
       {awkward("n")},
       Tolerance::exact,
       "f32 f64",
       {{.extremes = true}}},
      {"det/sizes",
       "input %x: $T[m, n, n]  %y = det(%x)  output %y",
       {{"m", {5, 3, 0, 2}}, {"n", {3, 1, 2, 0, 7}}},
       Tolerance::sum,
       "f32 f64"},
      {"fft/lengths",
       "input %x: $T[m, n, 2]  %y = fft(%x)  output %y",
       {{"m", {2, 1, 3, 0}}, awkward("n")},
       Tolerance::sum,
       "f32 f64"},
      {"top_k/transposed",
       R"(
         input %x: f32[m, n, k, 1]  %rows = transpose(%x) {perm = [0, 2, 1, 3]}
         %y = top_k(%rows) {count = 2, largest = 1}
         output %y)",
       {{"m", {2, 1, 0, 3}}, {"n", {21, 2, 5, 300}}, {"k", {1000, 1, 4, 70}}}},
      {"stft/frames",
       R"(
         input %x: $T[m, k]  input %window: $T[n]
         %y = stft(%x, %window) {step = 3, bins = div(n, 2) + 1}
         output %y)",
       {{"m", {2, 1, 3, 0}}, {"n", {16, 1, 11, 4, 64}}, {"k", {50, 5, 11, 14, 99}}},
       Tolerance::sum,
       "f32 f64"},
      {"nonzero/coordinates",
       R"(
         input %x: $T[m, 2, n]
         %few = nonzero(%x) {count = 3}  %all = nonzero(%x) {count = 2*m*n}
         output %few  output %all)",
       {{"m", {2, 1, 3, 0}}, awkward("n")},
       Tolerance::exact,
       "f32 bool i64",
       {{.extremes = true}}},
      {"first_equal/rows",
       "input %x: $T[n, w]  %y = first_equal(%x)  output %y",
       {{"w", {1, 2, 0}}, awkward("n")},
       Tolerance::exact,
       "f32 i64 u8",
       {{.extremes = true}}},
      {"roi_pool/each_mode",
       R"(
         input %x: $T[2, c, h, 9]  input %boxes: $T[r, 4]  input %images: i64[r]
         %a = roi_pool(%x, %boxes, %images) {bins = [2, 3], scale = 0.5, mode = "average", centred = 1}
         %w = roi_pool(%x, %boxes, %images) {bins = [3, 1], scale = 1.0, mode = "weighted_max", samples = 2}
         %m = roi_pool(%x, %boxes, %images) {bins = [2, 2], scale = 0.5, mode = "max"}
         output %a  output %w  output %m)",
       {{"c", {11, 1, 8}}, {"h", {7, 1, 12}}, {"r", {30, 1, 5, 0}}},
       Tolerance::sum,
       "f32 f64",
       {{"boxes", -4, 24}, {"images", -2, 1}}},
      {"suppress/first_few",
       R"(
         input %boxes: f32[b, n, 4]  input %scores: f32[b, 3, n]  constant %most: i64[] = 9
         constant %overlap: f32[] = 0.25  constant %least: f32[] = -1
         %all = suppress(%boxes, %scores, %overlap, %least, %most)
         %y = slice(%all) {starts = [0, 0, 0], steps = [1, 1, 1], shape = [b, 3, 2]}
         output %y)",
       {{"b", {2, 1, 0}}, {"n", {40, 2, 5}}}},
      {"suppress/many_kept",
       R"(
         input %boxes: f32[1, n, 4]  input %scores: f32[1, 1, n]  constant %most: i64[] = 700
         constant %overlap: f32[] = 0.5  constant %least: f32[] = -1
         %y = suppress(%boxes, %scores, %overlap, %least, %most)
         output %y)",
       {{"n", {650, 1100}}},
       Tolerance::exact},
      {"suppress/crowded",
       R"(
         input %boxes: f32[b, n, 4]  input %scores: f32[b, 3, n]  input %most: i64[]
         constant %overlap: f32[] = 0.25  constant %least: f32[] = -1
         %y = suppress(%boxes, %scores, %overlap, %least, %most)
         output %y)",
       {{"b", {2, 1, 1, 0}}, {"n", {40, 0, 1, 5, 90}}},
       Tolerance::exact,
       "f32",
       {{"most", 0, 20}}},
  };
}

}  // namespace plait::conform
