#include "runtime/conform/case.h"

namespace plait::conform {

Cases normalization_cases() {
  const Sizes rows{"m", {3, 1, 20, 0}};
  const std::string softmax = "input %x: $T[m, n]  %y = softmax(%x) {axis = 1}  output %y";
  const std::string mvn =
      "input %x: $T[m, n]  %y = layer_norm(%x) {axis = 1, epsilon = 1e-5}  output %y";
  return {
      {"softmax/last_axis", softmax, {rows, awkward("n")}, Tolerance::element, kReals},
      {"softmax/large_logits",
       softmax,
       {rows, awkward("n")},
       Tolerance::element,
       "f32",
       {{"", -1000, 1000}}},
      {"softmax/extremes",
       softmax,
       {{"m", {40}}, {"n", {1, 2, 5, 17}}},
       Tolerance::element,
       "f32",
       {{.extremes = true}}},
      {"softmax/other_axes",
       R"(
         input %x: f32[m, k, n]
         %first = softmax(%x) {axis = 0}  %middle = softmax(%x) {axis = 1}
         output %first  output %middle)",
       {rows, {"k", {4, 1, 9}}, awkward("n")},
       Tolerance::element},
      {"log_softmax/each_axis",
       R"(
         input %x: $T[m, n]
         %rows = log_softmax(%x) {axis = 1}  %columns = log_softmax(%x) {axis = 0}
         output %rows  output %columns)",
       {rows, awkward("n")},
       Tolerance::sum,
       "f32 f16",
       {{"", -30, 30}}},
      {"layer_norm/mvn", mvn, {rows, awkward("n")}, Tolerance::sum, kReals},
      {"layer_norm/large_mean",
       mvn,
       {rows, awkward("n")},
       Tolerance::sum,
       "f32",
       {{"", 40000, 40003}}},
      {"layer_norm/constant_rows",
       mvn,
       {rows, awkward("n")},
       Tolerance::sum,
       "f32",
       {{"", 1234, 1234}}},
      {"layer_norm/squares_overflow",
       mvn,
       {rows, awkward("n")},
       Tolerance::sum,
       "f16",
       {{"", -30000, 30000}}},
      {"layer_norm/several_axes",
       R"(
         input %x: f32[m, k, n]  input %scale: f32[k, n]  input %shift: f32[k, n]
         %y = layer_norm(%x, %scale, %shift) {axis = 1, epsilon = 0.01}
         %z = layer_norm(%x) {axis = 0, epsilon = 1e-5}
         output %y  output %z)",
       {rows, {"k", {4, 1, 9}}, awkward("n")},
       Tolerance::sum},
      {"rms_norm/rows",
       R"(
         input %x: $T[m, n]  input %scale: $T[n]
         %y = rms_norm(%x, %scale) {axis = 1, epsilon = 1e-6}
         %z = rms_norm(%x) {axis = 0, epsilon = 0.01}
         output %y  output %z)",
       {rows, awkward("n")},
       Tolerance::sum,
       kReals},
      {"rms_norm/decomposed",
       R"(
         input %x: f32[b, m, 40]  constant %scale: f32[40] = random
         constant %one: f32[] = [1]  constant %epsilon: f32[] = [0.001]
         %squares = mul(%x, %x)  %mean = reduce_mean(%squares) {axes = 2}
         %sum = add(%mean, %epsilon)  %root = sqrt(%sum)  %factor = div(%one, %root)
         %normal = mul(%x, %factor)  %y = mul(%scale, %normal)  output %y)",
       {{"b", {1, 4}}, {"m", {3, 1, 0, 130}}},
       Tolerance::sum},
      {"layer_norm/after_residual",
       R"(
         input %x: $T[b, m, 100]  input %skip: $T[b, m, 100]
         constant %scale: $T[100] = random  constant %shift: $T[100] = random
         %s = add(%x, %skip)  %y = layer_norm(%s, %scale, %shift) {axis = 2, epsilon = 1e-12}
         output %y)",
       {{"b", {1, 4}}, {"m", {3, 1, 0, 130}}},
       Tolerance::sum,
       "f32 f16"},
  };
}

}  // namespace plait::conform
