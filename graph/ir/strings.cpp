#include "graph/ir/strings.h"

#include "base/fault.h"

namespace plait::ir {
namespace {

void expect_same(std::string_view a, std::string_view b) {
  if (a != b)
    base::fail(base::Code::invalid_argument, "two different strings have the same 64-bit hash");
}

}  // namespace

std::int64_t Strings::add(std::string_view text) {
  const auto hash = static_cast<std::int64_t>(std::hash<std::string_view>()(text));
  const std::int64_t element = text.empty() ? 0 : hash | 1;
  expect_same(texts_.try_emplace(element, text).first->second, text);
  return element;
}

const std::string* Strings::find(std::int64_t element) const {
  const auto found = texts_.find(element);
  return found != texts_.end() ? &found->second : nullptr;
}

void Strings::check_against(const Strings& other) const {
  for (const auto& [element, text] : texts_) {
    if (const std::string* theirs = other.find(element)) expect_same(text, *theirs);
  }
}

}  // namespace plait::ir
