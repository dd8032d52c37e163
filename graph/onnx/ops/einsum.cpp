#include "graph/onnx/ops/einsum.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {
namespace {

/// A tensor with one label for each axis. The axes of an ellipsis get labels that sort before the
/// letters, and that are equal for axes at the same distance from its end.
struct Term {
  Expr value;
  std::string labels;

  Shape sizes(const std::string& wanted) const {
    Shape shape;
    for (const char label : wanted)
      shape.push_back(value.size(static_cast<int>(labels.find(label))));
    return shape;
  }
};

constexpr char kEllipsisEnd = 'A';

bool has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

/// Those of `labels` that are, or are not, among `others`.
std::string filtered(std::string labels, const std::string& others, bool among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

std::string ellipsis_labels(std::int64_t count) {
  std::string labels;
  for (; count > 0; --count) labels += static_cast<char>(kEllipsisEnd - count);
  return labels;
}

std::string spelled_out(std::string text, std::int64_t ellipsis_axes) {
  const std::size_t at = text.find("...");
  if (at != std::string::npos) text.erase(at, 3);
  if (!std::ranges::all_of(text, [](unsigned char c) { return c < 128 && std::isalpha(c) != 0; })) {
    reject("the term '", text, "' of its equation may have only letters and one ellipsis");
  }
  return at == std::string::npos ? text : text.insert(at, ellipsis_labels(ellipsis_axes));
}

Expr arranged(const Term& term, const std::string& order) {
  Integers perm;
  for (const char label : order) perm.push_back(static_cast<std::int64_t>(term.labels.find(label)));
  return transpose(term.value, perm);
}

/// Takes the diagonal wherever a label repeats.
Term without_repeats(Term term) {
  for (std::size_t second = 0; second < term.labels.size(); ++second) {
    const char label = term.labels[second];
    const std::size_t first = term.labels.find(label);
    if (first == second) continue;
    Integers perm = axis_range(0, term.value.rank());
    perm.erase(perm.begin() + static_cast<int>(second));
    perm.erase(perm.begin() + static_cast<int>(first));
    const auto others = static_cast<int>(perm.size());
    perm.insert(perm.end(), {static_cast<int>(first), static_cast<int>(second)});
    const Expr square = transpose(term.value, perm);
    const Dim size = square.size(-1);
    const Expr flat = reshape(square, joined(square.shape(0, others), {size * size}));
    const Expr diagonal =
        gather(flat, iota(flat.builder(), size) * size_value(flat.builder(), size + 1), others);
    return without_repeats({diagonal, term.labels.erase(second, 1).erase(first, 1) + label});
  }
  return term;
}

/// Sums over the axes whose labels are not `needed`.
Term summed(const Term& term, const std::string& needed) {
  Integers axes;
  for (int axis = 0; axis < term.value.rank(); ++axis) {
    if (!has(needed, term.labels[axis])) axes.push_back(axis);
  }
  return {without_axes(reduce(Op::reduce_sum, term.value, axes), axes),
          filtered(term.labels, needed, true)};
}

/// The product of two terms, summed over the labels that they share and that are not `needed`.
Term contracted(const Term& a, const Term& b, const std::string& needed) {
  const std::string shared = filtered(a.labels, b.labels, true);
  const std::string batch = filtered(shared, needed, true);
  const std::string size_k = filtered(shared, needed, false);
  const std::string rows = filtered(a.labels, shared, false);
  const std::string columns = filtered(b.labels, shared, false);

  Shape inner = a.sizes(size_k);
  const Shape other = b.sizes(size_k);
  for (std::size_t i = 0; i < inner.size(); ++i) inner[i] = ir::broadcast(inner[i], other[i]);
  const Expr left =
      broadcast(arranged(a, batch + rows + size_k), joined(a.sizes(batch + rows), inner));
  const Expr right = broadcast(arranged(b, batch + size_k + columns),
                               joined(joined(b.sizes(batch), inner), b.sizes(columns)));
  const Dim k = ir::product(inner);
  const Expr product = make(
      Op::matmul, {reshape(left, joined(a.sizes(batch), {ir::product(a.sizes(rows)), k})),
                   reshape(right, joined(b.sizes(batch), {k, ir::product(b.sizes(columns))}))});
  const Shape shape =
      joined(product.shape(0, std::ssize(batch)), joined(a.sizes(rows), b.sizes(columns)));
  return {reshape(product, shape), batch + rows + columns};
}

std::vector<Term> parse_terms(const std::string& text, const std::vector<Expr>& inputs) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(inputs)) {
    reject("its equation must have a term for each of its ", inputs.size(), " inputs");
  }
  std::vector<Term> terms;
  std::size_t start = 0;
  for (const Expr input : inputs) {
    const std::string term = text.substr(start, text.find(',', start) - start);
    start += term.size() + 1;
    const std::string labels = spelled_out(term, input.rank() + 3 - std::ssize(term));
    if (std::ssize(labels) != input.rank()) {
      reject("the term '", term, "' does not fit an input with ", input.rank(), " axes");
    }
    terms.push_back({input, labels});
  }
  return terms;
}

/// Without an arrow, the output has the ellipsis and then the letters that occur once, in order.
std::string output_labels(const std::optional<std::string>& given, const std::vector<Term>& terms) {
  std::string all;
  for (const Term& term : terms) all += term.labels;
  const std::string ellipsis = filtered(ellipsis_labels(ir::kMaxRank), all, true);
  if (!given) {
    std::string once;
    for (char label = kEllipsisEnd; label <= 'z'; ++label) {
      if (std::ranges::count(all, label) == 1) once += label;
    }
    return ellipsis + once;
  }
  std::string labels = spelled_out(*given, std::ssize(ellipsis));
  for (const char label : labels) {
    if (!has(all, label) || std::ranges::count(labels, label) > 1) {
      reject("the output '", *given, "' repeats a letter, or has one that no input has");
    }
  }
  return labels;
}

}  // namespace

Expr einsum(std::string_view equation, const std::vector<Expr>& inputs) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::vector<Term> terms = parse_terms(text.substr(0, arrow), inputs);
  const std::string output = output_labels(
      arrow == std::string::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), terms);

  Term result = without_repeats(terms[0]);
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    const Term next = without_repeats(terms[i]);
    result = contracted(summed(result, needed + next.labels), summed(next, needed + result.labels),
                        needed);
  }
  return arranged(summed(result, output), output);
}

}  // namespace plait::onnx
