// Operators that look into strings.
#include "graph/onnx/ops/strings.h"

#include <array>

#include "graph/ir/pattern.h"
#include "graph/onnx/ops/selection.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr text(std::string_view function, const std::vector<Expr>& operands,
          DType result = DType::string, ir::Attrs attrs = {}) {
  attrs.set({"function", function});
  attrs.set({"to", result});
  return make(Op::text, operands, attrs);
}

Expr strings_input(Operation& op, std::size_t index) {
  const Expr x = op.input(index);
  if (x.dtype() != DType::string) reject("its input ", index, " must hold strings");
  return x;
}

Expr concatenate(Operation& op) {
  const Expr a = strings_input(op, 0);
  const Expr b = strings_input(op, 1);
  const Shape shape = equal(a, b).shape();
  return text("concat", {broadcast(a, shape), broadcast(b, shape)});
}

Expr split(Operation& op) {
  const Expr x = strings_input(op, 0);
  const ir::Attrs attrs{{"delimiter", op.has("delimiter") ? op.text("delimiter") : ""},
                        {"splits", op.integer("maxsplit", -1)}};
  const Expr counts = text("count_parts", {x}, DType::i64, attrs);
  op.set_output(1, counts);
  const Expr most = reduce(Op::reduce_max, counts, axis_range(0, x.rank()));
  const Dim width = op.bind_sizes(max(most, most.scalar(0)))[0];
  const Shape shape = joined(x.shape(), {width});
  return text(
      "part",
      {broadcast(with_trailing_axes(x, 1), shape), broadcast(iota(op.builder(), width), shape)},
      DType::string, attrs);
}

Expr without_stopwords(Operation& op, Expr words) {
  const bool exact = op.flag("is_case_sensitive");
  const auto key = [&](Expr x) { return exact ? x : text("lower", {x}); };
  const Expr matches =
      equal(with_trailing_axes(key(words), 1), key(op.strings(op.texts("stopwords"))));
  const Expr stopped = reshape(reduce(Op::reduce_max, matches, {1}), words.shape());
  return compressed(op, words, ~stopped, 0);
}

Expr normalize(Operation& op) {
  const Expr x = strings_input(op, 0);
  if (x.rank() < 1 || x.rank() > 2) reject("its input must have 1 or 2 axes");
  if (x.rank() == 2) op.require_axis("", x, 0, 1);
  // Unicode's own mapping of case, which only these languages depart from.
  const std::string_view locale = op.has("locale") ? op.text("locale") : "";
  if (locale.starts_with("tr") || locale.starts_with("az")) refuse("locale '", locale, "'");
  op.ignore("is_case_sensitive");
  Expr words = reshape(x, {x.size(-1)});
  if (op.has("stopwords")) words = without_stopwords(op, words);
  const std::string_view action = op.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  if (action != "NONE") words = text(action == "LOWER" ? "lower" : "upper", {words});
  words = pad(words, {0}, {1 - ir::min(words.size(0), 1)}, "constant", words.scalar(0));
  return reshape(words, joined(Shape(x.rank() - 1, 1), words.shape()));
}

Expr full_match(Operation& op) {
  const std::string_view pattern = op.has("pattern") ? op.text("pattern") : "";
  ir::full_matcher(pattern);
  return text("match", {strings_input(op, 0)}, DType::boolean, {{"pattern", pattern}});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"RegexFullMatch", full_match},
    {"StringConcat", concatenate},
    {"StringNormalizer", normalize},
    {"StringSplit", split},
});

}  // namespace

Expr convert_text(Expr x, DType dtype) {
  return text(dtype == DType::string ? "format" : "parse", {x}, dtype);
}

Family string_operators() { return kOperators; }

}  // namespace plait::onnx
