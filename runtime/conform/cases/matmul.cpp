#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {

Cases matmul_cases() {
  using base::str;
  const Sizes rows{"m", {1, 0, 2, 3, 5, 6, 7, 8, 13, 14, 15, 29, 64, 131}};
  Cases cases{
      {"matmul/variable_operands",
       "input %a: $T[m, k]  input %b: $T[k, n]  %y = matmul(%a, %b)  output %y",
       {{"m", {1, 4, 0, 17}}, {"k", {5, 0, 33, 1, 64}}, awkward("n")},
       Tolerance::sum,
       "f32 f16 bf16 f64 i32 i64 u8"},
      {"matmul/broadcast_batches",
       R"(
         input %a: f32[p, 1, m, k]  input %b: f32[q, k, n]  input %c: f32[r, n, 3]
         %y = matmul(%a, %b)  %z = matmul(%y, %c)
         output %y  output %z)",
       {{"p", {2, 1, 0, 3}},
        {"q", {3, 1, 2, 4}},
        {"r", {1, 5, 2, 4}},
        {"m", {5, 9}},
        {"k", {7, 16, 3}},
        {"n", {17, 2}}},
       Tolerance::sum},
      {"matmul/transposed_operands",
       R"(
         input %a: f32[b, k, m]  input %b: f32[b, n, k]
         %left = transpose(%a) {perm = [0, 2, 1]}  %right = transpose(%b) {perm = [0, 2, 1]}
         %y = matmul(%left, %right)
         output %y)",
       {{"b", {1, 3}}, {"m", {5, 1, 20}}, {"k", {9, 32}}, awkward("n")},
       Tolerance::sum},
      {"matmul/constant_left",
       "constant %w: f32[5, 19] = random  input %x: f32[b, 19, n]  %y = matmul(%w, %x)  output %y",
       {{"b", {1, 2}}, awkward("n")},
       Tolerance::sum},
      {"matmul/constant_batch",
       "input %x: f32[3, m, 9]  constant %w: f32[3, 9, 20] = random  %y = matmul(%x, %w)  output "
       "%y",
       {rows},
       Tolerance::sum},
      {"matmul/other_ranks",
       R"(
         input %flat: f32[m, 12]  input %deep: f32[b, 2, m, 3, 12]  constant %w: f32[12, 21] = random
         %y = matmul(%flat, %w)  %z = matmul(%deep, %w)
         output %y  output %z)",
       {{"b", {1, 2, 1}}, rows},
       Tolerance::sum},
      // Enough for the largest tiles of the largest GPU.
      {"matmul/large",
       "input %x: f32[m, 19]  constant %w: f32[19, 1501] = random  %y = matmul(%x, %w)  output %y",
       {{"m", {1501, 401}}},
       Tolerance::sum},
      {"matmul/extremes",
       "input %x: f32[m, 2]  constant %w: f32[2, 19] = random  %p = matmul(%x, %w)  %y = relu(%p)  "
       "output %y",
       {rows},
       Tolerance::sum,
       "f32",
       {{.extremes = true}}},
      {"matmul/product_used_twice",
       R"(
         input %x: f32[m, 24]  constant %w: f32[24, 24] = random  constant %bias: f32[24] = random
         %p = matmul(%x, %w)  %q = add(%p, %bias)  %r = relu(%q)  %y = add(%r, %p)
         output %y  output %q)",
       {rows},
       Tolerance::sum},
      {"matmul/broadcast_addends",
       R"(
         input %x: f32[m, 24]  input %column: f32[m, 1]  input %wider: f32[2, m, 20]  input %rows: f32[r, 20]
         constant %u: f32[24, 20] = random  constant %v: f32[24, 20] = random
         constant %w: f32[24, 20] = random
         %p = matmul(%x, %u)  %a = add(%p, %column)
         %q = matmul(%x, %v)  %b = add(%wider, %q)
         %r = matmul(%x, %w)  %c = add(%r, %rows)
         output %a  output %b  output %c)",
       {{"m", {1, 7, 7, 20}}, {"r", {3, 1, 7, 1}}},
       Tolerance::sum},
  };
  for (const auto& [k, n] : {std::pair{1, 1}, {0, 4}, {7, 15}, {64, 64}, {33, 97}, {1100, 50}}) {
    cases.push_back({str("matmul/weights_", k, "x", n),
                     str("input %x: $T[b, m, ", k, "]  constant %w: $T[", k, ", ", n, "] = random",
                         "  %y = matmul(%x, %w)  output %y"),
                     {{"b", {1, 2, 1}}, rows},
                     Tolerance::sum,
                     k == 7 ? kReals : "f32"});
  }
  for (const char* activation : {"relu", "gelu", "tanh", "sigmoid"}) {
    cases.push_back({str("matmul/bias_", activation, "_residual"),
                     str("input %x: f32[b, m, 40]  input %skip: f32[b, m, 70]",
                         "  constant %v: f32[40, 70] = random  constant %w: f32[40, 70] = random",
                         "  constant %bias: f32[70] = random",
                         "  %p = matmul(%x, %v)  %q = add(%bias, %p)  %r = ", activation, "(%q)",
                         "  %after = add(%r, %skip)  output %after",
                         "  %s = matmul(%x, %w)  %t = add(%s, %bias)  %u = add(%skip, %t)",
                         "  %before = ", activation, "(%u)  output %before"),
                     {{"b", {1, 2, 1}}, rows},
                     Tolerance::sum});
  }
  return cases;
}

}  // namespace plait::conform
