#include "graph/ir/pattern.h"

#include <re2/re2.h>

#include <memory>

#include "base/fault.h"

namespace plait::ir {

std::function<bool(std::string_view)> full_matcher(std::string_view pattern) {
  const auto compiled = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!compiled->ok())
    base::fail(base::Code::invalid_model, "its pattern is not valid: ", compiled->error());
  return [compiled](std::string_view text) { return RE2::FullMatch(text, *compiled); };
}

}  // namespace plait::ir
