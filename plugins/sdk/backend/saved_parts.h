#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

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
  ir::Bytes next(std::size_t bytes, const std::function<ir::Bytes()>& make);

  std::span<const Part> parts() const { return parts_; }

 private:
  std::vector<Part> parts_;
  std::size_t next_ = 0;
  bool restoring_ = false;
};

}  // namespace plait::sdk
