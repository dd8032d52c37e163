#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

/// `more` are further operands, each after a comma.
Case recurrent_case(const std::string& name, int gates, int states, const std::string& attrs,
                    const std::string& more = "") {
  constexpr int kHidden = 21;
  const int width = gates * kHidden;
  return {"recurrence/" + name,
          base::str("input %x: f32[t, b, ", width, "]  input %s: f32[", states, ", b, ", kHidden,
                    "]  input %n: i64[b]  constant %w: f32[", kHidden, ", ", width,
                    "] = random  constant %c: f32[", width, "] = random  constant %p: f32[",
                    3 * kHidden,
                    "] = random  constant %small: f32[] = [0.1]  %r = mul(%w, %small)"
                    "  %y = recurrence(%x, %r, %c, %s",
                    more, ") {", attrs, "}  output %y"),
          {{"t", {5, 1, 0, 9, 3}}, {"b", {1, 3, 2, 8, 0}}},
          Tolerance::sum,
          "f32",
          {{"n", -1, 7}}};
}

}  // namespace

Cases recurrent_cases() {
  return {
      recurrent_case("rnn", 1, 1, R"(cell = "rnn")"),
      recurrent_case("gru", 3, 1, R"(cell = "gru")", ", %n"),
      recurrent_case("gru_linear_first", 3, 1, R"(cell = "gru", linear_first = 1, reverse = 1)"),
      recurrent_case("lstm", 4, 2, R"(cell = "lstm")"),
      recurrent_case("lstm_reversed_lengths", 4, 2, R"(cell = "lstm", reverse = 1)", ", %n"),
      recurrent_case("lstm_peepholes", 4, 2, R"(cell = "lstm", clip = 1.5, g = "softsign")",
                     ", %n, %p"),
  };
}

}  // namespace plait::conform
