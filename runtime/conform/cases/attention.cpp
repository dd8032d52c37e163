#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

/// A decoder's, whose pages are of the type `stored`. Five heads share each head of the cache.
std::string paged(std::string_view type, std::string_view stored, std::string_view bias = "",
                  std::string_view attributes = "") {
  std::string text =
      base::str("input %q: ", type, "[1, 2, 5, s, 20]  input %slots: i32[past]  ",
                bias.empty() ? base::str("input %bias: ", type, "[s, 1]") : bias, "\n");
  for (const auto& [x, size] : {std::pair("k", 20), std::pair("v", 72)}) {
    const auto value = [name = x](int number) { return base::str("%", name, number); };
    text += base::str("input ", value(0), ": ", stored, "[1, rows, 2, ", size, "]  input ",
                      value(1), ": ", stored, "[1, s, 2, ", size, "]\n", value(2), " = gather(",
                      value(0), ", %slots) {axis = 1}\n", value(3), " = concat(", value(2), ", ",
                      value(1), ") {axis = 1}\n", value(4), " = cast(", value(3), ") {to = \"",
                      type, "\"}\n", value(5), " = reshape(", value(4),
                      ") {shape = [1, past + s, 2, 1, ", size, "]}\n", value(6), " = transpose(",
                      value(5), ") {perm = [0, 2, 3, 1, 4]}\n", value(7), " = broadcast(", value(6),
                      ") {shape = [1, 2, 5, past + s, ", size, "]}\n");
  }
  return base::str(text, "%y = attention(%q, %k7, %v7, %bias) {scale = 0.25", attributes,
                   "}  output %y");
}

/// An encoder's, with two heads of that size from three matmuls. The keys have no bias.
std::string projected(int size) {
  std::string text = "input %x: $T[b, s, 8]  input %mask: $T[b, 1, 1, s]\n";
  for (const std::string_view name : {"q", "k", "v"}) {
    const auto value = [name](int number) { return base::str("%", name, number); };
    text += base::str("constant ", value(0), ": $T[8, ", 2 * size, "] = random\n", value(1),
                      " = matmul(%x, ", value(0), ")\n");
    if (name != "k") {
      text += base::str("constant ", value(2), ": $T[", 2 * size, "] = random\n", value(3),
                        " = add(", value(1), ", ", value(2), ")\n");
    }
    text +=
        base::str(value(4), " = reshape(", value(name == "k" ? 1 : 3), ") {shape = [b, s, 2, ",
                  size, "]}\n", value(5), " = transpose(", value(4), ") {perm = [0, 2, 1, 3]}\n");
  }
  return text + "%y = attention(%q5, %k5, %v5, %mask) {scale = 0.0625}  output %y";
}

}  // namespace

