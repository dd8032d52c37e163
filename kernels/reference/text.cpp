#include "kernels/reference/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cwchar>
#include <cwctype>

#include "base/fault.h"

namespace plait::reference {
namespace {

constexpr std::string_view kSpace = " \t\n\v\f\r";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// Makes this thread read and write UTF-8 and decimal points, whatever the program's locale.
class Utf8Scope {
 public:
  Utf8Scope() : locale_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)) {
    if (locale_ == nullptr) base::fail(base::Code::unavailable, "the system has no locale C.UTF-8");
    previous_ = uselocale(locale_);
  }
  ~Utf8Scope() {
    uselocale(previous_);
    freelocale(locale_);
  }
  Utf8Scope(const Utf8Scope&) = delete;
  Utf8Scope& operator=(const Utf8Scope&) = delete;

 private:
  locale_t locale_;
  locale_t previous_ = nullptr;
};

template <class Number>
bool read_whole(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

}  // namespace

std::vector<std::string_view> split_text(std::string_view text, std::string_view delimiter,
                                         std::int64_t splits) {
  const bool by_space = delimiter.empty();
  if (by_space) text = trimmed(text);
  std::vector<std::string_view> parts;
  if (by_space && text.empty()) return parts;
  while (std::ssize(parts) != splits) {
    const std::size_t end = by_space ? text.find_first_of(kSpace) : text.find(delimiter);
    if (end == std::string_view::npos) break;
    parts.push_back(text.substr(0, end));
    text.remove_prefix(by_space ? text.find_first_not_of(kSpace, end) : end + delimiter.size());
  }
  parts.push_back(text);
  return parts;
}

std::string with_case(std::string_view text, bool upper) {
  const Utf8Scope scope;
  std::string result;
  std::mbstate_t state{};
  while (!text.empty()) {
    wchar_t letter = 0;
    const std::size_t length = std::mbrtowc(&letter, text.begin(), text.size(), &state);
    if (length > text.size()) base::fail(base::Code::invalid_argument, "a string is not UTF-8");
    text.remove_prefix(std::max<std::size_t>(length, 1));
    std::array<char, MB_LEN_MAX> bytes{};
    letter = static_cast<wchar_t>(upper ? std::towupper(letter) : std::towlower(letter));
    result.append(bytes.data(), std::wcrtomb(bytes.data(), letter, &state));
  }
  return result;
}

std::string format_number(ir::DType dtype, const void* array, std::int64_t index) {
  if (!ir::is_float(dtype)) {
    const std::int64_t value = ir::load_integer(dtype, array, index);
    return dtype == ir::DType::u64 ? base::str(static_cast<std::uint64_t>(value))
                                   : base::str(value);
  }
  const double value = ir::load_real(dtype, array, index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
  return dtype == ir::DType::f64 ? base::str(value) : base::str(static_cast<float>(value));
}

void parse_number(std::string_view text, ir::DType dtype, void* array, std::int64_t index) {
  text = trimmed(text);
  std::int64_t integer = 0;
  std::uint64_t large = 0;
  if (ir::is_integer(dtype) && (read_whole(text, integer) || read_whole(text, large))) {
    return ir::store_integer(dtype, array, index,
                             large != 0 ? static_cast<std::int64_t>(large) : integer);
  }
  const Utf8Scope scope;
  const std::string copy(text);
  char* end = nullptr;
  const double real = std::strtod(copy.c_str(), &end);
  if (copy.empty() || end != copy.c_str() + copy.size()) {
    base::fail(base::Code::invalid_argument, "'", text.substr(0, 80), "' is not a number");
  }
  ir::store_real(dtype, array, index, real);
}

}  // namespace plait::reference
