#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

namespace plait::ir {

/// The texts behind elements of `DType::string`. An element is a hash of its text, and 0 for the
/// empty one, so devices move and compare strings as they do integers, and never see a text.
class Strings {
 public:
  /// Returns the element. Throws if another text here has the same hash.
  std::int64_t add(std::string_view text);
  /// Null if the element was not added here.
  const std::string* find(std::int64_t element) const;
  /// Throws if the two have different texts for one element.
  void check_against(const Strings& other) const;

  const std::unordered_map<std::int64_t, std::string>& texts() const { return texts_; }

 private:
  std::unordered_map<std::int64_t, std::string> texts_;
};

}  // namespace plait::ir
