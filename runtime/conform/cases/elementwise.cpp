#include "base/fault.h"
#include "runtime/conform/case.h"

namespace plait::conform {
namespace {

using base::str;

Fill extremes() { return {.low = -9, .high = 9, .extremes = true}; }

void add_unary(Cases& cases, std::string_view op, std::string_view types, Tolerance tolerance) {
  cases.push_back({str(op, "/lengths"),
                   str("input %x: $T[n]  %y = ", op, "(%x)  output %y"),
                   {awkward("n")},
                   tolerance,
                   types,
                   {extremes()}});
}

void add_binary(Cases& cases, std::string_view op, std::string_view types, Tolerance tolerance) {
  cases.push_back({str(op, "/lengths"),
                   str("input %a: $T[n]  input %b: $T[n]  %y = ", op, "(%a, %b)  output %y"),
                   {awkward("n")},
                   tolerance,
                   types,
                   {extremes()}});
  // Which operand broadcasts along each axis changes from run to run.
  cases.push_back({str(op, "/broadcast"),
                   str("input %a: $T[p, 1, n]  input %b: $T[m, k]  input %s: $T[]", "  %y = ", op,
                       "(%a, %b)  %z = ", op, "(%s, %a)  %w = ", op, "(%s, %s)",
                       "  output %y  output %z  output %w"),
                   {{"p", {2, 1, 3, 0, 1, 2, 3}},
                    {"m", {3, 5, 1, 2, 1, 3, 2}},
                    {"n", {17, 1, 33, 4, 1, 5, 1}},
                    {"k", {17, 9, 1, 4, 0, 1, 7}}},
                   tolerance,
                   types == kBits ? "bool i32" : "f32 i64",
                   {{"", -4, 4}}});
}

void add_casts(Cases& cases) {
  for (const char* to : {"f32", "f16", "bf16", "f64", "bool", "i8", "i16", "i32", "i64", "u8",
                         "u16", "u32", "u64"}) {
    cases.push_back({.name = str("cast/to_", to),
                     .text = str("input %x: $T[n]  %y = cast(%x) {to = \"", to, "\"}  output %y"),
                     .sizes = {{"n", {1, 0, 17, 130}}},
                     .types = kAllTypes,
                     .fills = {{"", -300, 300, true}},
                     .idle_type = to});
  }
  cases.push_back({"cast/short_integers",
                   R"(
                     input %x: f32[n]  input %i: i32[n]  input %short: $T[n]
                     %clamped = cast(%x) {to = "$T"}  %wrapped = cast(%i) {to = "$T"}
                     %y = cast(%short) {to = "f32"}
                     output %clamped  output %wrapped  output %y)",
                   {{"n", {1, 130}}},
                   Tolerance::exact,
                   "i4 u4 i2 u2",
                   {{"", -20, 20, true}}});
  // As an f32, each is halfway between two f16.
  cases.push_back({"cast/rounds_once",
                   "input %x: f64[9]  %y = cast(%x) {to = \"f16\"}  output %y",
                   {},
                   Tolerance::exact,
                   "f64",
                   {{"", 2049 - 1e-5, 2049 + 1e-5}}});
}

Cases chains() {
  return {
      {"select/broadcast",
       R"(
         input %c: bool[m, 1]  input %a: $T[m, n]  input %b: $T[]  input %d: bool[m, n]
         %y = select(%c, %a, %b)  %z = select(%d, %b, %a)
         output %y  output %z)",
       {{"m", {3, 1, 2, 0}}, awkward("n")},
       Tolerance::exact,
       kEachSize,
       {extremes()}},
      {"gelu/tanh",
       "input %x: $T[n]  %y = gelu(%x) {tanh = 1}  output %y",
       {awkward("n")},
       Tolerance::element,
       kReals,
       {extremes()}},
      {"pow/constant",
       R"(
         input %x: f32[n]
         constant %two: f32[] = 2  constant %three: f32[] = 3  constant %half: f32[] = 0.5
         %a = pow(%x, %two)  %b = pow(%x, %three)  %c = pow(%x, %half)
         output %a  output %b  output %c)",
       {awkward("n")},
       Tolerance::element,
       "f32",
       {extremes()}},
      {"chain/shared_operands",
       R"(
         input %x: f32[m, n]  input %row: f32[n]  input %column: f32[m, 1]
         %a = mul(%x, %row)  %b = add(%a, %column)  %c = sigmoid(%b)  %d = mul(%b, %c)
         %y = sub(%d, %x)
         output %y  output %b)",
       {{"m", {3, 1, 130, 0}}, awkward("n")},
       Tolerance::sum},
      {"chain/mask",
       R"(
         input %mask: i64[m, n]  input %x: f32[m, n]
         constant %one: f32[] = 1  constant %zero: f32[] = 0
         %kept = cast(%mask) {to = "f32"}  %dropped = sub(%one, %kept)
         %negative = less(%x, %zero)  %y = select(%negative, %dropped, %x)
         output %y)",
       {{"m", {2, 5}}, awkward("n")},
       Tolerance::exact,
       "f32",
       {{"mask", 0, 1}}},
      {"chain/high_rank",
       R"(
         input %a: f32[2, 1, n, 1, 2, 1, 3]  input %b: f32[3, 1, 2, 1, m, 1]
         %s = add(%a, %b)  %y = relu(%s)
         output %y)",
       {{"n", {1, 4, 0}}, {"m", {5, 1, 2}}}},
      {"chain/large",
       "input %a: f32[n]  input %b: f32[n]  %s = mul(%a, %b)  %y = abs(%s)  output %y",
       {{"n", {100003, 65536}}}},
  };
}

}  // namespace

Cases elementwise_cases() {
  Cases cases = chains();
  for (const char* op : {"neg", "abs", "sign", "relu"})
    add_unary(cases, op, kNumbers, Tolerance::exact);
  for (const char* op : {"floor", "ceil", "round"}) add_unary(cases, op, kReals, Tolerance::exact);
  for (const char* op :
       {"sqrt", "exp", "log", "sin", "cos", "atan", "tanh", "erf", "sigmoid", "gelu"}) {
    add_unary(cases, op, kReals, Tolerance::element);
  }
  add_unary(cases, "bit_not", kBits, Tolerance::exact);
  for (const char* op : {"add", "sub", "mul", "rem", "min", "max", "less", "less_equal"}) {
    add_binary(cases, op, kNumbers, Tolerance::exact);
  }
  for (const char* op : {"div", "pow"}) add_binary(cases, op, kNumbers, Tolerance::element);
  for (const char* op : {"bit_and", "bit_or", "bit_xor"})
    add_binary(cases, op, kBits, Tolerance::exact);
  // For a device that declines an operand which may or may not broadcast.
  for (const char* op : {"add", "sub", "mul", "div"}) {
    cases.push_back({str(op, "/rows_and_columns"),
                     str("input %x: f32[b, m, 6]  input %column: f32[m, 1]",
                         "  constant %row: f32[6] = [1, -2, 3, 0.5, 5, 7]  %y = ", op,
                         "(%x, %column)  %z = ", op, "(%row, %x)  output %y  output %z"),
                     {{"b", {2, 1, 3, 0}}, {"m", {5, 6, 1, 2}}},
                     Tolerance::element});
  }
  add_binary(cases, "equal", kAllTypes, Tolerance::exact);
  add_casts(cases);
  return cases;
}

}  // namespace plait::conform
