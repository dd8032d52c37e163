#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// Text from clients and files, on its way into replies and logs.
namespace plait::server {

/// With U+FFFD in place of bytes that are not UTF-8.
std::string as_utf8(std::string_view text);

/// At most `most` bytes of it, and "..." if there were more.
std::string shortened(std::string_view text, std::size_t most);

/// A name as messages give it: 'name'.
std::string quote(std::string_view name);

/// Nothing unless all of `text` is a decimal number that `T` can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace plait::server
