#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "base/fault.h"
#include "graph/ir/bytes.h"

namespace plait::sdk {

/// What a back end makes from the elements of constants, such as packed weights, and what the
/// compiled-model cache keeps of it. Lowering the same graph again asks for the same parts in the
/// same order.
class SavedParts {
 public:
  struct Part {
    ir::Bytes data;
    std::size_t bytes = 0;
  };

  SavedParts() = default;
  explicit SavedParts(std::vector<Part> restored) : parts_(std::move(restored)), restoring_(true) {}

  /// The next part: what `make` returns, or when restoring what it returned before.
  ir::Bytes next(std::size_t bytes, const std::function<ir::Bytes()>& make) {
    if (!restoring_) parts_.push_back({make(), bytes});
    if (next_ == parts_.size() || parts_[next_].bytes != bytes)
      base::fail(base::Code::invalid_model, "saved part ", next_, " does not fit the graph");
    return parts_[next_++].data;
  }

  std::span<const Part> parts() const { return parts_; }

 private:
  std::vector<Part> parts_;
  std::size_t next_ = 0;
  bool restoring_ = false;
};

}  // namespace plait::sdk
