#include "graph/shape/requirement.h"

#include "graph/ir/fault.h"

namespace plait::ir {

bool Requirement::always_holds() const {
  if (relation == Relation::at_most) return always_at_most(lhs, rhs);
  return lhs == rhs || (relation == Relation::broadcasts_to && lhs == 1);
}

bool Requirement::never_holds() const {
  if (relation == Relation::at_most) return lhs.lower() > rhs.upper();
  return never_equal(lhs, rhs) && (relation == Relation::equal || never_equal(lhs, 1));
}

std::string Requirement::to_string(std::span<const std::string> symbols) const {
  const auto words = [&](const Dim& subject, std::string_view verb, const Dim& object) {
    return str(subject.to_string(symbols), verb, object.to_string(symbols),
               purpose.empty() ? "" : ", so that ", purpose);
  };
  if (relation == Relation::at_most) {
    if (!lhs.is_constant() || rhs.is_constant()) return words(lhs, " to be at most ", rhs);
    return words(rhs - rhs.constant(), " to be at least ", lhs - rhs.constant());
  }
  // A table of positions, cut to the sequence's length, is how models limit that length.
  if (lhs.upper() > 1 && !lhs.is_constant() && lhs != rhs && lhs == min(rhs, lhs.upper())) {
    return words(rhs, " to be at most ", lhs.upper());
  }
  return words(lhs, relation == Relation::equal ? " to equal " : " to be 1 or ", rhs);
}

bool RequirementOrder::operator()(const Requirement& a, const Requirement& b) const {
  if (a.relation != b.relation) return a.relation < b.relation;
  const auto order = compare(a.lhs, b.lhs);
  return order != 0 ? order < 0 : compare(a.rhs, b.rhs) < 0;
}

}  // namespace plait::ir
