#include "graph/shape/requirement.h"

namespace plait::ir {

bool Requirement::always_holds() const {
  if (relation == Relation::at_most) return always_at_most(lhs, rhs);
  return lhs == rhs || (relation == Relation::broadcasts_to && lhs == 1);
}

void Requirement::check_possible(std::span<const std::string> symbols) const {
  const bool never_holds =
      relation == Relation::at_most
          ? lhs.lower() > rhs.upper()
          : never_equal(lhs, rhs) && (relation == Relation::equal || never_equal(lhs, 1));
  if (!never_holds) return;
  fail(Code::invalid_model, message([&](const Dim& size) { return plain_text(size, symbols); }));
}

std::string Requirement::message(const std::function<std::string(const Dim&)>& show) const {
  std::string text = origin + ": ";
  for (const Phrase& phrase : complaint) {
    const auto* size = std::get_if<Dim>(&phrase);
    text += size != nullptr ? show(*size) : std::get<std::string>(phrase);
  }
  return text;
}

void Requirement::say(const Shape& shape) {
  say("[");
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (i > 0) say(", ");
    say(shape[i]);
  }
  say("]");
}

bool RequirementOrder::operator()(const Requirement& a, const Requirement& b) const {
  if (a.relation != b.relation) return a.relation < b.relation;
  const auto order = compare(a.lhs, b.lhs);
  return order != 0 ? order < 0 : compare(a.rhs, b.rhs) < 0;
}

bool is_internal(std::span<const std::string> symbols, int symbol) {
  return symbols[symbol].ends_with(str("#", symbol));
}

std::string plain_text(const Dim& size, std::span<const std::string> symbols) {
  if (size.is_constant()) return str(size.constant());
  const auto symbol = size.as_symbol();
  return symbol && !is_internal(symbols, *symbol) ? symbols[*symbol] : "?";
}

namespace need {

std::optional<Requirement> equal(std::string_view subject, const Dim& found, const Dim& needed) {
  return that(found, Relation::equal, needed, subject, " is ", found, ", and must be ", needed);
}

std::optional<Requirement> at_least(std::string_view subject, const Dim& found, const Dim& least) {
  return that(least, Relation::at_most, found, subject, " is ", found, ", and must be at least ",
              least);
}

std::optional<Requirement> at_most(std::string_view subject, const Dim& found, const Dim& most) {
  return that(found, Relation::at_most, most, subject, " is ", found, ", and must be at most ",
              most);
}

std::optional<Requirement> axis(std::string_view role, std::int64_t axis, const Dim& found,
                                const Dim& needed, Relation relation) {
  const char* bound = relation == Relation::equal     ? "size "
                      : relation == Relation::at_most ? "at most size "
                                                      : "size 1 or ";
  return that(found, relation, needed, "axis ", axis, role.empty() ? "" : " of ", role,
              " has size ", found, ", and must have ", bound, needed);
}

std::optional<Requirement> shape(std::string_view role, std::size_t axis, const Shape& found,
                                 const Shape& needed) {
  return that(found[axis], Relation::equal, needed[axis], "the shape of ", role, " is ", found,
              ", and must be ", needed);
}

}  // namespace need
}  // namespace plait::ir
