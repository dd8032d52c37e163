#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "base/fault.h"

namespace plait::core {

/// The user's choice of passes. Plugins have their own, so a name is known by being asked for.
class PassChoice {
 public:
  explicit PassChoice(const std::vector<std::string>& disabled)
      : disabled_(disabled.begin(), disabled.end()) {}

  bool ask(const std::string& name, bool wanted = true) {
    const bool enabled = wanted && !disabled_.contains(name) && !disabled_.contains("all");
    if (std::ranges::find(names_, name) == names_.end()) {
      names_.push_back(name);
      summary_ += base::str(summary_.empty() ? "" : ", ", name, enabled ? "" : " (off)");
    }
    return enabled;
  }

  void check_names() const {
    for (const std::string& name : disabled_) {
      if (name == "all" || std::ranges::find(names_, name) != names_.end()) continue;
      base::fail(base::Code::invalid_argument, "there is no pass '", name,
                 "' for this model and device; the passes are ", names_);
    }
  }

  const std::string& summary() const { return summary_; }

 private:
  std::set<std::string> disabled_;
  std::vector<std::string> names_;
  std::string summary_;
};

}  // namespace plait::core