Cases attention_cases() {
  using base::str;
  const std::vector<Sizes> lengths{
      {"b", {1, 2, 1, 0, 3}}, {"s", {1, 7, 16, 3, 33, 0, 130}}, {"t", {1, 9, 64, 2, 17, 4, 131}}};
  const std::string_view heads =
      "input %q: $T[b, 3, s, 20]  input %k: $T[b, 3, t, 20]  input %v: $T[b, 3, t, 9]  ";
  const std::string_view biased = "  %y = attention(%q, %k, %v, %bias) {scale = 0.25}  output %y";
  const std::vector<Sizes> steps{
      {"s", {1, 1, 2, 33, 1, 70}}, {"past", {0, 9, 5, 0, 290, 131}}, {"rows", {300, 512}}};
  const Fill slots{"slots", -299, 299};
  return {
      {"attention/plain", str(heads, "%y = attention(%q, %k, %v) {scale = 0.25}  output %y"),
       lengths, Tolerance::sum, kReals},
      {"attention/two_axes",
       R"(
         input %q: f32[s, d]  input %k: f32[t, d]  input %v: f32[t, e]
         %y = attention(%q, %k, %v) {scale = 0.125}
         output %y)",
       {{"s", {1, 5, 40}}, {"t", {3, 0, 70, 1}}, {"d", {64, 1, 17, 0, 8}}, {"e", {64, 33, 1}}},
       Tolerance::sum},
      {"attention/key_bias", str(heads, "input %bias: f32[b, 1, 1, t]", biased), lengths,
       Tolerance::sum},
      {"attention/full_bias", str(heads, "input %bias: f32[b, 3, s, t]", biased), lengths,
       Tolerance::sum},
      {"attention/query_bias", str(heads, "input %bias: f32[s, 1]", biased), lengths,
       Tolerance::sum},
      {"attention/bias_broadcast_at_run_time",
       str(heads, "input %bias: f32[p, m, n]", biased),
       {{"b", {2}},
        {"s", {5}},
        {"t", {18}},
        {"p", {3, 1, 1}},
        {"m", {1, 5, 1}},
        {"n", {18, 18, 1}}},
       Tolerance::sum},
      {"attention/causal",
       str(heads, R"(
         constant %open: f32[] = 0  constant %closed: f32[] = -inf
         %keys = iota() {length = t}  %list = iota() {length = s}
         %queries = reshape(%list) {shape = [s, 1]}
         %seen = less_equal(%keys, %queries)  %bias = select(%seen, %open, %closed))",
           biased),
       lengths, Tolerance::sum},
      // The lowest f32 swamps the scores, so a row whose keys are all masked is a plain mean.
      {"attention/padding_mask",
       str(heads, R"(
         input %mask: bool[b, 1, 1, t]
         constant %open: f32[] = 0  constant %closed: f32[] = -3.4028234e38
         %bias = select(%mask, %open, %closed))",
           biased),
       lengths, Tolerance::sum},
      {"attention/long",
       R"(
         input %q: f32[2, s, 64]  input %k: f32[2, t, 64]  input %v: f32[2, t, e]
         %y = attention(%q, %k, %v) {scale = 0.125}
         output %y)",
       {{"s", {140, 1, 2, 5}}, {"t", {330, 200}}, {"e", {64, 75, 64}}},
       Tolerance::sum},
      {"attention/wide_heads",
       R"(
         input %q: $T[2, s, 21]  input %k: $T[2, t, 21]  input %v: $T[2, t, 131]
         %y = attention(%q, %k, %v) {scale = 0.25}
         output %y)",
       {{"s", {1, 5, 2, 34}}, {"t", {260, 67, 3, 0}}},
       Tolerance::sum,
       "f32 f16"},
      // Whole blocks of keys are hidden from a query, before those that it sees.
      {"attention/hidden_past",
       str(heads, R"(
         constant %open: f32[] = 0  constant %closed: f32[] = -inf  constant %first: i64[] = 260
         %keys = iota() {length = t}  %hidden = less(%keys, %first)
         %bias = select(%hidden, %closed, %open))",
           biased),
       {{"b", {1}}, {"s", {1, 5, 2}}, {"t", {270, 261, 259}}},
       Tolerance::sum},
      // With few keys, some queries see none.
      {"attention/guarded_against_nan",
       str(heads, R"(
         input %seen: bool[b, 1, s, t]  input %bias: f32[3, s, t]
         constant %zero: f32[] = 0  constant %closed: f32[] = -inf  constant %half: f32[] = 0.5
         %kt = transpose(%k) {perm = [0, 1, 3, 2]}
         %qs = mul(%q, %half)  %ks = mul(%kt, %half)  %scores = matmul(%qs, %ks)
         %masked = select(%seen, %scores, %closed)  %logits = add(%bias, %masked)
         %weights = softmax(%logits) {axis = 3}
         %same = equal(%weights, %weights)  %nan = bit_not(%same)
         %safe = select(%nan, %zero, %weights)  %y = matmul(%safe, %v)
         output %y)"),
       {{"b", {2}}, {"s", {1, 7, 2, 33, 19}}, {"t", {1, 2, 2, 40, 0}}},
       Tolerance::sum},
      {"attention/batched_products", str(heads, R"(
         input %bias: f32[b, 1, s, t]
         %q3 = reshape(%q) {shape = [3*b, s, 20]}  %k3 = reshape(%k) {shape = [3*b, t, 20]}
         %v3 = reshape(%v) {shape = [3*b, t, 9]}   %kt = transpose(%k3) {perm = [0, 2, 1]}
         %scores = matmul(%q3, %kt)  %by_head = reshape(%scores) {shape = [b, 3, s, t]}
         %masked = add(%by_head, %bias)  %logits = reshape(%masked) {shape = [3*b, s, t]}
         %weights = softmax(%logits) {axis = 2}  %y = matmul(%weights, %v3)
         output %y)"),
       lengths, Tolerance::sum},
      {"attention/shared_heads", R"(
         input %q: f32[b, 6, s, 8]  input %bias: f32[b, 6, 1, t]
         input %keys: f32[b, 2, 1, t, 8]  input %values: f32[b, 2, 1, t, 8]
         %k5 = broadcast(%keys) {shape = [b, 2, 3, t, 8]}    %k = reshape(%k5) {shape = [b, 6, t, 8]}
         %v5 = broadcast(%values) {shape = [b, 2, 3, t, 8]}  %v = reshape(%v5) {shape = [b, 6, t, 8]}
         %y = attention(%q, %k, %v, %bias) {scale = 0.25}
         output %y)",
       lengths, Tolerance::sum},
      {"attention/paged", paged("$T", "$T"), steps, Tolerance::sum, "f32 f16 bf16", {slots}},
      {"attention/paged_narrow", paged("f32", "$T"), steps, Tolerance::sum, "f16 bf16", {slots}},
      // A span of keys may be all masked, and so may all.
      {"attention/paged_masked",
       paged("f32", "f32", R"(
         input %limit: i32[]  constant %open: f32[] = 0  constant %closed: f32[] = -inf
         %keys = iota() {length = past + s}  %least = cast(%limit) {to = "i64"}
         %seen = less_equal(%least, %keys)  %bias = select(%seen, %open, %closed))",
             ", zero_nan = 1, selects = 1"),
       {{"s", {1, 1, 1, 3}}, {"past", {290, 9, 130, 131}}, {"rows", {300}}},
       Tolerance::sum,
       "f32",
       {slots, {"limit", 40, 120}}},
      {.name = "attention/paged_bad_slot",
       .text = paged("f32", "f32"),
       .sizes = {{"s", {1, 1, 6, 6}}, {"past", {40}}, {"rows", {300, 200, 200, 300}}},
       .tolerance = Tolerance::sum,
       .fills = {slots},
       .has_bad_runs = true},
      {"attention/projected",
       projected(64),
       {{"b", {1, 2, 0, 1}}, {"s", {1, 17, 3, 130}}},
       Tolerance::sum,
       "f32 f16"},
      {"attention/sliced_heads",
       R"(
         input %x: f32[b, 7, s, 8]
         %q = slice(%x) {starts = [0, 1, 0, 0], steps = [1, 1, 1, 1], shape = [b, 3, s, 8]}
         %key = slice(%x) {starts = [0, 6, 0, 0], steps = [1, 1, 1, 1], shape = [b, 1, s, 8]}
         %k = broadcast(%key) {shape = [b, 3, s, 8]}
         %v = slice(%x) {starts = [0, 0, 0, 0], steps = [1, 2, 1, 1], shape = [b, 3, s, 8]}
         %y = attention(%q, %k, %v) {scale = 0.25}
         output %y)",
       {{"b", {1, 2}}, {"s", {1, 9, 35}}},
       Tolerance::sum},
      {"attention/as_exported", R"(
         input %x: f32[b, s, 48]  input %keys: f32[b, t, 48]  input %values: f32[b, t, 48]
         input %bias: f32[b, 1, 1, t]  constant %root: f32[] = 4
         %q4 = reshape(%x) {shape = [b, s, 3, 16]}       %q = transpose(%q4) {perm = [0, 2, 1, 3]}
         %k4 = reshape(%keys) {shape = [b, t, 3, 16]}    %k = transpose(%k4) {perm = [0, 2, 3, 1]}
         %v4 = reshape(%values) {shape = [b, t, 3, 16]}  %v = transpose(%v4) {perm = [0, 2, 1, 3]}
         %scores = matmul(%q, %k)  %scaled = div(%scores, %root)  %masked = add(%scaled, %bias)
         %weights = softmax(%masked) {axis = 3}  %mixed = matmul(%weights, %v)
         %joined = transpose(%mixed) {perm = [0, 2, 1, 3]}  %y = reshape(%joined) {shape = [b, s, 48]}
         output %y)",
       lengths, Tolerance::sum},
  };
}

}  // namespace plait::conform
