#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fault.h"
#include "graph/shape/dim.h"

namespace plait::ir {

enum class Relation : std::uint8_t {
  equal,
  at_most,
  broadcasts_to,  ///< Equal, or the left side is 1.
};

/// A condition on sizes that shape inference could not prove. The runtime checks it for each
/// request before any kernel runs, so kernels may trust their shapes. Make one with `need`, below.
struct Requirement {
  using Phrase = std::variant<std::string, Dim>;

  Dim lhs;
  Relation relation = Relation::equal;
  Dim rhs;
  /// Who needs it, such as "node 'fc1' (MatMul)".
  std::string origin;
  /// What is wrong where it does not hold. The sizes in it become numbers only then.
  std::vector<Phrase> complaint;

  bool always_holds() const;
  /// Throws the complaint if no request could meet it.
  void check_possible(std::span<const std::string> symbols) const;
  /// The origin and the complaint, with each size as `show` gives it.
  std::string message(const std::function<std::string(const Dim&)>& show) const;

  /// These add to the complaint.
  void say(const Dim& size) { complaint.emplace_back(size); }
  void say(const Shape& shape);
  void say(std::integral auto number) { complaint.emplace_back(str(number)); }
  void say(std::string_view words) { complaint.emplace_back(std::string(words)); }
};

/// Orders by condition, whatever the origin.
struct RequirementOrder {
  bool operator()(const Requirement& a, const Requirement& b) const;
};

inline bool holds(std::int64_t lhs, Relation relation, std::int64_t rhs) {
  return lhs == rhs || (relation == Relation::at_most && lhs < rhs) ||
         (relation == Relation::broadcasts_to && lhs == 1);
}

/// Whether `Builder::new_symbol` made this symbol, so that its name means nothing to a user.
bool is_internal(std::span<const std::string> symbols, int symbol);

/// For a message without a request: a number, the name of an input's axis, or else "?".
std::string plain_text(const Dim& size, std::span<const std::string> symbols);

// Each of these gives nothing if the condition always holds.
namespace need {

/// `complaint` is words, numbers, sizes and shapes. It says what was found and what would do.
template <class... Phrases>
std::optional<Requirement> that(const Dim& lhs, Relation relation, const Dim& rhs,
                                const Phrases&... complaint) {
  Requirement requirement{lhs, relation, rhs};
  if (requirement.always_holds()) return std::nullopt;
  (requirement.say(complaint), ...);
  return requirement;
}

/// "SUBJECT is 2, and must be at least 3"
std::optional<Requirement> equal(std::string_view subject, const Dim& found, const Dim& needed);
std::optional<Requirement> at_least(std::string_view subject, const Dim& found, const Dim& least);
std::optional<Requirement> at_most(std::string_view subject, const Dim& found, const Dim& most);

/// "axis 0 of ROLE has size 2, and must have size 1". The role may be empty.
std::optional<Requirement> axis(std::string_view role, std::int64_t axis, const Dim& found,
                                const Dim& needed, Relation relation = Relation::equal);

/// "the shape of ROLE is [2, 3], and must be [2, 4]", for one axis of the two.
std::optional<Requirement> shape(std::string_view role, std::size_t axis, const Shape& found,
                                 const Shape& needed);

}  // namespace need
}  // namespace plait::ir
