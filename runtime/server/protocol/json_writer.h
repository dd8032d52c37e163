#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/server/protocol/text.h"

namespace plait::server {

/// The text of a JSON value. `{{"name", value}, ...}` is an object, and a vector is an array.
class Json {
 public:
  Json() = default;
  Json(std::initializer_list<std::pair<std::string_view, Json>> fields) {
    for (const auto& [name, value] : fields) add(name, value);
  }
  template <std::convertible_to<std::string_view> Text>
  Json(const Text& text) : text_(json_string(text)) {}
  template <std::integral T>
  Json(T value)
      : text_(!std::is_same_v<T, bool> ? std::to_string(value)
              : value                  ? "true"
                                       : "false") {}
  template <class T>
  Json(const std::vector<T>& items) : text_("[") {
    for (const T& item : items) text_.append(text_.size() > 1 ? "," : "").append(Json(item).text_);
    text_ += ']';
  }

  /// Adds a field to an object. `name` must need no escapes.
  void add(std::string_view name, const Json& value) {
    text_.pop_back();
    text_.append(text_.size() > 1 ? ",\"" : "\"").append(name).append("\":");
    text_.append(value.text_) += '}';
  }

  /// An object with a last field whose array is left open. The caller appends its items, so that a
  /// large one is never copied, and then "]}".
  std::string with_open_array(std::string_view name) && {
    add(name, std::vector<int>());
    text_.resize(text_.size() - 2);
    return std::move(text_);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "{}";
};

}  // namespace plait::server
