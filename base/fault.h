#pragma once

#include <concepts>
#include <cstdint>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>

namespace plait::base {

/// Numbered as `plait::ErrorCode` and `PlaitCode`, into which it turns at the boundaries.
enum class Code : std::uint8_t {
  invalid_argument = 1,
  not_found = 2,
  invalid_model = 3,
  unsupported = 4,
  out_of_memory = 5,
  queue_full = 6,
  cancelled = 7,
  unavailable = 8,
  internal = 9,
};

/// What the layers below the public API throw.
class Fault : public std::runtime_error {
 public:
  Fault(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  Code code() const noexcept { return code_; }

 private:
  Code code_;
};

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, double part);
void append(std::string& text, float part);
template <std::integral T>
void append(std::string& text, T part) {
  text += std::to_string(part);
}
template <std::ranges::range R>
  requires(!std::convertible_to<R, std::string_view>)
void append(std::string& text, const R& parts) {
  std::string_view separator;
  text += '[';
  for (const auto& part : parts) {
    text += separator;
    append(text, part);
    separator = ", ";
  }
  text += ']';
}

/// Joins strings, numbers and ranges of them, which print as "[1, 2]".
template <class... Parts>
std::string str(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Code code, const Parts&... parts) {
  throw Fault(code, str(parts...));
}

/// The exception being handled, as a fault. Call it only inside a `catch`.
Fault current_fault() noexcept;

}  // namespace plait::base
